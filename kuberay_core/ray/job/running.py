"""A job that has been handed to Ray.

Ray's word outranks the submitter's: a submitter can fail after its job succeeded, or exit 0 when it
merely lost the log stream. So Ray is asked before any verdict.
"""

from datetime import timedelta
from functools import partial

from attrs import evolve

from ...engine.draft import Draft
from ...engine.wording import duration
from ...model import Answer, CallRay, InputError, JobInfo, JobStatus, NoReply, NotFound, RayCluster, RayJob
from .. import names
from ..network.services import stable_head_service
from ..network.stable_services import point_service
from . import outcome, submitter
from .deadlines import due, interrupted
from .polling import job_answer, jobs_url, latest_status, named_cluster
from .submitter_manifest import submission

_SUBMIT = "submit the job"
_SUBMITTER_GRACE = timedelta(seconds=30)


def plan_running(draft: Draft[RayJob]) -> None:
    job, status, mode = draft.root, draft.root.status, draft.root.spec.submission_mode
    if interrupted(draft, running=True):
        return
    grace = draft.settings.job_transition_grace
    if status.job_status in outcome.TERMINAL and due(
        draft, status.ray_job_info.end_time, grace, "the job finishes without its submitter"
    ):
        outcome.finish(draft, status, outcome.GRACE_EXCEEDED)
        return
    cluster = named_cluster(draft.snapshot, job)
    if cluster is None:
        outcome.finish_or_fail(
            draft, status, "AppFailed", f"cluster {status.ray_cluster_name} has been deleted"
        )
        return
    if not job.spec.cluster_selector:
        build = partial(stable_head_service, job, cluster, draft.settings)
        point_service(draft, names.stable_head_service(job), cluster, build)

    ended = submitter.job_ended(submitter.own_job(draft)) if mode == "K8sJobMode" else None
    if mode == "SidecarMode":
        head = submitter.sidecar_head(draft.objects, cluster)
        if head is None:
            reason = f"the head pod of cluster {cluster.name} is gone"
            outcome.finish_or_fail(draft, latest_status(draft.snapshot, job), "AppFailed", reason)
            return
        ended = submitter.sidecar_ended(head)
    if ended:
        plan_verdict(draft, cluster, ended)
    else:
        _follow(draft, cluster)


def _poll(draft: Draft[RayJob], cluster: RayCluster) -> tuple[JobStatus, Answer | None]:
    """The status with what Ray said, and the answer itself: None if Ray was not asked."""
    answer = job_answer(draft.snapshot, draft.root, cluster)
    status = evolve(outcome.with_answer(draft.root.status, answer), ray_cluster_status=cluster.status)
    if answer is None:
        draft.wait(cluster.ref, "ray", f"Ray was not asked about job {status.job_id}")
    return status, answer


def plan_verdict(draft: Draft[RayJob], cluster: RayCluster, ended: submitter.Ended) -> None:
    """The submitter has ended, in `Running` or, for a sidecar, already in `Initializing`."""
    status, answer = _poll(draft, cluster)
    if status.job_status in outcome.TERMINAL:
        outcome.finish(draft, status)
    elif ended.failed:
        outcome.fail(draft, status, "SubmissionFailed", ended.account)
    elif isinstance(answer, NotFound):
        outcome.fail(draft, status, "AppFailed", f"{ended.account}, but Ray does not know the job")
    elif answer is None:
        return
    elif due(draft, ended.at, _SUBMITTER_GRACE, f"{ended.account}; the job fails unless Ray reports its end"):
        reason = f"{ended.account}, and {duration(_SUBMITTER_GRACE)} later Ray has not reported the job's end"
        outcome.fail(draft, evolve(status, job_status="FAILED"), outcome.GRACE_EXCEEDED, reason)
    elif isinstance(answer, JobInfo) or status.job_deployment_status != "Running":
        outcome.keep(draft, status, f"Ray reports {status.job_status or 'nothing'}")
    else:
        _count_failure(draft, status, "no reply")


def _follow(draft: Draft[RayJob], cluster: RayCluster) -> None:
    mode = draft.root.spec.submission_mode
    status, answer = _poll(draft, cluster)
    job_missing = mode == "K8sJobMode" and submitter.job_is_missing(draft)
    match answer:
        case None:
            pass
        case JobInfo() if answer.status in outcome.TERMINAL and (
            job_missing or mode in ("HTTPMode", "InteractiveMode")
        ):
            outcome.finish(draft, status)
        case JobInfo():
            outcome.keep(draft, status, f"Ray reports {status.job_status}")
        case NotFound() if status.job_status:  # submitting again would run the entrypoint twice
            outcome.finish_or_fail(
                draft, status, "AppFailed", "Ray has forgotten the job; its head was restarted"
            )
        case NotFound() if mode == "HTTPMode":
            _submit(draft, cluster, status)
        case NotFound():
            if job_missing:
                submitter.ensure_job(draft, draft.root, cluster)
            draft.wait(cluster.ref, "ray", f"job {status.job_id} has yet to be submitted to Ray")
            outcome.keep(
                draft, evolve(status, job_status_check_failure_start_time=None), "Ray has yet to see the job"
            )
        case _:
            _count_failure(
                draft, status, answer.why if isinstance(answer, NoReply) else "not an answer about a job"
            )


def _submit(draft: Draft[RayJob], cluster: RayCluster, status: JobStatus) -> None:
    try:
        body = submission(draft.root.spec, status.job_id)
    except InputError as error:
        draft.report("warning", "InvalidRayJobSpec", str(error))
        _count_failure(draft, status, str(error))
        return
    draft.keep_failure(_SUBMIT)
    refusal = draft.last_failure(_SUBMIT)
    if refusal and _count_failure(draft, status, refusal.message):
        return
    call = CallRay(
        root=draft.ref,
        operation="submit-job",
        url=jobs_url(status.dashboard_url),
        body=body,
        token_secret=names.token_secret(cluster),
        reason=f"Ray does not have job {status.job_id} yet",
        step=_SUBMIT,
    )
    if draft.do(call):
        # Stored at once, so that a head which forgets the job before the next poll does not get it again.
        accepted = evolve(status, job_status="PENDING", job_status_check_failure_start_time=None)
        outcome.keep(draft, accepted, "Ray has accepted the job", needs=(_SUBMIT,))


def _count_failure(draft: Draft[RayJob], status: JobStatus, why: str) -> bool:
    """Start or check the timer on failing calls. Returns whether that changed the status."""
    since, limit = status.job_status_check_failure_start_time, draft.settings.job_status_check_timeout
    if since is None:
        started = evolve(status, job_status_check_failure_start_time=outcome.whole_second(draft))
        outcome.keep(draft, started, f"calls to the dashboard have begun to fail ({why})")
        return True
    if due(draft, since, limit, f"calls to the dashboard are failing ({why}); the job fails if that lasts"):
        reason = f"calls to the dashboard have failed for {duration(limit)} ({why})"
        outcome.fail(draft, status, "JobStatusCheckTimeoutExceeded", reason)
        return True
    return False
