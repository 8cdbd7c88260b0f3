"""A job that has been handed to Ray.

Ray's word outranks the submitter's: a submitter can fail while its job runs on, or exit 0 when it
merely lost the log stream. So a submitter decides only the fate of a job that Ray does not vouch for.
"""

from http import HTTPStatus

from ...engine.draft import Draft
from ...engine.wording import duration
from ...model import Answer, CallRay, JobInfo, JobStatus, NoReply, NotFound, RayCluster, RayJob
from ...model._evolve import evolve
from ...model.ray.job_words import ACTIVE, TERMINAL, Cause, Mode, RayStatus
from ..dashboard import jobs_url
from ..features.auth import token_secret
from ..network.stable_services import keep_stable_head_service
from . import attempt, outcome, submitter
from .attempt import SUBMIT
from .deadlines import interrupted
from .polling import job_answer, with_answer
from .submission import submission


def plan_running(draft: Draft[RayJob], *, valid: bool) -> None:
    """Under a spec that is not `valid`, the job is only followed to its end."""
    job, mode = draft.root, draft.root.spec.submission_mode
    draft.poll(draft.settings.job_poll, "poll the job")
    cluster = attempt.named_cluster(draft.snapshot, job)
    answer = job_answer(draft.snapshot, job, cluster) if cluster else None
    if isinstance(answer, JobInfo) and attempt.id_may_be_taken(job) and not attempt.may_have_submitted(draft):
        fail_for_taken_id(draft, job.status)
        return
    status = with_answer(job.status, answer)
    if valid and interrupted(draft, status, unasked=cluster is not None and answer is None):
        return
    if _submitter_lingers(draft):
        outcome.finish(draft, job.status, Cause.GRACE_EXCEEDED)
        return
    if cluster is None:
        outcome.finish_or_fail(
            draft, status, Cause.APP_FAILED, f"cluster {status.ray_cluster_name} has been deleted"
        )
        return
    if valid and not job.spec.cluster_selector:
        keep_stable_head_service(draft, cluster)

    ended, has_submitter = None, False
    if mode == Mode.K8S_JOB:
        ended, has_submitter = submitter.job_ended(draft), not submitter.job_is_missing(draft)
    elif mode == Mode.SIDECAR:
        if (head := submitter.sidecar_head(draft.objects, cluster)) is None:
            outcome.finish_or_fail(
                draft, status, Cause.APP_FAILED, f"the head pod of cluster {cluster.name} is gone"
            )
            return
        ended, has_submitter = submitter.sidecar_verdict(draft, head), True
    status = evolve(status, ray_cluster_status=cluster.status)
    if status.job_status in TERMINAL and (ended or not has_submitter):
        outcome.finish(draft, status)
    else:
        _follow(draft, cluster, status, answer, ended, valid=valid)


def fail_for_taken_id(draft: Draft[RayJob], status: JobStatus) -> None:
    reason = f"cluster {status.ray_cluster_name} already has a job {status.job_id}; choose another spec.jobId"
    outcome.fail(draft, status, Cause.SUBMISSION_FAILED, reason, stop=False)


def _submitter_lingers(draft: Draft[RayJob]) -> bool:
    stored, grace = draft.root.status, draft.settings.job_transition_grace
    end = stored.ray_job_info.end_time if stored.job_status in TERMINAL else None
    return end is not None and draft.due(end, grace, "the job finishes without its submitter", foreign=True)


def _follow(
    draft: Draft[RayJob],
    cluster: RayCluster,
    status: JobStatus,
    answer: Answer | None,
    ended: submitter.Ended | None,
    *,
    valid: bool,
) -> None:
    active = status.job_status in ACTIVE
    match answer:
        case JobInfo():
            outcome.keep(draft, status, f"Ray reports {status.job_status}")
        case _ if ended and ended.failed and (isinstance(answer, NotFound) or not active):
            outcome.fail(draft, status, Cause.SUBMISSION_FAILED, ended.account)
        case None:
            draft.wait(cluster.ref, "ray", f"Ray was not asked about job {status.job_id}")
        case NotFound() if ended:
            outcome.fail(draft, status, Cause.APP_FAILED, f"{ended.account}, but Ray does not know the job")
        case NotFound() if status.job_status:  # submitting again would run the entrypoint twice
            outcome.finish_or_fail(
                draft, status, Cause.APP_FAILED, "Ray has forgotten the job; its head was restarted"
            )
        case NotFound() if valid:
            _await_submission(draft, cluster, status)
        case NoReply(why) if active and not ended and attempt.head_is_ready(draft.objects, cluster):
            message = f"Ray does not answer ({why}); its head is ready, so the job is left to run"
            draft.report("warning", "RayNotAnswering", message)
            outcome.keep(draft, _untimed(status), "nothing but Ray's silence speaks against the job")
        case NoReply(why) if valid:
            _count_failure(draft, status, why)
        case _:
            outcome.keep(draft, _untimed(status), "no timer runs without a valid spec and a silent Ray")


def _untimed(status: JobStatus) -> JobStatus:
    return evolve(status, job_status_check_failure_start_time=None)


def _await_submission(draft: Draft[RayJob], cluster: RayCluster, status: JobStatus) -> None:
    mode = draft.root.spec.submission_mode
    if mode == Mode.HTTP:
        _submit(draft, cluster, status)
        return
    if mode == Mode.K8S_JOB and submitter.job_is_missing(draft):
        submitter.ensure_job(draft, draft.root, cluster)
    draft.wait(cluster.ref, "ray", f"job {status.job_id} has yet to be submitted to Ray")
    outcome.keep(draft, _untimed(status), "Ray has yet to see the job")


def _submit(draft: Draft[RayJob], cluster: RayCluster, status: JobStatus) -> None:
    draft.keep_failure(SUBMIT)
    if refusal := draft.last_failure(SUBMIT):
        if refusal.status_code == HTTPStatus.BAD_REQUEST and refusal.generation == draft.root.meta.generation:
            reason = outcome.passed_on(draft, refusal.message)
            outcome.fail(draft, status, Cause.SUBMISSION_FAILED, reason, stop=False)
            return
        if _count_failure(draft, status, refusal.message):
            return
    call = CallRay(
        root=draft.ref,
        operation="submit-job",
        url=jobs_url(status.dashboard_url),
        body=submission(draft.root.spec, status.job_id),
        token_secret=token_secret(draft.objects, cluster),
        reason=f"Ray does not have job {status.job_id} yet",
        step=SUBMIT,
    )
    if draft.do(call):
        attempt.note_submission(draft)
        # Stored at once, so that a head which forgets the job before the next poll does not get it again.
        accepted = evolve(_untimed(status), job_status=RayStatus.PENDING.value)
        outcome.keep(draft, accepted, "Ray has accepted the job", needs=(SUBMIT,))


def _count_failure(draft: Draft[RayJob], status: JobStatus, why: str) -> bool:
    """Start or check the timer on failing calls. Returns whether that changed the status."""
    since, limit = status.job_status_check_failure_start_time, draft.settings.job_status_check_timeout
    if since is None:
        started = evolve(status, job_status_check_failure_start_time=outcome.whole_second(draft))
        outcome.keep(draft, started, f"calls to the dashboard have begun to fail ({why})")
        return True
    if draft.due(since, limit, f"calls to the dashboard are failing ({why}); the job fails if that lasts"):
        reason = f"calls to the dashboard have failed for {duration(limit)} ({why})"
        outcome.finish_or_fail(draft, status, Cause.SILENCE, reason)
        return True
    return False
