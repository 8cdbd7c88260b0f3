"""One whole pass: ask Ray, plan, act, remember."""

from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeAlias

import attrs

from ..engine.events import events_for
from ..engine.operator import Operator
from ..engine.results import remember
from ..engine.snapshots import operator_of
from ..model import (
    Action,
    Answer,
    FrozenMap,
    InputError,
    MarkFailed,
    Memory,
    NoReply,
    Patch,
    Plan,
    Planner,
    Question,
    Ref,
    Requeue,
    Settings,
    Snapshot,
    WriteStatus,
)
from ..model._actions import target_of
from ..model._requests import Reply, Request, Result, UnsendableError
from ..ray.defaults import KUBERAY, bound, load, plan, questions
from ._replies import read_answer, read_result
from ._requests import Encoder, random_token

Objects: TypeAlias = Snapshot | Iterable[Mapping[str, Any]]

_AFTER_TROUBLE = timedelta(seconds=1)
_AFTER_WRITE = timedelta(seconds=30)


@attrs.frozen(kw_only=True)
class Outcome:
    """Keep `memory` for the next pass. `requeues` says when each root wants one at the latest."""

    plan: Plan
    results: tuple[Result, ...]
    memory: Memory
    requeues: FrozenMap[Ref, timedelta]

    @property
    def requeue_after(self) -> timedelta | None:
        return min(self.requeues.values(), default=None)


def exchanges(
    snapshot: Snapshot, *, planner: Planner = plan, new_token: Callable[[], str] = random_token
) -> Generator[Request, Reply, Outcome]:
    """A pass as a generator: it yields each request, is sent its reply, and returns the outcome."""
    snapshot = bound(snapshot)
    encoder = Encoder(snapshot, new_token)
    answers: dict[Question, Answer] = {}
    for question in questions(snapshot):
        if question not in snapshot.answers:
            try:
                reply = yield encoder.call(question)
                answers[question] = read_answer(question, reply, operator=operator_of(snapshot))
            except UnsendableError as error:
                answers[question] = NoReply(str(error))
    if answers:
        snapshot = attrs.evolve(snapshot, answers={**snapshot.answers, **answers})
    planned = planner(snapshot)
    results = yield from _carry_out(planned.actions, encoder)
    yield from _carry_out(events_for(results), encoder)
    memory = remember(planned.memory, results, snapshot)
    return Outcome(plan=planned, results=tuple(results), memory=memory, requeues=_requeues(planned, results))


def _carry_out(actions: Iterable[Action], encoder: Encoder) -> Generator[Request, Reply, list[Result]]:
    results: list[Result] = []
    failed: set[tuple[Ref, str]] = set()
    paused: set[Ref] = set()
    for action in actions:
        if isinstance(action, Requeue):
            continue
        if failed and (action.root in paused or any((action.root, step) in failed for step in action.needs)):
            result = Result(action=action, state="skipped")
        else:
            try:
                request = encoder.action(action)
                result = read_result(encoder.snapshot, action, (yield request), request.body)
            except UnsendableError as error:
                result = Result(action=action, state="refused", message=str(error))
        if result.failed:
            failed.add((action.root, action.step))
            if result.pause is not None:
                paused.add(action.root)
        elif result.resource_version and isinstance(action, Patch | WriteStatus | MarkFailed):
            encoder.versions[target_of(action), action.resource_version] = result.resource_version
        results.append(result)
    return results


def _requeues(planned: Plan, results: list[Result]) -> FrozenMap[Ref, timedelta]:
    """The plan could not know how its actions would end, or that the cache might never show them."""
    wanted = [(action.root, action.after) for action in planned.actions if isinstance(action, Requeue)]
    wanted += [(r.action.root, _AFTER_TROUBLE if r.failed else _AFTER_WRITE) for r in results]
    soonest: dict[Ref, timedelta] = {}
    for root, after in wanted:
        soonest[root] = min(after, soonest.get(root, after))
    return FrozenMap(soonest)


def _snapshot(
    objects: Objects,
    now: datetime | None,
    memory: Memory | None,
    settings: Settings | None,
    operator: Operator | None,
) -> Snapshot:
    if isinstance(objects, Snapshot):
        given: dict[str, Any] = {"now": now, "memory": memory, "settings": settings}
        changes = {name: value for name, value in given.items() if value is not None}
        return bound(attrs.evolve(objects, **changes), operator)
    if now is None:
        raise InputError("now: is required unless a Snapshot is given")
    return load(objects, now=now, memory=memory, settings=settings, operator=operator or KUBERAY)


def reconcile(
    objects: Objects,
    *,
    send: Callable[[Request], Reply],
    now: datetime | None = None,
    memory: Memory | None = None,
    settings: Settings | None = None,
    planner: Planner = plan,
    operator: Operator | None = None,
    new_token: Callable[[], str] = random_token,
) -> Outcome:
    """Run one pass. `send` returns `(status_code, body)`, or None if no reply came.

    It may add the headers as a third item. With a Snapshot, `now`,
    `memory` and `settings` replace its own where they are given.
    """
    steps = exchanges(
        _snapshot(objects, now, memory, settings, operator), planner=planner, new_token=new_token
    )
    reply: Reply = None
    while not isinstance(step := _advance(steps, reply), Outcome):
        reply = send(step)
    return step


async def reconcile_async(
    objects: Objects,
    *,
    send: Callable[[Request], Awaitable[Reply]],
    now: datetime | None = None,
    memory: Memory | None = None,
    settings: Settings | None = None,
    planner: Planner = plan,
    operator: Operator | None = None,
    new_token: Callable[[], str] = random_token,
) -> Outcome:
    """`reconcile`, with a `send` that is awaited. It works under any event loop."""
    steps = exchanges(
        _snapshot(objects, now, memory, settings, operator), planner=planner, new_token=new_token
    )
    reply: Reply = None
    while not isinstance(step := _advance(steps, reply), Outcome):
        reply = await send(step)
    return step


def _advance(steps: Generator[Request, Reply, Outcome], reply: Reply) -> Request | Outcome:
    try:
        return steps.send(reply)
    except StopIteration as stop:
        outcome: Outcome = stop.value
        return outcome
