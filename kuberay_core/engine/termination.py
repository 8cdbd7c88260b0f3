"""Whether a terminating pod is stuck. This is for reports and schedulers: scaling never waits for it."""

from datetime import datetime, timedelta
from typing import Literal

from ..model import Pod, Settings

KaiStatus = Literal[
    "Running",
    "Releasing",
    "StuckInReleasing",
    "Bound",
    "Binding",
    "Gated",
    "Pending",
    "Succeeded",
    "Failed",
    "Unknown",
]

_THRESHOLD = Settings().stuck_threshold


def is_stuck(pod: Pod, now: datetime, threshold: timedelta = _THRESHOLD) -> bool:
    """Whether the pod is still here more than `threshold` after its grace period ended, in any phase.

    `deletionTimestamp` is the end of the grace period, so the period is not added again.
    A threshold of zero or less selects the default, as in KAI Scheduler.
    """
    limit = threshold if threshold > timedelta(0) else _THRESHOLD
    return pod.deletion_timestamp is not None and now - pod.deletion_timestamp > limit


def kai_status(
    pod: Pod, now: datetime, threshold: timedelta = _THRESHOLD, *, binding: bool = False
) -> KaiStatus:
    """KAI Scheduler's status for the pod. `binding` says that a BindRequest exists for it."""
    match pod.phase:
        case "Running" if is_stuck(pod, now, threshold):
            return "StuckInReleasing"
        case "Running" | "Pending" if pod.terminating:
            return "Releasing"
        case "Running":
            return "Running"
        case "Pending" if pod.node:
            return "Bound"
        case "Pending":
            return "Binding" if binding else "Gated" if pod.gates else "Pending"
        case "Succeeded":
            return "Succeeded"
        case "Failed":
            return "Failed"
    return "Unknown"
