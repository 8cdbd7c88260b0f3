"""What a controller may do to the clusters, jobs and traffic of RayJobs and RayServices."""

from datetime import datetime, timedelta

from ...model import Ref
from ...model.ray import keys
from ...sim import World, ray
from ...sim.ray import Head, served_cluster
from ...sim.trees import Tree, condition, dig, label, name_of, owner_of, ref_of, terminating, uid_of
from .._invariant import Step, Verdicts
from . import truth

_DEADLINES = {
    "DeadlineExceeded": "activeDeadlineSeconds",
    "PreRunningDeadlineExceeded": "preRunningDeadlineSeconds",
}
_ON_THE_SUBMITTERS_WORD = ("SubmissionFailed", "JobDeploymentStatusTransitionGracePeriodExceeded")


def state(job: Tree | None) -> str:
    found: str = dig(job, "status", "jobDeploymentStatus", default="")
    return found


def serving_heads(world: World, namespace: str, cluster: str) -> list[Head]:
    known = (ray.memory_of(world, head) for head in ray.heads(world.objects, namespace, cluster))
    return [head for head in known if head.serve_status == "RUNNING"]


def has_ended(submitter: Tree) -> bool:
    return condition(submitter, "Complete") or condition(submitter, "Failed")


def runs_in_ray(world: World, job: Tree) -> bool:
    """Whether a sound head of the job's cluster is running its entrypoint."""
    heads = ray.heads(world.objects, ref_of(job).namespace, dig(job, "status", "rayClusterName", default=""))
    job_id = dig(job, "status", "jobId", default="")
    runs = (ray.memory_of(world, head).jobs.get(job_id) for head in heads if truth.sound(head))
    return any(run and run.status == "RUNNING" for run in runs)


def _elapsed(world: World, job: Tree, field: str) -> timedelta:
    moment = dig(job, "status", field)
    if not moment:
        return timedelta.min
    # The controller stamped it, by a clock that may be off.
    return max(max(world.now, world.snapshot.now) - datetime.fromisoformat(moment), timedelta(0))


def objects_go_only_when_asked(step: Step) -> Verdicts:
    for effect in step.effects:
        obj = effect.before
        if effect.verb != "delete" or effect.actor != "controller" or obj is None or obj is effect.after:
            continue
        owners = [obj] if obj["kind"] == "RayJob" else truth.owner_versions(step.before, obj)
        if obj["kind"] == "Pod" or owner_of(obj).get("kind", "RayJob") not in ("RayJob", "RayCluster"):
            continue  # these have invariants of their own, or are another suite's
        asked = bool(owners) and owners[-1]["kind"] == "RayJob" and _job_lets_go(step.after, owners[-1], obj)
        yield None if asked else f"{obj['kind']} {name_of(obj)} is deleted, and nothing asked for that yet"


def _job_lets_go(world: World, job: Tree, obj: Tree) -> bool:
    spec = job["spec"]
    superseded = obj["kind"] == "RayCluster" and name_of(obj) != dig(job, "status", "rayClusterName")
    if obj is not job and (superseded or terminating(job) or state(job) in ("Suspending", "Retrying")):
        return True
    if obj["kind"] == "Job" and state(job) == "Failed" and not has_ended(obj):
        return True
    delays = [
        dig(rule, "condition", "ttlSeconds", default=0)
        for rule in dig(spec, "deletionStrategy", "deletionRules", default=())
    ]
    if not delays and (spec.get("shutdownAfterJobFinishes") or spec.get("deletionStrategy")):
        delays = [spec.get("ttlSecondsAfterFinished", 0)]
    waited = _elapsed(world, job, "endTime").total_seconds()
    return state(job) in ("Complete", "Failed") and any(waited >= delay for delay in delays)


def one_run_for_each_attempt(step: Step) -> Verdicts:
    for effect in step.effects:
        if effect.verb == "run" and (job := effect.after):
            attempt = ray.attempt_of(step.after, job)
            twice = attempt.runs > 1 and attempt.knowable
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
            untruth = _untruth(step.after, job, was_running=reported)
            yield untruth and f"RayJob {name_of(job)} {untruth}"


def _untruth(world: World, job: Tree, *, was_running: bool) -> str | None:
    spec, status = job["spec"], job["status"]
    if state(job) == "Complete":
        ended_well = ray.attempt_of(world, job).outcome in ("SUCCEEDED", "STOPPED")
        return None if ended_well else "is called Complete, but its entrypoint has not succeeded"
    if deadline := _DEADLINES.get(status.get("reason")):
        if _elapsed(world, job, "startTime").total_seconds() < spec.get(deadline, 2**31):
            return f"is failed for {deadline}, which has not passed"
    elif status.get("reason") in _ON_THE_SUBMITTERS_WORD and was_running and runs_in_ray(world, job):
        return "is failed for its submitter, though Ray still runs it"
    elif world.undisturbed:
        return "is failed, though nothing has gone wrong"
    retries_left = status.get("failed", 0) <= spec.get("backoffLimit", 0)
    if state(job) == "Retrying":
        return None if retries_left else "is retried more often than backoffLimit allows"
    final = status.get("reason") in ("DeadlineExceeded", "JobStatusCheckTimeoutExceeded")
    return "is failed for good, though backoffLimit allows a retry" if retries_left and not final else None


def traffic_goes_to_a_serving_cluster(step: Step) -> Verdicts:
    for effect in (*step.done("create", "Service"), *step.done("update", "Service")):
        was, now = served_cluster(effect.before), served_cluster(effect.after)
        if now in ("", was):
            continue
        namespace = effect.target.namespace
        cluster = step.before.get("RayCluster", now, namespace)
        pods = truth.lately_seen_pods(step.before, uid_of(cluster)) if cluster else []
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
        if served_cluster(service) == cluster.name and ref_of(service).namespace == cluster.namespace:
            return f"cluster {cluster.name} is deleted while Service {name_of(service)} selects it"
    switches = [e.at for e in step.done("update", "Service") if served_cluster(e.before) == cluster.name]
    since = max(switches, default=ray.deselected_at(step.before, cluster))
    if since and (waited := (step.after.now - since).total_seconds()) < delay:
        return f"cluster {cluster.name} is deleted {waited:.0f}s after it stopped serving, not {delay}s"
    return None
