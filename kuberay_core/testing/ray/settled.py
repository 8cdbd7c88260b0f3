"""What must be so once the faults have stopped and the world has had time."""

from collections.abc import Iterator

from ..._codec.yaml_text import embedded_mapping
from ...model.ray import keys
from ...sim import World, ray
from ...sim.ray import cluster_spec, served_cluster
from ...sim.trees import (
    Tree,
    condition,
    container_state,
    dig,
    freeze,
    label,
    name_of,
    owner_of,
    ref_of,
    terminating,
    uid_of,
)
from .._invariant import Step, Verdicts
from . import truth
from .owners import has_ended, serving_heads, state


def _pods(world: World, cluster: Tree) -> list[Tree]:
    return truth.owned(world, uid_of(cluster), "Pod")


def cluster_shortfalls(world: World, cluster: Tree) -> Iterator[str]:
    spec, pods = cluster["spec"], _pods(world, cluster)
    live = [pod for pod in pods if not terminating(pod)]
    heads = [pod for pod in live if truth.is_head(pod)]
    if truth.suspended(spec):
        yield from (f"it is suspended, but pod {name_of(pod)} is not deleted" for pod in live)
        return
    runs_once = dig(cluster, "metadata", "annotations", keys.NO_HEAD_RESTART) == "true"
    head_is_stuck = truth.head_is_stuck(world, cluster)
    if terminating(cluster) or (runs_once and not any(map(truth.sound, heads))):
        return
    for kind in _companions(spec):
        if not any(ref_of(obj).namespace == ref_of(cluster).namespace for obj in world.list(kind)):
            yield f"it has no {kind}"
    yield from (f"dead pod {name_of(pod)} is not replaced" for pod in live if truth.dead(pod))
    yield from (f"pod {name_of(pod)} still runs the old spec" for pod in live if truth.outdated(pod, cluster))
    if (
        head_is_stuck
        and dig(spec, "upgradeStrategy", "type") == "Recreate"
        and cluster["metadata"]["generation"] > 1
    ):
        return
    if not heads and not head_is_stuck:
        yield "it has no head"
    groups = truth.groups(spec)
    for name in sorted({label(pod, keys.GROUP) for pod in live if pod not in heads} | groups.keys()):
        group = groups.get(name, freeze({}))
        replicas = truth.replicas(pod for pod in live if label(pod, keys.GROUP) == name)
        yield from (
            f"{r} should be deleted, and is not"
            for r in replicas
            if not truth.whole(replicas[r], group, spec)
        )
        have, want = len(replicas), truth.desired(group)
        leaving = truth.handing_over(world, (pod for pod in pods if label(pod, keys.GROUP) == name))
        if have + leaving < want or (have > want and not spec.get("enableInTreeAutoscaling")):
            yield f"group {name} stays at {have} of {want} replicas"


def _companions(spec: Tree) -> Iterator[str]:
    """The kinds of object that a cluster needs beside its pods."""
    yield "Service"
    if spec.get("authOptions") == {"mode": "token"}:
        yield "Secret"
    if spec.get("enableInTreeAutoscaling"):
        yield from ("ServiceAccount", "Role", "RoleBinding")


def job_shortfalls(world: World, job: Tree) -> Iterator[str]:
    spec, now, clusters = job["spec"], state(job), truth.owned(world, uid_of(job), "RayCluster")
    if now in ("Complete", "Failed"):
        if clusters and spec.get("shutdownAfterJobFinishes") and not spec.get("deletionStrategy"):
            yield f"it is {now}, but its cluster is not deleted"
        if now == "Failed" and dig(job, "status", "jobStatus") != "FAILED":
            submitters = truth.owned(world, uid_of(job), "Job")
            yield from ("it is Failed, but its submitter runs on" for one in submitters if not has_ended(one))
        return
    if now == "Suspended" and spec.get("suspend"):
        yield from ("it is suspended, but its cluster is not deleted" for _ in clusters)
        return
    for pod in (pod for cluster in clusters for pod in _pods(world, cluster)):
        if code := dig(container_state(pod, keys.SUBMITTER), "terminated", "exitCode"):
            yield f"it stays {now}, though its sidecar has exited with code {code}"
    used = world.get("RayCluster", dig(job, "status", "rayClusterName", default=""), ref_of(job).namespace)
    unusable = _may_stay_unready(world, used) if used else bool(spec.get("clusterSelector"))
    unbounded = not (
        spec.get("suspend") or spec.get("activeDeadlineSeconds") or spec.get("preRunningDeadlineSeconds")
    )
    if not (unbounded and (now == "Waiting" or (now == "Initializing" and unusable))):
        yield f"it stays {now or 'new'}"


def _may_stay_unready(world: World, cluster: Tree) -> bool:
    workers = sum(not (truth.is_head(pod) or terminating(pod)) for pod in _pods(world, cluster))
    surplus = cluster["spec"].get("enableInTreeAutoscaling") and workers > truth.desired_workers(cluster)
    # A job's own cluster need only have the workers that the job asks for.
    return bool(surplus and not owner_of(cluster)) or truth.head_is_stuck(world, cluster)


def service_shortfalls(world: World, service: Tree) -> Iterator[str]:
    clusters = {name_of(cluster): cluster for cluster in truth.owned(world, uid_of(service), "RayCluster")}
    if service["spec"].get("suspend"):
        yield from (f"it is suspended, but cluster {name} is not deleted" for name in clusters)
        return
    if any(truth.head_is_stuck(world, cluster) for cluster in clusters.values()):
        return
    active = clusters.pop(_selected(world, service), None)
    if active is None:
        yield "no cluster gets its traffic"
        return
    if truth.image(active["spec"]["headGroupSpec"]["template"]) != truth.image(
        cluster_spec(service)["headGroupSpec"]["template"]
    ):
        yield f"traffic stays on cluster {name_of(active)}, which has the old spec"
    config = embedded_mapping(service["spec"].get("serveConfigV2", ""))
    if not any(
        config and head.serve_config == freeze(config.thaw())
        for head in serving_heads(world, *ref_of(active)[1:])
    ):
        yield f"cluster {name_of(active)} does not run its Serve config"
    yield from (f"old cluster {name} is never deleted" for name in clusters)


def _selected(world: World, service: Tree) -> str:
    return next(filter(None, map(served_cluster, truth.owned(world, uid_of(service), "Service"))), "")


def status_is_true(step: Step) -> Verdicts:
    world = step.after
    for root in (*world.list("RayCluster"), *world.list("RayService")):
        claims = (
            _cluster_claims(world, root) if root["kind"] == "RayCluster" else _service_claims(world, root)
        )
        lies = (
            f"the status of {root['kind']} {name_of(root)} gives {what} as {said}, and it is {true}"
            for what, said, true in claims
            if said != true and not terminating(root)
        )
        yield next(lies, None)


def _cluster_claims(world: World, cluster: Tree) -> Iterator[tuple[str, object, object]]:
    status, pods = cluster.get("status", {}), _pods(world, cluster)
    ready = [pod for pod in pods if condition(pod, "Ready") and not terminating(pod)]
    workers = sum(not truth.is_head(pod) for pod in ready)
    wanted = truth.desired_workers(cluster)
    yield "readyWorkerReplicas", status.get("readyWorkerReplicas", 0), workers
    yield "desiredWorkerReplicas", status.get("desiredWorkerReplicas", 0), wanted
    yield "HeadPodReady", condition(cluster, "HeadPodReady"), len(ready) > workers
    yield (
        "Suspended",
        condition(cluster, "RayClusterSuspended"),
        truth.suspended(cluster["spec"]) and not pods,
    )
    if workers == wanted and len(ready) > workers and all(pod in ready or terminating(pod) for pod in pods):
        yield "state", status.get("state"), "ready"
    elif truth.suspended(cluster["spec"]) and not pods:
        yield "state", status.get("state"), "suspended"
    elif not truth.suspended(cluster["spec"]) and status.get("state") == "suspended":
        yield "state", "suspended", "resumed"
    elif status.get("state") == "ready":
        if not any(truth.is_head(pod) and dig(pod, "status", "phase") == "Running" for pod in pods):
            yield "state", "ready", "without a running head"
        elif truth.suspended(cluster["spec"]):
            yield "state", "ready", "left with only stuck pods"


def _service_claims(world: World, service: Tree) -> Iterator[tuple[str, object, object]]:
    selected = _selected(world, service)
    pods = ray.pods(world.objects, ref_of(service).namespace, selected) if selected else []
    serving = sum(
        condition(p, "Ready") and label(p, keys.SERVE) == "true" and not terminating(p) for p in pods
    )
    yield (
        "the active cluster",
        dig(service, "status", "activeServiceStatus", "rayClusterName", default=""),
        selected,
    )
    yield "numServeEndpoints", dig(service, "status", "numServeEndpoints", default=0), serving
    yield "Ready", condition(service, "Ready"), serving > 0


def pod_sets_cover_pods(step: Step) -> Verdicts:
    world = step.after
    for cluster in world.list("RayCluster"):
        owner = world.objects.owner(cluster, owner_of(cluster))
        root = owner if owner and owner["kind"] in ("RayJob", "RayService") else cluster
        workloads = ray.pod_sets_of(world, root)
        counts = {pod_set.name: pod_set.count for workload in workloads for pod_set in workload.pod_sets}
        live = [pod for pod in _pods(world, cluster) if not terminating(pod)]
        yield "the head has no pod set" if counts.get("head", 0) < 1 else None
        for name, group in truth.groups(cluster_spec(root)).items():
            asked = truth.desired(group) * truth.hosts(group)
            have, count = (
                min(sum(label(pod, keys.GROUP) == name for pod in live), asked),
                counts.get(name.lower(), 0),
            )
            yield f"pod set {name} counts {count}, and the group has {have} pods" if count < have else None
