"""The one call that checks a planner."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, zip_longest
from typing import Any

import attrs

from .._codec.lists import unpacked
from ..engine.operator import Operator
from ..model import Document, FrozenMap, InputError, Planner, Settings
from ..model._frozen import Json
from ..ray.defaults import KUBERAY, plan
from ..ray.kueue import derive
from ..sim import Actor, Scenario
from ..sim._scenario import operator_for
from ..sim._world import START, PodSets, as_objects
from ._explore import Exploration, explore
from ._histories import SETTINGS, Histories
from ._invariant import Invariant
from ._story import Failure
from ._subject import Subject
from ._suite import SmallWorld, Suite
from ._trial import Trial, smallest_failure

HISTORIES = 300
_PLANS_SOMETHING = "something-is-planned"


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
    manifests: Iterable[Mapping[str, Any]] | None = None,
    operator: Operator | None = None,
    suites: Sequence[Suite] = (),
    pod_sets: PodSets = derive.pod_sets,
    actors: Sequence[Actor[Any]] = (),
    settings: Settings = SETTINGS,
    start: datetime = START,
    histories: int = HISTORIES,
    seed: int = 0,
    invariants: Sequence[Invariant] | None = None,
    worlds: Sequence[SmallWorld] | None = None,
    on_progress: Callable[[], object] = lambda: None,
    on_start: Callable[[int], object] = lambda _: None,
) -> Summary:
    """Run each single fault, then random histories, then small worlds. Raises `CheckFailed`.

    The histories start from `manifests`, or else from what each root kind's suite draws. `on_start` is
    told how often `on_progress` will be called.
    """
    if histories < 0:
        raise InputError("histories: must not be negative")
    subject = Subject.of(planner, pod_sets, operator or KUBERAY, actors, suites, invariants)
    sources = _sources(subject, manifests, settings, start)
    if worlds is None:
        explored = [source.suite for source in sources if not source.given or source.suite in suites]
        worlds = [world for suite in explored for world in suite.worlds]
    openings = [s for row in zip_longest(*(source.openings() for source in sources)) for s in row if s]
    on_start(len(openings) + histories + len(worlds))
    applied, acted = Counter({invariant.name: 0 for invariant in subject.invariants}), False
    for scenario in chain(openings, _drawn(sources, histories, seed)):
        trial = Trial(scenario, subject, applied)
        if trial.violation is not None:
            raise CheckFailed(smallest_failure(scenario, trial.violation, subject))
        acted |= trial.acted
        on_progress()
    if not acted:
        raise _planned_nothing("the controller wrote nothing in any history")
    explorations = []
    for world in worlds:
        explorations.append(
            found := explore(world, **subject.arguments, suites=suites, invariants=invariants)
        )
        if found.counterexample:
            raise CheckFailed(found.counterexample)
        on_progress()
    return Summary(
        histories=len(openings) + histories, applied=FrozenMap(applied), explorations=tuple(explorations)
    )


def check_scenario(
    scenario: Scenario,
    planner: Planner = plan,
    *,
    operator: Operator | None = None,
    suites: Sequence[Suite] = (),
    pod_sets: PodSets = derive.pod_sets,
    actors: Sequence[Actor[Any]] = (),
    invariants: Sequence[Invariant] | None = None,
) -> Summary:
    """Check one history as it stands, such as a saved one or a drawn one. Raises `CheckFailed`."""
    if not isinstance(scenario, Scenario):
        raise InputError("scenario: expected a Scenario")
    subject = Subject.of(planner, pod_sets, operator_for(scenario, operator), actors, suites, invariants)
    applied = Counter({invariant.name: 0 for invariant in subject.invariants})
    trial = Trial(scenario, subject, applied)
    if trial.violation is not None:
        raise CheckFailed(trial.failure(trial.violation)) from trial.violation.__cause__
    if not trial.had_root:
        raise _no_root(subject.operator, [obj.thaw() for obj in scenario.objects])
    if not trial.acted:
        raise _planned_nothing("the controller wrote nothing")
    return Summary(histories=1, applied=FrozenMap(applied))


def _sources(
    subject: Subject, manifests: Iterable[Mapping[str, Any]] | None, settings: Settings, start: datetime
) -> list[Histories]:
    operator, given = subject.operator, list[Json]()
    if manifests is None:
        keys = list(operator.by_root)
        for key in keys:
            if subject.suites[key].manifests is None:
                name = operator.kinds[key].name
                raise InputError(
                    f"nothing would check {name}: give a manifest of one, or a Suite that draws some"
                )
    else:
        found = list(unpacked(as_objects(manifests), operator.by_name, "manifests"))
        given = [Document.of(obj).thaw() for _, obj in found]
        keys = list(dict.fromkeys(kind.key for kind, _ in found if kind and kind.key in operator.by_root))
        if not keys:
            raise _no_root(operator, given)
    return [
        Histories(
            suite=subject.suites[key], operator=operator, settings=settings, start=start, given=tuple(given)
        )
        for key in keys
    ]


def _drawn(sources: list[Histories], count: int, seed: int) -> Iterator[Scenario]:
    weighted = [source for source in sources for _ in range(source.suite.share)]
    for number in range(count):
        choose = random.Random(f"{seed}/{number}").choice
        yield choose(weighted).draw(choose)


def _no_root(operator: Operator, objects: list[Json]) -> CheckFailed:
    kinds = ", ".join(sorted({str(obj.get("kind")) for obj in objects})) or "nothing"
    roots = ", ".join(controller.kind.name for controller in operator.controllers)
    return _planned_nothing(f"the operator plans {roots}, and the objects hold only {kinds}")


def _planned_nothing(message: str) -> CheckFailed:
    story = f"Broken: {_PLANS_SOMETHING}\n\nNothing was checked: {message}."
    return CheckFailed(Failure(invariant=_PLANS_SOMETHING, message=message, story=story))
