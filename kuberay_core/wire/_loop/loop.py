"""The loop's public face. Each input makes one `Step`."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

import attrs

from ...engine.operator import Operator
from ...model import InputError, Planner, Problem, Ref, Settings, Snapshot
from ...model._evolve import maker
from ...model._requests import Reply
from ...ray.defaults import KUBERAY, load, plan
from .._requests import random_token
from . import election, inputs, passes
from .lease import Election, Lease
from .messages import Output, Ticket
from .queue import Cause, Place
from .setup import Pacing, Setup
from .step import State, Step

Turned: TypeAlias = tuple["Loop", list[Output]]


@attrs.frozen(repr=False)
class Loop:
    """A controller with no I/O. Each input returns the next loop, and what the driver is to do and know.

    `now` comes from a clock that never jumps. Plans use the API server's time, which the loop reads from
    the `Date` header of the replies that you pass on.
    """

    _state: State

    @classmethod
    def of(
        cls,
        operator: Operator = KUBERAY,
        settings: Settings | None = None,
        *,
        namespaces: Iterable[str] = (),
        election: Election | None = None,
        dry_run: bool = False,
        pacing: Pacing | None = None,
        planner: Planner = plan,
        new_token: Callable[[], str] = random_token,
    ) -> "Loop":
        """With no `namespaces` it watches all. A dry run plans, but takes no Lease and never writes."""
        if isinstance(namespaces, str) or not all(names := sorted(set(namespaces))):
            raise InputError('namespaces: expected a list of names, as in namespaces=["ml"]')
        setup = Setup(
            operator=operator,
            settings=settings or Settings(),
            planner=planner,
            new_token=new_token,
            namespaces=tuple(names),
            pacing=pacing or Pacing(),
            dry_run=dry_run,
        )
        cache = load([], now=datetime.fromtimestamp(0, UTC), settings=settings, operator=operator)
        return cls(State(setup, cache, Lease(election) if election and not dry_run else None))

    def __repr__(self) -> str:
        state = self._state
        return f"<Loop of {len(state.cache.objects)} objects, with {len(state.passes)} passes under way>"

    # Inputs

    def start(self, now: datetime) -> Turned:
        if not isinstance(now, datetime) or now.utcoffset() is None:
            raise InputError("now: expected a datetime with a time zone, such as datetime.now(UTC)")
        if self._state.tickets.of or self._state.stopping:
            raise InputError("this loop has been started already")
        election.begin(step := Step(self._state, now))
        return _end(step)

    def tick(self, now: datetime) -> Turned:
        """Do the first thing that is due, if any is. Call it whenever `deadline` has come."""
        inputs.tick(step := Step(self._state, now))
        return _end(step)

    def replied(self, ticket: Ticket, reply: Reply, now: datetime) -> Turned:
        """A request has ended: with `(status_code, body, headers)`, or with None if no whole reply came."""
        inputs.replied(step := Step(self._state, now), ticket, reply)
        return _end(step)

    def opened(self, ticket: Ticket, headers: Any, now: datetime) -> Turned:
        """A stream has begun, with the status 200."""
        inputs.opened(step := Step(self._state, now), ticket, headers)
        return _end(step)

    def streamed(self, ticket: Ticket, events: Iterable[object], now: datetime) -> Turned:
        """Lines of a stream have come, each parsed as JSON."""
        inputs.streamed(step := Step(self._state, now), ticket, events)
        return _end(step)

    def wake(self, root: Ref, at: datetime) -> "Loop":
        """Plan a root no later than this, for a reason that only you know."""
        state = self._state
        if root.kind not in state.setup.needs or state.cache.objects.peek(root) is None:
            return self
        return Loop(state._replace(queue=state.queue.woken(root, at, Cause.CALLER)))

    def stop(self, now: datetime) -> Turned:
        """Start nothing more, wait for the writes in flight, and give up the Lease. Go on until `stopped`."""
        election.check_term(step := Step(self._state, now))
        election.stop(step)
        return _end(step)

    # What it knows

    @property
    def deadline(self) -> datetime | None:
        """When to call `tick`, which may be in the past. None: only a reply can move it on."""
        return passes.deadline(self._state)

    @property
    def cache(self) -> Snapshot:
        """The objects, and the memory. Its `now` means nothing."""
        return self._state.cache

    @property
    def skew(self) -> timedelta:
        """What to add to your clock to get the API server's."""
        return self._state.skew

    @property
    def leading(self) -> bool:
        return self._state.working

    @property
    def stopped(self) -> bool:
        return self._state.stopping and not self._state.tickets.of

    @property
    def problems(self) -> list[Problem]:
        """Why a kind is not being watched, or the Lease cannot be had."""
        state = self._state
        parts = [state.lease, *(watcher for _, watcher in sorted(state.watchers.items()))]
        return [part.problem for part in parts if part and part.problem]

    @property
    def ready(self) -> bool:
        """Whether it stands by in good order, or has every kind that not only a feature needs."""
        state = self._state
        if not state.working or state.stopping:
            return bool(state.lease and state.lease.record and not (state.lease.problem or state.stopping))
        needed = (state.watchers[feed] for feed in state.setup.feeds if feed.kind in state.setup.required)
        return all(watcher.listed and not watcher.problem for watcher in needed)

    @property
    def running(self) -> list[Ref]:
        """The roots whose pass is under way."""
        return sorted(self._state.passes)

    def backlog(self, now: datetime) -> list[Ref]:
        """The roots whose time has come, and which wait for room or for a list."""
        waiting = (Place.DUE, Place.HELD)
        return sorted(
            root for root, e in self._state.queue.entries.items() if e.place in waiting and e.due <= now
        )


_loop = maker(Loop)


def loop_of(step: Step) -> Loop:
    return _loop(step.state())


def _end(step: Step) -> Turned:
    if step.stopping:
        election.wind_down(step)
    return loop_of(step), step.outputs
