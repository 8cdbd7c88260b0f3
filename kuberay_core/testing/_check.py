"""The one call that checks a planner."""

import random
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import zip_longest
from typing import Any, TypeAlias

import attrs

from .._codec.dumps import last_moment
from .._codec.kinds import kind_of
from ..engine.operator import Operator
from ..explain import current
from ..model import Document, FrozenMap, InputError, Planner, Settings
from ..model._frozen import Json
from ..ray.defaults import KUBERAY, load, plan
from ..ray.kueue import derive
from ..sim import Actor, Scenario
from ..sim._scenario import operator_for
from ..sim._world import START, PodSets, as_objects
from ._explore import Exploration, explored
from ._histories import SETTINGS, Histories
from ._invariant import DeliberateWait, Invariant
from ._judge import Violation
from ._story import CheckFailed, Failure
from ._subject import Subject
from ._suite import SmallWorld, Suite
from ._trial import Trial, opened, smallest_failure

Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

HISTORIES = 120
_MOST_REPORTS = 3
_PLANS_SOMETHING = "something-is-planned"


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
    settings: Settings | None = None,
    start: datetime | None = None,
    waits: Sequence[DeliberateWait] = (),
    histories: int = HISTORIES,
    seed: int = 0,
    invariants: Sequence[Invariant | str] | None = None,
    worlds: Sequence[SmallWorld] | None = None,
    on_progress: Callable[[], object] = lambda: None,
    on_start: Callable[[int], object] = lambda _: None,
    map: Map = map,
) -> Summary:
    """Run each single fault, then random histories, then small worlds. Raises `CheckFailed`.

    The histories start from `manifests`, or else from what each root kind's suite draws. They vary the
    settings and the clock unless those are given. An invariant that is given by name must apply. `on_start`
    is told how often `on_progress` will be called. `map` may spread the work over forked processes.
    """
    if histories < 0:
        raise InputError("histories: must not be negative")
    subject = Subject.of(planner, pod_sets, operator or KUBERAY, actors, suites, invariants, waits)
    sources = sources_of(subject, manifests, settings, start)
    if worlds is None:
        small = [source.suite for source in sources if not source.given or source.suite in suites]
        worlds = [world for suite in small for world in suite.worlds]
    scenarios = [*openings(sources, seed), *drawn(sources, seed, range(histories))]
    on_start(len(scenarios) + len(worlds))
    applied = run_all(scenarios, subject, sources, on_progress, map)
    _require_named(subject, applied)
    explorations = []
    for found in map(partial(explored, subject=subject), worlds):
        if found.counterexample:
            raise CheckFailed(found.counterexample)
        explorations.append(found)
        on_progress()
    return Summary(histories=len(scenarios), applied=FrozenMap(applied), explorations=tuple(explorations))


def check_scenario(
    scenario: Scenario,
    planner: Planner = plan,
    *,
    operator: Operator | None = None,
    suites: Sequence[Suite] = (),
    pod_sets: PodSets = derive.pod_sets,
    actors: Sequence[Actor[Any]] = (),
    waits: Sequence[DeliberateWait] = (),
    invariants: Sequence[Invariant | str] | None = None,
) -> Summary:
    """Check one history as it stands, such as a saved one or a dump. Raises `CheckFailed`."""
    scenario = opened(scenario)
    subject = Subject.of(
        planner, pod_sets, operator_for(scenario, operator), actors, suites, invariants, waits
    )
    applied = Counter({invariant.name: 0 for invariant in subject.invariants})
    trial = Trial(scenario, subject, applied)
    if trial.violation is not None:
        raise CheckFailed(trial.failure(trial.violation)) from trial.violation.__cause__
    if not trial.had_root:
        raise _no_root(subject.operator, [obj.thaw() for obj in scenario.objects])
    if not trial.acted:
        raise _planned_nothing(f"the controller wrote nothing{_its_own_account(scenario, subject)}")
    _require_named(subject, applied)
    return Summary(histories=1, applied=FrozenMap(applied))


def sources_of(
    subject: Subject,
    manifests: Iterable[Mapping[str, Any]] | None,
    settings: Settings | None,
    start: datetime | None,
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
        given = [Document.of(obj).thaw() for obj in current(as_objects(manifests))]
        kinds = (kind_of(obj, operator.by_name) for obj in given)
        keys = list(dict.fromkeys(kind.key for kind in kinds if kind and kind.key in operator.by_root))
        if not keys:
            raise _no_root(operator, given)
        start = start or last_moment(given)
    return [
        Histories(
            suite=subject.suites[key],
            operator=operator,
            settings=settings or SETTINGS,
            start=start or START,
            given=tuple(given),
            varies_settings=settings is None,
            varies_start=start is None,
        )
        for key in keys
    ]


def openings(sources: Sequence[Histories], seed: int) -> list[Scenario]:
    """The kinds take turns, so that a fault in the last is not the last to be found."""
    rows = zip_longest(*(source.wide_openings(seed) for source in sources))
    return [scenario for row in rows for scenario in row if scenario]


def drawn(sources: Sequence[Histories], seed: int, numbers: Iterable[int]) -> Iterator[Scenario]:
    weighted = [source for source in sources for _ in range(source.suite.share)]
    for number in numbers:
        choose = random.Random(f"{seed}/{number}").choice
        yield choose(weighted).draw_wide(choose)


def _tried(subject: Subject, scenario: Scenario) -> tuple[Violation | None, Counter[str], bool]:
    trial = Trial(scenario, subject, applied := Counter[str]())
    return trial.violation, applied, trial.acted


def run_all(
    scenarios: Sequence[Scenario],
    subject: Subject,
    sources: Sequence[Histories],
    on_progress: Callable[[], object] = lambda: None,
    map: Map = map,
) -> Counter[str]:
    applied, acted = Counter({invariant.name: 0 for invariant in subject.invariants}), False
    usual = Scenario(objects=sources[0].given, settings=sources[0].settings, start=sources[0].start)
    results = map(partial(_tried, subject), scenarios)
    for scenario, (violation, counts, wrote) in zip(scenarios, results, strict=True):
        if violation is not None:
            if isinstance(results, Generator):  # or its processes would work on while this one shrinks
                results.close()
            raise smallest_failure(scenario, violation, subject, usual)
        applied.update(counts)
        acted |= wrote
        on_progress()
    if not acted:
        why = _its_own_account(scenarios[0], subject) if scenarios else ""
        raise _planned_nothing(f"the controller wrote nothing in any history{why}")
    return applied


def _its_own_account(scenario: Scenario, subject: Subject) -> str:
    """What the planner reports of the first objects. It is a hint, so a failure to get it hides nothing."""
    objects = [obj.thaw() for obj in scenario.objects]
    try:
        snapshot = load(objects, now=scenario.start, settings=scenario.settings, operator=subject.operator)
        reports = subject.arguments["planner"](snapshot).reports
    except Exception:  # the planner is the user's
        return ""
    said = [f"{report.root.kind} {report.root.name}: {report}" for report in reports[:_MOST_REPORTS]]
    return f". The planner reports of {'; and of '.join(said).rstrip('.')}" if said else ""


def _require_named(subject: Subject, applied: Counter[str]) -> None:
    for name in subject.named:
        if not applied[name]:
            raise _planned_nothing(f"{name} never applied", name)


def _no_root(operator: Operator, objects: list[Json]) -> CheckFailed:
    kinds = ", ".join(sorted({str(obj.get("kind")) for obj in objects})) or "nothing"
    roots = ", ".join(controller.kind.name for controller in operator.controllers)
    return _planned_nothing(
        f"the operator plans {roots}, and the objects hold only {kinds}; name their operator"
    )


def _planned_nothing(message: str, invariant: str = _PLANS_SOMETHING) -> CheckFailed:
    story = f"Broken: {invariant}\n\nNothing was checked: {message}."
    return CheckFailed(Failure(invariant=invariant, message=message, story=story))
