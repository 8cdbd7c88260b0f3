"""Folding what happened to a plan's actions into memory. Only what happened is recorded."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial

from ..model import (
    Backoff,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    Expectation,
    MarkFailed,
    Memory,
    Patch,
    RecordEvent,
    Ref,
    RootMemory,
    Snapshot,
    WriteStatus,
)
from ..model._actions import target_of
from ..model._evolve import evolve, maker
from ..model._requests import Result
from .events import event_code

_ON_PODS = (CreatePod, DeletePod)
_expected = maker(Expectation)
_SHORTEST_PAUSE = timedelta(seconds=1)
_FIRST_DELAY = timedelta(milliseconds=5)
_LONGEST_DELAY = timedelta(minutes=5)


def delay_after(failures: int) -> timedelta:
    delay: timedelta = _FIRST_DELAY * 2 ** min(max(failures - 1, 0), 20)
    return min(delay, _LONGEST_DELAY)


def remember(memory: Memory, results: Iterable[Result], snapshot: Snapshot) -> Memory:
    """The memory for the next pass, from the plan's own and the results of its actions."""
    by_root: dict[Ref, list[Result]] = {}
    for result in results:
        by_root.setdefault(result.action.root, []).append(result)
    for ref, its_results in by_root.items():
        root = snapshot.objects.peek(ref)
        meta = getattr(root, "meta", None)
        if meta is not None:
            entry = _folded(memory.of(meta.uid), its_results, snapshot, meta.uid, meta.generation)
            memory = memory.updated(meta.uid, entry)
    return memory


def _folded(
    entry: RootMemory, results: list[Result], snapshot: Snapshot, uid: str, generation: int
) -> RootMemory:
    expectations = {expectation.target: expectation for expectation in entry.expectations}
    earlier = {backoff.step: backoff for backoff in entry.backoffs}
    backoffs, announced = dict(earlier), list(entry.announced)
    returned: dict[Ref, str] = {}
    pause = entry.pause
    for result in results:
        action, target = result.action, target_of(result.action)
        if result.pause is not None:
            pause = _pause(entry.pause, result, snapshot.now)
        if isinstance(action, RecordEvent):
            # Events are best effort: one that is refused is not worth a retry on every pass.
            announced += [f"{action.code}: {action.reason}"] if result.state != "skipped" else []
            continue
        if result.state in ("refused", "unknown"):
            backoffs[action.step] = _backoff(earlier.get(action.step), result, snapshot.now, generation)
        elif result.state != "skipped" and backoffs.get(action.step) is earlier.get(action.step):
            backoffs.pop(action.step, None)
        if expectation := _expectation(
            result, target, expectations.get(target), returned.get(target), snapshot.now, uid
        ):
            expectations[target] = expectation
        if result.resource_version:
            returned[target] = result.resource_version
    return evolve(
        entry,
        expectations=tuple(expectations.values()),
        backoffs=tuple(backoffs.values()),
        announced=tuple(announced),
        pause=pause,
    )


def _pause(earlier: Backoff | None, result: Result, now: datetime) -> Backoff:
    """For as long as the server asks, or else for longer each time."""
    failures = earlier.failures + 1 if earlier else 1
    until = now + (result.pause or max(delay_after(failures), _SHORTEST_PAUSE))
    return Backoff(step="", failures=failures, since=now, until=until, generation=0, message=result.message)


def _backoff(earlier: Backoff | None, result: Result, now: datetime, generation: int) -> Backoff:
    failures = earlier.failures + 1 if earlier else 1
    return Backoff(
        step=result.action.step,
        failures=failures,
        since=earlier.since if earlier else now,
        until=now + delay_after(failures),
        generation=generation,
        message=result.message,
        code=event_code(result.action, failed=True),
        status_code=result.status_code,
    )


def _expectation(
    result: Result,
    target: Ref,
    earlier: Expectation | None,
    chained_version: str | None,
    now: datetime,
    root_uid: str,
) -> Expectation | None:
    action, state = result.action, result.state
    if state in ("refused", "skipped"):
        return None
    group = action.group if isinstance(action, _ON_PODS) else ""
    confirmed = state in ("done", "exists")  # no other reply promises that the cache will ever change
    if isinstance(action, (CreatePod, Create)):
        clashes = (earlier.clashes if earlier else 0) + 1 if state == "exists" else 0
        index = action.index if isinstance(action, CreatePod) and not clashes else None
        return _expected(
            verb="create",
            target=target,
            since=now,
            group=group,
            confirmed=confirmed,
            clashes=clashes,
            index=index,
        )
    known = partial(_expected, target=target, since=now, group=group, confirmed=confirmed)
    match action:
        case DeletePod() | Delete():
            return known(verb="delete", uid=action.uid)
        case Patch() | WriteStatus() | MarkFailed():
            # A conflict counts too: the cached version is stale, so a retry on it could only conflict again.
            replaced = chained_version or action.resource_version
            if not replaced or replaced == result.resource_version:  # the write changed nothing
                return None
            stale = earlier.stale_versions if earlier and chained_version else ()
            uid = action.uid if isinstance(action, Patch) else root_uid
            return known(verb="update", uid=uid, stale_versions=(*stale, replaced))
    return None
