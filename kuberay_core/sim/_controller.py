"""The controller under test, which is the `Loop` that `run` drives, and the faults that it can meet."""

from collections.abc import Iterator
from datetime import timedelta

import attrs

from ..model import Ref, Snapshot
from ..model._plan import evolved_snapshot
from ..wire import Election, Pacing
from ..wire._loop import election, inputs
from ..wire._loop.lease import Lease
from . import events
from ._connection import means
from ._driver import (
    WHO,
    Contest,
    ControllerState,
    Deliver,
    Driver,
    Reconcile,
    Stream,
    Streams,
    new_loop,
    whole,
)
from ._kernel.actor import ANY_KIND, Actor
from ._kernel.context import Context, put_in_force
from ._kernel.typed import LONGEST_LENGTH, refuse
from ._kernel.values import Effect

__all__ = ["CONTROLLER", "Deliver", "resync", "snapshot"]

_FIRST, _SECOND = (Election(namespace="default", identity=name) for name in ("first", "second"))
_SILENCE = timedelta(seconds=26)  # by then the loop has given the connection up


def snapshot(sim: Context) -> Snapshot:
    step = sim.working(Driver).step
    return evolved_snapshot(step.cache, now=sim.now + step.skew)


def resync(sim: Context) -> None:
    for root in snapshot(sim).objects.roots():
        sim.later(Reconcile(root))


def _observe(sim: Context, change: Effect) -> None:
    driver = sim.working(Driver)
    if change.target.kind in driver.step.setup.watched:
        with driver:
            driver.observe(change)


# Faults of requests, of the process and of its clock


def _restart(sim: Context, _: events.RestartController) -> bool:
    with sim.working(Driver) as driver:
        driver.restart()
    return True


def _shift_clock(sim: Context, event: events.ShiftClock) -> bool:
    skew = snapshot(sim).now - sim.now + event.by
    if abs(skew) > LONGEST_LENGTH:
        refuse("by", "the clock may be off by 68 years at most")
    _set_skew(sim, skew)
    return True


def _set_clock_right(sim: Context, _: events.Heal) -> bool:
    _set_skew(sim, timedelta(0))
    return False  # other actors heal too


def _set_skew(sim: Context, skew: timedelta) -> None:
    sim.rouse_all()
    with sim.working(Driver) as driver:
        driver.adjust(skew=skew)


# Faults of watches


def _watches(driver: Driver, kind: str) -> Iterator[tuple[Ref, Stream]]:
    """Those that are open and sound. Each first catches up, so that one fault does not lengthen another."""
    for scope in sorted(driver.streams.of) if driver.is_awake(False) else ():
        if not scope.name and means(driver.sim, kind, scope.kind):
            driver.deliver(scope.kind, everything=True)
            if not (stream := driver.streams.of[scope]).silent:
                yield scope, stream


def _expire(sim: Context, event: events.ExpireWatch | events.BreakList) -> bool:
    with sim.working(Driver) as driver:
        found = list(_watches(driver, event.kind))
        if found and isinstance(event, events.BreakList):
            sim.begin_fault(event)
        for _, stream in found:
            driver.send_lines(stream, [{"type": "ERROR", "object": {"kind": "Status", "code": 410}}])
    return bool(found)


def _renew(driver: Driver, scope: Ref, stream: Stream) -> None:
    """The server ends a watch in good order."""
    bookmark = {"metadata": {"resourceVersion": str(driver.sim.serial)}}
    driver.send_lines(stream, [{"type": "BOOKMARK", "object": bookmark}])
    driver.streams = Streams(driver.streams.of.remove(scope))
    inputs.replied(driver.step, stream.ticket, (200, None))
    driver.take(driver.step)


def _throttle(sim: Context, event: events.ThrottleWatch) -> bool:
    with sim.working(Driver) as driver:
        found = list(_watches(driver, event.kind))
        sim.begin_fault(event, event.lasting)
        for scope, stream in found:
            _renew(driver, scope, stream)
    return True


def _silence(sim: Context, event: events.SilenceWatch) -> bool:
    """The watch that falls silent is opened with the time limit that every real one has."""
    with sim.working(Driver) as driver:
        found, setup = list(_watches(driver, event.kind)), driver.step.setup
        limited = attrs.evolve(setup, pacing=attrs.evolve(setup.pacing, watch_timeout=Pacing().watch_timeout))
        for scope, stream in found:
            driver.step.setup = limited
            _renew(driver, scope, stream)
            driver.step.setup = setup
            if renewed := driver.streams.of.get(scope):
                driver.streams = Streams(driver.streams.of.insert(scope, renewed._replace(silent=True)))
    if found:
        sim.begin_fault(event, _SILENCE)
    return bool(found)


# Two instances. Until one of these faults there is no Lease, since renewing it would never let a world rest.


def _contest(sim: Context, event: events.LoseLease | events.PauseController) -> bool:
    with sim.working(Driver) as driver:
        if driver.contest:
            return False
        list(_watches(driver, ""))
        driver.contest = Contest(new_loop(sim, election=_SECOND), paused=False)
        driver.adjust(skew=driver.step.skew)
        driver.step.lease = Lease(_FIRST, until=sim.now + _SILENCE)
        driver.start(driver.step)
        driver.start(driver.rival())
        driver.contest = driver.contest._replace(paused=isinstance(event, events.PauseController))
        sim.begin_fault(event, event.lasting)
    return True


def _settle_contest(sim: Context) -> None:
    """The first instance acts on all that it believes. Then whichever leads goes on alone."""
    contest = sim.working(Driver).contest
    if not contest or sim.fault(events.LoseLease) or sim.fault(events.PauseController):
        return
    with sim.working(Driver) as driver:
        driver.contest = contest._replace(paused=False)
        for root in contest.rival.cache.objects.roots():
            driver.run(root, only_rival=True)
        driver.tick()
        if not driver.step.working:
            sim.note(WHO, "takes the Lease again, and lists afresh")
            driver.restart()
            return
        driver.step.lease = driver.contest = None
        driver.step.close(election.LEASE)
        driver.step.close(election.TERM)
        for kind in driver.feeds:
            sim.later(Deliver(whole(kind)), timedelta(0))
    if contest.paused and not contest.overtaken:  # its timers have rung meanwhile
        resync(sim)


CONTROLLER = Actor(
    WHO,
    ControllerState(),
    wakes_on={ANY_KIND: _observe},
    handles={
        events.LagCache: put_in_force,
        events.RefuseRequests: put_in_force,
        events.CutDashboard: put_in_force,
        events.LoseReply: put_in_force,
        events.CrashController: put_in_force,
        events.RestartController: _restart,
        events.ShiftClock: _shift_clock,
        events.Heal: _set_clock_right,
        events.ExpireWatch: _expire,
        events.BreakList: _expire,
        events.ThrottleWatch: _throttle,
        events.SilenceWatch: _silence,
        events.LoseLease: _contest,
        events.PauseController: _contest,
    },
    recovers=_settle_contest,
)
