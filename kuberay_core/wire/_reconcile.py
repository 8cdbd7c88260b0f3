"""One whole pass, for a caller who has a loop already."""

from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeAlias

import attrs

from ..engine.operator import Operator
from ..model import (
    InputError,
    Memory,
    Planner,
    Settings,
    Snapshot,
)
from ..model._requests import Reply, Request
from ..ray.defaults import KUBERAY, bound, load, plan
from ._pass import Outcome, Pass
from ._requests import random_token

Objects: TypeAlias = Snapshot | Iterable[Mapping[str, Any]]


def exchanges(
    snapshot: Snapshot, *, planner: Planner = plan, new_token: Callable[[], str] = random_token
) -> Generator[Request, Reply, Outcome]:
    """A pass as a generator: it yields each request, is sent its reply, and returns the outcome."""
    state = Pass.over(bound(snapshot))
    while (state := state.advanced(planner, new_token)).request is not None:
        state = state.answered((yield state.request))
    return state.outcome()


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
