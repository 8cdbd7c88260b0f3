"""One history run under the invariants, and its failure told as a story."""

from collections import Counter

import attrs

from ..sim import Scenario
from ..sim._trace import begin
from ._judge import Judge, Violation, with_calm, worst_lag
from ._shrink import shrunk
from ._story import Failure, timed_steps, told
from ._subject import Subject


class Trial:
    def __init__(self, scenario: Scenario, subject: Subject, applied: Counter[str]) -> None:
        self.scenario, self._roots = scenario, subject.operator.by_root
        self.judge = Judge(subject.invariants, worst_lag(scenario), applied, subject.suites)
        self.violation: Violation | None = None
        try:
            self.judge.play(scenario, begin(scenario, **subject.arguments))
        except Violation as violation:
            self.violation = violation

    @property
    def had_root(self) -> bool:
        return any(effect.after and effect.target.kind in self._roots for effect in self.judge.effects)

    @property
    def acted(self) -> bool:
        """Whether the controller wrote anything, or met a root that had been planned before."""
        return any(
            effect.actor == "controller"
            or (effect.target.kind in self._roots and "status" in (effect.after or ()))
            for effect in self.judge.effects
        )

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


def smallest_failure(scenario: Scenario, violation: Violation, subject: Subject) -> Failure:
    def still_fails(candidate: Scenario) -> bool:
        found = Trial(candidate, subject, Counter()).violation
        return found is not None and found.invariant == violation.invariant

    trial = Trial(shrunk(scenario, still_fails), subject, Counter())
    if trial.violation is None:
        story = f"Broken: {violation.invariant}\n\nOnce, {violation.message}. The same history then passed, "
        story += "so the planner is not a pure function of its snapshot."
        return Failure(
            invariant=violation.invariant, message=violation.message, story=story, scenario=scenario
        )
    return trial.failure(trial.violation)
