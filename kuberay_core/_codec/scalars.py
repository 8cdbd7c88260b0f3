"""Reading one JSON value strictly. No error quotes a value where text was expected: secrets are text."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime

from ..model._errors import InputError, Problem
from ..model._frozen import Document
from ..model._quantity import Quantity

# Built once, and with dict first: asking the abstract class is ten times slower.
MAPPINGS = (dict, Mapping)
LISTS = (list, tuple)
_TYPE_NAMES = {str: "text", bool: "a boolean", int: "a number", float: "a number", type(None): "null"}


class ShapeError(InputError):
    """A value does not have the shape that its class needs."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "; ".join(map(str, self.problems))

    def under(self, prefix: str) -> "ShapeError":
        return ShapeError(*(problem.under(prefix) for problem in self.problems))


def describe(value: object) -> str:
    """The kind of a value, without the value."""
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    return _TYPE_NAMES.get(type(value), f"a {type(value).__name__}")


def quoted(value: object) -> str:
    short = isinstance(value, str | float | bool) and len(str(value)) <= 20
    return json.dumps(value) if short else describe(value)


def text(value: object, _: object = None) -> str:
    if isinstance(value, str):
        return value
    hint = "; put it in quotes" if isinstance(value, int | float) else ""
    raise InputError(f"expected text, got {describe(value)}{hint}")


def integer(value: object, _: object = None, bits: int = 32) -> int:
    if type(value) is int:
        if -(1 << bits - 1) <= value < 1 << bits - 1:
            return value
        raise InputError(f"expected an integer that fits in {bits} bits")
    if isinstance(value, float) and value.is_integer():
        return integer(int(value), bits=bits)
    raise InputError(f"expected an integer, got {quoted(value)}")


def integer64(value: object, _: object) -> int:
    return integer(value, bits=64)


def integer_or_text(value: object, _: object = None) -> int | str:
    return value if isinstance(value, str) else integer(value)


def number(value: object, kind: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"expected a number, got {quoted(value)}")
    bits, limit = (64, 1.79e308) if kind is float else (32, 3e38)
    if not abs(value) < limit:  # which NaN is not
        raise InputError(f"expected a number that fits in a {bits}-bit float")
    return int(value) if value == int(value) else value  # 1 equals 1.0, so both must print alike


def boolean(value: object, _: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"expected true or false, got {quoted(value)}")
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


def quantity(value: object, _: object) -> Quantity:
    return Quantity.parse(value if isinstance(value, (str, int, float)) else "")


def document(value: object, _: object = None) -> Document:
    try:
        return Document.of(value)
    except (TypeError, ValueError, RecursionError):
        raise InputError("expected plain JSON values, finite and not nested without end") from None
