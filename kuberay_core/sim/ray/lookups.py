"""Finding a Ray cluster's parts among the stored objects, with no help from the planners."""

from typing import TYPE_CHECKING, Any

from ...model import Ref
from ...model._numbers import INT32_MAX
from ...model.ray import keys
from ...ray.defaults import load
from ...ray.kueue.values import Workload
from .._kernel.objects import Index, Objects
from .._kernel.routes import Route
from .._kernel.shapes import CONDITIONS, POD_TEMPLATE, joined
from ..stored import EMPTY, Tree, dig, label, phase, ref_of, uid_of

if TYPE_CHECKING:
    from .._world import World

QUEUE = "kueue.x-k8s.io/queue-name"
CLUSTER_SPEC_PATH = {
    "RayCluster": ("spec",),
    "RayJob": ("spec", "rayClusterSpec"),
    "RayService": ("spec", "rayClusterConfig"),
    "RayCronJob": ("spec", "jobTemplate", "rayClusterSpec"),
}
ROUTES = [Route("ray.io/v1", name, f"{name.lower()}s", has_status=True) for name in CLUSTER_SPEC_PATH]
ENV = {"containers": ({"env": ({"name": str, "value": str},)},)}


def nested(path: tuple[str, ...], value: object) -> dict[str, Any]:
    """`value`, at this path of an object that has nothing else."""
    return {path[0]: nested(path[1:], value) if path[1:] else value}


_TEMPLATE = joined(POD_TEMPLATE, {"spec": ENV})
_CLUSTER = {"headGroupSpec": {"template": _TEMPLATE}, "workerGroupSpecs": ({"template": _TEMPLATE},)}
SHAPES = {
    kind: {
        **nested(path, _CLUSTER),
        "status": {"conditions": CONDITIONS, "rayClusterName": str, "jobId": str},
    }
    for kind, path in CLUSTER_SPEC_PATH.items()
}
SHAPES["RayJob"] = joined(SHAPES["RayJob"], {"spec": {"submitterPodTemplate": _TEMPLATE}})


def _pod_keys(pod: Tree) -> list[tuple[str, ...]]:
    metadata = pod["metadata"]
    labels, namespace = metadata.get("labels", EMPTY), metadata["namespace"]
    cluster = labels.get(keys.CLUSTER, "")
    if labels.get(keys.NODE_TYPE) == "head":
        return [("head", namespace, cluster), ("address", pod["status"].get("podIP", ""))]
    other = ("other", namespace, cluster)
    return [other, ("pending", namespace, cluster)] if phase(pod) == "Pending" else [other]


def _selected_cluster(service: Tree) -> list[tuple[str, str]]:
    name = dig(service, "spec", "selector", keys.CLUSTER)
    return [(service["metadata"]["namespace"], name)] if name else []


_PODS = Index("Ray's pods", "Pod", _pod_keys)
_SERVICES = Index("Services by the Ray cluster that they select", "Service", _selected_cluster)
INDEXES = [_PODS, _SERVICES]


def is_head(pod: Tree) -> bool:
    return label(pod, keys.NODE_TYPE) == "head"


def cluster_ref(pod: Tree) -> Ref:
    return Ref("RayCluster", pod["metadata"]["namespace"], label(pod, keys.CLUSTER))


def heads(objects: Objects, namespace: str, cluster: str) -> list[Tree]:
    return objects.find(_PODS, ("head", namespace, cluster))


def heads_at(objects: Objects, address: str) -> list[Tree]:
    return objects.find(_PODS, ("address", address)) if address else []


def pods(objects: Objects, namespace: str, cluster: str) -> list[Tree]:
    """The pods that are labelled for a cluster, whoever owns them. Heads come first."""
    return heads(objects, namespace, cluster) + objects.find(_PODS, ("other", namespace, cluster))


def pending_workers(objects: Objects, namespace: str, cluster: str) -> list[Tree]:
    return objects.find(_PODS, ("pending", namespace, cluster))


def services(objects: Objects, namespace: str, cluster: str) -> list[Tree]:
    return objects.find(_SERVICES, (namespace, cluster))


def every_head(objects: Objects) -> list[Tree]:
    """It costs what the number of clusters does, so it is for events alone."""
    return [
        head for cluster in objects.of_kind("RayCluster") for head in heads(objects, *ref_of(cluster)[1:])
    ]


def cluster_spec(root: Tree) -> Tree:
    """The cluster spec inside any of Ray's resources. Empty if there is none."""
    path = CLUSTER_SPEC_PATH.get(root["kind"])
    spec: Tree = dig(root, *path, default=EMPTY) if path else EMPTY
    return spec


def clusters_of(objects: Objects, root: Tree) -> list[Tree]:
    """Those that a root is, selects, or owns, itself or through a RayJob or RayService. Oldest first."""
    if ref_of(root).kind == "RayCluster":
        return [root]
    owned = objects.owned_by(uid_of(root))
    owned += [
        c
        for obj in owned
        if ref_of(obj).kind in ("RayJob", "RayService")
        for c in objects.owned_by(uid_of(obj))
    ]
    found = [obj for obj in owned if ref_of(obj).kind == "RayCluster"]
    if ref_of(root).kind == "RayJob" and (selected := dig(root, "spec", "clusterSelector", keys.CLUSTER)):
        found += filter(None, [objects.get(Ref("RayCluster", ref_of(root).namespace, selected))])
    return sorted(found, key=lambda cluster: cluster["metadata"]["creationTimestamp"])


def worker_group(spec: Tree, name: str) -> Tree | None:
    """By default, the first."""
    return next(
        (group for group in spec.get("workerGroupSpecs", ()) if name in ("", group["groupName"])), None
    )


def workers_asked_for(spec: Tree, *, at_first: bool = False) -> int:
    """In pods. An autoscaling cluster counts `at_first` on its minimum alone."""
    fields = ["minReplicas", *([] if at_first and spec.get("enableInTreeAutoscaling") else ["replicas"])]
    return sum(
        max(min(max(group.get(field, 0) for field in fields), group.get("maxReplicas", INT32_MAX)), 0)
        * max(group.get("numOfHosts", 1), 1)
        for group in spec.get("workerGroupSpecs", ())
        if not group.get("suspend")
    )


def pod_sets_of(world: "World", root: Tree) -> tuple[Workload, ...]:
    """What the world's pod-set function says of a resource."""
    return tuple(world.pod_sets(load([root], now=world.now)))
