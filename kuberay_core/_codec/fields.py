"""Checked access to single fields, for the objects that are too many to convert whole."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from ..model._errors import InputError, Problem
from ..model._frozen import FrozenMap
from .scalars import LISTS, MAPPINGS, ShapeError, describe, integer, moment

Fields = Mapping[str, Any]
NO_FIELDS: FrozenMap[str, Any] = FrozenMap()
_moment = lru_cache(maxsize=256)(moment)  # objects are made in bursts, and times are in whole seconds


def _refuse(path: str, key: object, wanted: str, value: object) -> NoReturn:
    raise ShapeError(Problem(f"{path}.{key}".lstrip("."), f"expected {wanted}, got {describe(value)}"))


def get_text(fields: Fields, key: str, path: str) -> str:
    value = fields.get(key)
    if type(value) is str:
        return value
    return "" if value is None else _refuse(path, key, "text", value)


def get_flag(fields: Fields, key: str, path: str) -> bool:
    value = fields.get(key)
    if value is None:
        return False
    return value if type(value) is bool else _refuse(path, key, "true or false", value)


def get_mapping(fields: Fields, key: str, path: str) -> Fields:
    value = fields.get(key)
    if isinstance(value, dict):
        return value
    if value is None:
        return NO_FIELDS
    return value if isinstance(value, Mapping) else _refuse(path, key, "a mapping", value)


def get_mappings(fields: Fields, key: str, path: str, item_type: Any = MAPPINGS) -> Sequence[Any]:
    value = fields.get(key)
    if value is None:
        return ()
    if type(value) is not list and not isinstance(value, LISTS):
        _refuse(path, key, "a list", value)
    for item in value:
        if type(item) is not item_type[0] and not isinstance(item, item_type):
            _refuse(path, f"{key}[{value.index(item)}]", "text" if item_type[0] is str else "a mapping", item)
    return value


def get_texts(fields: Fields, key: str, path: str) -> tuple[str, ...]:
    return tuple(get_mappings(fields, key, path, (str,))) if key in fields else ()


def get_text_map(fields: Fields, key: str, path: str) -> FrozenMap[str, str]:
    entries = get_mapping(fields, key, path)
    for name, value in entries.items():
        if type(value) is not str or type(name) is not str:
            _refuse(path, f"{key}.{name}", "text in quotes", value)
    return FrozenMap(entries) if entries else NO_FIELDS


def get_integer(fields: Fields, key: str, path: str, default: int = 0) -> int:
    value = fields.get(key)
    try:
        return default if value is None else integer(value)
    except InputError as error:
        raise ShapeError(Problem(f"{path}.{key}", str(error))) from None


def get_time(fields: Fields, key: str, path: str) -> datetime | None:
    value = fields.get(key)
    try:
        return _moment(value) if type(value) is str else None if value is None else moment(value)
    except InputError as error:
        raise ShapeError(Problem(f"{path}.{key}", str(error))) from None
