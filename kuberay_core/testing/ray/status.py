"""What a status says, against what is so."""

from collections.abc import Iterator
from datetime import datetime
from typing import TypeAlias

from ...model import Quantity
from ...model._quantity import ZERO
from ...model.ray import keys
from ...sim import Verb, World, ray
from ...sim.stored import EMPTY, Tree, condition, dig, label, name_of, phase, ref_of, terminating, uid_of
from .._invariant import Due, Step, Verdicts
from . import truth
from .cron import TICK
from .owners import run_of, serving_heads, state

Claims: TypeAlias = Iterator[tuple[str, object, object]]  # what, as it is said, as it is
_ABSENT = "absent"
_SAID = ("type", "status", "reason", "observedGeneration")
_RESOURCES = {"desiredCPU": "cpu", "desiredMemory": "memory", "desiredGPU": "gpu", "desiredTPU": "tpu"}


def _lies(step: Step, *, settled: bool) -> Iterator[str | None]:
    for root in step.roots:
        if root["kind"] in _CLAIMS and not (terminating(root) or truth.invalid(root)):
            claims = _CLAIMS[root["kind"]](step.after, root, root.get("status", EMPTY), settled)
            yield None
            yield from [
                f"the status of {root['kind']} {name_of(root)} gives {what} as {said}, and it is {true}"
                for what, said, true in claims
                if said != true and not (said == _ABSENT and what in _lacked_at_first(step, root))
            ]


def _lacked_at_first(step: Step, root: Tree) -> list[str]:
    """What a dump's status leaves out of the past, as an older KubeRay's does, no planner can know."""
    first = next((e.after for e in step.history if e.after and uid_of(e.after) == uid_of(root)), None)
    if first is None:
        return []
    claims = _CLAIMS[root["kind"]](step.after, first, first.get("status", EMPTY), False)
    return [what for what, said, _ in claims if said == _ABSENT]


def status_is_true(step: Step) -> Verdicts:
    return _lies(step, settled=True)


def status_keeps_up(step: Step) -> Verdicts:
    settings = truth.settings(step.after)
    within = Due("").within + max(settings.job_poll, settings.service_poll)
    return (lie and Due(lie, within) for lie in _lies(step, settled=False))


def status_never_runs_ahead(step: Step) -> Verdicts:
    for effect in step.effects if step.unhindered else ():
        if effect.verb == Verb.STATUS and effect.actor == "controller" and effect.before and effect.after:
            root = effect.after
            for undone in _announcements(step, effect.before, root):
                yield undone and f"the status of {root['kind']} {name_of(root)} tells of {undone}"


def _announcements(step: Step, old: Tree, root: Tree) -> Iterator[str | None]:
    def ever(kind: str) -> Iterator[Tree]:
        return (one.after for one in step.history if one.after and one.target.kind == kind)

    def side(service: Tree, which: str) -> object:
        return dig(service, "status", f"{which}ServiceStatus", "rayClusterName")

    if root["kind"] in _CLAIMS:
        before = _transitions(old)
        for said, at in _transitions(root).items():
            if before.get(said, at) != at:
                yield f"a transition of {said[0]}, which stays {said[1]}"
    if root["kind"] == "RayJob":
        yield from _misdated(step, old, root)
    if (state(old), state(root)) == ("Initializing", "Running"):
        if root["spec"].get("submissionMode", "K8sJobMode") == "K8sJobMode":
            made = any(name_of(job) == name_of(root) for job in ever("Job"))
            yield None if made else "a run that has no submitter"
    elif (active := side(root, "active")) and active == side(old, "pending"):
        if not truth.is_incremental(root) and not step.after.objects.get(truth.route_of(root)):
            made = truth.selected(step.after, root) in ("", active)
            yield None if made else f"a switch to cluster {active} that was not made"
    elif (tick := dig(root, "status", "lastScheduleTime")) != dig(old, "status", "lastScheduleTime"):
        made = any(dig(job, "metadata", "annotations", TICK) == tick for job in ever("RayJob"))
        yield None if made else f"a tick at {tick} that made no job"


def _misdated(step: Step, old: Tree, job: Tree) -> Iterator[str | None]:
    """Deadlines and TTLs count from these. An end may be dated from Ray's, which a poll finds later."""
    soon, now = Due("").within, step.after.now
    for field, slack in (("startTime", soon), ("endTime", soon + truth.settings(step.after).job_poll)):
        if (said := dig(job, "status", field)) and said != dig(old, "status", field):
            true = now - slack <= datetime.fromisoformat(said) <= now + soon
            true = true or said in (
                dig(job, "status", "rayJobInfo", field),
                dig(job, "metadata", "creationTimestamp"),
            )
            yield None if true else f"{said} as its {field}, which is not when that happened"


def _transitions(root: Tree) -> dict[tuple[object, ...], datetime]:
    """When each condition came to say what it does. One with a new reason or generation may start afresh."""
    return {
        tuple(map(one.get, _SAID)): datetime.fromisoformat(at).replace(microsecond=0)
        for one in dig(root, "status", "conditions", default=())
        if (at := one.get("lastTransitionTime"))
    }


def _of_cluster(world: World, cluster: Tree, status: Tree, settled: bool) -> Claims:
    spec, pods = cluster["spec"], truth.pods_of(world, cluster)
    live = [pod for pod in pods if not terminating(pod)]
    ready = [pod for pod in live if condition(pod, "Ready")]
    heads, workers = [pod for pod in pods if truth.is_head(pod)], sum(not truth.is_head(pod) for pod in ready)
    wanted, groups = (
        truth.desired_workers(cluster),
        [g for g in truth.groups(spec).values() if not g.get("suspend")],
    )
    counts = {
        "observedGeneration": cluster["metadata"]["generation"],
        "readyWorkerReplicas": workers,
        "availableWorkerReplicas": sum(phase(pod) == "Running" and not truth.is_head(pod) for pod in live),
        "desiredWorkerReplicas": wanted,
        "minWorkerReplicas": sum(group.get("minReplicas", 0) * truth.hosts(group) for group in groups),
        "maxWorkerReplicas": min(
            sum(g.get("maxReplicas", 2**31) * truth.hosts(g) for g in groups), 2**31 - 1
        ),
    }
    yield from ((field, status.get(field, 0), count) for field, count in counts.items())
    for field, total in _totals(spec).items():
        yield field, Quantity.parse(status.get(field, 0)).nanos / 1e9, total.nanos / 1e9
    if not any(map(terminating, heads)):
        yield "HeadPodReady", condition(cluster, "HeadPodReady"), len(ready) > workers
        yield "head.podName", dig(status, "head", "podName"), name_of(heads[0]) if heads else None
        yield "head.podIP", dig(status, "head", "podIP"), heads[0]["status"].get("podIP") if heads else None
    for service in truth.owned(world, uid_of(cluster), "Service"):
        if label(service, keys.NODE_TYPE) == "head":
            yield "head.serviceName", dig(status, "head", "serviceName"), name_of(service)
            ports = sorted(port["name"] for port in service["spec"]["ports"] if "name" in port)
            yield "endpoints", sorted(status.get("endpoints", ())), ports
    said, suspended = status.get("state"), truth.suspended(spec)
    if said and said not in status.get("stateTransitionTimes", ()):
        yield f"the time of state {said}", _ABSENT, "known"
    if workers == wanted and len(ready) > workers and len(ready) == len(live) and not suspended:
        yield "state", said, "ready"
        yield "Provisioned", condition(cluster, "RayClusterProvisioned"), True
    elif suspended and not pods:
        yield "state", said, "suspended"
    elif not suspended and said == "suspended":
        yield "state", said, "resumed"
    elif said == "ready" and not any(phase(head) == "Running" for head in heads):
        yield "state", said, "without a running head"
    elif said == "ready" and suspended and settled:
        yield "state", said, "left with only stuck pods"
    if settled:
        yield "Suspended", condition(cluster, "RayClusterSuspended"), suspended and not pods
        yield "Suspending", condition(cluster, "RayClusterSuspending"), suspended and bool(pods)
        yield "ReplicaFailure", condition(cluster, "ReplicaFailure"), False
        yield "reason", status.get("reason"), None


def _totals(spec: Tree) -> dict[str, Quantity]:
    """A container asks for its requests and, where it has none, its limits."""
    sizes = [(group, truth.desired(group) * truth.hosts(group)) for group in truth.groups(spec).values()]
    totals = dict.fromkeys(_RESOURCES, ZERO)
    for group, pods in [(spec["headGroupSpec"], 1), *sizes]:
        for container in dig(group, "template", "spec", "containers", default=()):
            asked = container.get("resources", EMPTY)
            for name, amount in {**asked.get("limits", EMPTY), **asked.get("requests", EMPTY)}.items():
                sort = "gpu" if "/mig-" in name else name.rpartition("/")[2]
                for field in (field for field, word in _RESOURCES.items() if word == sort):
                    totals[field] += Quantity.parse(amount) * pods
    return totals


def _of_job(world: World, job: Tree, status: Tree, _: bool) -> Claims:
    now, run = state(job), run_of(world, job)
    given = {
        "Initializing": ("startTime", "rayClusterName"),
        "Running": ("startTime", "rayClusterName", "jobId", "dashboardURL"),
        "Complete": ("startTime", "endTime", "jobId", "jobStatus", "succeeded"),
        "Failed": ("startTime", "endTime", "reason", "failed"),
    }
    yield from ((field, _ABSENT, "known") for field in given.get(now, ()) if not status.get(field))
    if now == "Running" and run:
        cluster = world.objects.get(ref_of(job)._replace(kind="RayCluster", name=truth.cluster_name(job)))
        if cluster and condition(cluster, "HeadPodReady"):
            yield "jobStatus", status.get("jobStatus"), str(run.status)
            yield "rayJobInfo.startTime", bool(dig(status, "rayJobInfo", "startTime")), True
            yield (
                "its cluster's state",
                dig(status, "rayClusterStatus", "state"),
                dig(cluster, "status", "state"),
            )
    if now == "Complete" and (outcome := ray.attempt_of(world, job).outcome):
        yield "jobStatus", status.get("jobStatus"), str(outcome)


def _of_service(world: World, service: Tree, status: Tree, settled: bool) -> Claims:
    selected, namespace = truth.selected(world, service), ref_of(service).namespace
    if not settled and (service["spec"].get("suspend") or condition(service, "Suspending")):
        return
    fronts = [name for name, weight in truth.traffic(world, service).items() if weight]
    pods = [pod for name in fronts for pod in ray.pods(world.objects, namespace, name)]
    serving = sum(
        condition(p, "Ready") and label(p, keys.SERVE) == "true" and not terminating(p) for p in pods
    )
    active = status.get("activeServiceStatus", EMPTY)
    pending = dig(status, "pendingServiceStatus", "rayClusterName")
    yield "observedGeneration", status.get("observedGeneration"), service["metadata"]["generation"]
    yield "numServeEndpoints", status.get("numServeEndpoints", 0), serving
    yield "Ready", condition(service, "Ready"), serving > 0
    yield "serviceStatus", status.get("serviceStatus"), "Running" if serving else None
    if settled or world.objects.get(ref_of(service)._replace(kind="RayCluster", name=selected)):
        yield "the active cluster", active.get("rayClusterName", ""), selected
    if active.get("rayClusterName"):
        yield "UpgradeInProgress", condition(service, "UpgradeInProgress"), bool(pending)
    if settled:
        yield "Suspended", condition(service, "Suspended"), bool(service["spec"].get("suspend"))
    if not pending and any(truth.is_head(p) and truth.sound(p) and condition(p, "Ready") for p in pods):
        for head in serving_heads(world, namespace, selected):
            said = {name: app.get("status") for name, app in active.get("applicationStatuses", EMPTY).items()}
            apps = dig(head.serve_config, "applications", default=())
            yield "its applications", said, {dig(app, "name", default="default"): "RUNNING" for app in apps}


_CLAIMS = {"RayCluster": _of_cluster, "RayJob": _of_job, "RayService": _of_service}
