"""The controller under test, built from the same parts of `wire` as a real one, and its lagging watches."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import attrs
from rpds import Queue

from ..model import (
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    FrozenMap,
    MarkFailed,
    Patch,
    Plan,
    Ref,
    Requeue,
    Snapshot,
    WriteStatus,
)
from ..model._actions import target_of
from ..ray.defaults import load
from ..ray.defaults import plan as _own_planner
from ..wire import Outcome, Reply, apply_event, exchanges
from . import events
from ._connection import Connection, means
from ._kernel.actor import ANY_KIND, Actor
from ._kernel.context import Context
from ._kernel.selectors import selects
from ._kernel.typed import LONGEST_LENGTH, refuse
from ._kernel.values import Effect, MisuseError, Task, Verb
from .trees import EMPTY, Tree, ref_of

WHO = "controller"
_NOT_A_PLAN = (
    "planner: expected a function that returns a Plan, not {}. Pass a pod-set function as pod_sets= (or "
    "--pod-sets); to change a plan's actions, return attrs.evolve(plan(snapshot), actions=...)"
)
_VERBS = {
    CreatePod: Verb.CREATE,
    Create: Verb.CREATE,
    DeletePod: Verb.DELETE,
    Delete: Verb.DELETE,
    Patch: Verb.UPDATE,
    WriteStatus: Verb.STATUS,
    MarkFailed: Verb.STATUS,
    CallRay: Verb.CALL,
}


@attrs.frozen
class Feed:
    """The changes to one kind that are on their way to the cache, each with the time when it arrives."""

    queue: "Queue[tuple[datetime, Effect]]"

    def __iter__(self) -> Iterator[tuple[datetime, Effect]]:
        return iter(self.queue)

    def __reduce__(self) -> tuple[Any, ...]:
        return _feed_of, (list(self.queue),)


def _feed_of(entries: list[tuple[datetime, Effect]]) -> Feed:
    return Feed(Queue(entries))


class ControllerState(NamedTuple):
    cache: Snapshot | None = None  # with its memory; None until it has started
    feeds: FrozenMap[str, Feed] = FrozenMap()
    clock_offset: timedelta = timedelta(0)


def _cache(sim: Context) -> Snapshot:
    cache = sim.state(CONTROLLER).cache
    return cache or load((), now=sim.now, settings=sim.rules.settings, operator=sim.rules.operator)


def snapshot(sim: Context) -> Snapshot:
    return attrs.evolve(_cache(sim), now=sim.now + sim.state(CONTROLLER).clock_offset)


def _keep(sim: Context, cache: Snapshot) -> None:
    _, feeds, offset = sim.state(CONTROLLER)
    sim.set_state(CONTROLLER, ControllerState(cache, feeds, offset))


# Watching


def _watched(sim: Context, obj: Tree | None) -> bool:
    kind = obj and sim.rules.wiring.routes.kinds.get(ref_of(obj).kind)
    if not obj or not kind:
        return False
    return not kind.selector or selects(kind.selector, obj["metadata"].get("labels", EMPTY))


def _observe(sim: Context, change: Effect) -> None:
    """Changes to one kind arrive in order."""
    if not (_watched(sim, change.after) or _watched(sim, change.before)):
        return
    kind, feeds = change.target.kind, sim.state(CONTROLLER).feeds
    fault = sim.fault(events.LagCache, lambda lag: means(sim, lag.kind, kind)) if sim.faults else None
    lag = fault.by if fault else sim.environment.cache_lag
    if kind in feeds or lag:
        if kind not in feeds:
            sim.later(Deliver(Ref(kind, "", "")), lag)
        _set_feed(
            sim, kind, (feeds[kind].queue if kind in feeds else Queue()).enqueue((sim.now + lag, change))
        )
    else:
        _absorb(sim, change)


def _set_feed(sim: Context, kind: str, queue: "Queue[tuple[datetime, Effect]]") -> None:
    state = sim.state(CONTROLLER)
    feeds = {**state.feeds, kind: Feed(queue)}
    if not len(queue):
        del feeds[kind]
    sim.set_state(CONTROLLER, state._replace(feeds=FrozenMap(feeds)))


class Deliver(Task):
    """The cache gets the oldest change of one kind, and any others that are as late."""

    def run(self, sim: Context) -> None:
        queue = sim.state(CONTROLLER).feeds[self.target.kind].queue
        latest = None
        for due, change in queue:
            latest = latest or due
            if due > latest:
                sim.later(self, due - sim.now)
                break
            _absorb(sim, change)
            queue = queue.dequeue()  # type: ignore[call-arg]  # its stub is wrong
        _set_feed(sim, self.target.kind, queue)


def _absorb(sim: Context, change: Effect) -> None:
    """To a watch, an object that leaves its selector is deleted."""
    present = _watched(sim, change.after)
    obj = change.after if present else change.before
    assert obj is not None
    cache, roots = apply_event(_cache(sim), "MODIFIED" if present else "DELETED", obj)
    _keep(sim, cache)
    for root in roots:
        sim.later(Reconcile(root))


def resync(sim: Context) -> None:
    for root in _cache(sim).objects.roots():
        sim.later(Reconcile(root))


def _restart(sim: Context, _: object = None) -> bool:
    sim.announce()  # the fresh list shows these changes, so they must not arrive after it
    listed = sorted((obj for obj in sim.objects if _watched(sim, obj)), key=ref_of)
    cache = load(listed, now=sim.now, settings=sim.rules.settings, operator=sim.rules.operator)
    sim.set_state(CONTROLLER, ControllerState(cache, clock_offset=sim.state(CONTROLLER).clock_offset))
    for task in sim.tasks():
        if isinstance(task, Reconcile | Deliver):
            sim.cancel(task)
    resync(sim)
    return True


# Passes


class Reconcile(Task):
    routine = True

    def run(self, sim: Context) -> None:
        if _cache(sim).objects.peek(self.target) is not None:
            _Pass(sim, self.target).run()


class _Pass:
    """One that changes nothing and gives only a poll is parked. A user's planner may read the clock."""

    def __init__(self, sim: Context, root: Ref) -> None:
        self.sim, self.root, self.offset = sim, root, sim.state(CONTROLLER).clock_offset
        self.reasons: dict[tuple[Verb | None, Ref], list[str]] = {}
        self.connection = Connection(sim, WHO, root, self._reason)

    def run(self) -> None:
        sim, cache = self.sim, _cache(self.sim)
        outcome = self._drive(attrs.evolve(cache, now=sim.now + self.offset, focus=(self.root,)))
        if outcome is None:
            sim.note(WHO, "crashes, and lists afresh")
            _restart(sim)
            return
        if outcome.memory is not cache.memory:
            _keep(sim, attrs.evolve(_cache(sim), memory=outcome.memory))
        elif sim.rules.planner is _own_planner and self.connection.topics is not None:
            match outcome.plan.actions:
                case [Requeue(poll=True) as poll]:
                    sim.park(Reconcile(self.root), poll.after, self.connection.topics, poll.deadline)
                    return
        for root, after in outcome.requeues.items():  # a timer does not follow the wall clock
            sim.later(Reconcile(root), after)

    def _drive(self, snapshot: Snapshot) -> Outcome | None:
        sim, connection = self.sim, self.connection
        steps = exchanges(snapshot, planner=self._plan, new_token=lambda: sim.digest(sim.serial))
        reply: Reply = None
        while True:
            try:
                request = steps.send(reply)
            except StopIteration as stop:
                outcome: Outcome = stop.value
                return outcome
            reply = connection.send(request)
            if sim.faults and sim.spend(
                events.CrashController, lambda crash: 0 < crash.after == connection.writes
            ):
                return None

    def _plan(self, snapshot: Snapshot) -> Plan:
        """The plan's words are kept for the trace. Only its actions have any effect."""
        sim, together = self.sim, self.sim.environment.plans_together
        plan = sim.rules.planner(attrs.evolve(snapshot, focus=None) if together else snapshot)
        if not isinstance(plan, Plan):
            raise MisuseError(_NOT_A_PLAN.format(type(plan).__name__))
        if together:
            plan = _part_for(self.root, plan, snapshot)
        for action in plan.actions:
            self.reasons.setdefault((_VERBS.get(type(action)), target_of(action)), []).append(action.reason)
        for wait in plan.waits:
            if wait.until and wait.awaiting in ("delete", "deadline"):
                until = wait.until - self.offset
                sim.effects.append(
                    Effect(sim.now, WHO, Verb.WAIT, wait.target, note=wait.reason, until=until)
                )
        return plan

    def _reason(self, verb: Verb, target: Ref) -> str:
        reasons = self.reasons.get((verb, target))
        return reasons.pop(0) if reasons else ""


def _part_for(root: Ref, plan: Plan, snapshot: Snapshot) -> Plan:
    meta, memory = getattr(snapshot.objects.peek(root), "meta", None), snapshot.memory
    memory = memory.updated(meta.uid, plan.memory.of(meta.uid)) if meta else memory
    return attrs.evolve(
        plan,
        actions=[action for action in plan.actions if action.root == root],
        waits=tuple(wait for wait in plan.waits if wait.root == root),
        memory=attrs.evolve(memory, custom=plan.memory.custom),
    )


# Faults


def _lasting(sim: Context, event: events.LagCache | events.RefuseRequests | events.CutDashboard) -> bool:
    sim.begin_fault(event, event.lasting)
    return True


def _once(sim: Context, event: events.Event) -> bool:
    sim.begin_fault(event)
    return True


def _shift_clock(sim: Context, event: events.ShiftClock) -> bool:
    state = sim.state(CONTROLLER)
    if abs(state.clock_offset + event.by) > LONGEST_LENGTH:
        refuse("by", "the clock may be off by 68 years at most")
    sim.rouse_all()
    sim.set_state(CONTROLLER, state._replace(clock_offset=state.clock_offset + event.by))
    return True


def _set_clock_right(sim: Context, _: events.Heal) -> bool:
    sim.rouse_all()
    sim.set_state(CONTROLLER, sim.state(CONTROLLER)._replace(clock_offset=timedelta(0)))
    return False  # other actors heal too


CONTROLLER = Actor(
    "controller",
    ControllerState(),
    wakes_on={ANY_KIND: _observe},
    handles={
        events.LagCache: _lasting,
        events.RefuseRequests: _lasting,
        events.CutDashboard: _lasting,
        events.LoseReply: _once,
        events.CrashController: _once,
        events.RestartController: _restart,
        events.ShiftClock: _shift_clock,
        events.Heal: _set_clock_right,
    },
)
