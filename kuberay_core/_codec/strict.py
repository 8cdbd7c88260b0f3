"""Strict conversion between camelCase JSON and the model's classes.

cattrs coerces by default ("false" becomes True, 2.9 becomes 2). These hooks refuse instead.
"""

import json
from collections import abc
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from enum import Enum, IntEnum, StrEnum
from functools import lru_cache
from types import GenericAlias
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from ..model._errors import InputError, Problem
from ..model._frozen import Document, FrozenList, FrozenMap, Json, timestamp
from ..model._meta import Condition
from ..model._numbers import Float32, Int32
from ..model._quantity import Quantity
from ..model._template import ServicePort
from ..model._whole import Source, Whole, json_names
from .durations import read_duration, write_duration
from .scalars import (
    LISTS,
    MAPPINGS,
    ShapeError,
    boolean,
    describe,
    document,
    integer,
    integer64,
    integer_or_text,
    moment,
    number,
    quantity,
    quoted,
    text,
)

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

_SOURCE = "the source"  # a key that no object has


def _choice(value: object, kind: Any) -> object:
    options = {m.value: m for m in kind} if _is_enum(kind) else {option: option for option in get_args(kind)}
    for written, option in options.items():
        if written == value and isinstance(value, bool) == isinstance(written, bool):
            return option
    raise InputError(f"expected one of {', '.join(filter(None, map(str, options)))}, got {quoted(value)}")


def _sequence_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    as_list: Any = GenericAlias(list, get_args(kind)[0])
    items, container = list_structure_factory(as_list, converter), _SEQUENCES[get_origin(kind)]

    def hook(value: object, _: object) -> object:
        if not isinstance(value, LISTS):
            raise InputError(f"expected a list, got {describe(value)}")
        return container(items(value, kind))

    return hook


def _map_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    as_dict: Any = GenericAlias(dict, get_args(kind))
    entries: Hook = mapping_structure_factory(as_dict, converter)
    return lambda value, _: FrozenMap(entries(_present(value), kind))


def _anything(value: object, _: object = None) -> object:
    if isinstance(value, MAPPINGS):
        return FrozenMap({key: _anything(item) for key, item in value.items()})
    return FrozenList(map(_anything, value)) if isinstance(value, LISTS) else value


def _present(value: object) -> Mapping[Any, Any]:
    """Kubernetes reads null as absent."""
    if not isinstance(value, MAPPINGS):
        raise InputError(f"expected a mapping, got {describe(value)}")
    return {k: v for k, v in value.items() if v is not None} if None in value.values() else value


def stand_ins(cls: Any) -> Json:
    """JSON to read in place of each default that could be changed, such as an empty list."""
    found = {}
    for name, key in json_names(cls).items():
        default: Any = attrs.fields_dict(cls)[name].default
        if hasattr(default, "factory") and not default.takes_self:
            default = default.factory()
        try:
            hash(default)
        except TypeError:
            found[key] = write(default)
    return found


def _class_hook(cls: type, converter: cattrs.Converter) -> Hook:
    renames: dict[str, Any] = {name: override(rename=key) for name, key in json_names(cls).items()}
    if issubclass(cls, Whole):
        renames["_source"] = override(rename=_SOURCE, struct_hook=lambda value, _: Source(document(value)))
    fields: Hook = make_dict_structure_fn(attrs.resolve_types(cls), converter, **renames)
    if issubclass(cls, Whole):
        return lambda value, _: fields({**_present(value), _SOURCE: value}, cls)
    if absent := stand_ins(cls):
        return lambda value, _: fields({**absent, **_present(value)}, cls)

    if cls in (ServicePort, Condition):
        return _recurring(fields, cls)

    def hook(value: Any, _: object) -> object:
        plain = type(value) is dict and None not in value.values()  # as nearly all are, so it costs no call
        return fields(value if plain else _present(value), cls)

    return hook


def _recurring(fields: Hook, cls: type) -> Hook:
    """For a small class that holds no secret, and whose few values recur throughout a fleet."""

    @lru_cache(maxsize=256, typed=True)
    def known(*keys_then_values: object) -> object:
        values = keys_then_values[len(keys_then_values) // 2 :]
        return fields(_present(dict(zip(keys_then_values, values, strict=False))), cls)

    def hook(value: Any, _: object) -> object:
        try:
            return known(*value, *value.values())
        except (TypeError, AttributeError):  # not a mapping of plain values
            return fields(_present(value), cls)

    return hook


def _class_writer(cls: Any, converter: cattrs.Converter) -> Callable[[Any], Any]:
    if Whole in cls.__mro__:
        return lambda value: value.document.thaw()
    required = {field.name for field in attrs.fields(cls) if field.metadata.get("required")}
    renames: dict[str, Any] = {
        name: override(rename=key, omit_if_default=name not in required)
        for name, key in json_names(cls).items()
    }
    return make_dict_unstructure_fn(attrs.resolve_types(cls), converter, **renames)


def is_model(kind: Any) -> bool:
    return isinstance(kind, type) and attrs.has(kind) and kind not in (Document, Quantity)


def is_sequence(kind: Any) -> bool:
    return get_origin(kind) in _SEQUENCES


def _is_enum(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Enum)


def is_choice(kind: Any) -> bool:
    origin: object = get_origin(kind)
    return origin is Literal or _is_enum(kind)


def is_map(kind: Any) -> bool:
    return get_origin(kind) in (FrozenMap, dict, abc.Mapping)


_SEQUENCES: dict[Any, Callable[[Any], object]] = {
    tuple: tuple,
    abc.Sequence: tuple,
    list: FrozenList,
    frozenset: frozenset,
    abc.Set: frozenset,
}
SCALARS: dict[Any, Hook] = {
    str: text,
    int: integer64,
    Int32: integer,
    float: number,
    Float32: number,
    bool: boolean,
    int | str: integer_or_text,
    int | str | None: lambda value, _: None if value is None else integer_or_text(value),
    datetime: moment,
    timedelta: read_duration,
    Quantity: quantity,
    Document: document,
    Any: lambda value, _: _anything(document(value).thaw()),
}


def strict_converter() -> cattrs.Converter:
    made = cattrs.Converter()
    made.register_structure_hook_factory(is_model, _class_hook)
    made.register_structure_hook_factory(is_sequence, _sequence_hook)
    made.register_structure_hook_factory(is_map, _map_hook)
    made.register_structure_hook_factory(SCALARS.__contains__, lambda kind: SCALARS[kind])
    for kind, hook in SCALARS.items():
        if isinstance(kind, type) and kind not in (Any, int, str):
            made.register_structure_hook(kind, hook)
    # cattrs asks these two about every subclass, an enum's included, before any predicate.
    for base in (int, str, Enum):
        made.register_structure_hook(base, SCALARS.get(base, _choice))
    for enum in (IntEnum, StrEnum):
        made.register_structure_hook(enum, _choice)
    made.register_structure_hook_func(is_choice, _choice)
    made.register_unstructure_hook_factory(is_model, _class_writer)

    def write_items(items: Iterable[Any]) -> list[Any]:
        written = [made.unstructure(item) for item in items]
        return sorted(written, key=json.dumps) if isinstance(items, abc.Set) else written

    made.register_unstructure_hook_func(lambda kind: is_sequence(kind) or kind is FrozenList, write_items)
    made.register_unstructure_hook_func(
        lambda kind: is_map(kind) or kind is FrozenMap,
        lambda entries: {key: made.unstructure(item) for key, item in entries.items()},
    )
    made.register_unstructure_hook(datetime, timestamp)
    made.register_unstructure_hook(timedelta, write_duration)
    made.register_unstructure_hook(Quantity, str)
    made.register_unstructure_hook(Document, Document.thaw)
    return made


_CONVERTER = strict_converter()


def _problems(error: Exception, path: str) -> Iterator[Problem]:
    if isinstance(error, ShapeError):
        yield from (problem.under(path) if path else problem for problem in error.problems)
    elif isinstance(error, cattrs.BaseValidationError):
        for inner in error.exceptions:
            note, step = next(iter(getattr(inner, "__notes__", ())), None), ""
            if isinstance(note, cattrs.IterableValidationNote):
                step = f"[{note.index}]" if isinstance(note.index, int) else f".{note.index}"
            elif isinstance(note, cattrs.AttributeValidationNote) and note.name in json_names(error.cl):
                step = f".{json_names(error.cl)[note.name]}"
            yield from _problems(inner, (path + step).lstrip("."))
    elif isinstance(error, KeyError):
        yield Problem(path, "is required")
    else:
        yield refusal(error, path)


def refusal(error: Exception, path: str = "") -> Problem:
    """Ours, or whatever a class's own validator has raised: either is that object's problem alone."""
    return Problem(path, str(error.args[0] if error.args else "is refused"))


def read(value: object, cls: type[T], path: str = "", converter: cattrs.Converter = _CONVERTER) -> T:
    """Convert JSON to `cls`, or raise a ShapeError with every fault and its path."""
    try:
        return converter.structure(value, cls)
    except (cattrs.BaseValidationError, InputError) as error:
        raise ShapeError(*_problems(error, path)) from None


def write(value: object) -> Any:
    """Convert a model value to JSON, leaving out what is unset."""
    return _CONVERTER.unstructure(value)
