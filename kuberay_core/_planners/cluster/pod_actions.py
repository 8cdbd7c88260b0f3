"""Creating and deleting pods, for the head and worker rules alike."""

from collections.abc import Iterable

from ..._manifests.pods import group_pod
from ..._manifests.spec_hash import spec_hash, stamp
from ...model import DeletePod, Document, Pod, RayCluster
from ...model._cluster import Group
from ..draft import Draft
from .census import group_of

CREATE_HEAD = "create the head"
CREATE_WORKERS = "create workers of"
DELETE_HEAD = "delete head"
DELETE_WORKER = "delete worker"
DELETE_ALL = "clear pod"

# The reason of the ReplicaFailure condition, by how the failed step begins.
FAILURE_REASONS = {
    CREATE_HEAD: "FailedCreateHeadPod",
    CREATE_WORKERS: "FailedCreateWorkerPod",
    DELETE_HEAD: "FailedDeleteHeadPod",
    DELETE_WORKER: "FailedDeleteWorkerPod",
    DELETE_ALL: "FailedDeleteAllPods",
}


def manifest(draft: Draft[RayCluster], group: Group) -> Document:
    return Document.of(group_pod(draft.root, group, draft.settings, stamp(spec_hash(draft.root.spec))))


def blocked_groups(draft: Draft[RayCluster]) -> set[str]:
    """The groups whose pods the cache may not show truly."""
    return {
        unmet.group for unmet in draft.unmet.values() if unmet.target.kind == "Pod" and unmet.verb != "update"
    }


def delete_step(verb: str, pod: Pod) -> str:
    return f"{verb} {pod.name}"


def delete_pods(
    draft: Draft[RayCluster], pods: Iterable[Pod], reason: str, verb: str = DELETE_WORKER
) -> bool:
    """Delete live pods, each on its own. Returns whether any of them is a first attempt."""
    first_attempt = False
    for pod in pods:
        if pod.name not in draft.doomed and not draft.expects("delete", pod.ref):
            draft.doomed.add(pod.name)
            step = delete_step(verb, pod)
            first_attempt |= draft.failure(step) is None
            draft.do(
                DeletePod(
                    root=draft.ref, name=pod.name, uid=pod.uid, group=group_of(pod), reason=reason, step=step
                )
            )
    return first_attempt


def why_unhealthy(pod: Pod) -> str:
    return f"pod {pod.name} has {pod.phase.lower()}" if pod.finished else f"Ray has exited in pod {pod.name}"
