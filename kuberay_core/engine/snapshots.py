"""API objects in, a snapshot out."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from .._codec.lists import unpacked
from .._codec.objects import read_object
from .._codec.scalars import LISTS, describe
from ..model import FrozenMap, InputError, Meta, Problem, Ref, Snapshot, Store, Unreadable
from ..model._store import Stored
from .operator import Operator


def read_all(objects: Iterable[Mapping[str, Any]], operator: Operator) -> dict[Ref, Stored]:
    """Unrelated kinds are left out."""
    if not isinstance(objects, LISTS):
        if isinstance(objects, Mapping):
            objects = [objects]
        if isinstance(objects, str | bytes) or not isinstance(objects, Iterable):
            raise InputError(f"objects: expected Kubernetes objects as mappings, got {describe(objects)}")
    found: dict[Ref, Stored] = {}
    copies: dict[Ref, list[Stored]] = {}
    for kind, fields in unpacked(objects, operator.by_name):
        if kind is not None:
            obj = read_object(fields, kind, operator.places)
            first = found.setdefault(obj.ref, obj)
            if first is not obj:
                copies.setdefault(obj.ref, [first]).append(obj)
    for ref, versions in copies.items():
        found[ref] = _newest(ref, versions)
    return found


def _newest(ref: Ref, copies: list[Stored]) -> Stored:
    """Settle an object that was given more than once, whatever the order."""
    versions = {copy: "" if isinstance(copy, Unreadable) else copy.resource_version for copy in copies}
    if len(versions) == 1:
        return copies[0]
    if len(set(versions.values())) == len(versions) and all(map(str.isdecimal, versions.values())):
        return max(versions, key=lambda copy: (len(versions[copy]), versions[copy]))
    if ref.name:
        problems = {Problem("metadata.name", "the object is given more than once, with different content")}
    else:  # not copies at all, only objects whose names could not be read
        problems = {problem for copy in copies if isinstance(copy, Unreadable) for problem in copy.problems}
    return attrs.evolve(_in_doubt(ref, copies), problems=tuple(sorted(problems, key=str)))


def _in_doubt(ref: Ref, copies: list[Stored]) -> Unreadable:
    """It may concern whichever roots any of the copies does."""
    metas: list[Any] = [getattr(copy, "meta", copy) for copy in copies]
    unknown = {part for copy in copies if isinstance(copy, Unreadable) for part in copy.unknown}
    labels = {key: value for meta in metas for key, value in meta.labels.items()}
    unknown.update(key for key in labels if any(m.labels.get(key) not in (None, labels[key]) for m in metas))
    owners = {meta.owner_uid for meta in metas} - {""}
    unknown.update(["owner"] if len(owners) > 1 else ())
    meta = Meta(
        name=ref.name,
        namespace=ref.namespace,
        uid="",
        owner_uid=min(owners, default=""),
        labels=FrozenMap({key: value for key, value in sorted(labels.items()) if key not in unknown}),
    )
    return Unreadable(ref=ref, problems=(), meta=meta, unknown=tuple(sorted(unknown)))


def for_operator(snapshot: Snapshot, operator: Operator | None, default: Operator) -> Snapshot:
    """The snapshot, bound to `operator`, or else to its own, or else to `default`."""
    store, chosen = snapshot.objects, operator or snapshot.operator or default
    if store.operator is chosen or store.operator == chosen:
        return snapshot
    if store.operator and (unread := _unread(store.operator, chosen)):
        raise InputError(f"this snapshot was loaded without {min(unread)}; pass the operator to `load` too")
    objects = {ref: obj for ref in store.refs() if ref.kind in chosen.kinds and (obj := store.peek(ref))}
    rebuilt = attrs.evolve(Store.of(objects, chosen), unavailable=store.unavailable)
    return attrs.evolve(snapshot, objects=rebuilt)


def _unread(loader: Operator, other: Operator) -> list[str]:
    """The kinds of `other` that `loader` leaves out, or trims."""
    had = loader.kinds
    return [
        key
        for key, kind in other.kinds.items()
        if key not in had or had[key].read not in (kind.read, kind.whole.read)
    ]


def operator_of(snapshot: Snapshot) -> Operator:
    operator = snapshot.objects.operator
    assert operator is not None, "every public function binds a snapshot first"
    return operator
