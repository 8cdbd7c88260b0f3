"""Checks what a program puts into an event, an environment or a scenario, as strictly as a file is read."""

import operator
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NoReturn,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    Union,
    get_args,
    get_origin,
)

import attrs

from ..._codec.scalars import ShapeError, describe, document, text
from ...model import Document, InputError, Problem, Quantity
from ...model._numbers import INT32_MAX

Offset: TypeAlias = Annotated[timedelta, "may be negative"]
LONGEST_LENGTH = timedelta(seconds=INT32_MAX)


def refuse(path: str, message: str) -> NoReturn:
    raise ShapeError(Problem(path, message))


def _whole_number(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):  # which NumPy's integers are
        raise InputError(f"expected an integer, got {describe(value)}")
    return operator.index(value)


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, SupportsFloat):
        raise InputError(f"expected a number, got {describe(value)}")
    return operator.index(value) if isinstance(value, SupportsIndex) else float(value)


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"expected True or False, got {describe(value)}")
    return value


def _offset(value: object) -> timedelta:
    if not isinstance(value, timedelta):
        raise InputError(f"expected a timedelta, such as timedelta(seconds=5), got {describe(value)}")
    if abs(value) > LONGEST_LENGTH:
        raise InputError("expected a length of time of at most 68 years")
    return value


def _length(value: object) -> timedelta:
    if (length := _offset(value)) < timedelta(0):
        raise InputError("expected a length of time that is not negative")
    return length


def _moment(value: object) -> datetime:
    # The bounds leave room to add or subtract several of the longest lengths.
    if not isinstance(value, datetime) or value.tzinfo is None or not 100 < value.year < 9600:
        raise InputError("expected a time with a zone, such as datetime(2030, 1, 1, tzinfo=UTC)")
    return value.astimezone(UTC)


def _quantity(value: object) -> Quantity:
    if isinstance(value, Quantity):
        return value
    return Quantity.parse(value if isinstance(value, str) else _number(value))


_CHECKS: dict[object, Callable[[object], object]] = {
    int: _whole_number,
    float: _number,
    bool: _flag,
    str: lambda value: str(text(value)),
    timedelta: _length,
    Offset: _offset,
    datetime: _moment,
    Quantity: _quantity,
}


def checked(value: Any, annotation: Any, path: str) -> Any:
    """The value in its plain type. An annotation that is not understood lets anything through."""
    if type(value) is annotation and annotation not in (timedelta, datetime):  # those have bounds
        return value
    origin, options = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType) and options[1:] == (NoneType,):
        return None if value is None else checked(value, options[0], path)
    if origin is tuple and options[1:] == (...,) and attrs.has(options[0]) and options[0] is not Document:
        if not isinstance(value, list | tuple):
            refuse(path, f"expected a list of {options[0].__name__}(...), got {describe(value)}")
        return tuple([checked(item, options[0], f"{path}[{at}]") for at, item in enumerate(value)])
    if origin is Literal and not (isinstance(value, str | int) and value in options):
        refuse(path, f"expected one of {', '.join(filter(None, map(str, options)))}")
    if annotation in _CHECKS:
        try:
            return _CHECKS[annotation](value)
        except (InputError, TypeError) as error:  # an array claims to be a number, and is not
            raise ShapeError(Problem(path, str(error))) from None
    if isinstance(annotation, type) and attrs.has(annotation) and not isinstance(value, annotation):
        refuse(path, f"expected {annotation.__name__}(...), got {describe(value)}")
    return value


@cache
def _annotations(cls: type) -> list[tuple[str, object]]:
    return [(field.name, field.type) for field in attrs.fields(cls)]


def check_fields(value: Any) -> None:
    """For the `__attrs_post_init__` of a frozen class."""
    cls: type = type(value)
    for name, annotation in _annotations(cls):
        object.__setattr__(value, name, checked(getattr(value, name), annotation, name))


def as_mapping(value: object, path: str) -> Document:
    if not (value.text.startswith("{") if isinstance(value, Document) else isinstance(value, Mapping)):
        refuse(path, "expected a mapping")
    try:
        return value if isinstance(value, Document) else document(value)
    except InputError as error:
        raise ShapeError(Problem(path, str(error))) from None
