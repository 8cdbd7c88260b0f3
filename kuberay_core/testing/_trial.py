"""One history run under the invariants, and its failure told as a story."""

from collections import Counter
from collections.abc import Sequence

import attrs

from ..explain import current
from ..model import InputError
from ..sim import Effect, Scenario
from ..sim._trace import begin
from ..sim._world import start_of
from ._invariant import is_write
from ._judge import Violation, with_calm, worst_lag
from ._shrink import shrunk
from ._story import CheckFailed, Failure, timed_steps, told
from ._subject import Subject

_MOST_SHRINKING = 15_000  # effects, in all the histories that are tried


class Trial:
    def __init__(self, scenario: Scenario, subject: Subject, applied: Counter[str]) -> None:
        self.scenario, self._roots = scenario, subject.operator.by_root
        self.judge = subject.judge(worst_lag(scenario), applied)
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
            is_write(effect) or (effect.target.kind in self._roots and "status" in (effect.after or ()))
            for effect in self.judge.effects
        )

    def failure(self, violation: Violation) -> Failure:
        return failure_of(self.scenario, self.judge.effects, violation)


def opened(scenario: Scenario) -> Scenario:
    """With its lists opened, and any recording of a watch as it stands at its end."""
    if not isinstance(scenario, Scenario):
        raise InputError("scenario: expected a Scenario")
    objects = current(given := [obj.thaw() for obj in scenario.objects])
    start = start_of(objects) if scenario.start == start_of(given) else scenario.start
    return attrs.evolve(scenario, objects=objects, start=start)


def failure_of(scenario: Scenario, effects: Sequence[Effect], violation: Violation) -> Failure:
    length = violation.at - scenario.start
    happened = attrs.evolve(scenario, events=[event for event in scenario.events if event[0] <= length])
    effects = [effect for effect in effects if effect.at <= violation.at]
    description = f"Breaks {violation.invariant}: {violation.message}."
    return Failure(
        invariant=violation.invariant,
        message=violation.message,
        story=told(happened, timed_steps(happened), effects, violation),
        scenario=attrs.evolve(scenario, events=with_calm(scenario), until=length, description=description),
    )


def _gist(violation: Violation) -> list[str]:
    """Its words, less the names and numbers. One invariant can fail in ways that have nothing in common."""
    return [violation.invariant, *filter(str.isalpha, violation.message.partition(",")[0].split())]


def smallest_failure(
    scenario: Scenario, violation: Violation, subject: Subject, usual: Scenario
) -> CheckFailed:
    """The objects of `usual` are the user's own, and stay whole."""
    spent = 0

    def still_fails(candidate: Scenario) -> bool:
        nonlocal spent
        if spent > _MOST_SHRINKING or (usual.objects and candidate.objects != scenario.objects):
            return False
        trial = Trial(candidate, subject, Counter())
        spent += len(trial.judge.effects)
        return trial.violation is not None and _gist(trial.violation) == _gist(violation)

    optional = {name for suite in subject.suites.values() for name in suite.optional}
    trial = Trial(shrunk(scenario, still_fails, usual, optional), subject, Counter())
    if trial.violation is None:
        story = f"Broken: {violation.invariant}\n\nOnce, {violation.message}. The same history then passed, "
        story += "so the planner is not a pure function of its snapshot."
        return CheckFailed(
            Failure(invariant=violation.invariant, message=violation.message, story=story, scenario=scenario)
        )
    return CheckFailed(trial.failure(trial.violation))
