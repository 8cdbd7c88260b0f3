"""What any API server asks of an object's kind and metadata."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .._codec.fields import Fields
from .._codec.kinds import api_group, near_miss
from .._codec.spelling import suggestion
from ..engine import syntax
from ..engine.operator import Operator
from ..model import Problem
from ..model._frozen import Json
from ._codes import Code
from ._loose import mapping, text
from ._schema import Schema

SUBDOMAIN = "must be lower-case letters, digits, '-' and '.', with a letter or digit at each end"
DNS_LABEL = "must be at most 63 lower-case letters, digits and '-', with a letter or digit at each end"
LABEL_VALUE = "must be at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
LABEL_KEY = "must be a key such as example.com/my-name, with at most 63 characters after the slash"
_ALL_ANNOTATIONS = 256 * 1024  # bytes
_TOP = ["apiVersion", "kind", "metadata", "spec", "status"]
# The server writes these, so a manifest that has them was dumped, and they are as it left them.
_STAMPED = ("uid", "resourceVersion", "generation", "managedFields", "ownerReferences", "selfLink")
_STAMPED_TIMES = ("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_WRITTEN = {"name": 0, "generateName": 0, "namespace": 0, "labels": 1, "annotations": 1, "finalizers": 2}
_METADATA = Schema(
    [
        {"type": "string"},
        {"type": "object", "values": 0},
        {"type": "array", "items": 0},
        {"type": "object", "fields": _WRITTEN},
    ],
    root=3,
)


def misnamed_kind(obj: Fields, operator: Operator) -> Problem | None:
    """For an object of no kind that the operator knows. Other projects' kinds may have the same names."""
    roots = [controller.kind for controller in operator.controllers]
    version = text(obj, "apiVersion")
    group, hint = api_group(version) or version, near_miss(obj, roots)
    ours = [kind for kind in roots if kind.group == group or (suggestion(group, [kind.group]) and hint)]
    if hint and (ours or "." not in group):
        path = "apiVersion" if any(kind.name == obj.get("kind") for kind in roots) else "kind"
        return Code.UNKNOWN_KIND.at(path, "is not one that the server has", hint.rpartition("; ")[2])
    if ours and group == "ray.io":  # of any other group, the operator may declare only a part
        names = ", ".join(kind.name for kind in ours)
        return Code.UNKNOWN_KIND.at("kind", f"is not one that {group} has", f"use one of {names}")
    return None


def unknown_at_top(obj: Fields) -> Iterator[Problem]:
    for key in map(str, obj):
        if key not in _TOP and obj.get(key) is not None:
            meant = suggestion(key, _TOP)
            remedy = f"did you mean {meant}?" if meant else "indent it under spec or metadata"
            yield Code.UNKNOWN_FIELD.at(key, "is not a field here", remedy)


def admit_metadata(obj: Fields) -> tuple[Json, list[Problem]]:
    """What people write of the metadata, less what is refused; and every fault."""
    given: Any = obj.get("metadata") or {}
    if isinstance(given, Mapping):
        given = {key: item for key, item in given.items() if key not in (*_STAMPED, *_STAMPED_TIMES)}
    stored, problems = _METADATA.admit(given, "metadata")
    stored = stored or {}
    prefix = text(stored, "generateName")
    path, name = "metadata.name", text(stored, "name")
    if prefix and not name:
        path, name = "metadata.generateName", f"{prefix}x"
    if not name:
        problems.append(Code.MISSING_FIELD.at(path, "is required", "add name"))
    elif not syntax.is_subdomain(name):
        problems.append(Code.BAD_METADATA.at(path, SUBDOMAIN, unfilled(name)))
    if (namespace := text(stored, "namespace")) and not syntax.is_dns_label(namespace):
        problems.append(Code.BAD_METADATA.at("metadata.namespace", DNS_LABEL, unfilled(namespace)))
    problems += (problem.under("metadata") for problem in tags(stored, Code.BAD_METADATA))
    return stored, problems


def unfilled(value: str) -> str:
    return "fill in the placeholder" if re.search(r"\$[{(A-Za-z_]|<.*>|\{\{", value[:300]) else ""


def tags(metadata: Fields, code: Code) -> Iterator[Problem]:
    """Of labels and annotations."""
    yield from (problem.under("labels") for problem in labels(mapping(metadata, "labels"), code))
    annotations = mapping(metadata, "annotations")
    for key in annotations:
        if not syntax.is_label_key(key.lower()):
            yield code.at(f"annotations.{key}", LABEL_KEY, unfilled(key))
    if sum(len(f"{key}{value}".encode(errors="replace")) for key, value in annotations.items()) > (
        _ALL_ANNOTATIONS
    ):
        yield code.at("annotations", "are larger than 256 KiB in all")


def labels(given: Fields, code: Code = Code.BAD_NAME) -> Iterator[Problem]:
    for key, value in given.items():
        if not syntax.is_label_key(key):
            yield code.at(key, LABEL_KEY, unfilled(key))
        elif isinstance(value, str) and not syntax.is_label_value(value):
            yield code.at(key, LABEL_VALUE, unfilled(value))
