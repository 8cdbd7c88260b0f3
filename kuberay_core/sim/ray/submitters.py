"""The containers that hand a RayJob to Ray and follow it: a Job's, or a sidecar in the head.

A submitter that loses the job it follows fails, and is not retried unless its container says so.
"""

from ...model import Ref
from ...model._frozen import timestamp
from ...model.ray import keys
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.objects import Index
from .._kernel.values import Effect, Task, Verb
from ..kubernetes import jobs, kubelet
from ..stored import EMPTY, Tree, container_state, dig, label, ref_of, terminating, uid_of
from . import lookups, runtime
from .dashboard import head_at
from .runtime import RunStatus


def _variable(pod_spec: Tree, name: str) -> str:
    entries = (entry for container in pod_spec.get("containers", ()) for entry in container.get("env", ()))
    return next((entry.get("value", "") for entry in entries if entry.get("name") == name), "")


def _job_id(pod_spec: Tree) -> str:
    return _variable(pod_spec, "RAY_JOB_SUBMISSION_ID")


def _pod_spec(job: Tree) -> Tree:
    spec: Tree = dig(job, "spec", "template", "spec", default=EMPTY)
    return spec


def _host(job: Tree) -> str:
    return _variable(_pod_spec(job), "RAY_DASHBOARD_ADDRESS").partition(":")[0]


def _cleans_redis(job: Tree) -> bool:
    return label(job, keys.NODE_TYPE) == "redis-cleanup"


def _is_rays(_: Context, obj: Tree) -> bool:
    return ref_of(obj).kind == "Job" and bool(_cleans_redis(obj) or _host(obj))


def _dialled_service(job: Tree) -> list[Ref]:
    name, namespace, *_ = *_host(job).split("."), ""
    return [Ref("Service", namespace, name)] if dig(job, "status", "active") and name else []


_DIALLING = Index("active Jobs by the Service that they dial", "Job", _dialled_service)


def _run_status(sim: Context, head: Tree | None, submission: str) -> RunStatus | None:
    """None if Ray does not know the job, or is down."""
    run = (
        runtime.memory_of(sim, head).jobs.get(submission) if head and kubelet.is_running(sim, head) else None
    )
    return run.status if run else None


def _follow_job(sim: Context, job: Tree) -> None:
    head, submission = head_at(sim, _host(job)), _job_id(_pod_spec(job))
    status = _run_status(sim, head, submission)
    if _cleans_redis(job) or status not in (None, RunStatus.RUNNING):
        jobs.conclude(sim, job, failed=False)  # `ray job logs --follow` exits 0 however the job ended
    elif sim.spend(events.FailSubmitter) or (job["status"].get("ready") and not status):
        jobs.conclude(sim, job, failed=True)
    elif head:
        if not status:
            runtime.submit(sim, head, submission)
        sim.patch_status(jobs.WHO, ref_of(job), {"ready": 1})


class StartJob(Task):
    def run(self, sim: Context) -> None:
        if job := sim.objects.get(self.target, self.detail):
            job = jobs.start(sim, job)
            if not terminating(job):
                _follow_job(sim, job)


class FollowJob(Task):
    prompt = True

    def run(self, sim: Context) -> None:
        job = sim.objects.get(self.target)
        if job and dig(job, "status", "active") and not terminating(job):
            _follow_job(sim, job)


class FollowSidecar(Task):
    prompt = True

    def run(self, sim: Context) -> None:
        head = sim.objects.get(self.target)
        if head is None or not _has_live_sidecar(head) or kubelet.on_lost_node(sim, head):
            return
        status = _run_status(sim, head, _job_id(head["spec"]))
        if status not in (None, RunStatus.RUNNING):
            failed = status is RunStatus.FAILED and not _is_retried(head)  # following logs exits 0
            kubelet.report(sim, head, {keys.SUBMITTER: kubelet.exited(sim, int(failed))})
        elif sim.spend(events.FailSubmitter) or (_has_submitted(head) and not status):
            kubelet.report(sim, head, {keys.SUBMITTER: kubelet.exited(sim, 1)})
            if _is_retried(head):
                sim.later(RestartSidecar(self.target, uid_of(head)), sim.environment.pod_start)
        elif not status and kubelet.is_running(sim, head) and _workers_have_joined(sim, head):
            runtime.submit(sim, head, _job_id(head["spec"]))
            kubelet.report(sim, head, {keys.SUBMITTER: {"running": {"startedAt": timestamp(sim.now)}}})


class RestartSidecar(Task):
    def run(self, sim: Context) -> None:
        head = sim.objects.get(self.target, self.detail)
        if head and kubelet.is_running(sim, head) and not terminating(head):
            kubelet.report(sim, head, {keys.SUBMITTER: {"running": {}}})


def _is_retried(head: Tree) -> bool:
    containers = head["spec"]["containers"]
    return any(c.get("name") == keys.SUBMITTER and c.get("restartPolicy") == "OnFailure" for c in containers)


def _has_live_sidecar(head: Tree) -> bool:
    return "running" in container_state(head, keys.SUBMITTER)


def _has_submitted(head: Tree) -> bool:
    return bool(dig(container_state(head, keys.SUBMITTER), "running", "startedAt"))


def _may_have_submitted(head: Tree) -> bool:
    """A head whose sidecar never started says nothing of a run on an earlier head."""
    return _has_live_sidecar(head) or "terminated" in container_state(head, keys.SUBMITTER)


def _workers_have_joined(sim: Context, head: Tree) -> bool:
    ref = lookups.cluster_ref(head)
    wanted = lookups.workers_asked_for(dig(sim.objects.get(ref), "spec", default=EMPTY), at_first=True)
    workers = (pod for pod in lookups.pods(sim.objects, *ref[1:]) if label(pod, keys.NODE_TYPE) == "worker")
    return sum(kubelet.is_running(sim, pod) for pod in workers) >= wanted


def _wake_jobs(sim: Context, service: Ref) -> None:
    for job in sim.objects.find(_DIALLING, service):
        sim.later(FollowJob(ref_of(job)))


def _wake_followers(sim: Context, head: Tree) -> None:
    for service in lookups.services(sim.objects, *lookups.cluster_ref(head)[1:]):
        _wake_jobs(sim, ref_of(service))
    if _has_live_sidecar(head):
        sim.later(FollowSidecar(ref_of(head)))


def _notice_pod(sim: Context, change: Effect) -> None:
    pod = change.latest
    if lookups.is_head(pod):
        if change.actor == "controller" and change.verb is Verb.DELETE and _may_have_submitted(pod):
            # It had the evidence, and destroyed it.
            runtime.make_knowable(sim, pod, _job_id(pod["spec"]))
        _wake_followers(sim, pod)
    elif change.verb is Verb.STATUS and sim.objects.count_of_kind("RayJob"):
        for head in lookups.heads(sim.objects, *lookups.cluster_ref(pod)[1:]):
            if _has_live_sidecar(head) and not _has_submitted(head):
                sim.later(FollowSidecar(ref_of(head)))


def _notice_service(sim: Context, change: Effect) -> None:
    _wake_jobs(sim, change.target)


def _notice_job(sim: Context, change: Effect) -> None:
    if jobs.is_new(change) and _is_rays(sim, change.latest):
        sim.later(StartJob(change.target, uid_of(change.latest)), sim.environment.pod_start)


def _jobs_changed(sim: Context, event: runtime.JobsChanged) -> bool:
    if head := sim.objects.get(event.head):
        _wake_followers(sim, head)
    return True


def _doom(sim: Context, event: events.FailSubmitter) -> bool:
    sim.begin_fault(event)
    for job in sim.objects.of_kind("Job"):
        if _dialled_service(job):
            sim.later(FollowJob(ref_of(job)))
    for head in lookups.every_head(sim.objects):
        _wake_followers(sim, head)
    return True


SUBMITTERS: Actor[None] = Actor(
    "Ray's submitters",
    wakes_on={"Pod": _notice_pod, "Service": _notice_service, "Job": _notice_job},
    handles={events.FailSubmitter: _doom, runtime.JobsChanged: _jobs_changed},
    indexes=[_DIALLING],
    shapes={"Pod": {"spec": lookups.ENV}, "Job": {"spec": {"template": {"spec": lookups.ENV}}}},
    holds=_is_rays,
)
