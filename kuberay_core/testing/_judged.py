"""A world that is moved by hand, and judged at each of its own steps."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import attrs

from ..engine.operator import Operator
from ..model import FrozenMap, InputError, Planner
from ..ray.defaults import plan
from ..ray.kueue import derive
from ..sim import Actor, Scenario, World
from ..sim._scenario import operator_for
from ..sim._trace import begin
from ..sim._world import PodSets
from ..sim.events import Event, Heal
from ._histories import ENVIRONMENT, SETTINGS
from ._invariant import DeliberateWait, Invariant
from ._judge import QUIET_SPELL, Violation
from ._story import CheckFailed
from ._subject import Subject
from ._suite import Suite
from ._trial import failure_of, opened


class JudgedWorld:
    """It starts from manifests, or from the end of a scenario's events. Each move may raise `CheckFailed`."""

    def __init__(
        self,
        start: Scenario | Iterable[Mapping[str, Any]],
        planner: Planner = plan,
        *,
        operator: Operator | None = None,
        suites: Sequence[Suite] = (),
        pod_sets: PodSets = derive.pod_sets,
        actors: Sequence[Actor[Any]] = (),
        invariants: Sequence[Invariant | str] | None = None,
        waits: Sequence[DeliberateWait] = (),
    ) -> None:
        if not isinstance(start, Scenario):
            start = Scenario(objects=start, environment=ENVIRONMENT, settings=SETTINGS)
        scenario = opened(start)
        operator = operator_for(scenario, operator)
        subject = Subject.of(planner, pod_sets, operator, actors, suites, invariants, waits)
        self._scenario, self._world = attrs.evolve(scenario, events=()), begin(scenario, **subject.arguments)
        self._judge = subject.judge(
            scenario.environment.cache_lag, Counter({invariant.name: 0 for invariant in subject.invariants})
        )
        self._judge.begin(self._world)
        for at, event in scenario.events:
            self.advance(scenario.start + at - self._world.now)
            self.apply(event)

    @property
    def world(self) -> World:
        return self._world

    @property
    def scenario(self) -> Scenario:
        """What has been done so far, for `check_scenario` or `simulate` to replay."""
        return self._scenario

    @property
    def applied(self) -> FrozenMap[str, int]:
        return FrozenMap(self._judge.applied)

    def apply(self, event: Event) -> None:
        """Make an edit or a fault happen now."""
        self._world.apply(event)  # one that cannot be applied is not recorded
        timed = self._world.now - self._scenario.start, event
        self._scenario = attrs.evolve(self._scenario, events=(*self._scenario.events, timed))
        self._move(lambda world: self._judge.apply(world, event))

    def advance(self, length: timedelta) -> None:
        if not isinstance(length, timedelta) or length < timedelta(0):
            raise InputError("length: expected a timedelta that is not negative")
        self._move(lambda world: self._judge.run(world, world.now + length))

    def settle(self) -> None:
        """Give the last event time to strike, stop the faults, and demand that the world settle."""
        self.advance(QUIET_SPELL)
        self.apply(Heal())
        self._move(self._judge.settle)

    def _move(self, change: Callable[[World], World]) -> None:
        try:
            self._world = change(self._world)
        except Violation as violation:
            failure = failure_of(self._scenario, self._judge.effects, violation)
            raise CheckFailed(failure) from violation.__cause__
