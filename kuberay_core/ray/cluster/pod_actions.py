"""Creating and deleting pods, for the head and worker rules alike."""

from collections.abc import Iterable

from ...engine.draft import Draft
from ...model import DeletionCause, Pod, RayCluster
from ...model._frozen import Json
from ...model._pod import FINISHED
from ...model.ray import keys
from ...model.ray.cluster import Group, HeadGroup
from ..pods.builder import group_pod
from .census import group_of
from .spec_hash import spec_hash, stamp

CREATE_HEAD = "create the head"
HEAD_POD, WORKER_POD, ANY_POD = "HeadPod", "WorkerPod", "Pod"  # what Events call a pod
# KubeRay, on finding a version that is not its own on the head, records today's spec and restarts nothing.
NOT_KUBERAY = "kuberay-core"

# The reason of the ReplicaFailure condition, by the Event of the failure.
FAILURE_REASONS = {
    "FailedToCreateHeadPod": "FailedCreateHeadPod",
    "FailedToCreateWorkerPod": "FailedCreateWorkerPod",
    "FailedToDeleteHeadPod": "FailedDeleteHeadPod",
    "FailedToDeleteWorkerPod": "FailedDeleteWorkerPod",
    "FailedToDeletePod": "FailedDeleteAllPods",
}


def pod_stamp(cluster: RayCluster, *, head: bool) -> dict[str, str]:
    ours = stamp(spec_hash(cluster.spec))
    return {**ours, keys.KUBERAY_VERSION: NOT_KUBERAY} if head else ours


def manifest(draft: Draft[RayCluster], group: Group) -> Json:
    head = isinstance(group, HeadGroup)
    return group_pod(draft.snapshot, draft.root, group, pod_stamp(draft.root, head=head))


def awaited_groups(draft: Draft[RayCluster]) -> set[str]:
    """The groups with a pod that the cache has yet to show, or that we deleted just now."""
    return {
        unmet.group for unmet in draft.unmet.values() if unmet.target.kind == "Pod" and unmet.verb != "update"
    }


def delete_pods(
    draft: Draft[RayCluster],
    pods: Iterable[Pod],
    reason: str,
    noun: str = WORKER_POD,
    cause: DeletionCause = DeletionCause.OTHER,
) -> bool:
    """Delete live pods, each on its own. Returns whether any of them is a first attempt."""
    steps = [draft.delete_pod(pod, reason, cause, noun=noun, group=group_of(pod)) for pod in pods]
    return any(draft.last_failure(step) is None for step in steps)


def why_unhealthy(pod: Pod) -> str:
    """Without the pod's name, so that pods which died alike share one Event."""
    if pod.phase in FINISHED:
        return f"the pod has {pod.phase.lower()}"
    return "Ray has exited in the pod" if pod.ray_ended else ""
