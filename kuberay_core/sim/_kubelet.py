"""The kubelets: starting and stopping pods. One on a lost node does nothing."""

from datetime import timedelta
from typing import Any

from ..model._frozen import timestamp
from ..model.ray import keys
from . import _server
from ._state import Task
from ._turn import Turn
from .events import StallPods
from .trees import Tree, container_state, finished, label, phase, ref_of, terminating, uid_of

_RUNNING: dict[str, Any] = {"running": {}}


def on_lost_node(turn: Turn, pod: Tree) -> bool:
    return pod["spec"].get("nodeName") in turn.lost_nodes


def runs_ray(turn: Turn, pod: Tree) -> bool:
    stopped = container_state(pod).keys() & {"waiting", "terminated"}
    return phase(pod) == "Running" and not stopped and not on_lost_node(turn, pod)


def exited(turn: Turn, code: int) -> dict[str, Any]:
    reason = "Error" if code else "Completed"
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": timestamp(turn.now)}}


def report(turn: Turn, pod: Tree, changes: dict[str, Any], **status: Any) -> Tree:
    """Write a pod's status, with these containers' states changed."""
    names = [container.get("name", "") for container in pod["spec"].get("containers", ())]
    states = {name: changes.get(name) or container_state(pod, name) or _RUNNING for name in names}
    if all("terminated" in state for state in states.values()):
        status.setdefault("phase", "Failed")
    up = status.get("phase", phase(pod)) == "Running" and all("running" in state for state in states.values())
    ready = {"status": "True"} if up else {"status": "False", "reason": "ContainersNotReady"}
    status["conditions"] = [{"type": "Ready", **ready}]
    status["containerStatuses"] = [{"name": name, "state": state} for name, state in states.items()]
    return turn.patch("kubelet", pod, {"status": status})


def _everywhere(pod: Tree, state: dict[str, Any]) -> dict[str, Any]:
    return {container.get("name", ""): state for container in pod["spec"].get("containers", ())}


def expect_start(turn: Turn, pod: Tree) -> None:
    """A worker's init container waits for its head, so its start is counted from then."""
    if pod["spec"].get("nodeName") and not terminating(pod) and _head_answers(turn, pod):
        delay = turn.jittered(turn.environment.pod_start, uid_of(pod))
        turn.later("start pod", ref_of(pod), uid_of(pod), delay)


def _head_answers(turn: Turn, pod: Tree) -> bool:
    if label(pod, keys.NODE_TYPE) != "worker":
        return True
    heads = turn.objects.heads(pod["metadata"]["namespace"], label(pod, keys.CLUSTER))
    return any(runs_ray(turn, head) for head in heads)


def start(turn: Turn, task: Task) -> None:
    pod = turn.get(task.target, task.uid)
    if pod is None or terminating(pod) or finished(pod) or on_lost_node(turn, pod):
        return
    head = label(pod, keys.NODE_TYPE) == "head"
    if phase(pod) == "Running":  # a restart of what has crashed
        waiting = [name for name in _everywhere(pod, {}) if "waiting" in container_state(pod, name)]
        report(turn, pod, dict.fromkeys(waiting, _RUNNING))
    elif turn.trouble(StallPods, lambda stall: stall.heads or not head):
        report(turn, pod, _everywhere(pod, {"waiting": {"reason": "ImagePullBackOff"}}))
    else:
        address = f"10.{turn.serial // 62_500 % 90}.{turn.serial // 250 % 250}.{turn.serial % 250 + 1}"
        report(turn, pod, _everywhere(pod, _RUNNING), phase="Running", podIP=address)


def expect_stop(turn: Turn, pod: Tree) -> None:
    if grace := pod["metadata"].get("deletionGracePeriodSeconds"):
        delay = min(turn.jittered(turn.environment.pod_stop, uid_of(pod)), timedelta(seconds=grace))
        turn.later("stop pod", ref_of(pod), uid_of(pod), delay)


def stop(turn: Turn, task: Task) -> None:
    pod = turn.get(task.target, task.uid)
    if pod is not None and not on_lost_node(turn, pod):
        if pod["metadata"].get("finalizers"):  # otherwise nobody could see the state in between
            fail(turn, pod)
        _server.write(turn, "kubelet", "delete", task.target, {"gracePeriodSeconds": 0})


def fail(turn: Turn, pod: Tree, **status: Any) -> None:
    if not finished(pod):
        started = phase(pod) == "Running"
        running = [name for name in _everywhere(pod, {}) if "terminated" not in container_state(pod, name)]
        state = exited(turn, 137) if started else {"waiting": {"reason": "ContainerCreating"}}
        report(turn, pod, dict.fromkeys(running, state), phase="Failed", **status)


def crash_ray(turn: Turn, pod: Tree) -> None:
    name = pod["spec"]["containers"][0].get("name", "")
    if pod["spec"]["restartPolicy"] == "Never":
        report(turn, pod, {name: exited(turn, 1)})
    else:
        report(turn, pod, {name: {"waiting": {"reason": "CrashLoopBackOff"}}})
        turn.later("start pod", ref_of(pod), uid_of(pod), turn.environment.pod_start)


def lose_node(turn: Turn, node: str) -> None:
    turn.lost_nodes |= {node}
    for pod in turn.objects.of_kind("Pod"):
        if pod["spec"].get("nodeName") == node:
            unready = {"type": "Ready", "status": "False", "reason": "NodeNotReady"}
            turn.patch("kubernetes", pod, {"status": {"conditions": [unready]}})
            turn.later("evict pod", ref_of(pod), uid_of(pod), turn.environment.eviction)


def evict(turn: Turn, task: Task) -> None:
    pod = turn.get(task.target, task.uid)
    if pod is not None and on_lost_node(turn, pod) and not terminating(pod):
        _server.write(turn, "kubernetes", "delete", task.target, note="its node is lost")


def restore_nodes(turn: Turn) -> None:
    returning = [pod for pod in turn.objects.of_kind("Pod") if on_lost_node(turn, pod)]
    turn.lost_nodes = frozenset()
    for pod in returning:
        if terminating(pod):
            expect_stop(turn, pod)
        else:
            turn.later("start pod", ref_of(pod), uid_of(pod))
