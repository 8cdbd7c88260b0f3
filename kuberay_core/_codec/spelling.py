"""Finds fields that look like slips for ones that the planners read, and fields that are not known."""

import difflib
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from types import UnionType
from typing import Any, Union, get_args, get_origin

import attrs

from ..model._closed import Closed
from ..model._errors import Problem
from ..model._whole import json_names
from .strict import is_model

# Real fields that are carried but not read, and that resemble one that is.
_REAL = {"serviceAccount", "generateName", "clusterIPs", "namespace", "restartPolicyRules", "hostPort"}
_TOP = {"apiVersion", "kind", "metadata", "spec", "status"}
_METADATA = {
    *("name", "generateName", "namespace", "uid", "resourceVersion", "generation", "managedFields"),
    *("labels", "annotations", "finalizers", "ownerReferences"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
}


def _class_within(kind: Any) -> type | None:
    if get_origin(kind) in (UnionType, Union, tuple, list):
        return _class_within(get_args(kind)[0])
    return kind if is_model(kind) else None


@cache
def _fields(cls: type) -> dict[str, type | None]:
    fields = attrs.fields_dict(attrs.resolve_types(cls))
    return {key: _class_within(fields[name].type) for name, key in json_names(cls).items()}


@lru_cache(maxsize=4096)  # most unknown keys are real fields that are not read, and they recur
def _meant(key: str, cls: type) -> str | None:
    return None if key in _REAL else suggestion(key, [*_fields(cls), *getattr(cls, "UNREAD", ())])


def suggestion(word: str, choices: list[str]) -> str | None:
    by_letters = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:100].lower().replace("_", ""), by_letters, n=1, cutoff=0.82)
    return by_letters[close[0]] if close else None


def envelope_misspellings(obj: Mapping[str, Any]) -> Iterator[Problem]:
    """Of an object's own fields and its metadata, whose shape has been checked."""
    for path, fields, known in (("", obj, _TOP), ("metadata.", obj["metadata"], _METADATA)):
        for key in () if known.issuperset(fields) else sorted(map(str, fields.keys() - known)):
            if meant := suggestion(key, sorted(known)):
                yield _slip(path + key, meant)


def _slip(path: str, meant: str) -> Problem:
    message = f"is not a field and is ignored; did you mean {meant}?"
    return Problem(path, message, code="MisspeltField", level="warning")


def misspellings(value: object, kind: Any, path: str) -> Iterator[Problem]:
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from misspellings(item, kind, f"{path}[{position}]")
    elif isinstance(value, dict):
        fields = _fields(kind)
        for key, item in value.items():
            if key in fields:
                if fields[key]:
                    yield from misspellings(item, fields[key], f"{path}.{key}")
            elif key in getattr(kind, "UNREAD", ()):
                continue
            elif meant := _meant(key, kind):
                yield _slip(f"{path}.{key}", meant)
            elif issubclass(kind, Closed):
                message = "is not a field that this version knows, and has no effect"
                yield Problem(f"{path}.{key}", message, code="UnknownField", level="warning")


def without_unknown(value: Any, kind: Any) -> Any:
    """Less the fields that a `Closed` class does not know. Within any other class, everything stays."""
    if isinstance(value, list):
        return [without_unknown(item, kind) for item in value]
    if not (isinstance(value, dict) and kind and issubclass(kind, Closed)):
        return value
    fields = _fields(kind)
    known = (key for key in value if key in fields or key in kind.UNREAD)
    return {key: without_unknown(value[key], fields.get(key)) for key in known}
