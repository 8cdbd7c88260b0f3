"""The one call that checks a planner."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import attrs

from ..engine.operator import Operator
from ..model import FrozenMap, InputError, Planner
from ..ray.defaults import plan
from ..ray.kueue import derive
from ..sim import Actor, Scenario
from ..sim._trace import begin
from ..sim._world import PodSets
from ._explore import Exploration, explore
from ._histories import history
from ._invariants import INVARIANTS, Invariant
from ._judge import Judge, Violation, with_calm, worst_lag
from ._openings import openings
from ._shrink import shrunk
from ._story import Failure, timed_steps, told
from ._worlds import SMALL_WORLDS, SmallWorld

HISTORIES = 300


class CheckFailed(AssertionError):
    """An invariant does not hold. The message is the story."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return self.failure.story


@attrs.frozen(kw_only=True)
class Summary:
    """`applied` is how often each invariant's precondition held: one with 0 has shown nothing."""

    histories: int
    applied: FrozenMap[str, int]
    explorations: tuple[Exploration, ...] = ()


def check(
    planner: Planner = plan,
    *,
    pod_sets: PodSets = derive.pod_sets,
    operator: Operator | None = None,
    actors: Sequence[Actor[Any]] = (),
    histories: int = HISTORIES,
    seed: int = 0,
    invariants: Sequence[Invariant] = INVARIANTS,
    worlds: Sequence[SmallWorld] = SMALL_WORLDS,
    on_progress: Callable[[], object] = lambda: None,
) -> Summary:
    """Run each single fault, then random histories, then small worlds. Raises `CheckFailed`."""
    if histories < 0 or not invariants:
        raise InputError("histories must not be negative, and there must be some invariant to check")
    subject: dict[str, Any] = {
        "planner": planner,
        "pod_sets": pod_sets,
        "operator": operator,
        "actors": actors,
    }
    applied = Counter({invariant.name: 0 for invariant in invariants})
    drawn = (history(random.Random(f"{seed}/{number}").choice) for number in range(histories))
    for scenario in chain(openings(), drawn):
        if (violation := _Trial(scenario, subject, invariants, applied).violation) is not None:
            raise CheckFailed(_smallest(scenario, violation, subject, invariants))
        on_progress()
    explorations = []
    for world in worlds:
        explorations.append(found := explore(world, **subject, invariants=invariants))
        if found.counterexample:
            raise CheckFailed(found.counterexample)
        on_progress()
    return Summary(
        histories=len(openings()) + histories, applied=FrozenMap(applied), explorations=tuple(explorations)
    )


def check_scenario(
    scenario: Scenario,
    planner: Planner = plan,
    *,
    pod_sets: PodSets = derive.pod_sets,
    operator: Operator | None = None,
    actors: Sequence[Actor[Any]] = (),
    invariants: Sequence[Invariant] = INVARIANTS,
) -> Summary:
    """Check one history as it stands, such as a saved one or a drawn one. Raises `CheckFailed`."""
    applied = Counter({invariant.name: 0 for invariant in invariants})
    subject = {"planner": planner, "pod_sets": pod_sets, "operator": operator, "actors": actors}
    trial = _Trial(scenario, subject, invariants, applied)
    if trial.violation is not None:
        raise CheckFailed(trial.failure(trial.violation)) from trial.violation.__cause__
    return Summary(histories=1, applied=FrozenMap(applied))


class _Trial:
    def __init__(
        self,
        scenario: Scenario,
        subject: dict[str, Any],
        invariants: Sequence[Invariant],
        applied: Counter[str],
    ) -> None:
        self.scenario, self.judge = scenario, Judge(invariants, worst_lag(scenario), applied)
        self.violation: Violation | None = None
        try:
            self.judge.play(scenario, begin(scenario, **subject))
        except Violation as violation:
            self.violation = violation

    def failure(self, violation: Violation) -> Failure:
        length = violation.at - self.scenario.start
        happened = attrs.evolve(self.scenario, events=[e for e in self.scenario.events if e[0] <= length])
        description = f"Breaks {violation.invariant}: {violation.message}."
        return Failure(
            invariant=violation.invariant,
            message=violation.message,
            story=told(happened, timed_steps(happened), self.judge.effects, violation),
            scenario=attrs.evolve(
                self.scenario, events=with_calm(self.scenario), until=length, description=description
            ),
        )


def _smallest(
    scenario: Scenario, violation: Violation, subject: dict[str, Any], invariants: Sequence[Invariant]
) -> Failure:
    def still_fails(candidate: Scenario) -> bool:
        found = _Trial(candidate, subject, invariants, Counter()).violation
        return found is not None and found.invariant == violation.invariant

    trial = _Trial(shrunk(scenario, still_fails), subject, invariants, Counter())
    if trial.violation is None:
        story = f"Broken: {violation.invariant}\n\nOnce, {violation.message}. The same history then passed, "
        story += "so the planner is not a pure function of its snapshot."
        return Failure(
            invariant=violation.invariant, message=violation.message, story=story, scenario=scenario
        )
    return trial.failure(trial.violation)
