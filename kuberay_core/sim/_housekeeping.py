"""Kubernetes' own controllers: garbage collection, quota usage and endpoints."""

from ..model import Ref
from ..model.ray import keys
from . import _server
from ._kinds import KINDS
from ._state import Task
from ._turn import Turn
from .trees import EMPTY, Tree, condition, dig, finished, ref_of, terminating, uid_of

_ACTOR = "kubernetes"
_BACKGROUND = {"propagationPolicy": "Background"}


def abandoned(turn: Turn, obj: Tree) -> bool:
    """An owner of a kind that is not simulated is taken to exist."""
    owners = obj["metadata"].get("ownerReferences", ())
    return bool(owners) and not any(o.get("kind") not in KINDS or turn.objects.owner(obj, o) for o in owners)


def collect(turn: Turn, task: Task) -> None:
    """Deal with the dependents of an owner that is gone, or that waits for them to be."""
    owner = turn.get(task.target, task.uid)
    finalizers = dig(owner, "metadata", "finalizers", default=())
    for dependent in turn.objects.owned_by(task.uid):
        if "orphan" in finalizers:
            rest = [
                other for other in dependent["metadata"]["ownerReferences"] if other.get("uid") != task.uid
            ]
            turn.patch(_ACTOR, dependent, {"metadata": {"ownerReferences": rest or None}})
        elif not terminating(dependent) and (
            "foregroundDeletion" in finalizers or abandoned(turn, dependent)
        ):
            _server.write(turn, _ACTOR, "delete", ref_of(dependent), _BACKGROUND, "its owner is deleted")
    if owner and not turn.objects.owned_by(task.uid):
        kept = [name for name in finalizers if name not in ("orphan", "foregroundDeletion")]
        _server.write(turn, _ACTOR, "update", task.target, {"metadata": {"finalizers": kept}})


def count_quota(turn: Turn, task: Task) -> None:
    if (quota := turn.get(task.target)) and (hard := dig(quota, "spec", "hard", "pods")) is not None:
        pods = turn.objects.of_kind("Pod")
        used = sum(
            pod["metadata"]["namespace"] == task.target.namespace and not finished(pod) for pod in pods
        )
        turn.patch("quota", quota, {"status": {"hard": {"pods": str(hard)}, "used": {"pods": str(used)}}})


def served_cluster(service: Tree | None) -> str:
    """The cluster that a RayService's serve Service selects. Empty for any other Service."""
    selector = dig(service, "spec", "selector", default=EMPTY)
    name: str = selector.get(keys.CLUSTER, "") if keys.SERVE in selector else ""
    return name


def list_endpoints(turn: Turn, task: Task) -> None:
    service = turn.get(task.target)
    if service is None:
        return
    _, namespace, name = task.target
    selector = dig(service, "spec", "selector", default=EMPTY).items()
    endpoints = [
        {"targetRef": {"uid": uid_of(pod)}, "conditions": {"ready": True}}
        for pod in turn.objects.pods(namespace, served_cluster(service))
        if selector <= pod["metadata"].get("labels", EMPTY).items()
        and condition(pod, "Ready")
        and not terminating(pod)
    ]
    ref = Ref("EndpointSlice", namespace, name)
    owner = {"kind": "Service", "name": name, "uid": uid_of(service), "controller": True}
    wanted = {
        "metadata": {"labels": {keys.SLICE_OF: name}, "ownerReferences": [owner]},
        "endpoints": endpoints,
    }
    if existing := turn.get(ref):
        turn.patch(_ACTOR, existing, {**wanted})
    else:
        _server.write(turn, _ACTOR, "create", ref, wanted)
