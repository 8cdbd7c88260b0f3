"""The pods that a dump shows unschedulable. With no Node to say why, they stay so until room comes free."""

from ...model import Ref
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.values import Effect
from ..stored import Tree, dig, finished, node_of

NO_ROOM: Actor[frozenset[Ref]] = Actor("pods with no room", frozenset())


def _takes_room(pod: Tree | None) -> bool:
    return pod is not None and bool(node_of(pod)) and not finished(pod)


def freed_by(sim: Context, change: Effect) -> frozenset[Ref]:
    """Follow a change to a pod. Returns those that may now be tried again."""
    waiting = sim.state(NO_ROOM)
    if change.before is None:  # only a dump brings a pod that has a status
        conditions = dig(change.after, "status", "conditions", default=())
        if any(entry.get("reason") == "Unschedulable" for entry in conditions):
            sim.set_state(NO_ROOM, waiting | {change.target})
    elif waiting and _takes_room(change.before) and not _takes_room(change.after):
        sim.set_state(NO_ROOM, frozenset())
        return waiting
    return frozenset()
