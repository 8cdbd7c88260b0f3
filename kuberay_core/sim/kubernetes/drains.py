"""`kubectl drain`, and eviction by NoExecute taints. Its state is the names of the cordoned nodes."""

from datetime import timedelta

from ...model import Ref
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.values import Effect, Task
from ..stored import Tree, belongs_to_its_node, dig, node_of, ref_of, terminating, uid_of
from .kubelet import UNREACHABLE, toleration_of

WHO = "user"


def _drain(sim: Context, event: events.DrainNode) -> bool:
    if sim.objects.get(node := Ref("Node", "", event.node)) is None:
        return False
    sim.patch(WHO, node, {"spec": {"unschedulable": True}})
    sim.set_state(DRAINS, sim.state(DRAINS) | {event.node})
    for pod in sim.objects.of_kind("Pod"):
        if node_of(pod) == event.node and not belongs_to_its_node(pod) and not terminating(pod):
            sim.delete("kubernetes", ref_of(pod), note="its node is drained")
    return True


def _uncordon(sim: Context, _: events.RestoreNodes) -> bool:
    for name in sorted(sim.state(DRAINS)):
        sim.patch(WHO, Ref("Node", "", name), {"spec": {"unschedulable": None}})
    sim.set_state(DRAINS, frozenset())
    return False  # the kubelets have their part too


def _evicting_taints(node: Tree | None) -> list[Tree]:
    """The kubelet's actor sees to a lost node."""
    taints = dig(node, "spec", "taints", default=())
    return [
        taint for taint in taints if taint.get("effect") == "NoExecute" and taint.get("key") != UNREACHABLE
    ]


def _stay_of(sim: Context, pod: Tree) -> timedelta | None:
    taints = _evicting_taints(sim.objects.get(Ref("Node", "", node_of(pod))))
    return min(
        (stay for taint in taints if (stay := toleration_of(sim, pod, taint)) is not None), default=None
    )


class EvictForTaint(Task):
    def run(self, sim: Context) -> None:
        if (pod := sim.objects.get(self.target, self.detail)) and not terminating(pod):
            sim.delete("kubernetes", self.target, note="it does not tolerate its node's taint")


def _expect_eviction(sim: Context, pod: Tree) -> None:
    task, stay = EvictForTaint(ref_of(pod), uid_of(pod)), _stay_of(sim, pod)
    if stay is None:
        sim.cancel(task)
    else:
        sim.later(task, stay)


def _notice_pod(sim: Context, change: Effect) -> None:
    if change.after is None:
        sim.cancel(EvictForTaint(change.target, uid_of(change.latest)))
    elif node_of(change.after) and not (change.before and node_of(change.before)):
        _expect_eviction(sim, change.after)


def _notice_node(sim: Context, change: Effect) -> None:
    if change.before and _evicting_taints(change.before) != _evicting_taints(change.after):
        for pod in sim.objects.of_kind("Pod"):
            if node_of(pod) == change.target.name:
                _expect_eviction(sim, pod)


DRAINS: Actor[frozenset[str]] = Actor(
    "drains",
    frozenset(),
    wakes_on={"Pod": _notice_pod, "Node": _notice_node},
    handles={events.DrainNode: _drain, events.RestoreNodes: _uncordon},
)
