"""A violation is run again alone, made smaller, and told as a story."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import TypeAlias

import attrs

from ...engine.wording import duration
from ...sim import Scenario, events
from ...testing import Failure
from ...testing._story import told
from .histories import SHARED, in_batches
from .trial import Trial

# Runs histories side by side, and returns those that break the invariant.
Rerun: TypeAlias = Callable[[Sequence[Scenario]], list[Trial]]
_MOST_CANDIDATES = 12


def as_it_happened(trial: Trial) -> Scenario:
    """Without the events that came too late, and with the restarts that other histories' crashes caused."""
    assert trial.violation
    timed = [(planned, event) for planned, _, event in _before_violation(trial)]
    return attrs.evolve(trial.scenario, events=[e for e in timed if not isinstance(e[1], events.Heal)])


def _before_violation(trial: Trial) -> list[tuple[timedelta, timedelta, events.Event]]:
    assert trial.violation
    return [entry for entry in trial.happened if trial.start + entry.at <= trial.violation.at]


def smallest(alone: Trial, rerun: Rerun, round_takes: float, deadline: float) -> Trial:
    """Its own events go first, since those candidates share a batch. Each round must fit in the time."""
    best = alone
    for candidates in (_with_fewer_own_events, _with_fewer_shared_events):
        for batch in in_batches(candidates(as_it_happened(best))):
            if time.monotonic() + round_takes > deadline:
                return best
            best = min([best, *rerun(batch)], key=lambda trial: len(as_it_happened(trial).events))
    return best


def _with_fewer_own_events(scenario: Scenario) -> Iterator[Scenario]:
    own = [entry for entry in scenario.events if not isinstance(entry[1], SHARED)]
    sizes = range(len(own)) if len(own) <= 4 else (0, 1, len(own) - 1)
    subsets = (subset for size in sizes for subset in itertools.combinations(own, size))
    for kept in itertools.islice(subsets, 2 * _MOST_CANDIDATES):
        yield attrs.evolve(scenario, events=[e for e in scenario.events if e in kept or e not in own])


def _with_fewer_shared_events(scenario: Scenario) -> Iterator[Scenario]:
    for entry in scenario.events:
        if isinstance(entry[1], SHARED):
            yield attrs.evolve(scenario, events=[other for other in scenario.events if other != entry])


def failure_of(trial: Trial, *remarks: str) -> Failure:
    violation = trial.violation
    assert violation

    def rounded(length: timedelta) -> timedelta:
        return timedelta(seconds=round(length.total_seconds()))

    timed = [(rounded(at), event) for _, at, event in _before_violation(trial)]
    start = trial.start.replace(microsecond=0)
    scenario = attrs.evolve(trial.scenario, events=timed, start=start)
    violation.at = start + rounded(violation.at - trial.start)
    steps = [f"At {duration(at)}, {event}." for at, event in timed]
    effects = [attrs.evolve(e, at=start + rounded(e.at - trial.start)) for e in trial.judge.effects]
    story = "\n\n".join([told(scenario, steps, effects, violation), *filter(None, remarks)])
    return Failure(invariant=violation.invariant, message=violation.message, story=story, scenario=scenario)
