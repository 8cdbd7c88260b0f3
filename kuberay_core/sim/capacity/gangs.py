"""What a batch scheduler makes of a Ray pod: which gang it is in, and how many have to start together."""

import json
from contextlib import suppress
from datetime import timedelta

from ...model import Ref
from ...model.ray import keys
from .._kernel.actor import Actor, Gang
from .._kernel.context import Context
from .._kernel.routes import Route
from .._kernel.shapes import whole
from .._kernel.values import Effect, Task
from ..ray import lookups
from ..stored import EMPTY, Tree, dig, finished, label, node_of, ref_of, terminating

POD_GROUPS = {
    "volcano": "PodGroup.scheduling.volcano.sh",
    "scheduler-plugins": "PodGroup.scheduling.x-k8s.io",
    "KubernetesWAS": "PodGroup.scheduling.k8s.io",
}
TASK_GROUPS = "yunikorn.apache.org/task-groups"
_POLICY = "yunikorn.apache.org/schedulingPolicyParameters"
_USUAL_TIMEOUT = 900  # seconds


def _annotation(pod: Tree, key: str) -> str:
    value: str = pod["metadata"].get("annotations", EMPTY).get(key, "")
    return value


def pod_group_of(pod: Tree) -> Ref | None:
    match pod["spec"].get("schedulerName"):
        case "volcano":
            kind, name = "volcano", _annotation(pod, "scheduling.k8s.io/group-name")
        case "scheduler-plugins-scheduler":
            kind, name = "scheduler-plugins", label(pod, "scheduling.x-k8s.io/pod-group")
        case _:
            kind, name = "KubernetesWAS", dig(pod, "spec", "schedulingGroup", "podGroupName")
    return Ref(POD_GROUPS[kind], pod["metadata"]["namespace"], name) if name else None


def size_of(group: Tree | None) -> int | None:
    if group is None:
        return None
    size: int = (
        dig(group, "spec", "schedulingPolicy", "gang", "minCount") or dig(group, "spec", "minMember") or 0
    )
    return size


def _gang_of(sim: Context, pod: Tree) -> Gang | None:
    scheduler = pod["spec"].get("schedulerName")
    if scheduler is None or not label(pod, keys.CLUSTER):
        return None
    ref, group = lookups.cluster_ref(pod), pod_group_of(pod)

    def members() -> list[Tree]:
        return [other for other in lookups.pods(sim.objects, *ref[1:]) if pod_group_of(other) == group]

    if group:
        return Gang(group, size_of(sim.objects.get(group)), members)
    cluster = sim.objects.get(ref)
    if cluster and scheduler == "kai-scheduler":  # it reads the owner
        return Gang(ref, 1 + lookups.workers_asked_for(cluster["spec"], at_first=True), members)
    if cluster and scheduler == "yunikorn" and (size := _placeholders(pod)):
        size = min(size, 1 + lookups.workers_asked_for(cluster["spec"]))
        reserved = any(node_of(member) and not terminating(member) for member in members())  # only once
        return None if reserved else Gang(ref, size, members)
    return None


def _placeholders(pod: Tree) -> int:
    with suppress(
        ValueError, TypeError, KeyError, OverflowError, RecursionError
    ):  # a user may have written it
        return sum(int(group["minMember"]) for group in json.loads(_annotation(pod, TASK_GROUPS)))
    return 0


class GiveUp(Task):
    """YuniKorn fails the pods of a hard gang for which it has found no room in time."""

    def run(self, sim: Context) -> None:
        pods = [p for p in lookups.pods(sim.objects, *self.target[1:]) if not (terminating(p) or finished(p))]
        status = {"phase": "Failed", "reason": "ResourceReservationTimeout", "conditions": None}
        for pod in () if any(map(node_of, pods)) else pods:
            sim.patch_status("YuniKorn", ref_of(pod), status)


def _notice_pod(sim: Context, change: Effect) -> None:
    pod = change.latest
    if pod["spec"].get("schedulerName") != "yunikorn":
        return
    task = GiveUp(lookups.cluster_ref(pod))
    policy = dict(word.partition("=")[::2] for word in _annotation(pod, _POLICY).split())
    timeout = policy.get("placeholderTimeoutInSeconds", "")
    if node_of(pod) and not (change.before and node_of(change.before)):
        sim.cancel(task)
    elif change.before is None and policy.get("gangSchedulingStyle") == "Hard" and _placeholders(pod):
        usable = timeout.isdecimal() and len(timeout) < 10 and int(timeout)
        sim.later(task, timedelta(seconds=usable or _USUAL_TIMEOUT))


_SIZED = {"spec": {"minMember": whole, "schedulingPolicy": {"gang": {"minCount": whole}}}}
BATCH_SCHEDULERS = Actor[None](
    "batch schedulers",
    wakes_on={"Pod": _notice_pod},
    gangs=_gang_of,
    routes=[
        Route(f"{key.partition('.')[2]}/{version}", "PodGroup", "podgroups", has_status=has_status, key=key)
        for key, version, has_status in (
            (POD_GROUPS["volcano"], "v1beta1", False),
            (POD_GROUPS["scheduler-plugins"], "v1alpha1", True),
            (POD_GROUPS["KubernetesWAS"], "v1alpha2", True),
        )
    ],
    shapes={
        "Pod": {"spec": {"schedulerName": str, "schedulingGroup": {"podGroupName": str}}},
        **dict.fromkeys(POD_GROUPS.values(), _SIZED),
    },
)
