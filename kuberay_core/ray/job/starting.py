"""From a new attempt to a cluster that is ready for its job."""

from datetime import timedelta
from functools import partial

from ...engine.draft import Draft
from ...engine.names import generated
from ...engine.wording import duration
from ...model import (
    Answer,
    ClusterSpec,
    JobInfo,
    JobStatus,
    NoReply,
    NotFound,
    RayCluster,
    RayJob,
    Service,
    Snapshot,
)
from ...model._evolve import evolve
from ...model._frozen import Json
from ...model.ray import keys
from ...model.ray.cluster import ClusterState
from ...model.ray.job_words import ACTIVE, TERMINAL, Cause, Mode, RayStatus, State
from .. import names
from ..cluster.census import Census
from ..cluster.head import submitter_started
from ..kinds import RAY_CLUSTER
from . import attempt, outcome, submitter
from .cluster_manifest import job_cluster
from .deadlines import interrupted
from .hooks import JobCluster
from .polling import address_of, job_answer, must_check_id, wants_answer, with_answer
from .running import fail_for_taken_id

_SIDECAR_GRACE = timedelta(seconds=30)
_SEEN_UNSTARTED = "sidecar-unstarted-on"  # a note: the cluster on which this controller last saw that


def plan_new(draft: Draft[RayJob]) -> None:
    job = draft.root
    guard = draft.hold_finalizer("so that the job is stopped when the RayJob is deleted")
    status = evolve(job.status, start_time=outcome.whole_second(draft))
    draft.notes.clear()  # they are about an earlier attempt
    if job.spec.suspend and not status.ray_cluster_name:
        outcome.enter(draft, status, State.SUSPENDED, "spec.suspend is true", guard)
        return

    def new_name(what: str) -> str:
        return generated(f"{job.name}-", f"{job.uid}/{what}/{status.failed}/{draft.now}")

    job_id = "" if job.spec.submission_mode == Mode.INTERACTIVE else job.spec.job_id or new_name("job")
    cluster = status.ray_cluster_name or job.spec.cluster_selector.get(keys.CLUSTER) or new_name("cluster")
    status = evolve(status, job_id=status.job_id or job_id, ray_cluster_name=cluster)
    outcome.enter(draft, status, State.INITIALIZING, f"the job will run on cluster {cluster}", guard)


def plan_initializing(draft: Draft[RayJob]) -> None:
    job, sidecar = draft.root, draft.root.spec.submission_mode == Mode.SIDECAR
    cluster = attempt.named_cluster(draft.snapshot, job)
    asks = cluster is not None and wants_answer(draft.snapshot, job, cluster)
    answer = job_answer(draft.snapshot, job, cluster) if cluster and asks else None
    if asks:
        draft.poll(draft.settings.job_poll, "poll the job")
    # Only a sidecar can have submitted by now. Any other job of this ID is not ours.
    if interrupted(draft, with_answer(job.status, answer if sidecar else None)):
        return
    if cluster is None:
        if not sidecar or _sidecar_never_ran(draft):
            _provide_cluster(draft)
        return
    status = evolve(job.status, ray_cluster_status=cluster.status)
    if not status.job_status:
        status = evolve(status, message=outcome.passed_on(draft, str(next(iter(draft.obstacles), ""))))
    if not (sidecar and _sidecar_is_over(draft, cluster, status, answer)):
        _start(draft, cluster, status, answer)


def _start(draft: Draft[RayJob], cluster: RayCluster, status: JobStatus, answer: Answer | None) -> None:
    job, mode = draft.root, draft.root.spec.submission_mode
    address, why = address_of(draft.snapshot, job, cluster), _why_unready(draft, cluster)
    if not why and not address:
        why = "has no head Service with a port named dashboard"
        if job.spec.cluster_selector and draft.objects.get(
            Service, draft.namespace, names.head_service(cluster)
        ):
            outcome.fail(draft, status, Cause.SUBMISSION_FAILED, f"cluster {cluster.name} {why}")
            return
    if why:
        draft.wait(cluster.ref, "readiness", f"it {why}", since=status.start_time)
        outcome.keep(draft, status, f"cluster {cluster.name} {why}")
        return
    if must_check_id(draft.snapshot, job) and submitter.job_is_missing(draft):
        if isinstance(answer, JobInfo):
            fail_for_taken_id(draft, status)
            return
        if not isinstance(answer, NotFound):
            why = answer.why if isinstance(answer, NoReply) else "it was not asked"
            draft.wait(cluster.ref, "ray", f"Ray has yet to say that the ID {status.job_id} is free ({why})")
            outcome.keep(draft, status, "Ray has yet to say that the job's ID is free")
            return
        if mode == Mode.HTTP:
            attempt.note_free_id(draft)
    status = evolve(status, dashboard_url=address)
    needs = submitter.ensure_job(draft, evolve(job, status=status), cluster) if mode == Mode.K8S_JOB else ()
    if needs is not None:
        state = State.WAITING if mode == Mode.INTERACTIVE else State.RUNNING
        outcome.enter(draft, status, state, f"cluster {cluster.name} is ready", needs)


def _why_unready(draft: Draft[RayJob], cluster: RayCluster) -> str:
    if not (
        draft.root.status.dashboard_url
        or cluster.status.state == ClusterState.READY
        or _has_its_workers(draft, cluster)
    ):
        return "is not ready"
    return "" if attempt.head_is_ready(draft.objects, cluster) else "has no ready head"


def _has_its_workers(draft: Draft[RayJob], cluster: RayCluster) -> bool:
    """An autoscaler may ask for pods that never come, so a job waits only for those of its own spec."""
    spec = draft.root.spec.ray_cluster_spec
    if draft.root.spec.cluster_selector or spec is None or not spec.enable_in_tree_autoscaling:
        return False
    workers = Census(draft.objects, cluster).workers
    return all(
        sum(pod.ready for pod in workers.get(group.group_name, ())) >= group.target * group.hosts
        for group in spec.worker_group_specs
    )


def _sidecar_is_over(
    draft: Draft[RayJob], cluster: RayCluster, status: JobStatus, answer: Answer | None
) -> bool:
    """Once a sidecar has ended its pod is never ready again, so the job cannot wait for its cluster."""
    head = submitter.sidecar_head(draft.objects, cluster)
    status = with_answer(status, answer)
    if ended := submitter.sidecar_verdict(draft, head):
        _judge_sidecar(draft, cluster, status, answer, ended)
    elif submitter.head_was_lost(cluster, head):
        reason = f"cluster {cluster.name} has lost the head that may have run the job"
        outcome.finish_or_fail(draft, status, Cause.APP_FAILED, reason)
    else:
        draft.notes[_SEEN_UNSTARTED] = "" if head and submitter_started(head) else cluster.name
        return False
    return True


def _judge_sidecar(
    draft: Draft[RayJob],
    cluster: RayCluster,
    status: JobStatus,
    answer: Answer | None,
    ended: submitter.Ended,
) -> None:
    if status.job_status in TERMINAL:
        outcome.finish(draft, status)
    elif ended.failed:
        outcome.fail(draft, status, Cause.SUBMISSION_FAILED, ended.account)
    elif isinstance(answer, NotFound):
        outcome.fail(draft, status, Cause.APP_FAILED, f"{ended.account}, but Ray does not know the job")
    elif status.job_status in ACTIVE:
        status = evolve(status, dashboard_url=address_of(draft.snapshot, draft.root, cluster))
        outcome.enter(draft, status, State.RUNNING, f"{ended.account}, and Ray reports {status.job_status}")
    elif answer is None:
        draft.wait(cluster.ref, "ray", f"Ray was not asked about job {status.job_id}")
    elif ended.at and draft.due(
        ended.at, _SIDECAR_GRACE, f"{ended.account}; the job fails unless Ray reports it", foreign=True
    ):
        reason = f"{ended.account}, and {duration(_SIDECAR_GRACE)} later Ray has not reported the job"
        status = evolve(status, job_status=RayStatus.FAILED.value)
        outcome.fail(draft, status, Cause.GRACE_EXCEEDED, reason, stop=True)
    else:
        outcome.keep(draft, status, "Ray reports nothing")


def _sidecar_never_ran(draft: Draft[RayJob]) -> bool:
    """A second cluster for one attempt could run the entrypoint again. If so, fail or wait instead."""
    status, name = draft.root.status, draft.root.status.ray_cluster_name
    heads = draft.objects.heads(draft.namespace, name)
    known, seen_on = status.ray_cluster_status.head, draft.notes.get(_SEEN_UNSTARTED)
    unwatched = bool(known.pod_name) if seen_on is None else seen_on != name
    if known.pod_ip or unwatched or any(map(submitter_started, heads)):
        outcome.fail(draft, status, Cause.APP_FAILED, f"cluster {name} has been deleted")
        return False
    starting = sorted(pod.ref for pod in heads if pod.owner_uid and not pod.terminating)
    for ref in starting:
        draft.wait(ref, "delete", "its cluster has been deleted, but its sidecar could still start")
    return not starting


def _provide_cluster(draft: Draft[RayJob]) -> None:
    job, name = draft.root, draft.root.status.ray_cluster_name
    if job.spec.cluster_selector or job.spec.ray_cluster_spec is None:
        draft.report("warning", "RayClusterNotFound", f"the selected cluster {name} does not exist")
    else:
        build = partial(_new_cluster, job, job.spec.ray_cluster_spec, draft.snapshot)
        draft.keep(RAY_CLUSTER, name, build, "the job needs a cluster of its own")


def _new_cluster(job: RayJob, spec: ClusterSpec, snapshot: Snapshot) -> Json:
    manifest = job_cluster(job, spec, snapshot)
    JobCluster(snapshot=snapshot, job=job, manifest=manifest).offer()
    return manifest


def plan_waiting(draft: Draft[RayJob]) -> None:
    job = draft.root
    if interrupted(draft, job.status):
        return
    if job.spec.job_id:
        outcome.enter(
            draft, evolve(job.status, job_id=job.spec.job_id), State.RUNNING, "spec.jobId has been set"
        )
    else:
        draft.wait(
            draft.ref, "update", "someone has to submit a job and set spec.jobId", since=job.status.start_time
        )
