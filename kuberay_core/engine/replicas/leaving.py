"""Terminating pods: naming them in the plan, and how long their replicas are given to hand over an index."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from math import ceil
from typing import Any

from ...model import Pod, Settings
from ..draft import Draft
from ..expectations import TIMEOUT
from ..termination import is_stuck
from ..wording import duration
from .group import Group, unlabelled
from .pass_state import pass_state


def deleted_at(pod: Pod) -> datetime:
    assert pod.deletion_timestamp is not None
    return pod.deletion_timestamp - timedelta(seconds=pod.grace_seconds)


def time_until_stuck(draft: Draft[Any], pod: Pod) -> timedelta:
    """Negative once `is_stuck`. Unlike that, it is not prolonged by a clock that goes back."""
    threshold = draft.settings.stuck_threshold
    limit = threshold if threshold > timedelta(0) else Settings().stuck_threshold
    return timedelta(seconds=pod.grace_seconds) + limit - (draft.now - draft.by_our_clock(deleted_at(pod)))


def name_terminating(draft: Draft[Any], pods: Iterable[Pod], group: str | None = None) -> None:
    """Each once in a pass. `group` stands in for their own."""
    for pod in pods:
        assert pod.deletion_timestamp is not None
        if pod.name in (named := pass_state(draft).named):
            continue
        named.add(pod.name)
        past = draft.now - pod.deletion_timestamp
        if is_stuck(pod, draft.now, draft.settings.stuck_threshold):
            reason = f"it is stuck, {duration(past)} past its grace period"
        elif past < timedelta(0):
            reason = f"it is terminating, with {duration(past)} of its grace period left"
        else:
            reason = f"it is terminating, {duration(past)} past its grace period"
        draft.wait(pod.ref, "termination", reason, group or pod.group, since=deleted_at(pod))


def handing_over(draft: Draft[Any], group: Group, leaving: Iterable[Pod]) -> int:
    """How many replicas are not yet to be replaced.

    The hosts of a slice must have the very index back, so they get their whole grace period, and a lone
    pod 30 s of it. A pod that we deleted ourselves gets those 30 s even if it has no grace period.
    """
    replicas, loose = set(), 0
    for pod in leaving:
        grace = timedelta(seconds=pod.grace_seconds)
        began = draft.by_our_clock(deleted_at(pod))
        until = began + (grace if pod.replica else min(grace, TIMEOUT))
        if draft.now < until:
            draft.wake_at(until, f"pod {pod.name} has had its time to hand over its index")
        elif not draft.expects("delete", pod.ref):
            continue
        if group.hosts > 1 and unlabelled(pod):
            loose += 1
        else:
            replicas.add(pod.replica or pod.name)
    return len(replicas) + ceil(loose / group.hosts)
