"""What can interrupt an attempt: `suspend`, a feature's verdict, and two deadlines."""

from datetime import timedelta

from ...engine.draft import Draft
from ...model import JobStatus, RayJob
from ...model.ray.job_words import TERMINAL, Cause, State
from . import outcome
from .hooks import Attempt


def interrupted(draft: Draft[RayJob], status: JobStatus, *, unasked: bool = False) -> bool:
    """`status` holds what Ray has said in this pass. If it was `unasked`, it may have the job."""
    spec = draft.root.spec
    if spec.suspend:
        if status.job_status in TERMINAL:  # a resume would run finished work again
            outcome.finish(draft, status)
        else:
            outcome.enter(draft, status, State.SUSPENDING, "spec.suspend is true")
        return True
    attempt = Attempt(snapshot=draft.snapshot, job=draft.root)
    attempt.offer()
    if attempt.failures:
        outcome.finish_or_fail(draft, status, *attempt.failures[0])
        return True
    before_running = None if status.job_status or unasked else spec.pre_running_deadline_seconds
    for field, seconds, cause in (
        ("activeDeadlineSeconds", spec.active_deadline_seconds, Cause.DEADLINE),
        ("preRunningDeadlineSeconds", before_running, Cause.PRE_RUNNING_DEADLINE),
    ):
        since = status.start_time
        if seconds and since and draft.due(since, timedelta(seconds=seconds), f"{field} fails the job"):
            outcome.finish_or_fail(draft, status, cause, f"{field} ({seconds}) has passed")
            return True
    return False
