"""A kind whose controller is a process, described with no planner."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs

from ..._codec.kinds import Kind
from ..._codec.kubernetes import POD
from ...engine.controller import Controller
from ...engine.operator import Operator
from ...model import InputError, PlaceLabels, Ref
from ...sim import Actor, Context, events
from ...sim._user import WHO, chosen_root
from ...sim.ray.lookups import nested
from ...sim.stored import Tree, dig, label, name_of, owner_of, ref_of
from ...testing import Invariant, Step, Suite
from ...testing._invariant import Verdicts
from ...testing.ray import truth


def _places(given: PlaceLabels | str) -> PlaceLabels:
    if not given or not isinstance(given, PlaceLabels | str):
        raise InputError("index: expected the key of the label that holds a pod's index")
    return PlaceLabels(index=given) if isinstance(given, str) else given


def _plan_nothing(_: object) -> None:
    """The process decides."""


@attrs.frozen(slots=False)
class Declaration:
    """Each object of `kind` controls as many pods as the field at `replicas` says, indexed by a label."""

    kind: Kind[Any]
    index: PlaceLabels = attrs.field(converter=_places, kw_only=True)
    replicas: str = attrs.field(default="spec.replicas", kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.kind, Kind):
            raise InputError('kind: expected a Kind, such as Kind("example.com/v1", "Pool", "pools")')
        if not (isinstance(self.replicas, str) and all(self.replicas.split("."))):
            raise InputError("replicas: expected the path of a field, such as spec.replicas")

    @cached_property
    def operator(self) -> Operator:
        return Operator([Controller(self.kind, _plan_nothing, owns=[POD], places=self.index)])

    @cached_property
    def suite(self) -> Suite:
        return Suite(
            kind=self.kind,
            replicas=self.wanted,
            invariants=[
                Invariant(
                    name="no-pod-too-many",
                    statement="No create leaves a root with more replicas than it wants.",
                    judge=self._no_pod_too_many,
                )
            ],
            edits=lambda choose, _: [events.Scale(replicas=choose([3, 1, 0, 2, 4]))],
        )

    @cached_property
    def user(self) -> Actor[None]:
        return Actor(f"user of {self.kind.name}", handles={events.Scale: self._scale})

    def wanted(self, root: Tree) -> Mapping[str, int]:
        count = dig(root, *self.replicas.split("."))
        return {"": count} if type(count) is int else {}

    def _no_pod_too_many(self, step: Step) -> Verdicts:
        """A spec counts for as long as the controller's cache may still hold it."""
        for effect in step.done("create", "Pod"):
            owner = owner_of(effect.latest)
            root = Ref(self.kind.key, effect.target.namespace, owner.get("name", ""))
            specs = truth.versions(step.before, root, owner.get("uid", ""))
            if wanted := [count for spec in specs for count in self.wanted(spec).values()]:
                pods = truth.owned(step.after, owner["uid"], "Pod")
                sound = (pod for pod in pods if label(pod, self.index.index) and truth.sound(pod))
                have = len({label(pod, self.index.replica) or name_of(pod) for pod in sound})
                yield (
                    f"{root.name} is given {have} replicas, and wants {max(wanted)}"
                    if have > max(wanted)
                    else None
                )

    def _scale(self, sim: Context, event: events.Scale) -> bool:
        if root := chosen_root(sim, event):
            sim.patch(WHO, ref_of(root), nested(tuple(self.replicas.split(".")), event.replicas))
        return root is not None
