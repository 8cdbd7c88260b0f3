"""A Hypothesis state machine over a `JudgedWorld`. It needs the extra `testing`."""

import random
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, ClassVar

import attrs
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from ..engine.operator import Operator
from ..model import Planner, Settings
from ..ray.defaults import KUBERAY, plan
from ..ray.kueue import derive
from ..sim import Actor, World
from ..sim._world import PodSets
from ..sim.events import Event
from ._check import sources_of
from ._invariant import DeliberateWait, Invariant
from ._judged import JudgedWorld
from ._story import CheckFailed
from ._subject import Subject
from ._suite import Suite
from .strategies import _chooser

__all__ = ["PlannerMachine"]


class PlannerMachine(RuleBasedStateMachine):
    """Subclass it, and set what `check` would be given. Your rules call `apply` and `advance`.

    Its own rules make the edits and faults of the root's suite, and let time pass. At the end of a run the
    faults stop, and the world must settle.
    """

    planner: ClassVar[Planner] = plan
    pod_sets: ClassVar[PodSets] = derive.pod_sets
    operator: ClassVar[Operator] = KUBERAY
    manifests: ClassVar[Sequence[Mapping[str, Any]] | None] = None
    operator_settings: ClassVar[Settings | None] = None  # `settings` is Hypothesis's own
    suites: ClassVar[Sequence[Suite]] = ()
    actors: ClassVar[Sequence[Actor[Any]]] = ()
    judged_by: ClassVar[Sequence[Invariant | str] | None] = None  # and so is `invariants`
    waits: ClassVar[Sequence[DeliberateWait]] = ()

    _failed = True  # or not begun

    @initialize(seed=st.integers(0, 2**32))
    def begin(self, seed: int) -> None:
        cls, choose = type(self), random.Random(seed).choice
        subject = Subject.of(cls.planner, cls.pod_sets, cls.operator, cls.actors, cls.suites, cls.judged_by)
        self._histories = choose(sources_of(subject, cls.manifests, cls.operator_settings, None))
        scenario = self._histories.blank(choose)
        self._ending = scenario.events  # what its suite needs for the world to settle
        self.root = choose(self._histories.roots([obj.thaw() for obj in scenario.objects]))
        self._judged = JudgedWorld(
            attrs.evolve(scenario, events=()),
            **subject.arguments,
            suites=cls.suites,
            invariants=cls.judged_by,
            waits=cls.waits,
        )
        self._failed = False

    @property
    def world(self) -> World:
        return self._judged.world

    def apply(self, event: Event) -> None:
        self._guarded(self._judged.apply, event)

    def advance(self, length: timedelta) -> None:
        self._guarded(self._judged.advance, length)

    def _guarded(self, move: Any, argument: object) -> None:
        try:
            move(argument)
        except CheckFailed:
            self._failed = True
            raise

    @rule(data=st.data())
    def edit_or_fault(self, data: st.DataObject) -> None:
        for event in self._histories.move(_chooser(data.draw), self.root):
            self.apply(event)

    @rule(seconds=st.sampled_from([20, 1, 7, 70, 0.015]))
    def wait(self, seconds: float) -> None:
        self.advance(timedelta(seconds=seconds))

    def teardown(self) -> None:
        if not self._failed:
            began = self.world.now
            for at, event in self._ending:
                self.advance(began + at - self.world.now)
                self.apply(event)
            self._judged.settle()
