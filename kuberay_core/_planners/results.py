"""Folding what happened to a plan's actions into memory. Only what happened is recorded."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

import attrs

from ..model import (
    Action,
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
from ..model._meta import pod_ref

_ON_PODS = (CreatePod, DeletePod)
_ON_OTHERS = (Create, Patch, Delete)
_FIRST_DELAY = timedelta(milliseconds=5)
_LONGEST_DELAY = timedelta(minutes=5)


@attrs.frozen(kw_only=True)
class Result:
    """What became of one action.

    `exists`: a create met an object of that name. `gone`: the target is no longer there.
    `conflict`: the target has changed since it was read. `unknown`: it may or may not have happened.
    """

    action: Action
    state: Literal["done", "exists", "gone", "conflict", "refused", "unknown", "skipped"]
    message: str = ""
    resource_version: str = ""  # of the object as written

    @property
    def failed(self) -> bool:
        """Whether what needs this action has to be skipped."""
        if self.state == "gone":
            return not isinstance(self.action, Delete | DeletePod)
        return self.state not in ("done", "exists")


def target_of(action: Action) -> Ref:
    """The object that an action writes, or its root if it writes none."""
    if isinstance(action, _ON_PODS):
        return pod_ref(action.root.namespace, action.name)
    return action.target if isinstance(action, _ON_OTHERS) else action.root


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
    for result in results:
        action, target = result.action, target_of(result.action)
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
    return attrs.evolve(
        entry,
        expectations=tuple(expectations.values()),
        backoffs=tuple(backoffs.values()),
        announced=tuple(announced),
    )


def _backoff(earlier: Backoff | None, result: Result, now: datetime, generation: int) -> Backoff:
    failures = earlier.failures + 1 if earlier else 1
    return Backoff(
        step=result.action.step,
        failures=failures,
        since=earlier.since if earlier else now,
        until=now + min(_FIRST_DELAY * 2 ** min(failures - 1, 20), _LONGEST_DELAY),
        generation=generation,
        message=result.message,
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
    known = Expectation(verb="create", target=target, since=now, group=group, confirmed=confirmed)
    match action:
        case CreatePod() | Create():
            return (
                attrs.evolve(known, clashes=(earlier.clashes if earlier else 0) + 1)
                if state == "exists"
                else known
            )
        case DeletePod() | Delete():
            return attrs.evolve(known, verb="delete", uid=action.uid)
        case Patch() | WriteStatus() | MarkFailed():
            # A conflict counts too: the cached version is stale, so a retry on it could only conflict again.
            replaced = chained_version or action.resource_version
            if not replaced or replaced == result.resource_version:  # the write changed nothing
                return None
            stale = earlier.stale_versions if earlier and chained_version else ()
            uid = action.uid if isinstance(action, Patch) else root_uid
            return attrs.evolve(known, verb="update", uid=uid, stale_versions=(*stale, replaced))
    return None
