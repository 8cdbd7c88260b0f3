"""What every controller needs around `reconcile`: which kinds to watch, and whom a change concerns."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import attrs

from ..engine.operator import Operator
from ..engine.results import remember
from ..engine.snapshots import operator_of, read_all
from ..engine.waking import concerned, following
from ..model import FrozenMap, InputError, Memory, Ref, Settings, Snapshot, Store
from ..model._plan import evolved_snapshot
from ..model._store import Stored, filed_alike
from ..ray.defaults import KUBERAY, bound
from ._pass import Outcome


@attrs.frozen(kw_only=True)
class Watch:
    """A collection to list and watch, across all namespaces."""

    kind: str
    path: str
    label_selector: str = ""
    required: bool = True  # false if only a feature needs it, so that the server may lack it


def watches(operator: Operator = KUBERAY, settings: Settings | None = None) -> tuple[Watch, ...]:
    """What the operator has to watch under these settings."""
    required = operator.watched(settings or Settings(), features=False)
    return tuple(
        Watch(kind=kind.key, path=kind.path(), label_selector=kind.selector, required=kind in required)
        for kind in operator.watched(settings or Settings())
    )


WATCHES = tuple(watch for watch in watches() if watch.required)


def roots_of(obj: Mapping[str, Any], snapshot: Snapshot) -> set[Ref]:
    """The roots to plan again when this object is added, changed or deleted."""
    return apply_event(snapshot, "MODIFIED", obj)[1]


def apply_event(snapshot: Snapshot, type_: str | None, obj: Mapping[str, Any]) -> tuple[Snapshot, set[Ref]]:
    """Fold one watch event into a snapshot. Returns it with the roots to plan again.

    A type of None, which kopf gives to the objects of its first list, means `ADDED`. The memory of a root
    that is deleted, or replaced under a new UID, is dropped.
    """
    if type_ in ("BOOKMARK", "ERROR"):  # these hold no object
        return snapshot, set()
    if type_ not in ("ADDED", "MODIFIED", "DELETED", None):
        raise InputError(f"type_: expected ADDED, MODIFIED, DELETED, BOOKMARK, ERROR or None, got {type_!r}")
    snapshot = bound(snapshot)
    changed = read_all([obj], operator_of(snapshot)).values()
    return apply_changes(snapshot, [(new, type_ != "DELETED") for new in changed])


def apply_changes(snapshot: Snapshot, changes: Iterable[tuple[Stored, bool]]) -> tuple[Snapshot, set[Ref]]:
    """Each change is an object as last seen, and whether it still exists."""
    store, memory, roots = snapshot.objects, snapshot.memory, set()
    store = following(store) if store.readers is None else store
    for new, exists in changes:
        old = store.peek(ref := new.ref)
        roots |= concerned(ref, new, store)
        if old and not filed_alike(old, new):
            roots |= concerned(ref, old, store)
        store = store.put(new) if exists else store.remove(ref)
        if (meta := getattr(old, "meta", None)) and not (exists and meta.uid == uid_of(store, ref)):
            memory = memory.forget(meta.uid)
    return evolved_snapshot(snapshot, objects=store, memory=memory), roots


def apply_list(
    snapshot: Snapshot, kind: str, items: Iterable[Mapping[str, Any]]
) -> tuple[Snapshot, set[Ref]]:
    """Replace every object of one kind with a fresh list. Returns the snapshot with all of its roots."""
    snapshot = bound(snapshot)
    store, operator = snapshot.objects, operator_of(snapshot)
    listed = operator.kind(kind)
    fresh = read_all(
        [{"kind": f"{listed.name}List", "apiVersion": listed.api_version, "items": [*items]}], operator
    )
    for old in store.of_kind(listed.key):
        store = store if old.ref in fresh else store.remove(old.ref)
    for obj in fresh.values():
        store = store.put(obj)
    unavailable = FrozenMap({key: why for key, why in store.unavailable.items() if key != listed.key})
    store = following(attrs.evolve(store, unavailable=unavailable))
    memory = snapshot.memory
    for ref in snapshot.objects.roots():
        if (uid := uid_of(snapshot.objects, ref)) != uid_of(store, ref):
            memory = memory.forget(uid)
    return attrs.evolve(snapshot, objects=store, memory=memory), set(store.roots())


def apply_outcome(snapshot: Snapshot, outcome: Outcome, *, planned: Snapshot, now: datetime) -> Snapshot:
    """Fold a pass over `planned`, which ended at `now`, into a snapshot that may have moved on since.

    Only the planned roots' memory changes, so passes over different roots can overlap. Results are
    dated `now`: dated from its start, a pass of over 30 s would outlast its own expectations.
    """
    learned = remember(outcome.plan.memory, outcome.results, attrs.evolve(planned, now=now))
    return apply_memory(snapshot, learned, planned)


def apply_memory(snapshot: Snapshot, learned: Memory, planned: Snapshot) -> Snapshot:
    if learned is planned.memory:
        return snapshot
    memory = snapshot.memory
    for ref in planned.focus or planned.roots:
        if (uid := uid_of(planned.objects, ref)) and uid == uid_of(snapshot.objects, ref):
            memory = memory.updated(uid, learned.of(uid))
    if learned.custom is not planned.memory.custom and learned.custom != planned.memory.custom:
        memory = attrs.evolve(memory, custom=learned.custom)
    return evolved_snapshot(snapshot, memory=memory)


def uid_of(store: Store, root: Ref) -> str:
    meta = getattr(store.peek(root), "meta", None)
    return meta.uid if meta else ""
