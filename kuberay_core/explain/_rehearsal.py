"""One root and all that it owns, carried to rest by the planners in a world where nothing goes wrong.

A write shows at once, a pod is ready as it is made, and what others must supply is there. Time stands
nearly still and Ray is never asked, so no job ends and no deadline passes. The simulator would let both
happen, and would have to be told what the dumped Ray is running.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import attrs

from .._codec.fields import Fields
from .._codec.objects import read_object
from ..engine.draft import Draft
from ..engine.operator import Operator
from ..engine.snapshots import operator_of
from ..model import (
    Action,
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    Pod,
    RecordEvent,
    Ref,
    Report,
    Requeue,
    Resource,
)
from ..model._actions import target_of
from ..model._frozen import Json, timestamp
from ..ray.defaults import plan
from ..wire._requests import Encoder
from ._apply import patched
from ._dump import Dump
from ._loose import at, items, mapping, text

MOST_PODS = 20_000
_MOST_PASSES = 100
_TICK = timedelta(microseconds=1)  # names are drawn from the clock


def _whatever_others_do(wanted: Callable[[Draft[Any]], Iterable[Any] | None], draft: Draft[Any]) -> None:
    tuple(wanted(draft) or ())


def unhindered(operator: Operator) -> Operator:
    """Its features keep their objects, and hold back no pod for a certificate or an account."""
    features = (
        attrs.evolve(feature, wanted=feature.wanted and partial(_whatever_others_do, feature.wanted))
        for feature in operator.features
    )
    return Operator(operator.controllers, features)


class Rehearsal:
    def __init__(self, dump: Dump, root: Ref) -> None:
        self.root, self.snapshot, self._operator = root, dump.snapshot, operator_of(dump.snapshot)
        self.family: dict[Ref, Fields] = {ref: dump.fields(ref) for ref in dump.family(root)}
        self.family |= {ref: dump.fields(ref) for ref in self._borrowed()}
        self.reports: tuple[Report, ...] = ()
        self.rested = True
        for ref, fields in list(self.family.items()):
            if ref != root and at(fields, "metadata", "deletionTimestamp"):
                self.remove(ref)

    def _borrowed(self) -> Iterator[Ref]:
        """What the roots name and nobody controls, such as a retained claim."""
        peek = self.snapshot.objects.peek
        for root in map(peek, self.family):
            for reads in self._operator.reads.get(root.kind, ()) if isinstance(root, Resource) else ():
                for name in reads.names(root) if reads.names and not reads.label else ():
                    found = peek(ref := self.root._replace(kind=reads.kind.key, name=name))
                    if isinstance(found, Resource) and not (
                        found.owner_uid or ref.kind in self._operator.by_root
                    ):
                        yield ref

    @property
    def pods(self) -> dict[Ref, Pod]:
        found = map(self.snapshot.objects.peek, self.family)
        return {pod.ref: pod for pod in found if isinstance(pod, Pod) and not pod.finished}

    def put(self, ref: Ref, fields: Fields) -> None:
        obj = read_object(fields, self._operator.kinds[ref.kind], self._operator.places)
        self.family[ref] = fields
        self.snapshot = attrs.evolve(self.snapshot, objects=self.snapshot.objects.put(obj))

    def patch(self, ref: Ref, patch: Json) -> None:
        if ref in self.family:
            self.put(ref, patched(self.family[ref], patch))

    def create(self, ref: Ref, manifest: Fields) -> None:
        now = self.snapshot.now
        uid = str(uuid.uuid5(uuid.NAMESPACE_URL, ascii((ref, now))))
        stamps = {
            "name": ref.name,
            "namespace": ref.namespace,
            "uid": uid,
            "creationTimestamp": timestamp(now),
        }
        fields = {**manifest, "metadata": {**mapping(manifest, "metadata"), **stamps}}
        if ref.kind == Pod.kind:
            fields["status"] = _ready(manifest)
        elif ref.kind == "Service":
            fields["spec"] = {"clusterIP": "192.0.2.1", **mapping(manifest, "spec")}
        self.put(ref, fields)

    def remove(self, ref: Ref) -> None:
        """With all that it owns."""
        uid = "" if ref.kind == Pod.kind else getattr(self.snapshot.objects.peek(ref), "uid", "")
        self.family.pop(ref, None)
        self.snapshot = attrs.evolve(self.snapshot, objects=self.snapshot.objects.remove(ref))
        for other in list(self.family) if uid else ():
            if getattr(self.snapshot.objects.peek(other), "owner_uid", "") == uid:
                self.remove(other)

    def settle(self, *, with_root: bool = True) -> None:
        for _ in range(_MOST_PASSES):
            roots = [
                r for r in self.family if r.kind in self._operator.by_root and (with_root or r != self.root)
            ]
            self.snapshot = attrs.evolve(self.snapshot, now=self.snapshot.now + _TICK)
            result, before = plan(self.snapshot.only(*roots)), dict(self.family)
            self.reports = result.reports
            for action, body in self._writes(result.actions):
                if isinstance(action, Create | CreatePod):
                    self.create(target_of(action), body)
                elif isinstance(action, Delete | DeletePod):
                    self.remove(target_of(action))
                else:
                    self.patch(target_of(action), body)
            if self.family == before:
                return
            if len(self.family) > MOST_PODS:
                break
        self.rested = False

    def _writes(self, actions: Iterable[Action]) -> Iterator[tuple[Action, Any]]:
        encoder = Encoder(self.snapshot)
        for action in actions:
            if not isinstance(action, CallRay | RecordEvent | Requeue):
                yield action, encoder.request(action, {}, lambda: "token", 0).body


def _ready(pod: Fields) -> Json:
    containers = [
        {"name": text(container, "name"), "ready": True, "state": {"running": {}}}
        for container in items(pod, "spec", "containers")
    ]
    conditions = [{"type": "Ready", "status": "True"}]
    return {
        "phase": "Running",
        "podIP": "192.0.2.2",
        "conditions": conditions,
        "containerStatuses": containers,
    }
