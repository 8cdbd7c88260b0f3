"""Strict conversion between camelCase JSON and the model's classes.

cattrs coerces by default ("false" becomes True, 2.9 becomes 2). These hooks refuse instead, and
never quote a value where text was expected, since text is where secrets are.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cache, lru_cache
from types import GenericAlias
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from ..model._errors import InputError, Problem
from ..model._frozen import Document, FrozenMap, Json, timestamp
from ..model._keys import INT32_MAX
from ..model._meta import Condition
from ..model._quantity import Quantity

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

# Built once, and with dict first: asking the abstract class is ten times slower.
MAPPINGS = (dict, Mapping)
LISTS = (list, tuple)
_ACRONYMS = {"cpu", "gpu", "ip", "tpu", "url", "yaml"}
_TYPE_NAMES = {str: "text", bool: "a boolean", int: "a number", float: "a number", type(None): "null"}


class ShapeError(InputError):
    """A value does not have the shape that its class needs."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems

    def under(self, prefix: str) -> "ShapeError":
        return ShapeError(*(problem.under(prefix) for problem in self.problems))


@cache
def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.upper() if word in _ACRONYMS else word.capitalize() for word in rest)


def describe(value: object) -> str:
    """The kind of a value, without the value."""
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    return _TYPE_NAMES.get(type(value), f"a {type(value).__name__}")


def _quoted(value: object) -> str:
    short = isinstance(value, str | float | bool) and len(str(value)) <= 20
    return json.dumps(value) if short else describe(value)


def text(value: object, _: object = None) -> str:
    if isinstance(value, str):
        return value
    hint = "; put it in quotes" if isinstance(value, int | float) else ""
    raise InputError(f"expected text, got {describe(value)}{hint}")


def integer(value: object, _: object = None) -> int:
    if type(value) is int and -INT32_MAX - 1 <= value <= INT32_MAX:
        return value
    if isinstance(value, float) and value.is_integer():
        return integer(int(value))
    if type(value) is int:
        raise InputError("expected an integer that fits in 32 bits")
    raise InputError(f"expected an integer, got {_quoted(value)}")


def _number(value: object, _: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"expected a number, got {_quoted(value)}")
    if not abs(value) < 3e38 or math.isnan(value):
        raise InputError("expected a number that fits in a 32-bit float")
    return int(value) if value == int(value) else value  # 1 equals 1.0, so both must print alike


def _boolean(value: object, _: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"expected true or false, got {_quoted(value)}")
    return value


def moment(value: object, _: object = None) -> datetime:
    try:
        parsed = datetime.fromisoformat(value.upper()) if isinstance(value, str) else value
        # The bounds leave room to add any 32-bit number of seconds.
        if isinstance(parsed, datetime) and parsed.tzinfo is not None and 100 < parsed.year < 9900:
            return parsed if parsed.tzinfo is UTC else parsed.astimezone(UTC)
    except ValueError:
        pass
    raise InputError("expected a time with a zone, such as 2030-01-01T12:00:00Z")


_parse_quantity = lru_cache(maxsize=4096)(Quantity.parse)


def _quantity(value: object, _: object) -> Quantity:
    return _parse_quantity(str(value) if isinstance(value, (str, int, float)) else "")


def document(value: object, _: object = None) -> Document:
    try:
        return Document.of(value)
    except (TypeError, ValueError, RecursionError):
        raise InputError("expected plain JSON values, finite and not nested without end") from None


def _choice(value: object, kind: object) -> object:
    if value not in get_args(kind):
        raise InputError(f"expected one of {', '.join(filter(None, get_args(kind)))}, got {_quoted(value)}")
    return value


def _tuple_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    as_list: Any = GenericAlias(list, get_args(kind)[0])
    items = list_structure_factory(as_list, converter)

    def hook(value: object, _: object) -> tuple[Any, ...]:
        if not isinstance(value, LISTS):
            raise InputError(f"expected a list, got {describe(value)}")
        return tuple(items(value, kind))

    return hook


def _map_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    as_dict: Any = GenericAlias(dict, get_args(kind))
    entries: Hook = mapping_structure_factory(as_dict, converter)
    return lambda value, _: FrozenMap(entries(_present(value), kind))


def _present(value: object) -> Mapping[Any, Any]:
    """Kubernetes reads null as absent."""
    if not isinstance(value, MAPPINGS):
        raise InputError(f"expected a mapping, got {describe(value)}")
    return {k: v for k, v in value.items() if v is not None} if None in value.values() else value


def _class_hook(cls: type, converter: cattrs.Converter) -> Hook:
    names = [field.name for field in attrs.fields(cls)]
    renames: dict[str, Any] = {name: override(rename=camel(name)) for name in names}
    fields: Hook = make_dict_structure_fn(cls, converter, **renames)
    if "document" in names:  # a field of this name holds the whole source
        return lambda value, _: fields({**_present(value), "document": value}, cls)

    def hook(value: Any, _: object) -> object:
        plain = type(value) is dict and None not in value.values()  # as nearly all are, so it costs no call
        return fields(value if plain else _present(value), cls)

    return hook


def _class_writer(cls: type, converter: cattrs.Converter) -> Callable[[Any], Any]:
    renames: dict[str, Any] = {
        # The CRDs require a condition's message even when it is empty.
        field.name: override(
            rename=camel(field.name), omit_if_default=not (cls is Condition and field.name == "message")
        )
        for field in attrs.fields(cls)
    }
    return make_dict_unstructure_fn(cls, converter, **renames)


def _is_model(kind: Any) -> bool:
    return attrs.has(kind) and kind not in (Document, Quantity)


def _is_tuple(kind: Any) -> bool:
    return get_origin(kind) is tuple


def _is_choice(kind: Any) -> bool:
    origin: object = get_origin(kind)
    return origin is Literal


def _is_map(kind: Any) -> bool:
    return get_origin(kind) is FrozenMap


def strict_converter() -> cattrs.Converter:
    made = cattrs.Converter(unstruct_collection_overrides={tuple: list, FrozenMap: dict})
    made.register_structure_hook_factory(_is_model, _class_hook)
    made.register_structure_hook_factory(_is_tuple, _tuple_hook)
    made.register_structure_hook_factory(_is_map, _map_hook)
    made.register_structure_hook_func(_is_choice, _choice)
    made.register_structure_hook(
        int | str, lambda value, _: value if isinstance(value, str) else integer(value)
    )
    scalars: dict[type, Hook] = {
        str: text,
        int: integer,
        float: _number,
        bool: _boolean,
        datetime: moment,
        Quantity: _quantity,
        Document: document,
    }
    for kind, hook in scalars.items():
        made.register_structure_hook(kind, hook)
    made.register_unstructure_hook_factory(_is_model, _class_writer)
    made.register_unstructure_hook_func(_is_tuple, lambda items: [made.unstructure(item) for item in items])
    made.register_unstructure_hook_func(
        _is_map, lambda map_: {k: made.unstructure(v) for k, v in map_.items()}
    )
    made.register_unstructure_hook(datetime, timestamp)
    made.register_unstructure_hook(Quantity, str)
    made.register_unstructure_hook(Document, Document.thaw)
    return made


_CONVERTER = strict_converter()


def _problems(error: Exception, path: str) -> Iterator[Problem]:
    if isinstance(error, ShapeError):
        yield from (problem.under(path) if path else problem for problem in error.problems)
    elif isinstance(error, cattrs.BaseValidationError):
        for inner in error.exceptions:
            note = next(iter(getattr(inner, "__notes__", ())), None)
            if isinstance(note, cattrs.IterableValidationNote):
                step = f"[{note.index}]" if isinstance(note.index, int) else f".{note.index}"
            elif isinstance(note, cattrs.AttributeValidationNote) and note.name != "document":
                step = f".{camel(note.name)}"
            else:
                step = ""
            yield from _problems(inner, (path + step).lstrip("."))
    elif isinstance(error, KeyError):
        yield Problem(path, "is required")
    elif isinstance(error, InputError):
        yield Problem(path, str(error))
    else:
        raise error


def read(value: object, cls: type[T], path: str = "", converter: cattrs.Converter = _CONVERTER) -> T:
    """Convert JSON to `cls`, or raise a ShapeError with every fault and its path."""
    try:
        return converter.structure(value, cls)
    except (cattrs.BaseValidationError, InputError) as error:
        raise ShapeError(*_problems(error, path)) from None


def write(value: object) -> Json:
    """Convert a model value to JSON, leaving out what is unset."""
    written: Json = _CONVERTER.unstructure(value)
    return written
