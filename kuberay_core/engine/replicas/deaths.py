"""Slowing down a group whose pods die without ever being ready, as under a bad image or on a bad node.

A dead pod does not say whether it was ever ready, so the indices that have yet to be are noted. Only one
of those turning ready ends the count: a peer that has run for days says nothing about new pods.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ...model import Pod
from ...model._pod import PENDING
from ..draft import Draft
from ..wording import duration
from .pass_state import DEATHS, STARTING, note

FIRST_DELAYED = 5
LONGEST_DELAY = timedelta(seconds=300)
_SATURATED = FIRST_DELAYED + 9  # 2**9 s is past the longest delay
NO_INDEX = -1


class _Deaths(NamedTuple):
    passes: int = 0  # in which one died
    latest: datetime | None = None  # once it starts a delay


def observe(
    draft: Draft[Any],
    group: str,
    live: Sequence[Pod],
    dead: Iterable[Pod],
    *,
    blocked: bool,
    well: Iterable[Pod] = (),
) -> None:
    """Call it in every pass. While the group is `blocked`, a pod that is absent may yet show.

    `dead` are among `live`. `well` are more live pods, which the caller knows to be ready.
    """
    unready = [pod for pod in live if pod.readiness != "True"]
    if not (unready or STARTING + group in draft.notes or DEATHS + group in draft.notes):
        return
    before, deaths, ended = _starting(draft, group), _recalled(draft, group), _indices(dead)
    ready = _indices(pod for pod in live if pod.readiness == "True")
    if before - _indices(live):  # so a large group is walked only when a pod has left the unready ones
        ready |= _indices(well)
    if not before.isdisjoint(ready):
        deaths = _Deaths()
    if (ended & before) - ready:
        passes = min(deaths.passes + 1, _SATURATED)
        deaths = _Deaths(passes, draft.now if passes >= FIRST_DELAYED else None)
    still = before if blocked else before & _indices(unready)
    starting = (still | _indices([pod for pod in unready if pod.phase == PENDING])) - ready - ended
    if starting != before:
        _note_starting(draft, group, starting)
    latest = deaths.latest.isoformat() if deaths.latest else ""
    note(
        draft, DEATHS + group, f"{draft.root.meta.generation} {deaths.passes} {latest}" * bool(deaths.passes)
    )
    if deaths.latest:
        message = f"{_whose(group)} keep dying before they are ready, and are replaced ever more slowly"
        draft.report("warning", "PodsKeepDying", message)


def expect(draft: Draft[Any], group: str, indices: Iterable[int]) -> None:
    """A new pod may be dead by the time that it is first seen."""
    _note_starting(draft, group, _starting(draft, group).union(indices))


def delays(draft: Draft[Any], group: str) -> bool:
    """Whether the group's next pod has to wait. If so, the plan says until when."""
    passes, latest = _recalled(draft, group)
    if latest is None:
        return False
    delay = min(timedelta(seconds=2 ** (passes - FIRST_DELAYED)), LONGEST_DELAY)
    until = draft.by_our_clock(latest) + delay
    if draft.now < until:
        reason = f"{_whose(group)} keep dying, so the next waits for {duration(delay)}"
        draft.wait(draft.ref, "retry", reason, group, latest, until)
    return draft.now < until


def _whose(group: str) -> str:
    return f"pods of group {group}" if group else "its pods"


def _indices(pods: Iterable[Pod]) -> set[int]:
    return {NO_INDEX if pod.index is None else pod.index for pod in pods}


def _starting(draft: Draft[Any], group: str) -> set[int]:
    return set(map(int, draft.notes.get(STARTING + group, "").split()))


def _note_starting(draft: Draft[Any], group: str, indices: set[int]) -> None:
    note(draft, STARTING + group, " ".join(map(str, sorted(indices))))


def _recalled(draft: Draft[Any], group: str) -> _Deaths:
    """An edit of the spec starts afresh."""
    match draft.notes.get(DEATHS + group, "").split():
        case [generation, passes, *latest] if int(generation) == draft.root.meta.generation:
            return _Deaths(int(passes), datetime.fromisoformat(latest[0]) if latest else None)
    return _Deaths()
