"""Facts about the stored objects, worked out from their JSON with no help from the planners."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from ...model import Ref, Settings
from ...model.ray import keys
from ...sim import World, ray
from ...sim.ray.gateway import HTTP_ROUTE, weights_of
from ...sim.stored import (
    EMPTY,
    Tree,
    container_state,
    dig,
    finished,
    label,
    name_of,
    owner_of,
    ref_of,
    terminating,
    uid_of,
)

REDIS_FINALIZER = "ray.io/gcs-ft-redis-cleanup-finalizer"

INCREMENTAL = "NewClusterWithIncrementalUpgrade"


def settings(world: World) -> Settings:
    return world.snapshot.settings


def versions(world: World, ref: Ref, uid: str) -> list[Tree]:
    """The object as it is, and as it has been in any state that the controller's cache may still hold."""
    past = [change.before for change in world.undelivered if change.target == ref]
    return [obj for obj in (*past, world.objects.get(ref)) if obj and uid_of(obj) == uid]


def owner_versions(world: World, obj: Tree) -> list[Tree]:
    """A pod with no owner is that of the cluster which its label names."""
    owner = owner_of(obj)
    if not owner and obj["kind"] == "Pod":
        cluster = world.objects.get(Ref("RayCluster", ref_of(obj).namespace, label(obj, keys.CLUSTER)))
        return versions(world, ref_of(cluster), uid_of(cluster)) if cluster else []
    ref = Ref(owner.get("kind", ""), obj["metadata"]["namespace"], owner.get("name", ""))
    return versions(world, ref, owner.get("uid", ""))


def owned(world: World, owner_uid: str, kind: str) -> list[Tree]:
    return [obj for obj in world.objects.owned_by(owner_uid) if obj["kind"] == kind]


def _labelled(world: World, namespace: str, cluster: str, uid: str | None) -> list[Tree]:
    pods = ray.pods(world.objects, namespace, cluster)
    nodes = (pod for pod in pods if label(pod, keys.NODE_TYPE) in ("head", "worker"))
    return [pod for pod in nodes if owner_of(pod).get("uid") in (None, uid)]


def pods_of(world: World, cluster: Tree) -> list[Tree]:
    """Those with its label that it owns, or that nobody does."""
    return _labelled(world, *ref_of(cluster)[1:], uid_of(cluster))


def siblings(world: World, pod: Tree) -> list[Tree]:
    """The pods of the same cluster and group, itself included."""
    uid = owner_of(pod).get("uid") or next(map(uid_of, owner_versions(world, pod)), None)
    pods = _labelled(world, ref_of(pod).namespace, label(pod, keys.CLUSTER), uid)
    return [other for other in pods if label(other, keys.GROUP) == label(pod, keys.GROUP)]


def lately_seen_pods(world: World, cluster: Tree) -> list[Tree]:
    """Every version of a cluster's pods that is stored, or that the cache may still hold."""
    past = (change.before for change in world.undelivered if change.target.kind == "Pod")
    its = (pod for pod in past if pod and uid_of(cluster) in map(uid_of, owner_versions(world, pod)))
    return [*pods_of(world, cluster), *its]


def is_head(pod: Tree) -> bool:
    return label(pod, keys.NODE_TYPE) == "head"


def dead(pod: Tree) -> bool:
    ended, policy = container_state(pod).get("terminated"), pod["spec"].get("restartPolicy")
    stays_down = ended is not None and (
        policy == "Never" or (policy == "OnFailure" and not ended["exitCode"])
    )
    return finished(pod) or stays_down


def suspended(spec: Tree) -> bool:
    return bool(spec.get("suspend") or spec.get("idleSuspend"))


def sound(pod: Tree) -> bool:
    return not (terminating(pod) or dead(pod))


def groups(spec: Tree) -> dict[str, Tree]:
    return {group["groupName"]: group for group in spec.get("workerGroupSpecs", ())}


def desired(group: Tree) -> int:
    bounds = group.get("minReplicas", 0), group.get("replicas", 0), group.get("maxReplicas", 2**31)
    wanted: int = min(max(bounds[:2]), bounds[2])
    return 0 if group.get("suspend") else wanted


def hosts(group: Tree) -> int:
    return group.get("numOfHosts") or 1


def desired_workers(cluster: Tree) -> int:
    return sum(desired(group) * hosts(group) for group in groups(cluster["spec"]).values())


def named(spec: Tree) -> set[str]:
    lists = (dig(group, "scaleStrategy", "workersToDelete", default=()) for group in groups(spec).values())
    return {name for names in lists for name in names}


def replica_of(pod: Tree) -> str:
    return label(pod, keys.REPLICA_NAME) or name_of(pod)


def replicas(pods: Iterable[Tree]) -> dict[str, list[Tree]]:
    found: dict[str, list[Tree]] = {}
    for pod in pods:
        found.setdefault(replica_of(pod), []).append(pod)
    return found


def whole(replica: list[Tree], group: Tree, spec: Tree) -> bool:
    """Whether a replica has all of its hosts, none of them dead, leaving or asked to leave."""
    fit = all(sound(pod) and name_of(pod) not in named(spec) for pod in replica)
    return fit and len(replica) == hosts(group)


def handing_over(world: World, pods: Iterable[Tree]) -> int:
    """How many multi-host replicas have a host in its grace period."""
    leaving = (pod for pod in pods if terminating(pod) and label(pod, keys.REPLICA_NAME))
    ends = ((pod, datetime.fromisoformat(pod["metadata"]["deletionTimestamp"])) for pod in leaving)
    return len({replica_of(pod) for pod, end in ends if end > world.now})


def image(template: Tree) -> object:
    """Of a pod, or of a group's template."""
    return dig((dig(template, "spec", "containers") or [EMPTY])[0], "image")


def outdated(pod: Tree, cluster: Tree) -> bool:
    spec = cluster["spec"]
    group = spec["headGroupSpec"] if is_head(pod) else groups(spec).get(label(pod, keys.GROUP))
    recreates = dig(spec, "upgradeStrategy", "type") == "Recreate"
    return recreates and group is not None and image(group["template"]) != image(pod)


def head_is_stuck(world: World, cluster: Tree) -> bool:
    """In a settled world a terminating head is a stuck one. Until it has finished, it may be running.

    That holds for the head of an earlier cluster of this name too.
    """
    heads = ray.heads(world.objects, *ref_of(cluster)[1:])
    holds_name = settings(world).deterministic_head_name if any(map(terminating, heads)) else False
    return any(terminating(head) and (holds_name or not finished(head)) for head in heads)


def unschedulable(pod: Tree) -> bool:
    return any(entry.get("reason") == "Unschedulable" for entry in pod["status"].get("conditions", ()))


def leaves_surplus(world: World, spec: Tree) -> bool:
    """Whether it is for the autoscaler alone to say which workers go."""
    return bool(spec.get("enableInTreeAutoscaling")) and not settings(world).random_pod_delete


def invalid(root: Tree) -> bool:
    """Of the many ways to be so, those that the histories use."""
    spec = root["spec"]
    if any(g.get("minReplicas", 0) > g.get("maxReplicas", 2**31) for g in groups(spec).values()):
        return True
    tidy = spec.get("shutdownAfterJobFinishes") or spec.get("deletionStrategy")
    return bool(
        (spec.get("ttlSecondsAfterFinished") and not tidy)
        or spec.get("rayClusterDeletionDelaySeconds", 0) < 0
    )


def cluster_name(job: Tree) -> str:
    name: str = dig(job, "status", "rayClusterName", default="")
    return name


def selects(service: Tree, pod: Tree) -> bool:
    selector = service["spec"].get("selector")
    return bool(selector) and all(label(pod, key) == value for key, value in selector.items())


def is_incremental(service: Tree) -> bool:
    return bool(dig(service, "spec", "upgradeStrategy", "type") == INCREMENTAL)


def route_of(service: Tree) -> Ref:
    return Ref(HTTP_ROUTE, ref_of(service).namespace, f"{name_of(service)}-httproute")


def awaits_its_gateway(world: World, service: Tree) -> bool:
    """Whether its route has an edit that the Gateway has yet to answer."""
    route = world.objects.get(route_of(service))
    answers = (one for parent in dig(route, "status", "parents", default=()) for one in parent["conditions"])
    generation = dig(route, "metadata", "generation")
    return route is not None and not any(one.get("observedGeneration") == generation for one in answers)


def traffic(world: World, service: Tree) -> Mapping[str, int]:
    """The percentage of a RayService's traffic that each cluster is to get, the active one first."""
    if is_incremental(service):
        return weights_of(world.objects.get(route_of(service)))
    fronts = filter(None, map(ray.served_cluster, owned(world, uid_of(service), "Service")))
    return dict.fromkeys(list(fronts)[:1], 100)


def selected(world: World, service: Tree) -> str:
    """A RayService's active cluster."""
    return next(iter(traffic(world, service)), "")


def wants_serve_service(cluster: Tree) -> bool:
    head = (dig(cluster, "spec", "headGroupSpec", "template", "spec", "containers") or [EMPTY])[0]
    asked = dig(cluster, "metadata", "annotations", "ray.io/enable-serve-service") == "true"
    return asked and any(port.get("name") == "serve" for port in head.get("ports", ()))


def is_ours(obj: Tree) -> bool:
    """Whether this library made or has changed it. A takeover leaves some things as they were."""
    return any(key.startswith(keys.OWN_PREFIX) for key in obj["metadata"].get("annotations", ()))
