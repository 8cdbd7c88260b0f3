"""Reads one API object into the model. One that cannot be read becomes an `Unreadable`."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import attrs

from ..model._dependents import Object
from ..model._errors import InputError, Problem
from ..model._frozen import Document, Json
from ..model._memo import cached_on
from ..model._meta import Meta, Ref, Resource
from ..model._pod import PlaceLabels, Pod
from ..model._store import Store, Stored
from .fields import Fields, get_mapping
from .kinds import Kind, own_fields
from .limits import MAX_DEPTH, TOO_DEEP
from .metadata import read_meta, salvaged
from .pods import read_pod
from .scalars import ShapeError, document
from .spelling import envelope_misspellings, misspellings
from .strict import is_model, read, refusal, stand_ins, write

# By content: most events leave a spec as it was, and the clusters of a fleet have few specs between them.
_SPECS: WeakValueDictionary[tuple[type, str], Any] = WeakValueDictionary()


def read_object(
    obj: Fields, kind: Kind[Any], places: Sequence[PlaceLabels] = (), watched: Store | None = None
) -> Stored:
    """`watched` has what the same server has sent before, so that a spec is read once in each generation."""
    try:
        if kind.type is Pod:
            return read_pod(obj, places)
        meta = read_meta(get_mapping(obj, "metadata", ""), kind.key, kind.namespaced)
        if kind.read is None:
            earlier = None if watched is None else watched.peek(Ref(kind.key, meta.namespace, meta.name))
            return _read_fields(obj, meta, kind, earlier if _has_the_spec(earlier, obj, meta) else None)
        found: Resource = kind.read(obj, meta)
        return found if found.kind == kind.key else attrs.evolve(found, kind=kind.key)
    except InputError as error:
        problems = error.problems if isinstance(error, ShapeError) else (Problem("", str(error)),)
        return salvaged(obj.get("metadata"), kind.key, kind.namespaced, problems)


def written(obj: Resource) -> Json:
    """As much of an object's JSON as its class has kept."""
    metadata = {"labels": dict(obj.meta.labels), "annotations": dict(obj.meta.annotations)}
    if isinstance(obj, Object):
        return {**obj.document.thaw(), "metadata": metadata}
    fields = {key: write(getattr(obj, name)) for name, key in own_fields(type(obj)).items()}
    return {**fields, "metadata": metadata}


@cache
def _layout(cls: type) -> list[tuple[str, str, Any, bool, Any]]:
    """Each field's name, key and type, whether its own default will do, and else what to read for null."""
    fields, absent = attrs.fields_dict(cls), stand_ins(cls)
    return [
        (name, key, field.type, field.default is not attrs.NOTHING and key not in absent, absent.get(key))
        for name, key in own_fields(cls).items()
        for field in [fields[name]]
    ]


def _has_the_spec(earlier: Stored | None, obj: Fields, meta: Meta) -> bool:
    if not isinstance(earlier, Resource) or "generation" not in obj["metadata"]:
        return False
    return earlier.meta.generation == meta.generation and earlier.meta.uid == meta.uid


def _read_fields(obj: Fields, meta: Meta, kind: Kind[Any], same_spec: Any) -> Resource:
    if kind.type is Object:
        rest = {key: value for key, value in obj.items() if key not in ("metadata", "kind", "apiVersion")}
        return Object(meta=meta, kind=kind.key, document=document(rest))
    values: dict[str, Any] = {}
    slips: tuple[Problem, ...] = ()
    for name, key, cls, optional, absent in _layout(kind.type):  # type: ignore[arg-type]
        given = absent if obj.get(key) is None else obj[key]
        if given is None and optional:
            continue
        if key == "spec" and same_spec:
            values[name], slips = getattr(same_spec, name), same_spec.misspellings
            continue
        if key != "spec" or not is_model(cls):
            values[name] = read(given, cls, key)
            continue
        outer = tuple(envelope_misspellings(obj))
        try:
            values[name], slips = _read_spec(
                read(get_mapping({key: given}, key, ""), Document, key).text, cls
            )
        except ShapeError as error:
            raise ShapeError(*error.problems, *outer) from None
        slips = outer + slips
    try:
        found: Resource = kind.type(meta=meta, kind=kind.key, misspellings=slips, **values)
    except Exception as error:
        raise ShapeError(refusal(error)) from None
    return found


def _read_spec(text: str, cls: type) -> tuple[Any, tuple[Problem, ...]]:
    spec = _SPECS.get((cls, text))
    if spec is None:
        value = _without_nulls(json.loads(text))
        slips = list(misspellings(value, cls, "spec"))
        try:
            spec = _SPECS[cls, text] = read(value, cls, "spec")
        except ShapeError as error:
            raise ShapeError(*error.problems, *slips) from None
        _slips_of(spec).extend(slips)
    return spec, tuple(_slips_of(spec))


@cached_on
def _slips_of(spec: object) -> list[Problem]:
    return []


def _without_nulls(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ShapeError(Problem("spec", TOO_DEEP))
    if isinstance(value, dict):
        return {key: _without_nulls(item, depth + 1) for key, item in value.items() if item is not None}
    return [_without_nulls(item, depth + 1) for item in value] if isinstance(value, list) else value
