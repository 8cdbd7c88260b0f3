"""What a controller may do to the clusters, jobs and traffic of RayJobs and RayServices."""

from datetime import datetime, timedelta

from ...model import Ref
from ...model.ray import keys
from ...sim import World, ray
from ...sim import events as e
from ...sim.kubernetes.kubelet import is_running
from ...sim.ray import Head, served_cluster
from ...sim.ray.endpoints import is_behind_a_route
from ...sim.ray.gateway import HTTP_ROUTE, applied_weights, weights_of
from ...sim.ray.runtime import EndStoppedJob, Run
from ...sim.stored import Tree, condition, dig, label, merged, name_of, owner_of, ref_of, terminating, uid_of
from .._invariant import Step, Verdicts
from . import truth

_DEADLINES = {
    "DeadlineExceeded": "activeDeadlineSeconds",
    "PreRunningDeadlineExceeded": "preRunningDeadlineSeconds",
}
_ON_THE_SUBMITTERS_WORD = ("SubmissionFailed", "JobDeploymentStatusTransitionGracePeriodExceeded")
_HARMLESS = (e.RestartController, e.CrashController, e.LoseReply, e.ShiftClock, e.StallPods, e.Heal)
_JUDGED_KINDS = (
    "RayJob",
    "RayCluster",
    "Job",
    "Service",
    "Ingress",
    "Secret",
    "ServiceAccount",
    "Role",
    "RoleBinding",
)


def state(job: Tree | None) -> str:
    found: str = dig(job, "status", "jobDeploymentStatus", default="")
    return found


def serving_heads(world: World, namespace: str, cluster: str) -> list[Head]:
    known = (ray.memory_of(world, head) for head in ray.heads(world.objects, namespace, cluster))
    return [head for head in known if head.serve_status == "RUNNING"]


def has_ended(submitter: Tree) -> bool:
    return condition(submitter, "Complete") or condition(submitter, "Failed")


def _heads(world: World, job: Tree) -> list[Tree]:
    return list(filter(truth.sound, ray.heads(world.objects, ref_of(job).namespace, truth.cluster_name(job))))


def run_of(world: World, job: Tree) -> Run | None:
    """What a sound head of the job's cluster knows of it."""
    runs = (ray.memory_of(world, head).jobs.get(dig(job, "status", "jobId")) for head in _heads(world, job))
    return next(filter(None, runs), None)


def runs_in_ray(world: World, job: Tree) -> bool:
    run = run_of(world, job)
    return run is not None and run.status == "RUNNING"


def runs_on(world: World, job: Tree) -> bool:
    """Whether its entrypoint runs where it can be reached, and has not been told to stop."""
    heads = [head for head in _heads(world, job) if is_running(world, head)]
    stops = [EndStoppedJob(ref_of(head), dig(job, "status", "jobId")) for head in heads]
    return bool(heads) and runs_in_ray(world, job) and not any(task in stops for _, task in world.tasks)


def clean_ups(world: World, job: Tree) -> list[tuple[str, int]]:
    """The policies that a finished job asks for, each with its delay in seconds."""
    spec, status = job["spec"], job["status"]
    strategy, ttl = spec.get("deletionStrategy"), spec.get("ttlSecondsAfterFinished", 0)
    if not strategy:
        policy = "DeleteSelf" if truth.settings(world).delete_job_after_finish else "DeleteCluster"
        return [(policy, ttl)] if spec.get("shutdownAfterJobFinishes") else []
    if either := strategy.get("onFailure" if state(job) == "Failed" else "onSuccess"):
        return [(either.get("policy"), ttl)]
    return [
        (rule["policy"], rule["condition"].get("ttlSeconds", 0))
        for rule in strategy.get("deletionRules", ())
        if all(status.get(key) == value for key, value in rule["condition"].items() if key != "ttlSeconds")
    ]


def _elapsed(step: Step, job: Tree, field: str) -> timedelta:
    """At most. The controller stamped it, by a clock that may be off."""
    moment = dig(job, "status", field)
    now = max(step.after.now, step.after.snapshot.now) + step.drift
    return max(now - datetime.fromisoformat(moment), timedelta(0)) if moment else timedelta.min


def objects_go_only_when_asked(step: Step) -> Verdicts:
    for effect in step.effects:
        obj = effect.before
        if effect.verb != "delete" or effect.actor != "controller" or obj is None or obj is effect.after:
            continue
        owners = [obj] if obj["kind"] == "RayJob" else truth.owner_versions(step.before, obj)
        owner_kind = owners[-1]["kind"] if owners else owner_of(obj).get("kind")
        if obj["kind"] not in _JUDGED_KINDS or owner_kind not in (None, "RayJob", "RayCluster"):
            continue  # these have invariants of their own, or are another suite's
        if owners and owners[-1]["kind"] == "RayJob":
            asked = any(_job_lets_go(step, job, obj) for job in owners)
        else:
            asked = any(_cluster_lets_go(cluster, obj) for cluster in owners)
        yield None if asked else f"{obj['kind']} {name_of(obj)} is deleted, and nothing asked for that yet"


def _cluster_lets_go(cluster: Tree, obj: Tree) -> bool:
    head = cluster["spec"]["headGroupSpec"]
    if obj["kind"] == "Service" and label(obj, keys.NODE_TYPE) == "head":
        return head.get("serviceType") not in (None, obj["spec"]["type"])  # it is made anew
    if obj["kind"] == "Service":
        return bool(label(obj, keys.SERVE)) and not truth.wants_serve_service(cluster)
    return obj["kind"] == "Ingress" and not head.get("enableIngress")


def _job_lets_go(step: Step, job: Tree, obj: Tree) -> bool:
    superseded = obj["kind"] == "RayCluster" and name_of(obj) != truth.cluster_name(job)
    if obj is not job and (superseded or terminating(job) or state(job) in ("Suspending", "Retrying")):
        return True
    seen = truth.versions(step.before, ref_of(obj), uid_of(obj))
    if obj["kind"] == "Job" and state(job) == "Failed" and not all(map(has_ended, seen)):
        return True
    if state(job) not in ("Complete", "Failed"):
        return False
    if dig(job, "status", "jobStatus") == "STOPPED":  # which gets at most what a success does
        job = merged(job, {"status": {"jobStatus": "SUCCEEDED"}})
    enough = ("DeleteSelf",) if obj["kind"] == "RayJob" else ("DeleteSelf", "DeleteCluster")
    waited = _elapsed(step, job, "endTime").total_seconds()
    return any(policy in enough and waited >= delay for policy, delay in clean_ups(step.after, job))


def _has_restarted(head: Tree) -> bool:
    statuses = dig(head, "status", "containerStatuses", default=())
    return any(one["name"] == keys.SUBMITTER and one.get("restartCount") for one in statuses)


def one_run_for_each_attempt(step: Step) -> Verdicts:
    for effect in step.effects:
        if effect.verb == "run" and (job := effect.after):
            attempt = ray.attempt_of(step.after, job)
            avoidable = attempt.knowable and not any(map(_has_restarted, _heads(step.after, job)))
            twice = attempt.runs > 1 and avoidable
            yield (
                f"the entrypoint of RayJob {name_of(job)} runs a second time in one attempt"
                if twice
                else None
            )


def job_verdicts_are_true(step: Step) -> Verdicts:
    for effect in step.done("status", "RayJob"):
        job = effect.after
        if job and state(job) != state(effect.before) and state(job) in ("Complete", "Failed", "Retrying"):
            reported = state(effect.before) == "Running" and dig(job, "status", "jobStatus") == "RUNNING"
            untruth = _untruth(step, job, was_running=reported) or _miscount(effect.before or job, job)
            yield untruth and f"RayJob {name_of(job)} {untruth}"
        elif job and (state(effect.before), state(job)) == ("Initializing", "Running"):
            yield None if _may_start(step.before, job) else f"RayJob {name_of(job)} starts with no ready head"


def _miscount(old: Tree, job: Tree) -> str | None:
    was, now = (dig(one, "status", "failed", default=0) for one in (old, job))
    wrong = state(job) != "Complete" and now != min(was + 1, 2**31 - 1)
    return f"fails an attempt, and its count of failures goes from {was} to {now}" if wrong else None


def _may_start(world: World, job: Tree) -> bool:
    """A sidecar that has ended leaves its head unready."""
    cluster = ref_of(job)._replace(kind="RayCluster", name=truth.cluster_name(job))
    past = [change.before for change in world.undelivered if change.target.kind == "Pod"]
    heads = [*ray.heads(world.objects, *cluster[1:]), *(pod for pod in past if pod and truth.is_head(pod))]
    return job["spec"].get("submissionMode") == "SidecarMode" or any(condition(p, "Ready") for p in heads)


def _nothing_has_gone_wrong(step: Step) -> bool:
    if not step.events:
        return step.after.undisturbed
    harmless = all(type(event) in _HARMLESS for event in step.events) and step.drift <= timedelta(minutes=1)
    return harmless and not any("status" in (one.after or ()) and one.actor == "user" for one in step.history)


def _gives_up_early(step: Step, job: Tree) -> bool:
    silence = _elapsed(step, job, "jobStatusCheckFailureStartTime")
    return timedelta(0) <= silence < truth.settings(step.after).job_status_check_timeout


def _untruth(step: Step, job: Tree, *, was_running: bool) -> str | None:
    world, spec, status = step.after, job["spec"], job["status"]
    if state(job) == "Complete":
        ended_well = ray.attempt_of(world, job).outcome in ("SUCCEEDED", "STOPPED")
        return None if ended_well else "is called Complete, but its entrypoint has not succeeded"
    if deadline := _DEADLINES.get(status.get("reason")):
        if _elapsed(step, job, "startTime").total_seconds() < spec.get(deadline, 2**31):
            return f"is failed for {deadline}, which has not passed"
    elif status.get("reason") == "JobStatusCheckTimeoutExceeded" and _gives_up_early(step, job):
        return "is failed for Ray's silence, before the status-check timeout has passed"
    elif status.get("reason") in _ON_THE_SUBMITTERS_WORD and was_running and runs_in_ray(world, job):
        return "is failed for its submitter, though Ray still runs it"
    elif _nothing_has_gone_wrong(step):
        return "is failed, though nothing has gone wrong"
    retries_left = status.get("failed", 0) <= spec.get("backoffLimit", 0)
    final = status.get("reason") in ("DeadlineExceeded", "JobStatusCheckTimeoutExceeded")
    if state(job) == "Retrying" and final:
        return f"is retried after {status['reason']}"
    if state(job) == "Retrying":
        return None if retries_left else "is retried more often than backoffLimit allows"
    return "is failed for good, though backoffLimit allows a retry" if retries_left and not final else None


def traffic_goes_to_a_serving_cluster(step: Step) -> Verdicts:
    for effect in (*step.done("create", "Service"), *step.done("update", "Service")):
        was, now = served_cluster(effect.before), served_cluster(effect.after)
        if now in ("", was) or is_behind_a_route(effect.latest):
            continue
        namespace, owner = effect.target.namespace, owner_of(effect.latest).get("name")
        if now in weights_of(step.before.objects.get(Ref(HTTP_ROUTE, namespace, f"{owner}-httproute"))):
            continue  # it follows the traffic, which the route has moved
        cluster = step.before.get("RayCluster", now, namespace)
        pods = truth.lately_seen_pods(step.before, cluster) if cluster else []
        old = step.before.get("RayCluster", was, namespace)
        if not serving_heads(step.before, namespace, now):
            yield f"traffic is sent to cluster {now}, whose applications are not running"
        elif (
            old
            and cluster
            and not any(condition(p, "Ready") and label(p, keys.SERVE) == "true" for p in pods)
        ):
            yield f"traffic is moved to cluster {now}, which has no pod to take it"
        else:
            yield None


def upgrades_are_asked_for(step: Step) -> Verdicts:
    """Judged as the status names the next cluster, since that write rests on the spec as it is stored."""
    for effect in step.done("status", "RayService") if step.unhindered else ():
        service = effect.latest
        was, now = (
            dig(one, "status", "pendingServiceStatus", "rayClusterName") for one in (effect.before, service)
        )
        name = dig(service, "status", "activeServiceStatus", "rayClusterName", default="")
        active = step.before.objects.get(effect.target._replace(kind="RayCluster", name=name))
        if now and not was and active and not terminating(active):
            strategy = dig(service, "spec", "upgradeStrategy", "type")
            allowed = strategy != "None" if strategy else truth.settings(step.after).zero_downtime
            yield (
                None
                if allowed
                else f"RayService {name_of(service)} starts an upgrade, though upgrades are off"
            )


def no_cluster_goes_early(step: Step) -> Verdicts:
    for effect in step.done("delete", "RayCluster"):
        services = (
            [s for s in truth.owner_versions(step.before, effect.before) if s["kind"] == "RayService"]
            if effect.before
            else []
        )
        if services and not any(
            terminating(s) or condition(s, "Suspending") or s["spec"].get("suspend") for s in services
        ):
            yield _too_early(
                step,
                effect.target,
                min(s["spec"].get("rayClusterDeletionDelaySeconds", 60) for s in services),
            )


def _too_early(step: Step, cluster: Ref, delay: int) -> str | None:
    for service in step.after.list("Service"):
        selects = served_cluster(service) == cluster.name and not is_behind_a_route(service)
        if selects and ref_of(service).namespace == cluster.namespace:
            return f"cluster {cluster.name} is deleted while Service {name_of(service)} selects it"
    for route in map(ref_of, step.after.objects.of_kind(HTTP_ROUTE)):
        if route.namespace == cluster.namespace and applied_weights(step.after, route).get(cluster.name):
            return f"cluster {cluster.name} is deleted while route {route.name} sends it requests"
    switches = [
        one.at for one in step.done("update", "Service") if served_cluster(one.before) == cluster.name
    ]
    since = max(switches, default=ray.deselected_at(step.before, cluster))
    if since and (waited := (step.after.now + step.drift - since).total_seconds()) < delay:
        return f"cluster {cluster.name} is deleted {waited:.0f}s after it stopped serving, not {delay}s"
    return None
