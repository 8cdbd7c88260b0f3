"""What a user's edits mean for Ray's resources, and which of their pods an event picks."""

from typing import Any

from ...model.ray import keys
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._user import WHO, chosen_root, number
from ..kubernetes.kubelet import POD_FAULTS, strike
from ..stored import Tree, dig, label, merged, owner_of, ref_of, terminating, uid_of
from . import lookups


def _edit_cluster_spec(sim: Context, root: Tree, patch: dict[str, Any]) -> bool:
    sim.patch(WHO, ref_of(root), lookups.nested(lookups.CLUSTER_SPEC_PATH[root["kind"]], patch))
    return True


def _scale(sim: Context, event: events.Scale) -> bool:
    root = chosen_root(sim, event)
    chosen = root and lookups.worker_group(lookups.cluster_spec(root), event.group)
    if not root or not chosen:
        return False
    groups = lookups.cluster_spec(root)["workerGroupSpecs"]
    scaled = [{**group, "replicas": event.replicas} if group is chosen else group for group in groups]
    return _edit_cluster_spec(sim, root, {"workerGroupSpecs": scaled})


def _with_image(group: Tree, image: str) -> Tree:
    containers = dig(group, "template", "spec", "containers", default=())
    changed = [{**container, "image": image} for container in containers[:1]] + list(containers[1:])
    updated: Tree = merged(group, {"template": {"spec": {"containers": changed}}})
    return updated


def _set_image(sim: Context, event: events.SetImage) -> bool:
    root = chosen_root(sim, event)
    spec = root and lookups.cluster_spec(root)
    if not root or not spec or "headGroupSpec" not in spec:
        return False
    workers = [_with_image(group, event.image) for group in spec.get("workerGroupSpecs", ())]
    head = _with_image(spec["headGroupSpec"], event.image)
    return _edit_cluster_spec(sim, root, {"headGroupSpec": head, "workerGroupSpecs": workers or None})


def _remove_cluster(sim: Context, event: events.Remove) -> bool:
    root = chosen_root(sim, event) if event.cluster else None
    clusters = lookups.clusters_of(sim.objects, root) if root else []
    return bool(clusters) and sim.delete(WHO, ref_of(clusters[0]))[0] != 404


def _fits(event: events.OnPod, pod: Tree) -> bool:
    if event.group == "head":
        return lookups.is_head(pod)
    in_group = label(pod, keys.NODE_TYPE) == "worker" and event.group in ("", label(pod, keys.GROUP))
    return in_group and event.index in (None, number(pod, keys.REPLICA_INDEX))


def _on_pod(sim: Context, event: events.OnPod) -> bool:
    """In the root's oldest cluster that has a pod that fits."""
    root = None if event.pod else chosen_root(sim, event)
    for cluster in lookups.clusters_of(sim.objects, root) if root else ():
        fitting = [
            pod
            for pod in lookups.pods(sim.objects, *ref_of(cluster)[1:])
            if _fits(event, pod)
            and not terminating(pod)
            and owner_of(pod).get("uid") in (None, uid_of(cluster))
        ]
        if fitting:
            first = min(
                fitting, key=lambda pod: (number(pod, keys.REPLICA_INDEX), number(pod, keys.HOST_INDEX))
            )
            return strike(sim, event, first)
    return False


RAY_USER: Actor[None] = Actor(
    "user of Ray",
    handles={
        events.Scale: _scale,
        events.SetImage: _set_image,
        events.Remove: _remove_cluster,
        **dict.fromkeys(POD_FAULTS, _on_pod),
    },
    indexes=lookups.INDEXES,
    shapes=lookups.SHAPES,
    routes=lookups.ROUTES,
)
