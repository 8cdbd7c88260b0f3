"""Terminating pods: naming them in the plan, and how long their replicas are given to hand over an index."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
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

_NO_TIME = timedelta(0)


def deleted_at(pod: Pod) -> datetime:
    assert pod.deletion_timestamp is not None
    return pod.deletion_timestamp - timedelta(seconds=pod.grace_seconds)


def _grace_left(draft: Draft[Any], pod: Pod) -> timedelta:
    return timedelta(seconds=pod.grace_seconds) - (draft.now - draft.by_our_clock(deleted_at(pod)))


def time_until_stuck(draft: Draft[Any], pod: Pod) -> timedelta:
    """Negative once `is_stuck`. Unlike that, it is not prolonged by a clock that goes back."""
    threshold = draft.settings.stuck_threshold
    limit = threshold if threshold > timedelta(0) else Settings().stuck_threshold
    return _grace_left(draft, pod) + limit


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


def handing_over(
    draft: Draft[Any], group: Group, missing: int, leaving: Sequence[Pod], pods: Sequence[Pod]
) -> int:
    """How many of the `missing` replicas are not yet to be replaced. `pods` are all of the group's.

    A replica gets up to 30 s of its grace period, and those 30 s in any case if we deleted it ourselves.
    The hosts of a slice must have the very index back, so they get the whole period, unless a lower
    index would be taken anyway.
    """
    if not leaving:
        return 0
    grace_left = {pod.name: max(_grace_left(draft, pod), _NO_TIME) for pod in leaving}
    held = sorted({p.index for p in pods if p.index is not None and not grace_left.get(p.name)})
    replicas, loose = set(), 0
    for pod in leaving:
        left = grace_left[pod.name]
        free_below = (pod.index or 0) - bisect_left(held, pod.index or 0)
        if not pod.replica or free_below >= missing:
            left -= max(timedelta(seconds=pod.grace_seconds) - TIMEOUT, _NO_TIME)
        if left > _NO_TIME:
            draft.wake_at(draft.now + left, f"pod {pod.name} has had its time to hand over its index")
        elif not draft.expects("delete", pod.ref):
            continue
        if group.hosts > 1 and unlabelled(pod):
            loose += 1
        else:
            replicas.add(pod.replica or pod.name)
    return len(replicas) + ceil(loose / group.hosts)
