"""The ways in which a pass changes a RayJob's status, and the one place where it is written."""

from datetime import datetime

from attrs import evolve

from ...engine.draft import STATUS, Draft
from ...model import Answer, ClusterStatus, JobInfo, JobStatus, MarkFailed, RayJob
from ...model._numbers import INT32_MAX
from ...model.ray.job import RayJobTimes

TERMINAL = ("SUCCEEDED", "FAILED", "STOPPED")
GRACE_EXCEEDED = "JobDeploymentStatusTransitionGracePeriodExceeded"
_NOT_RETRIED = ("DeadlineExceeded", "JobStatusCheckTimeoutExceeded")


def whole_second(draft: Draft[RayJob]) -> datetime:
    return draft.now.replace(microsecond=0)


def with_answer(status: JobStatus, answer: Answer | None) -> JobStatus:
    if not isinstance(answer, JobInfo):
        return status
    known = status.ray_job_info
    return evolve(
        status,
        job_status=answer.status,
        message=answer.message,
        reason="",
        job_status_check_failure_start_time=None,
        ray_job_info=RayJobTimes(
            start_time=answer.start_time or known.start_time, end_time=answer.end_time or known.end_time
        ),
    )


def _significant(status: JobStatus) -> tuple[object, ...]:
    """What is worth a write. Ray's message, for one, changes with every line that the job logs."""
    cluster: ClusterStatus = status.ray_cluster_status
    return (
        status.job_deployment_status,
        status.job_status,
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
        draft.write_status(status, reason, needs)


def enter(
    draft: Draft[RayJob], status: JobStatus, state: str, reason: str, needs: tuple[str, ...] = ()
) -> None:
    keep(draft, evolve(status, job_deployment_status=state), f"{state or 'New'}: {reason}", needs)


def fail(
    draft: Draft[RayJob], status: JobStatus, cause: str, reason: str, *, keep_message: bool = False
) -> None:
    job = draft.root
    failed = min(status.failed + 1, INT32_MAX)
    retry = failed <= job.spec.backoff_limit and cause not in _NOT_RETRIED
    status = evolve(
        status,
        job_deployment_status="Retrying" if retry else "Failed",
        reason=cause,
        message=status.message if keep_message else reason,
        failed=failed,
        end_time=status.end_time if retry else whole_second(draft),
    )
    draft.do(
        MarkFailed(
            root=draft.ref,
            cause=cause,
            resource_version=job.resource_version,
            status=status,
            previous=job.status,
            reason=f"{reason}; retry {failed} of {job.spec.backoff_limit} follows" if retry else reason,
            step=STATUS,
        )
    )


def finish(draft: Draft[RayJob], status: JobStatus, cause: str = "") -> None:
    """End the attempt as Ray's terminal status says."""
    reason = f"Ray reports that the job is {status.job_status}"
    if status.job_status == "FAILED":
        fail(draft, status, cause or "AppFailed", reason, keep_message=True)
    else:
        succeeded = min(status.succeeded + (status.job_status == "SUCCEEDED"), INT32_MAX)
        enter(
            draft,
            evolve(status, reason=cause, succeeded=succeeded, end_time=whole_second(draft)),
            "Complete",
            reason,
        )


def finish_or_fail(draft: Draft[RayJob], status: JobStatus, cause: str, reason: str) -> None:
    """A result that Ray has already given outranks whatever went wrong afterwards."""
    if status.job_status in TERMINAL:
        finish(draft, status)
    else:
        fail(draft, status, cause, reason)
