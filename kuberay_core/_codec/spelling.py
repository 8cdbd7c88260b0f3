"""Finds fields that look like slips for ones that the planners read."""

import difflib
from collections.abc import Iterator, Mapping
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin

import attrs

from ..model._errors import Problem
from ..model._frozen import Document
from ..model._quantity import Quantity
from .strict import camel

# Real fields that are carried but not read, and that resemble one that is.
_REAL = {"serviceAccount", "generateName", "clusterIPs", "namespace", "restartPolicyRules", "hostPort"}


@cache
def _fields(cls: type) -> dict[str, Any]:
    return {camel(field.name): field.type for field in attrs.fields(cls) if field.name != "document"}


def suggestion(word: str, choices: list[str]) -> str | None:
    by_letters = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:100].lower().replace("_", ""), by_letters, n=1, cutoff=0.82)
    return by_letters[close[0]] if close else None


def misspellings(value: object, kind: Any, path: str) -> Iterator[Problem]:
    if isinstance(kind, UnionType):
        kind = get_args(kind)[0]
    if get_origin(kind) is tuple and isinstance(value, list):
        for position, item in enumerate(value):
            yield from misspellings(item, get_args(kind)[0], f"{path}[{position}]")
    elif isinstance(value, Mapping) and attrs.has(kind) and kind not in (Document, Quantity):
        fields = _fields(kind)
        for key, item in value.items():
            if key in fields:
                if isinstance(item, dict | list):
                    yield from misspellings(item, fields[key], f"{path}.{key}")
            elif key not in _REAL and (meant := suggestion(key, list(fields))):
                yield Problem(f"{path}.{key}", f"is not a field and is ignored; did you mean {meant}?")
