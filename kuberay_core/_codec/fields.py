"""Checked access to single fields, for the objects that are too many to convert whole."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from ..model._errors import InputError, Problem
from ..model._frozen import FrozenMap
from .strict import ShapeError, describe, integer, moment

Fields = Mapping[str, Any]
NO_FIELDS: FrozenMap[str, Any] = FrozenMap()


def _refuse(path: str, key: object, wanted: str, value: object) -> NoReturn:
    raise ShapeError(Problem(f"{path}.{key}".lstrip("."), f"expected {wanted}, got {describe(value)}"))


def get_text(fields: Fields, key: str, path: str) -> str:
    value = fields.get(key)
    if value is None:
        return ""
    return value if type(value) is str else _refuse(path, key, "text", value)


def get_flag(fields: Fields, key: str, path: str) -> bool:
    value = fields.get(key)
    if value is None:
        return False
    return value if type(value) is bool else _refuse(path, key, "true or false", value)


def get_mapping(fields: Fields, key: str, path: str) -> Fields:
    value = fields.get(key)
    if value is None:
        return NO_FIELDS
    return value if isinstance(value, dict | Mapping) else _refuse(path, key, "a mapping", value)


def _get_list(fields: Fields, key: str, path: str, item_type: Any, wanted: str) -> Sequence[Any]:
    value = fields[key]
    if not isinstance(value, list | tuple):
        _refuse(path, key, "a list", value)
    for item in value:
        if not isinstance(item, item_type):
            _refuse(path, f"{key}[{value.index(item)}]", wanted, item)
    return value


def get_mappings(fields: Fields, key: str, path: str) -> Sequence[Fields]:
    return () if fields.get(key) is None else _get_list(fields, key, path, (dict, Mapping), "a mapping")


def get_texts(fields: Fields, key: str, path: str) -> tuple[str, ...]:
    return () if fields.get(key) is None else tuple(_get_list(fields, key, path, str, "text"))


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
        return None if value is None else moment(value)
    except InputError as error:
        raise ShapeError(Problem(f"{path}.{key}", str(error))) from None
