"""What every controller needs around `reconcile`: which kinds to watch, and whom a change concerns."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import attrs

from .._codec.fields import Fields, get_mapping, get_mappings, get_text
from .._codec.kinds import KINDS
from .._codec.metadata import read_name, read_namespace
from .._codec.snapshots import unpacked, update
from .._planners.results import remember
from ..model import InputError, Ref, Snapshot
from ..model import _keys as keys
from ..model._meta import Resource
from ..model._store import ROOT_KINDS
from ._reconcile import Outcome


@attrs.frozen(kw_only=True)
class Watch:
    """A collection to list and watch, across all namespaces."""

    kind: str
    path: str
    label_selector: str = ""


WATCHES = tuple(
    Watch(kind=kind.name, path=kind.path(), label_selector=keys.NODE_TYPE if kind.name == "Pod" else "")
    for kind in KINDS.values()
    if kind.name != "RayCronJob"
)


def roots_of(obj: Mapping[str, Any], snapshot: Snapshot) -> set[Ref]:
    """The roots to plan again when this object is added, changed or deleted."""
    found: set[Ref] = set()
    for kind, fields in unpacked([obj]):
        with suppress(InputError):  # it names no one
            found.update(_related(kind, get_mapping(fields, "metadata", "")) if kind else ())
    # A RayJob reads its cluster's head pod, and a RayService its clusters' pods and Services.
    for cluster in [snapshot.objects.peek(ref) for ref in found if ref.kind == "RayCluster"]:
        if isinstance(cluster, Resource) and cluster.owner_uid:
            found.update(_roots(cluster.meta.namespace, [_origin(cluster.meta.labels)]))
    return found


def _related(kind: str, metadata: Fields) -> list[Ref]:
    labels = get_mapping(metadata, "labels", "")
    named = {(kind, read_name(metadata)), ("RayCluster", get_text(labels, keys.CLUSTER, "")), _origin(labels)}
    for owner in get_mappings(metadata, "ownerReferences", ""):
        named.add((get_text(owner, "kind", ""), get_text(owner, "name", "")))
    return _roots(read_namespace(metadata), named)


def _origin(labels: Fields) -> tuple[str, str]:
    return get_text(labels, keys.ORIGIN_KIND, ""), get_text(labels, keys.ORIGIN_NAME, "")


def _roots(namespace: str, named: Iterable[tuple[str, str]]) -> list[Ref]:
    return [Ref(kind, namespace, name) for kind, name in named if name and kind in ROOT_KINDS]


def apply_event(snapshot: Snapshot, type_: str, obj: Mapping[str, Any]) -> tuple[Snapshot, set[Ref]]:
    """Fold one watch event into a snapshot. Returns it with the roots to plan again.

    The memory of a root that is deleted, or replaced under a new UID, is dropped.
    """
    if type_ not in ("ADDED", "MODIFIED", "DELETED"):
        return snapshot, set()
    roots = roots_of(obj, snapshot)
    after = update(snapshot, deleted=[obj]) if type_ == "DELETED" else update(snapshot, changed=[obj])
    return _forget_departed(snapshot, after, roots), roots


def apply_list(
    snapshot: Snapshot, kind: str, items: Iterable[Mapping[str, Any]]
) -> tuple[Snapshot, set[Ref]]:
    """Replace every object of one kind with a fresh list. Returns the snapshot with all of its roots."""
    store = snapshot.objects
    for ref in store.refs():
        store = store.remove(ref) if ref.kind == kind else store
    listed = {"kind": f"{kind}List", "items": list(items)}
    after = update(attrs.evolve(snapshot, objects=store), changed=[listed])
    return _forget_departed(snapshot, after, snapshot.objects.roots()), set(after.objects.roots())


def apply_outcome(snapshot: Snapshot, outcome: Outcome, *, planned: Snapshot, now: datetime) -> Snapshot:
    """Fold a pass over `planned`, which ended at `now`, into a snapshot that may have moved on since.

    Only the planned roots' memory changes, so passes over different roots can overlap. Results are
    dated `now`: dated from its start, a pass of over 30 s would outlast its own expectations.
    """
    learned = remember(outcome.plan.memory, outcome.results, attrs.evolve(planned, now=now))
    memory = snapshot.memory
    for ref in planned.roots:
        if (uid := _uid(planned, ref)) and uid == _uid(snapshot, ref):
            memory = memory.updated(uid, learned.of(uid))
    if learned.custom != planned.memory.custom:
        memory = attrs.evolve(memory, custom=learned.custom)
    return attrs.evolve(snapshot, memory=memory)


def _forget_departed(before: Snapshot, after: Snapshot, roots: Iterable[Ref]) -> Snapshot:
    for ref in roots:
        if (uid := _uid(before, ref)) and uid != _uid(after, ref):
            after = attrs.evolve(after, memory=after.memory.forget(uid))
    return after


def _uid(snapshot: Snapshot, root: Ref) -> str:
    meta = getattr(snapshot.objects.peek(root), "meta", None)
    return meta.uid if meta else ""
