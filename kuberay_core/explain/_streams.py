"""The objects in what kubectl prints: single ones, lists, and the events of a watch."""

from collections.abc import Iterable, Iterator
from typing import Any

from .._codec.fields import Fields
from .._codec.lists import unpacked
from .._codec.scalars import describe
from .._codec.yaml_text import TextError
from ..model import InputError
from ._loose import at, mapping

_CHANGES = ("ADDED", "MODIFIED", "DELETED")

Member = tuple[int, str, Fields]  # the line of its document, its path there, and the object


def current(documents: Iterable[object]) -> list[Fields]:
    """Each object, with lists opened, and a watch as it stands at its end."""
    return [
        fields for _, _, fields in members((0, value) for value in documents) if fields.get("items") != []
    ]


def members(documents: Iterable[tuple[int, object]]) -> list[Member]:
    """A list with metadata also stays, emptied, since that says whether it is only one page."""
    found: list[Member] = []
    superseded: dict[str, int] = {}  # for an object, how many of `found` precede its last event
    for line, value in documents:
        try:
            if not _is_event(value):
                found += ((line, path, fields) for path, fields in _opened(value))
            elif changed := _changed_object(value):
                superseded[_identity(changed)] = len(found)
                if at(value, "type") != "DELETED":
                    found += ((line, "object", fields) for _, fields in _opened(changed))
        except InputError as error:
            raise TextError(str(error).removeprefix("[0]").lstrip(":. "), line) from None
    if not superseded:
        return found
    return [one for position, one in enumerate(found) if position >= superseded.get(_identity(one[2]), 0)]


def has_kind(value: object) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return _is_event(value) or isinstance(at(first, "kind"), str)


def _is_event(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"type", "object"}


def _changed_object(event: Any) -> Fields:
    if event["type"] not in (*_CHANGES, "BOOKMARK") or not isinstance(event["object"], dict):
        raise InputError("the watch fails here, so what it shows is out of date; run it again")
    return event["object"] if event["type"] in _CHANGES else {}


def _identity(obj: Fields) -> str:
    metadata = mapping(obj, "metadata")
    return repr((obj.get("apiVersion"), obj.get("kind"), metadata.get("namespace"), metadata.get("name")))


def _opened(value: object) -> Iterator[tuple[str, Fields]]:
    if not isinstance(value, list | dict):
        raise InputError(f"expected a Kubernetes object, got {describe(value)}")
    whole = {"items": value} if isinstance(value, list) else value
    inner = [fields for _, fields in unpacked([whole], {}, "")]
    if len(inner) == 1 and inner[0] is whole:
        yield "", whole
        return
    key = "items" if whole is value else ""
    yield from ((f"{key}[{number}]", fields) for number, fields in enumerate(inner))
    if whole.get("metadata"):
        yield "", {**whole, "items": []}
