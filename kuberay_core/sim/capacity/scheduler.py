"""The scheduler, which gives each pod a node of its own. A Ray cluster's pods are placed together."""

from typing import NamedTuple

from rpds import HashTrieSet

from ...model import Ref
from ...model.ray import keys
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.objects import Index
from .._kernel.values import Effect, Task
from ..ray import lookups
from ..trees import Tree, dig, finished, label, node_of, phase, ref_of, terminating
from . import kueue

WHO = "scheduler"
_UNPLACED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


class SchedulerState(NamedTuple):
    placed: int = 0  # pods that take room
    waiting: "HashTrieSet[Ref]" = HashTrieSet()  # the clusters that have pods for which there was none


def _cluster_if_schedulable(pod: Tree) -> tuple[Ref, ...]:
    spec = pod["spec"]
    if spec.get("nodeName") or spec.get("schedulingGates") or terminating(pod) or phase(pod) != "Pending":
        return ()
    return (lookups.cluster_ref(pod),)


_SCHEDULABLE = Index("pods that could be bound, by cluster", "Pod", _cluster_if_schedulable)


def schedulable(pod: Tree) -> bool:
    return bool(_cluster_if_schedulable(pod))


def _takes_room(pod: Tree | None) -> bool:
    return pod is not None and bool(node_of(pod)) and not finished(pod)


class Schedule(Task):
    """Bind what can be bound of one cluster's pods. Other pods count as one cluster with no name."""

    prompt = True

    def run(self, sim: Context) -> None:
        cluster, environment = sim.objects.get(self.target), sim.environment
        pods = sim.objects.find(_SCHEDULABLE, self.target)
        if kueue.gates_pods_of(sim, cluster):  # which a real one does as they are created
            pods = [pod for pod in pods if label(pod, keys.KUEUE_POD_SET)]
        pods.sort(key=lambda pod: not lookups.is_head(pod))
        placed, waiting = sim.state(SCHEDULER)
        room = len(pods) if environment.capacity is None else max(environment.capacity - placed, 0)
        if environment.scheduler == "gang" and cluster and pods:
            members = lookups.pods(sim.objects, *self.target[1:])
            together = sum(_takes_room(pod) and not terminating(pod) for pod in members) + min(
                room, len(pods)
            )
            room = room if together > lookups.workers_asked_for(cluster["spec"], at_first=True) else 0
        waiting = waiting.insert(self.target) if pods[room:] else waiting.discard(self.target)
        sim.set_state(SCHEDULER, SchedulerState(placed, waiting))
        for pod in pods[:room]:
            sim.bind(WHO, pod, f"node-{sim.serial}")
        for pod in pods[room:]:
            if not pod["status"].get("conditions"):
                sim.patch_status(WHO, ref_of(pod), _UNPLACED)


class ScheduleWaiting(Task):
    """Room has come free, and it may be anyone's."""

    prompt = True

    def run(self, sim: Context) -> None:
        for cluster in sorted(sim.state(SCHEDULER).waiting):
            placed, capacity = sim.state(SCHEDULER).placed, sim.environment.capacity
            if capacity is not None and placed >= capacity:
                return
            Schedule(cluster).run(sim)
            sim.announce()  # so that the pods just bound are counted


def _notice_pod(sim: Context, change: Effect) -> None:
    before, after = change.before, change.after
    if more := _takes_room(after) - _takes_room(before):
        placed, waiting = sim.state(SCHEDULER)
        sim.set_state(SCHEDULER, SchedulerState(placed + more, waiting))
        if more < 0 and waiting:
            sim.later(ScheduleWaiting())
    arrived = after and schedulable(after) and not (before and schedulable(before))
    if arrived and sim.environment.scheduler != "external":
        sim.later(Schedule(lookups.cluster_ref(change.latest)))


def _notice_cluster(sim: Context, change: Effect) -> None:
    if sim.environment.scheduler == "gang" and dig(change.before, "spec") is not dig(change.after, "spec"):
        sim.later(Schedule(change.target))


def _follow_kueue(sim: Context, event: kueue.Reviewed) -> bool:
    if sim.environment.scheduler != "external":
        sim.announce()
        sim.cancel(task := Schedule(event.cluster))
        task.run(sim)
    return True


def _bind(sim: Context, event: events.Bind) -> bool:
    pod = sim.objects.get(Ref("Pod", event.namespace, event.pod))
    return pod is not None and sim.bind(WHO, pod, event.node)[0] < 300


SCHEDULER = Actor(
    "scheduler",
    SchedulerState(),
    wakes_on={"Pod": _notice_pod, "RayCluster": _notice_cluster},
    handles={events.Bind: _bind, kueue.Reviewed: _follow_kueue},
    indexes=[_SCHEDULABLE],
)
