"""Reading JSON that nothing has checked. What is absent or of another shape reads as empty."""

import re
from collections.abc import Mapping
from typing import Any

from .._codec.fields import NO_FIELDS, Fields
from .._codec.scalars import LISTS, MAPPINGS
from ..model import InputError, Quantity, Ref


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, MAPPINGS) else None
    return value


def text(value: object, *keys: str) -> str:
    found = at(value, *keys)
    return found if isinstance(found, str) else ""


def mapping(value: object, *keys: str) -> Fields:
    found = at(value, *keys)
    return found if isinstance(found, MAPPINGS) else NO_FIELDS


def items(value: object, *keys: str) -> list[Any]:
    found = at(value, *keys)
    return list(found) if isinstance(found, LISTS) else []


def ref_of(kind: str, obj: object, namespaced: bool = True) -> Ref:
    namespace = (text(obj, "metadata", "namespace") or "default") if namespaced else ""
    return Ref(kind, namespace, text(obj, "metadata", "name"))


def bare_name(key: str) -> str:
    """People write `NAME=value` where a name belongs, and the value may be a secret."""
    return key.partition("=")[0]


def entry(entries: list[Any], key: str, value: str) -> Fields:
    """The first of a list that has this value, such as the condition of a type."""
    return next((one for one in entries if isinstance(one, Mapping) and one.get(key) == value), NO_FIELDS)


def condition(obj: object, type_: str) -> Fields:
    return entry(items(obj, "status", "conditions"), "type", type_)


def amounts(value: object, *keys: str) -> dict[str, Quantity]:
    """The entries of a mapping that are quantities."""
    found = {}
    for name, amount in mapping(value, *keys).items():
        try:
            found[name] = Quantity.parse(str(amount))
        except InputError:
            continue
    return found


def nearest(value: object, path: str) -> str:
    """The longest start of a path, such as `spec.containers[1].name`, that leads to something."""
    end = 0
    for step in re.finditer(r"\[(\d+)\]|[^.\[]+", path):
        value = next(iter(items(value)[int(step[1]) :]), None) if step[1] else at(value, step[0])
        if value is None:
            break
        end = step.end()
    return path[:end]
