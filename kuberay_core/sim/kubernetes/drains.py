"""`kubectl drain`. Its state is the names of the nodes that it has cordoned."""

from ...model import Ref
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context
from ..stored import belongs_to_its_node, node_of, ref_of, terminating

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


DRAINS: Actor[frozenset[str]] = Actor(
    "drains", frozenset(), handles={events.DrainNode: _drain, events.RestoreNodes: _uncordon}
)
