"""The kubelets, which start and stop pods, and the eviction of pods from a node that is lost.

Its state is the names of the lost nodes, whose kubelets do nothing.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from ...model import FrozenMap, Ref
from ...model._frozen import timestamp
from ...model._numbers import INT32_MAX
from .. import events, lengths
from .._kernel.actor import Actor
from .._kernel.context import Context, View, put_in_force
from .._kernel.objects import Index
from .._kernel.shapes import CONDITIONS, whole
from .._kernel.values import Effect, Task
from ..stored import (
    EMPTY,
    Tree,
    container_names,
    container_state,
    dig,
    finished,
    node_of,
    phase,
    ref_of,
    terminating,
    uid_of,
)

WHO = "kubelet"
POD_FAULTS = (events.EvictPod, events.PinPod, events.LoseNode, events.FailPod, events.FailContainer)
UNREACHABLE = "node.kubernetes.io/unreachable"
_NOT_READY = "node.kubernetes.io/not-ready"
_DEFAULT_TOLERATION_SECONDS = 300
_LOST: Tree = FrozenMap(key=UNREACHABLE, effect="NoExecute")
_RUNNING: Tree = FrozenMap(running=EMPTY)
_READY: Tree = FrozenMap(type="Ready", status="True")
_UNREADY: Tree = FrozenMap(type="Ready", status="False", reason="ContainersNotReady")


def on_lost_node(view: View, pod: Tree) -> bool:
    return pod["spec"].get("nodeName") in view.state(KUBELET)


def is_running(view: View, pod: Tree) -> bool:
    """Whether the pod's first container runs, and can be reached."""
    if phase(pod) != "Running" or on_lost_node(view, pod):
        return False
    state = container_state(pod)
    return "waiting" not in state and "terminated" not in state


def exited(sim: Context, code: int) -> dict[str, Any]:
    reason = "Error" if code else "Completed"
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": timestamp(sim.now)}}


def report(sim: Context, pod: Tree, changes: Mapping[str, Any], **status: Any) -> None:
    """Write a pod's status, with these containers' states changed."""
    earlier = {entry.get("name"): entry for entry in pod["status"].get("containerStatuses", ())}
    containers = []
    for container in pod["spec"].get("containers", ()):
        name = container.get("name", "")
        was = earlier.get(name, EMPTY)
        state = changes.get(name) or was.get("state") or _RUNNING
        restarted = (
            phase(pod) == "Running" and "running" in state and "running" not in was.get("state", _RUNNING)
        )
        facts = {"image": container.get("image", ""), "imageID": "", "ready": "running" in state}
        containers.append(
            {"name": name, "state": state, **facts, "restartCount": was.get("restartCount", 0) + restarted}
        )
    if all("terminated" in entry["state"] for entry in containers):
        status.setdefault("phase", "Failed")
    up = status.get("phase", phase(pod)) == "Running" and all(entry["ready"] for entry in containers)
    sim.patch_status(
        WHO,
        ref_of(pod),
        {**status, "conditions": (_READY if up else _UNREADY,), "containerStatuses": containers},
    )


# Starting


def _if_starting(pod: Tree) -> tuple[tuple[()], ...]:
    return ((),) if phase(pod) == "Pending" and node_of(pod) else ()


_STARTING = Index("bound pods that are pending", "Pod", _if_starting)


def expect_start(sim: Context, pod: Tree) -> None:
    """An actor that holds a pod calls this when it lets go, and the start is counted from then."""
    if node_of(pod) and not terminating(pod) and not sim.is_held(pod):
        sim.later(StartPod(ref_of(pod), uid_of(pod)), sim.jittered(sim.environment.pod_start, uid_of(pod)))


def _pull_again(sim: Context) -> None:
    for pod in sim.objects.find(_STARTING, ()):
        expect_start(sim, pod)


def address_of(sim: Context, pod: Tree) -> str:
    """The one that it has, or else a new one."""
    new = f"10.{sim.serial // 62_500 % 90}.{sim.serial // 250 % 250}.{sim.serial % 250 + 1}"
    return pod["status"].get("podIP") or new


class StartPod(Task):
    def run(self, sim: Context) -> None:
        pod = sim.objects.get(self.target, self.detail)
        if pod is None or terminating(pod) or finished(pod) or on_lost_node(sim, pod):
            return
        names = container_names(pod)
        if phase(pod) == "Running":  # a restart of what has crashed
            report(sim, pod, {name: _RUNNING for name in names if "waiting" in container_state(pod, name)})
        elif sim.fault(events.StallPods, lambda stall: stall.stalls(pod)):
            report(sim, pod, {key: {"waiting": {"reason": "ImagePullBackOff"}} for key in names})
        else:
            report(sim, pod, dict.fromkeys(names, _RUNNING), phase="Running", podIP=address_of(sim, pod))
            if (length := lengths.length_of(pod)) is not None:
                sim.later(FinishPod(self.target, self.detail), length)


class FinishPod(Task):
    def run(self, sim: Context) -> None:
        if (pod := sim.objects.get(self.target, self.detail)) and is_running(sim, pod):
            ends = dict.fromkeys(container_names(pod), exited(sim, int(lengths.fails(pod))))
            report(sim, pod, ends, phase="Failed" if lengths.fails(pod) else "Succeeded")


# Stopping


def _expect_stop(sim: Context, pod: Tree) -> None:
    if grace := pod["metadata"].get("deletionGracePeriodSeconds"):
        delay = min(sim.jittered(sim.environment.pod_stop, uid_of(pod)), timedelta(seconds=grace))
        sim.later(StopPod(ref_of(pod), uid_of(pod)), delay)


class StopPod(Task):
    def run(self, sim: Context) -> None:
        pod = sim.objects.get(self.target, self.detail)
        if pod is not None and not on_lost_node(sim, pod):
            if pod["metadata"].get("finalizers"):  # otherwise nobody could see the state in between
                _fail(sim, pod)
            sim.delete(WHO, self.target, {"gracePeriodSeconds": 0})


class Evict(Task):
    def run(self, sim: Context) -> None:
        pod = sim.objects.get(self.target, self.detail)
        if pod is not None and on_lost_node(sim, pod) and not terminating(pod):
            sim.delete("kubernetes", self.target, note="its node is lost")


def _notice(sim: Context, change: Effect) -> None:
    before, pod = change.before, change.after
    if pod is None:
        for task in (StartPod, StopPod, Evict):
            sim.cancel(task(change.target, uid_of(change.latest)))
    elif terminating(pod):
        # Only a dump brings a pod that is already being deleted. One that is overdue there stays stuck.
        overdue = not before and datetime.fromisoformat(pod["metadata"]["deletionTimestamp"]) < sim.now
        if not (overdue or (before and terminating(before))):
            _expect_stop(sim, pod)
    elif not (before and node_of(before)) and phase(pod) == "Pending":
        expect_start(sim, pod)
    elif not before and (length := lengths.length_of(pod)) is not None:
        sim.later(FinishPod(change.target, uid_of(pod)), length)


# Faults


def _fail(sim: Context, pod: Tree, **status: Any) -> None:
    if not finished(pod):
        running = [name for name in container_names(pod) if "terminated" not in container_state(pod, name)]
        state = exited(sim, 137) if phase(pod) == "Running" else {"waiting": {"reason": "ContainerCreating"}}
        report(sim, pod, dict.fromkeys(running, state), phase="Failed", **status)


def _crash(sim: Context, pod: Tree, name: str) -> None:
    if pod["spec"]["restartPolicy"] == "Never":
        report(sim, pod, {name: exited(sim, 1)})
    else:
        report(sim, pod, {name: {"waiting": {"reason": "CrashLoopBackOff"}}})
        sim.later(StartPod(ref_of(pod), uid_of(pod)), sim.environment.pod_start)


def _report_node(sim: Context, name: str, ready: str) -> None:
    if node := sim.objects.get(ref := Ref("Node", "", name)):
        others = [c for c in dig(node, "status", "conditions", default=()) if c.get("type") != "Ready"]
        sim.patch_status("kubernetes", ref, {"conditions": [*others, {"type": "Ready", "status": ready}]})
        stale = [t for t in dig(node, "spec", "taints", default=()) if t.get("key") == UNREACHABLE]
        if stale and ready == "True":
            sim.patch(
                "kubernetes", ref, {"spec": {"taints": [t for t in node["spec"]["taints"] if t not in stale]}}
            )


def _notice_node(sim: Context, change: Effect) -> None:
    """A dump may bring a node that is already lost. Any other new one is not the lost one of its name."""
    if change.before is not None:
        return
    conditions = dig(change.after, "status", "conditions", default=())
    if any((entry.get("type"), entry.get("status")) == ("Ready", "Unknown") for entry in conditions):
        _lose_node(sim, change.target.name)
    elif change.target.name in sim.state(KUBELET):
        sim.set_state(KUBELET, sim.state(KUBELET) - {change.target.name})


def _lose_named_node(sim: Context, event: events.LoseNode) -> bool:
    if not event.node or event.node in sim.state(KUBELET):
        return False
    if known := bool(sim.objects.get(Ref("Node", "", event.node))) or event.node in map(
        node_of, sim.objects.of_kind("Pod")
    ):
        _lose_node(sim, event.node)
    return known


def _lose_node(sim: Context, node: str) -> None:
    sim.set_state(KUBELET, sim.state(KUBELET) | {node})
    _report_node(sim, node, "Unknown")
    for pod in sim.objects.of_kind("Pod"):
        if node_of(pod) == node:
            unready = {"type": "Ready", "status": "False", "reason": "NodeNotReady"}
            sim.patch_status("kubernetes", ref_of(pod), {"conditions": [unready]})
            if (patience := toleration_of(sim, pod, _LOST)) is not None:
                sim.later(Evict(ref_of(pod), uid_of(pod)), patience)


def toleration_of(sim: Context, pod: Tree, taint: Tree) -> timedelta | None:
    """How long the pod stays under a NoExecute taint, by the first toleration that applies. None is for ever.

    A real server gives each pod a toleration of a node that is unreachable or not ready. The environment's
    `eviction` stands for that one, whether or not the pod shows it.
    """
    key = taint.get("key")
    by_default = key in (UNREACHABLE, _NOT_READY)
    for each in pod["spec"].get("tolerations", ()):
        applies = each.get("key", "") in ("", key) and each.get("effect", "") in ("", "NoExecute")
        if applies and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", "")):
            limit = each.get("tolerationSeconds")
            if by_default and limit == _DEFAULT_TOLERATION_SECONDS:
                break
            return None if limit is None else timedelta(seconds=min(max(limit, 0), INT32_MAX))
    return sim.environment.eviction if by_default else timedelta(0)


def _restore_nodes(sim: Context, _: events.RestoreNodes) -> bool:
    returning = [pod for pod in sim.objects.of_kind("Pod") if on_lost_node(sim, pod)]
    for node in sorted(sim.state(KUBELET)):
        _report_node(sim, node, "True")
    sim.set_state(KUBELET, frozenset())
    for pod in returning:
        if terminating(pod):
            _expect_stop(sim, pod)
        else:
            sim.later(StartPod(ref_of(pod), uid_of(pod)))
    return True


def strike(sim: Context, event: events.OnPod, pod: Tree) -> bool:
    """Make one of `POD_FAULTS` happen to this pod, if it can."""
    reachable = node_of(pod) and not on_lost_node(sim, pod)
    match event:
        case events.EvictPod():
            sim.delete("user", ref_of(pod))
        case events.PinPod():
            finalizers = sorted({*pod["metadata"].get("finalizers", ()), "example.com/pinned"})
            sim.patch("user", ref_of(pod), {"metadata": {"finalizers": finalizers}})
        case events.LoseNode(node="") if reachable:
            _lose_node(sim, node_of(pod))
        case events.FailPod() if reachable and not finished(pod):
            _fail(sim, pod, reason="Evicted", message="The node was low on memory.")
        case events.FailContainer() if is_running(sim, pod) and container_names(pod):
            _crash(sim, pod, container_names(pod)[0])
        case _:
            return False
    return True


_STATE = {"running": EMPTY, "waiting": {"reason": str}, "terminated": {"exitCode": whole}}
_STATUS = {
    "podIP": str,
    "conditions": CONDITIONS,
    "containerStatuses": ({"name": str, "restartCount": whole, "state": _STATE},),
}
_SPEC = {"tolerations": ({"tolerationSeconds": whole},)}
KUBELET: Actor[frozenset[str]] = Actor(
    "kubelet",
    frozenset(),
    wakes_on={"Pod": _notice, "Node": _notice_node},
    handles={
        events.LoseNode: _lose_named_node,
        events.RestoreNodes: _restore_nodes,
        events.StallPods: put_in_force,
    },
    indexes=[_STARTING],
    shapes={"Pod": {"spec": _SPEC, "status": _STATUS, **lengths.SHAPE}},
    recovers=_pull_again,
)
