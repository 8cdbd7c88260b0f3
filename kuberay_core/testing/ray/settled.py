"""How a root falls short of its spec. What is `Due` needs only the controller, so it must not take long."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from ..._codec.yaml_text import embedded_mapping
from ...model.ray import keys
from ...sim import World, ray
from ...sim.ray import cluster_spec
from ...sim.stored import (
    EMPTY,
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
from .._invariant import Due
from . import truth
from .owners import clean_ups, has_ended, run_of, runs_on, state

_SOON = Due("").within
_HAND_OVER = timedelta(seconds=30)


def _after(seconds: float) -> timedelta:
    return timedelta(seconds=seconds) + _SOON


def _deleted_at(pod: Tree) -> datetime:
    end, grace = pod["metadata"]["deletionTimestamp"], pod["metadata"].get("deletionGracePeriodSeconds", 0)
    return datetime.fromisoformat(end) - timedelta(seconds=grace)


# Clusters


def cluster_shortfalls(world: World, cluster: Tree) -> Iterator[str]:
    spec, pods = cluster["spec"], truth.pods_of(world, cluster)
    live = [pod for pod in pods if not terminating(pod)]
    heads = [pod for pod in live if truth.is_head(pod)]
    if terminating(cluster):
        yield from _clean_up_shortfalls(world, cluster, pods)
        return
    if truth.invalid(cluster):
        return
    if truth.suspended(spec):
        yield from (Due(f"it is suspended, but pod {name_of(pod)} is not deleted") for pod in live)
        return
    runs_once = dig(cluster, "metadata", "annotations", keys.NO_HEAD_RESTART) == "true"
    head_is_stuck = truth.head_is_stuck(world, cluster)
    if runs_once and not any(map(truth.sound, heads)):
        return
    yield from map(Due, _companion_shortfalls(world, cluster, heads))
    leaving, recreates = len(live) < len(pods), dig(spec, "upgradeStrategy", "type") == "Recreate"
    last_to_leave = max(filter(terminating, pods), key=_deleted_at, default=None)
    draining = condition(cluster, "RayClusterSuspending") or (recreates and leaving)

    def late(text: str, *, partial: bool = False) -> str:
        """Each pod that leaves has its own time to hand over, and a host that is missing, to show."""
        after = name_of(last_to_leave) if last_to_leave else ""
        return text if draining else Due(text, _SOON + _HAND_OVER * (leaving or partial), after)

    yield from (late(f"dead pod {name_of(pod)} is not replaced") for pod in live if truth.dead(pod))
    yield from (late(f"pod {name_of(p)} still runs the old spec") for p in live if truth.outdated(p, cluster))
    if head_is_stuck and recreates and cluster["metadata"]["generation"] > 1:
        return
    if not heads and not head_is_stuck:
        yield late("it has no head")
    groups = truth.groups(spec)
    for name in sorted({label(pod, keys.GROUP) for pod in live if pod not in heads} | groups.keys()):
        group = groups.get(name, EMPTY)
        replicas = truth.replicas(pod for pod in live if label(pod, keys.GROUP) == name)
        unfit = (replica for replica in replicas if not truth.whole(replicas[replica], group, spec))
        for replica in unfit:
            partial = len(replicas[replica]) < truth.hosts(group)
            yield late(f"{replica} should be deleted, and is not", partial=partial)
        have, want = len(replicas), truth.desired(group)
        handing_over = truth.handing_over(world, (pod for pod in pods if label(pod, keys.GROUP) == name))
        keeps_surplus = group and not group.get("suspend") and truth.leaves_surplus(world, spec)
        if have + handing_over < want or (have > want and not keeps_surplus):
            yield late(f"group {name} stays at {have} of {want} replicas")


def _companion_shortfalls(world: World, cluster: Tree, heads: list[Tree]) -> Iterator[str]:
    """Of the objects that a cluster needs beside its pods."""
    spec, head_group, namespace = cluster["spec"], cluster["spec"]["headGroupSpec"], ref_of(cluster).namespace

    def usable(kind: str) -> list[Tree]:
        near = (obj for obj in world.objects.of_kind(kind) if ref_of(obj).namespace == namespace)
        return [obj for obj in near if owner_of(obj).get("uid") in (None, uid_of(cluster))]

    services = usable("Service")
    for_head = [service for service in services if label(service, keys.NODE_TYPE) == "head"]
    if not for_head:
        yield "it has no head Service"
    for service in filter(owner_of, for_head):
        if heads and not any(truth.selects(service, head) for head in heads):
            yield f"Service {name_of(service)} does not select its head"
        if head_group.get("serviceType") not in (None, service["spec"]["type"]):
            yield f"Service {name_of(service)} is not of type {head_group['serviceType']}"
    several_hosts = any(truth.hosts(group) > 1 for group in truth.groups(spec).values())
    if several_hosts and not any(label(service, keys.HEADLESS_FOR) for service in services):
        yield "its hosts have no headless Service"
    serves = [service for service in services if name_of(service) == f"{name_of(cluster)}-serve-svc"]
    if truth.wants_serve_service(cluster) and not serves:
        yield "it has no serve Service"
    entrance = "Route" if truth.settings(world).openshift else "Ingress"
    ingresses = usable("Route.route.openshift.io" if entrance == "Route" else entrance)
    if head_group.get("enableIngress") and not ingresses:
        yield f"it has no {entrance}"
    if not head_group.get("enableIngress") and any(map(truth.is_ours, ingresses)):
        yield f"its {entrance} is turned off, and is not deleted"
    needed = ["Secret"] if spec.get("authOptions") == {"mode": "token"} else []
    if spec.get("enableInTreeAutoscaling"):
        needed += ["ServiceAccount", "Role", "RoleBinding"]
    yield from (f"it has no {kind}" for kind in needed if not usable(kind))


def _clean_up_shortfalls(world: World, cluster: Tree, pods: list[Tree]) -> Iterator[str]:
    if tuple(cluster["metadata"].get("finalizers", ())) == (truth.REDIS_FINALIZER,):
        jobs = truth.owned(world, uid_of(cluster), "Job")
        yield from (Due(f"it is deleted, and pod {name_of(p)} is not") for p in pods if not terminating(p))
        if any(map(has_ended, jobs)):
            yield Due("Redis has been cleared, and it is not let go")
        elif not jobs and not truth.head_is_stuck(world, cluster):
            yield Due("it is deleted, and nothing clears Redis")


# Jobs


def job_shortfalls(world: World, job: Tree) -> Iterator[str]:
    spec, now, clusters = job["spec"], state(job), truth.owned(world, uid_of(job), "RayCluster")
    if terminating(job):
        if not spec.get("clusterSelector") or runs_on(world, job):
            yield Due("it is deleted, and neither stopped nor let go")
    elif truth.invalid(job):
        yield from [Due("it is invalid, and stays new")] * (not now)
    elif now in ("Complete", "Failed"):
        yield from _ending_shortfalls(world, job, clusters)
    elif now == "Suspended" and spec.get("suspend"):
        yield from ("it is suspended, but its cluster is not deleted" for _ in clusters)
    else:
        used = world.objects.get(ref_of(job)._replace(kind="RayCluster", name=truth.cluster_name(job)))
        yield from _overdue_moves(world, job, used)
        for pod in (pod for cluster in clusters for pod in truth.pods_of(world, cluster)):
            if code := dig(container_state(pod, keys.SUBMITTER), "terminated", "exitCode"):
                yield f"it stays {now}, though its sidecar has exited with code {code}"
        unusable = _may_stay_unready(world, used) if used else bool(spec.get("clusterSelector"))
        limits = "suspend", "activeDeadlineSeconds", "preRunningDeadlineSeconds"
        if any(map(spec.get, limits)) or not (now == "Waiting" or (now == "Initializing" and unusable)):
            yield f"it stays {now or 'new'}"


def _overdue_moves(world: World, job: Tree, cluster: Tree | None) -> Iterator[str]:
    spec, now, status = job["spec"], state(job), job.get("status", EMPTY)
    stays, polled = (
        f"attempt {status.get('failed', 0) + 1} stays {now or 'new'}",
        _SOON + truth.settings(world).job_poll,
    )
    if now in ("", "Suspended") or (now == "Waiting" and spec.get("jobId")):
        yield Due(stays)
    if now in ("Suspending", "Retrying") and cluster and not terminating(cluster) and owner_of(cluster):
        yield Due(f"{stays}, and its cluster is not deleted")
    if now not in ("Initializing", "Waiting", "Running"):
        return
    if spec.get("suspend"):
        yield Due(f"{stays}, though it is suspended")
    for field in ("activeDeadlineSeconds", *["preRunningDeadlineSeconds"] * (not status.get("jobStatus"))):
        if field in spec:
            yield Due(
                f"the attempt of {status.get('startTime')} outlives {field}", _after(spec[field]) + polled
            )
    if cluster is None:
        yield from [Due(f"{stays} with no cluster", polled)] * (not spec.get("clusterSelector"))
        return
    ready = any(
        truth.is_head(p) and truth.sound(p) and condition(p, "Ready") for p in truth.pods_of(world, cluster)
    )
    if not ready or terminating(cluster):
        return
    run, mode = run_of(world, job), spec.get("submissionMode", "K8sJobMode")
    if now == "Initializing" and dig(cluster, "status", "state") == "ready":
        yield Due(f"{stays}, though its cluster is ready", polled)
    elif now == "Running" and run and run.ended:
        yield Due(f"{stays}, though Ray has ended it", polled)
    elif now == "Running" and run is None and mode == "HTTPMode":
        yield Due(f"{stays}, though Ray does not have it", polled)
    if now == "Running" and owner_of(cluster) and not truth.owned(world, uid_of(job), "Service"):
        yield Due("it has no head Service of its own")


def _ending_shortfalls(world: World, job: Tree, clusters: list[Tree]) -> Iterator[str]:
    now, live = state(job), [cluster for cluster in clusters if not terminating(cluster)]
    for policy, delay in clean_ups(world, job):
        groups = (group for cluster in live for group in truth.groups(cluster["spec"]).values())
        undone = {
            "DeleteSelf": True,
            "DeleteCluster": bool(live),
            "DeleteWorkers": not all(group.get("suspend") for group in groups),
        }
        if undone.get(policy):
            yield Due(f"it is {now}, but {policy} has not run", _after(delay))
    if now == "Failed" and dig(job, "status", "jobStatus") != "FAILED":
        submitters = (one for one in truth.owned(world, uid_of(job), "Job") if not has_ended(one))
        yield from (Due("it is Failed, but its submitter runs on") for _ in submitters)
        if runs_on(world, job) and ray.attempt_of(world, job).runs:
            yield Due("it is Failed, but its entrypoint runs on", _SOON + truth.settings(world).job_poll)


def _may_stay_unready(world: World, cluster: Tree) -> bool:
    live = [pod for pod in truth.pods_of(world, cluster) if not terminating(pod)]
    workers = sum(not truth.is_head(pod) for pod in live)
    surplus = cluster["spec"].get("enableInTreeAutoscaling") and workers > truth.desired_workers(cluster)
    # A job's own cluster need only have the workers that the job asks for.
    if (surplus and not owner_of(cluster)) or truth.suspended(cluster["spec"]):
        return True
    return truth.head_is_stuck(world, cluster) or any(map(truth.unschedulable, live))


# Services


def service_shortfalls(world: World, service: Tree) -> Iterator[str]:
    spec, owned = service["spec"], truth.owned(world, uid_of(service), "RayCluster")
    clusters = {name_of(cluster): cluster for cluster in owned if not terminating(cluster)}
    if terminating(service) or spec.get("suspend"):
        yield from (Due(f"it is suspended or deleted, but cluster {name} is not") for name in clusters)
        yield from [Due("it is deleted, and not let go")] * (terminating(service) and not owned)
        yield from (
            Due("it is suspended, but keeps a Service")
            for _ in truth.owned(world, uid_of(service), "Service")[:1]
            if not terminating(service)
        )
        return
    if truth.invalid(service) or cluster_spec(service).get("suspend"):
        return
    if any(truth.head_is_stuck(world, cluster) for cluster in owned):
        return
    if any(truth.unschedulable(pod) for cluster in owned for pod in truth.pods_of(world, cluster)):
        return
    active, polled = (
        clusters.pop(truth.selected(world, service), None),
        _SOON + truth.settings(world).service_poll,
    )
    pending = clusters.pop(dig(service, "status", "pendingServiceStatus", "rayClusterName"), None)
    delay = _after(spec.get("rayClusterDeletionDelaySeconds", 60))
    for text in (f"old cluster {name} is never deleted" for name in clusters):
        yield text if truth.awaits_its_gateway(world, service) else Due(text, delay)
    upgrades = truth.settings(world).zero_downtime and dig(spec, "upgradeStrategy", "type") != "None"
    if truth.is_incremental(service):  # it has invariants of its own, and takes its time
        upgrades = True
        if active and pending:
            yield f"cluster {name_of(pending)} stays pending"
            return
    outdated = active and upgrades and _head_image(active["spec"]) != _head_image(cluster_spec(service))
    if not active or outdated:
        why = (
            f"traffic stays on cluster {name_of(active)}, which has the old spec"
            if active
            else "no cluster gets its traffic"
        )
        if pending is None and not condition(service, "Suspending"):
            yield Due(f"{why}, and none is being prepared")
        elif pending and _runs_config(world, service, pending) and _can_take_traffic(world, pending):
            yield Due(f"{why}, though cluster {name_of(pending)} serves", polled)
        yield why
    elif pending:
        yield f"cluster {name_of(pending)} stays pending"
    if target := pending or active:
        if _is_ready(world, target) and not _heads_with_config(world, service, target):
            yield Due(f"cluster {name_of(target)} is not sent its Serve config", polled)
        if not _runs_config(world, service, target):
            yield f"cluster {name_of(target)} does not run its Serve config"
        yield from map(Due, _edits_not_passed_on(service, target))
    if active:
        yield from (Due(text, polled) for text in _traffic_shortfalls(world, service, active))


def _head_image(spec: Tree) -> object:
    return truth.image(spec["headGroupSpec"]["template"])


def _heads_with_config(world: World, service: Tree, cluster: Tree) -> list[ray.Head]:
    config = embedded_mapping(service["spec"].get("serveConfigV2", ""))
    known = (ray.memory_of(world, head) for head in ray.heads(world.objects, *ref_of(cluster)[1:]))
    full = {"target_capacity": 100}  # which an incremental upgrade spells out
    wanted = config and full | freeze(config.thaw())
    return [head for head in known if head.serve_config is not None and full | head.serve_config == wanted]


def _runs_config(world: World, service: Tree, cluster: Tree) -> bool:
    return any(head.serve_status == "RUNNING" for head in _heads_with_config(world, service, cluster))


def _is_ready(world: World, cluster: Tree) -> bool:
    pods = truth.pods_of(world, cluster)
    return any(map(truth.is_head, pods)) and all(condition(p, "Ready") and truth.sound(p) for p in pods)


def _can_take_traffic(world: World, cluster: Tree) -> bool:
    return _is_ready(world, cluster) and any(
        label(p, keys.SERVE) == "true" for p in truth.pods_of(world, cluster)
    )


def _edits_not_passed_on(service: Tree, cluster: Tree) -> Iterator[str]:
    wanted, live = cluster_spec(service), truth.groups(cluster["spec"])
    if _head_image(wanted) == _head_image(cluster["spec"]) and truth.is_ours(cluster):
        sizes = "minReplicas", "maxReplicas", *["replicas"] * (not wanted.get("enableInTreeAutoscaling"))
        for name, group in truth.groups(wanted).items():
            if name not in live or any(
                live[name].get(size, 0) != group[size] for size in sizes if size in group
            ):
                yield f"the size of group {name} does not reach cluster {name_of(cluster)}"


def _traffic_shortfalls(world: World, service: Tree, active: Tree) -> Iterator[str]:
    services = truth.owned(world, uid_of(service), "Service")
    for head in truth.pods_of(world, active):
        if truth.is_head(head) and truth.sound(head) and condition(head, "Ready"):
            if not any(label(one, keys.NODE_TYPE) == "head" and truth.selects(one, head) for one in services):
                yield f"it has no head Service that selects cluster {name_of(active)}"
            serves = not service["spec"].get("excludeHeadPodFromServeSvc")
            if ray.memory_of(world, head).serve_status and (label(head, keys.SERVE) == "true") != serves:
                yield f"head {name_of(head)} is {'kept out of' if serves else 'not kept out of'} its traffic"
