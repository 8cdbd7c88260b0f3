"""The ways in which a pass changes a RayJob's status, and the one place where it is written."""

from datetime import datetime
from enum import StrEnum

from ...engine.draft import STATUS, Draft
from ...model import ClusterStatus, JobStatus, MarkFailed, RayJob
from ...model._evolve import evolve
from ...model._numbers import INT32_MAX
from ...model.ray import keys
from ...model.ray.job_words import TERMINAL, Cause, RayStatus, State
from .attempt import may_have_submitted

_NOT_RETRIED = (Cause.DEADLINE, Cause.SILENCE)
_LONGEST_MESSAGE = 32_000  # characters; a status has to fit in the API server's store


class End(StrEnum):
    """The annotation on a job whose end we recorded. One that ended under another operator has none."""

    STOPPING = "stopping"  # Ray has yet to answer a stop
    RECORDED = "recorded"


def recorded_end(draft: Draft[RayJob]) -> str:
    return draft.notes.get(keys.JOB_END) or draft.root.meta.annotations.get(keys.JOB_END, "")


def record_end(draft: Draft[RayJob], end: str) -> None:
    """The status never waits for this, so a note holds the fact until the annotation shows."""
    if draft.root.meta.annotations.get(keys.JOB_END) == end:
        draft.notes.pop(keys.JOB_END, None)
    else:
        draft.notes[keys.JOB_END] = str(end)
        draft.annotate(draft.root, {keys.JOB_END: end}, "note the job's end, for its clean-up", "mark")


def passed_on(draft: Draft[RayJob], message: str) -> str:
    """Another program's words. They may quote the secrets of the job, or of a cluster that it selects."""
    return draft.hide_secrets(message)[:_LONGEST_MESSAGE]


def _fit_to_store(draft: Draft[RayJob], status: JobStatus) -> JobStatus:
    from_ray = status.job_status and status.message != draft.root.status.message
    return evolve(status, message=passed_on(draft, status.message)) if from_ray else status


def whole_second(draft: Draft[RayJob]) -> datetime:
    return draft.now.replace(microsecond=0)


def _significant(status: JobStatus) -> tuple[object, ...]:
    """What is worth a write. Ray's message, for one, changes with every line that the job logs."""
    cluster: ClusterStatus = status.ray_cluster_status
    return (
        status.job_deployment_status,
        status.job_status,
        "" if status.job_status else status.message,
        status.job_status_check_failure_start_time,
        cluster.state,
        cluster.ready_worker_replicas,
        cluster.available_worker_replicas,
        cluster.desired_worker_replicas,
        cluster.min_worker_replicas,
        cluster.max_worker_replicas,
        cluster.endpoints,
        cluster.head,
        cluster.conditions,
    )


def keep(draft: Draft[RayJob], status: JobStatus, reason: str, needs: tuple[str, ...] = ()) -> None:
    """Store the status, if it says anything new."""
    if _significant(status) != _significant(draft.root.status):
        draft.write_status(_fit_to_store(draft, status), reason, needs)


def enter(
    draft: Draft[RayJob], status: JobStatus, state: State, reason: str, needs: tuple[str, ...] = ()
) -> None:
    keep(draft, evolve(status, job_deployment_status=state.value), f"{state or 'New'}: {reason}", needs)


def fail(
    draft: Draft[RayJob], status: JobStatus, cause: str, reason: str, *, stop: bool | None = None
) -> None:
    """Unless `stop` says otherwise, a job that Ray may still run is to be stopped."""
    job = draft.root
    failed = min(status.failed + 1, INT32_MAX)
    retry = failed <= job.spec.backoff_limit and cause not in _NOT_RETRIED
    rays_verdict = stop is None and status.job_status in TERMINAL
    if stop is None:
        stop = not rays_verdict and may_have_submitted(draft)
    if not retry:  # a retry deletes the cluster and the submitter anyway
        record_end(draft, End.STOPPING if stop else End.RECORDED)
    status = evolve(
        _fit_to_store(draft, status) if rays_verdict else evolve(status, message=reason),
        job_deployment_status=(State.RETRYING if retry else State.FAILED).value,
        reason=str(cause),
        failed=failed,
        end_time=status.end_time if retry else whole_second(draft),
    )
    draft.do(
        MarkFailed(
            root=draft.ref,
            cause=str(cause),
            resource_version=job.resource_version,
            status=status,
            previous=job.status,
            reason=f"{reason}; retry {failed} of {job.spec.backoff_limit} follows" if retry else reason,
            step=STATUS,
        )
    )


def finish(draft: Draft[RayJob], status: JobStatus, cause: Cause = Cause.NONE) -> None:
    """End the attempt as Ray's terminal status says."""
    reason = f"Ray reports that the job is {status.job_status}"
    if status.job_status == RayStatus.FAILED:
        fail(draft, status, cause or Cause.APP_FAILED, reason)
        return
    record_end(draft, End.RECORDED)
    succeeded = min(status.succeeded + (status.job_status == RayStatus.SUCCEEDED), INT32_MAX)
    status = evolve(status, reason=cause.value, succeeded=succeeded, end_time=whole_second(draft))
    enter(draft, status, State.COMPLETE, reason)


def finish_or_fail(draft: Draft[RayJob], status: JobStatus, cause: str, reason: str) -> None:
    """A result that Ray has already given outranks whatever went wrong afterwards."""
    if status.job_status in TERMINAL:
        finish(draft, status)
    else:
        fail(draft, status, cause, reason)
