"""What a user's class can hold: which annotations can be read, and which parts of an object it keeps."""

from collections.abc import Iterator
from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import attrs

from ..model._errors import InputError
from ..model._frozen import Document, Json
from ..model._whole import Whole, json_names
from .strict import SCALARS, is_choice, is_map, is_model, is_sequence, read

_READABLE = (
    "str, int, float, bool, datetime, timedelta, Quantity, Document, Any, a Literal, an enum, a frozen "
    "attrs class, or X | None, list[X], tuple[X, ...], frozenset[X] or dict[str, X] of those"
)


def resolved(cls: Any) -> Any:
    try:
        return attrs.resolve_types(cls)
    except NameError as error:
        raise InputError(f"{cls.__name__}: {error}; define it in the module, before the Kind") from None


def check_readable(kind: Any, where: str, seen: set[type] | None = None) -> None:
    """Raise unless a value with this annotation can be read strictly, and is then immutable."""
    seen = set() if seen is None else seen
    arguments = [argument for argument in get_args(kind) if argument is not NoneType]
    if kind in SCALARS or is_choice(kind) or kind in seen:
        return
    if is_model(kind):
        if kind.__hash__ is None:
            raise InputError(f"{where}: {kind.__name__} can be changed; declare it with @attrs.frozen")
        seen.add(kind)
        for field in attrs.fields(resolved(kind)):
            if field.name in json_names(kind):
                check_readable(field.type, f"{kind.__name__}.{field.name}", seen)
    elif (get_origin(kind) in (UnionType, Union) and len(arguments) == 1) or (
        is_sequence(kind) and arguments[1:] == ([...] if get_origin(kind) is tuple else [])
    ):
        check_readable(arguments[0], where, seen)
    elif is_map(kind) and arguments[0] is str:
        check_readable(arguments[1], where, seen)
    else:
        raise InputError(f"{where}: {getattr(kind, '__name__', kind)} cannot be read; use {_READABLE}")


def _by_field(kind: Any) -> bool:
    return is_model(kind) and not issubclass(kind, Whole)


def dropped(value: Any, kind: Any, path: str = "") -> Iterator[str]:
    """The paths in this JSON that are lost when it is read with that annotation."""
    if _by_field(kind) and isinstance(value, dict):
        fields = attrs.fields_dict(kind)
        types = {key: fields[name].type for name, key in json_names(kind).items()}
        for key, item in value.items():
            inner = f"{path}.{key}".lstrip(".")
            yield from dropped(item, types[key], inner) if key in types else (inner,)
    elif is_sequence(kind) and isinstance(value, list):
        for item in value:
            yield from dropped(item, get_args(kind)[0], path)
    elif is_map(kind) and isinstance(value, dict):
        for key, item in value.items():
            yield from dropped(item, get_args(kind)[1], f"{path}.{key}")
    elif get_origin(kind) in (UnionType, Union):
        for option in get_args(kind):
            yield from dropped(value, option, path)


def spelt_like(wanted: Json, obj: Any, live: Json) -> Json:
    """`live` is `obj` written out. What reads alike, such as a default, takes the spelling of `wanted`."""
    cls: Any = type(obj)
    types: dict[str, Any] = {field.name: field.type for field in attrs.fields(cls)}
    spelt = dict(live)
    for name, key in json_names(cls).items():
        value, theirs = getattr(obj, name), wanted.get(key)
        if theirs is None or name == "kind" or isinstance(value, Whole | Document):
            continue
        if _by_field(type(value)) and isinstance(theirs, dict):
            spelt[key] = spelt_like(theirs, value, live.get(key) or {})
        else:
            with suppress(InputError):
                if read(theirs, types[name]) == value:
                    spelt[key] = theirs
    return spelt
