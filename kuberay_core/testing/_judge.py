"""One history under the invariants: faults first, then calm, in which the world must settle."""

import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

import attrs

from .. import wire
from ..engine.wording import duration
from ..model import FrozenMap
from ..sim import Effect, Scenario, World
from ..sim import events as e
from ..sim._kernel.values import MisuseError
from ._invariant import DeliberateWait, Due, Invariant, Step
from ._suite import Suite

PATIENCE = timedelta(minutes=10)  # from the last event to a settled world
LONGEST_DELAY = timedelta(hours=2)  # of a grace period or a spec's own, that is waited out beyond that
QUIET_SPELL = timedelta(seconds=45)
_MOST_STEPS_AT_ONCE = 1500  # in one such spell, before a loop is taken to be endless
_PAUSE = timedelta(seconds=1)
_SLIGHT_LAG = timedelta(seconds=0.1)
# Any other event, a user's too, may leave the controller with a good reason to be slow.
_NO_HINDRANCE = frozenset(
    {
        *(e.Apply, e.Edit, e.Scale, e.Autoscale, e.SetImage, e.Suspend, e.Resume, e.Remove, e.Recreate),
        *(e.DeleteOwned, e.LoseNode, e.RestoreNodes, e.PinPod, e.EvictPod, e.FailPod, e.FailContainer),
        *(e.FailSubmitter, e.FailJob, e.ForgetJobs, e.RestartController, e.Heal),
    }
)


class Violation(Exception):
    def __init__(self, invariant: str, message: str, at: datetime) -> None:
        super().__init__(invariant, str(message), at)
        self.invariant, self.message, self.at = invariant, str(message), at


def worst_lag(scenario: Scenario) -> timedelta:
    lags = [event.by for _, event in scenario.events if isinstance(event, e.LagCache)]
    return max([scenario.environment.cache_lag, *lags])


def is_refusal(effect: Effect) -> bool:
    return effect.code >= 400 and effect.actor == "controller" and effect.code not in (404, 409)


def _hinders(effect: Effect) -> bool:
    """What goes as soon as it is made may never show in the cache, and is awaited for a while."""
    if effect.after is None and effect.before and effect.actor != "controller":
        return effect.at - datetime.fromisoformat(effect.before["metadata"]["creationTimestamp"]) < 2 * _PAUSE
    return is_refusal(effect)


class Judge:
    """`applied` counts, for each invariant, the cases in which its precondition held."""

    def __init__(
        self,
        invariants: Sequence[Invariant],
        lag: timedelta,
        applied: Counter[str],
        suites: Mapping[str, Suite] = FrozenMap(),
        waits: Sequence[DeliberateWait] = (),
    ) -> None:
        self._invariants, self.applied, self._suites, self._waits = invariants, applied, suites, waits
        self.effects: list[Effect] = []
        self._events: list[e.Event] = []
        self._unhindered = False
        self._due: dict[tuple[str, str, timedelta, str], datetime] = {}  # since when each has been
        self._late: Violation | None = None  # told at the end, since a wedge is first of all late
        self._rested_after = -1  # so many effects
        self._allow(lag)

    def _allow(self, lag: timedelta) -> None:
        self._invariants = [inv for inv in self._invariants if inv.lag_under is None or lag < inv.lag_under]
        self._always, self._settled, self._resting = (
            [inv for inv in self._invariants if inv.when == when] for when in ("always", "settled", "resting")
        )

    def _step(self, before: World, after: World, effects: Sequence[Effect] = ()) -> Step:
        known = self.effects, self._suites, self._waits, self._events, self._unhindered
        return Step(before, after, tuple(effects), *known)

    def first_violation(self, step: Step, *, settled: bool = False) -> Violation | None:
        for invariant in self._settled if settled else self._always:
            for verdict in invariant.judge(step):
                self.applied[invariant.name] += 1
                if verdict:
                    return Violation(invariant.name, verdict, step.after.now)
        return None

    def begin(self, world: World) -> None:
        """Of a timed history."""
        self.effects += world.effects
        self._unhindered = world.environment.cache_lag <= _SLIGHT_LAG

    def apply(self, world: World, event: e.Event) -> World:
        """No planner runs in this, so whatever it raises is the caller's."""
        after = world.apply(event)
        self._events.append(event)
        self._unhindered &= type(event) in _NO_HINDRANCE
        if isinstance(event, e.LagCache):
            self._allow(event.by)
        return self._judged(world, after)

    def move(self, world: World, change: Callable[[World], World]) -> World:
        try:
            after = change(world)
        except Exception as error:  # the planner is the user's, and may raise anything
            if isinstance(error, MisuseError) or not _in_the_controller(error):
                raise
            raise _raised(error, world.next_time or world.now) from error
        return self._judged(world, after)

    def _judged(self, before: World, after: World) -> World:
        self.effects += after.effects
        self._unhindered = self._unhindered and not any(map(_hinders, after.effects))
        if violation := self.first_violation(self._step(before, after, after.effects)):
            raise violation
        return after

    def run(self, world: World, until: datetime) -> World:
        since, steps = world.now, 0
        while (due := world.next_time) is not None and due <= until:
            self._rest(world, due)
            world, steps = self.move(world, World.step), steps + 1
            if world.now - since > QUIET_SPELL:
                since, steps = world.now, 0
            elif steps > _MOST_STEPS_AT_ONCE + 20 * len(world.objects):
                recent = self._step(world, world, self.effects[-50:]).writes
                loop = ", ".join(
                    dict.fromkeys(f"{w.verb} {w.target.kind}" for w in recent if w.verb != "event")
                )
                raise Violation(
                    "settled-world-is-silent",
                    f"the controller loops without end: {loop or 'requeue'}",
                    world.now,
                )
        self._rest(world, until)
        return world.at(max(world.now, until))

    def _rest(self, world: World, until: datetime) -> None:
        """Nothing happens from now until then. What is due is worked out anew only after a change."""
        if self._late or not self._unhindered or until - world.now < _PAUSE:
            return
        if self._rested_after != len(self.effects):
            self._rested_after = len(self.effects)
            self._due = {key: self._due.get(key, world.now) for key in self._due_in(world)}
        for key, since in list(self._due.items()):
            name, text, within, _ = key
            if since + within < until:
                if key in self._due_in(world.at(max(since + within, world.now))):
                    self._late = Violation(name, f"{text}, after {duration(within)}", since + within)
                    return
                del self._due[key]

    def _due_in(self, world: World) -> list[tuple[str, str, timedelta, str]]:
        step, found = self._step(world, world), []
        for invariant in self._resting:
            for verdict in invariant.judge(step):
                self.applied[invariant.name] += 1
                if verdict:
                    due = verdict if isinstance(verdict, Due) else Due(verdict)
                    found.append((invariant.name, str(due), due.within, due.after))
        return found

    def settle(self, world: World) -> World:
        """Look for a quiet spell that ends well, and that one more pass over each root leaves so."""
        deadline, extended = world.now + PATIENCE, False
        while self._settled or (self._unhindered and self._due and world.now < deadline):
            start, mark = world, len(self.effects)
            world = self.run(world, world.now + QUIET_SPELL)
            spell = Step(start, world, tuple(self.effects[mark:]))
            if world.now >= deadline and not extended:
                ends = *_ends_of_grace(world), *self._ends_of_delays(world, bool(spell.writes))
                deadline, extended = min(max([deadline, *ends]), deadline + LONGEST_DELAY + PATIENCE), True
            last_chance = world.now >= deadline
            busy = not all(task.routine for _, task in world.tasks)
            if last_chance or not (busy or spell.writes):
                violation = self.verdict(spell)
                if violation is None:
                    world = self.run(world.resync(), world.now + timedelta(seconds=1))
                    spell = Step(start, world, tuple(self.effects[mark:]))
                    violation = self.verdict(spell) if spell.writes else None
                if violation is None and self._settled:
                    break
                if violation and last_chance:
                    raise violation
        if self._late:
            raise self._late
        return world

    def _ends_of_delays(self, world: World, wrote: bool) -> Iterator[datetime]:
        """Of those that a spec asks for, such as a TTL. A write may show that one has just ended."""
        delays = [timedelta(0)] * wrote
        for kind, suite in self._suites.items():
            for root in world.objects.of_kind(kind):
                found = suite.shortfalls(world, root) if suite.shortfalls else ()
                delays += [due.within for due in found if isinstance(due, Due) and is_waited_out(due)]
        return (world.now + delay + 2 * QUIET_SPELL for delay in delays)

    def verdict(self, spell: Step) -> Violation | None:
        known = self._step(spell.before, spell.after, spell.effects)
        try:
            return self.first_violation(
                attrs.evolve(known, history=self.effects or spell.history), settled=True
            )
        except Exception as error:  # from the user's pod-set function, or an invariant of theirs
            raise _raised(error, spell.after.now) from error

    def play(self, scenario: Scenario, world: World) -> None:
        """Raises the first `Violation`."""
        self.begin(world)
        for at, event in with_calm(scenario):
            world = self.apply(self.run(world, scenario.start + at), event)
        self.settle(world)


def with_calm(scenario: Scenario) -> tuple[tuple[timedelta, e.Event], ...]:
    """The scenario's events, ending in `Heal` once the last has had time to strike."""
    if scenario.events and isinstance(scenario.events[-1][1], e.Heal):
        return scenario.events
    last = scenario.events[-1][0] if scenario.events else timedelta(0)
    return (*scenario.events, (last + QUIET_SPELL, e.Heal()))


def is_waited_out(shortfall: str) -> bool:
    return not isinstance(shortfall, Due) or shortfall.within <= LONGEST_DELAY + QUIET_SPELL


def _ends_of_grace(world: World) -> Iterator[datetime]:
    """A controller may rightly wait for a pod until its grace period has ended and it counts as stuck."""
    ends = filter(None, (pod["metadata"].get("deletionTimestamp") for pod in world.objects.of_kind("Pod")))
    return (datetime.fromisoformat(end) + PATIENCE / 2 for end in ends)


def _in_the_controller(error: Exception) -> bool:
    """As opposed to an actor or an event of the caller's."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.startswith(wire.__name__) for module in modules)


def _raised(error: Exception, at: datetime) -> Violation:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = f"{type(error).__name__} in {frame.name}, line {frame.lineno}: {error}"
    return Violation("planner-does-not-raise", message, at)
