"""The deadlines that end a RayJob's attempt."""

from datetime import datetime, timedelta

from ...engine.draft import Draft
from ...model import RayJob
from . import outcome
from .polling import latest_status


def due(draft: Draft[RayJob], base: datetime | None, limit: timedelta, consequence: str) -> bool:
    """Whether the time has come. If it has not, the plan waits for it."""
    if base is None:
        return False
    if draft.now < base + limit:
        draft.wait(draft.ref, "deadline", consequence, since=base, until=base + limit)
    return draft.now >= base + limit


def interrupted(draft: Draft[RayJob], *, running: bool) -> bool:
    """Act on `suspend` or on a deadline of the user's, if one applies."""
    spec, status = draft.root.spec, latest_status(draft.snapshot, draft.root)
    if spec.suspend:
        if status.job_status in outcome.TERMINAL:  # a resume would run finished work again
            outcome.finish(draft, status)
        else:
            outcome.enter(draft, status, "Suspending", "spec.suspend is true")
        return True
    before_running = None if running else spec.pre_running_deadline_seconds
    for field, seconds, cause in (
        ("activeDeadlineSeconds", spec.active_deadline_seconds, "DeadlineExceeded"),
        ("preRunningDeadlineSeconds", before_running, "PreRunningDeadlineExceeded"),
    ):
        if seconds and due(draft, status.start_time, timedelta(seconds=seconds), f"{field} fails the job"):
            outcome.finish_or_fail(draft, status, cause, f"{field} ({seconds}) has passed")
            return True
    return False
