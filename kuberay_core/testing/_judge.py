"""One history under the invariants: faults first, then calm, in which the world must settle."""

import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta

import attrs

from ..model import FrozenMap
from ..sim import Effect, Scenario, World, events
from ..sim._kernel.values import MisuseError
from ._invariant import Invariant, Step
from ._suite import Suite

PATIENCE = timedelta(minutes=10)  # from the last event to a settled world
_QUIET_SPELL = timedelta(seconds=45)
_MOST_STEPS_AT_ONCE = 1500  # in one such spell, before a loop is taken to be endless


class Violation(Exception):
    def __init__(self, invariant: str, message: str, at: datetime) -> None:
        super().__init__(invariant, message, at)
        self.invariant, self.message, self.at = invariant, message, at


def worst_lag(scenario: Scenario) -> timedelta:
    lags = [event.by for _, event in scenario.events if isinstance(event, events.LagCache)]
    return max([scenario.environment.cache_lag, *lags])


class Judge:
    """`applied` counts, for each invariant, the cases in which its precondition held."""

    def __init__(
        self,
        invariants: Sequence[Invariant],
        lag: timedelta,
        applied: Counter[str],
        suites: Mapping[str, Suite] = FrozenMap(),
    ) -> None:
        assumed = [inv for inv in invariants if inv.lag_under is None or lag < inv.lag_under]
        self._always = [inv for inv in assumed if inv.when == "always"]
        self._settled = [inv for inv in assumed if inv.when == "settled"]
        self.applied, self._suites = applied, suites
        self.effects: list[Effect] = []

    def first_violation(self, step: Step, *, settled: bool = False) -> Violation | None:
        for invariant in self._settled if settled else self._always:
            for verdict in invariant.judge(step):
                self.applied[invariant.name] += 1
                if verdict:
                    return Violation(invariant.name, verdict, step.after.now)
        return None

    def move(self, world: World, change: Callable[[World], World]) -> World:
        try:
            after = change(world)
        except MisuseError:
            raise
        except Exception as error:  # the planner is the user's, and may raise anything
            raise _raised(error, world.now) from error
        self.effects += after.effects
        if violation := self.first_violation(Step(world, after, after.effects, self.effects, self._suites)):
            raise violation
        return after

    def run(self, world: World, until: datetime) -> World:
        since, steps = world.now, 0
        while (due := world.next_time) is not None and due <= until:
            world, steps = self.move(world, World.step), steps + 1
            if world.now - since > _QUIET_SPELL:
                since, steps = world.now, 0
            elif steps > _MOST_STEPS_AT_ONCE + 20 * len(world.objects):
                recent = Step(world, world, tuple(self.effects[-50:]))
                loop = ", ".join(
                    dict.fromkeys(f"{e.verb} {e.target.kind}" for e in recent.writes if e.verb != "event")
                )
                raise Violation(
                    "settled-world-is-silent",
                    f"the controller loops without end: {loop or 'requeue'}",
                    world.now,
                )
        return world.at(max(world.now, until))

    def settle(self, world: World) -> None:
        """Look for a quiet spell that ends well, and that one more pass over each root leaves so."""
        deadline = world.now + PATIENCE
        while self._settled:
            start, mark = world, len(self.effects)
            world = self.run(world, world.now + _QUIET_SPELL)
            last_chance = world.now >= deadline
            busy = not all(task.routine for _, task in world.tasks)
            if last_chance or not (busy or Step(start, world, tuple(self.effects[mark:])).writes):
                violation = self.verdict(Step(start, world, tuple(self.effects[mark:])))
                if violation is None:
                    world = self.run(world.resync(), world.now + timedelta(seconds=1))
                    spell = Step(start, world, tuple(self.effects[mark:]))
                    violation = self.verdict(spell) if spell.writes else None
                if violation is None:
                    return
                if last_chance:
                    raise violation

    def verdict(self, spell: Step) -> Violation | None:
        try:
            return self.first_violation(
                attrs.evolve(spell, history=self.effects, suites=self._suites), settled=True
            )
        except Exception as error:  # from the user's pod-set function, or an invariant of theirs
            raise _raised(error, spell.after.now) from error

    def play(self, scenario: Scenario, world: World) -> None:
        """Raises the first `Violation`."""
        self.effects += world.effects
        for at, event in with_calm(scenario):
            world = self.run(world, scenario.start + at)
            world = self.move(world, lambda before: before.apply(event))  # noqa: B023 (called at once)
        self.settle(world)


def with_calm(scenario: Scenario) -> tuple[tuple[timedelta, events.Event], ...]:
    """The scenario's events, ending in `Heal` once the last has had time to strike."""
    if scenario.events and isinstance(scenario.events[-1][1], events.Heal):
        return scenario.events
    last = scenario.events[-1][0] if scenario.events else timedelta(0)
    return (*scenario.events, (last + _QUIET_SPELL, events.Heal()))


def _raised(error: Exception, at: datetime) -> Violation:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = f"{type(error).__name__} in {frame.name}, line {frame.lineno}: {error}"
    return Violation("planner-does-not-raise", message, at)
