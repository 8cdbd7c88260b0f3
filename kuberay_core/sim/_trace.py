"""Running a scenario, and the record of what happened. A trace holds no manifest, so no secret."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import attrs

from .._codec.memory import check_version
from .._codec.strict import read, strict_converter
from ..engine.operator import Operator
from ..model import Planner
from ..model._frozen import Json
from ..ray.defaults import plan
from ..ray.kueue import derive
from ._kernel.actor import Actor
from ._kernel.typed import checked
from ._kernel.values import Effect
from ._narration import narrate, place, state_of
from ._scenario import Scenario, operator_for
from ._world import PodSets, World

VERSION = 1
_AFTERMATH = timedelta(minutes=5)


@attrs.frozen(kw_only=True)
class Line:
    """One line of a timeline."""

    at: timedelta
    actor: str
    text: str


@attrs.frozen(kw_only=True)
class Span:
    """A stretch of time that a pod or a root spent in one state."""

    kind: str
    namespace: str
    name: str
    place: str = ""  # a pod's replica index, in words
    state: str
    since: timedelta
    until: timedelta


@attrs.frozen(kw_only=True)
class Trace:
    """Times count from the scenario's start."""

    seed: int
    length: timedelta
    lines: tuple[Line, ...] = ()
    spans: tuple[Span, ...] = ()


def begin(
    scenario: Scenario,
    planner: Planner = plan,
    pod_sets: PodSets = derive.pod_sets,
    operator: Operator | None = None,
    actors: Iterable[Actor[Any]] = (),
) -> World:
    checked(scenario, Scenario, "scenario")
    return World.start(
        [obj.thaw() for obj in scenario.objects],
        now=scenario.start,
        seed=scenario.seed,
        environment=scenario.environment,
        settings=scenario.settings,
        planner=planner,
        pod_sets=pod_sets,
        operator=operator_for(scenario, operator),
        actors=actors,
    )


def simulate(
    scenario: Scenario,
    *,
    planner: Planner = plan,
    pod_sets: PodSets = derive.pod_sets,
    operator: Operator | None = None,
    actors: Iterable[Actor[Any]] = (),
) -> Trace:
    """Run a scenario to its end. The same scenario, seed included, gives the same trace."""
    world = begin(scenario, planner, pod_sets, operator, actors)
    effects, start = list(world.effects), world.now
    last = scenario.events[-1][0] if scenario.events else timedelta(0)
    length = last + _AFTERMATH if scenario.until is None else scenario.until
    for at, event in scenario.events:
        if at <= length:
            effects += (world := world.advance(start + at)).effects
            effects += (world := world.apply(event)).effects
    effects += world.advance(start + length).effects
    lines = tuple(
        Line(at=at - start, actor=actor, text=text)
        for at, actor, text in narrate(effects, start, world.operator.places)
    )
    spans = tuple(_spans(effects, start, length, scenario.settings.stuck_threshold, world.operator))
    return Trace(seed=scenario.seed, length=length, lines=lines, spans=spans)


def _spans(
    effects: Iterable[Effect], start: datetime, length: timedelta, threshold: timedelta, operator: Operator
) -> Iterator[Span]:
    kinds = {"Pod", *operator.by_root}
    lives: dict[str, list[tuple[Effect, str]]] = {}
    for effect in effects:
        obj = effect.after or effect.before
        if obj and effect.before is not effect.after and effect.target.kind in kinds:
            life, state = lives.setdefault(obj["metadata"]["uid"], []), state_of(effect.after)
            life += [(effect, state)] if not life or life[-1][1] != state else []
    for life in lives.values():
        for (effect, state), until in zip(
            life, [*(later.at - start for later, _ in life[1:]), length], strict=True
        ):
            if obj := effect.after:
                span = partial(Span, **effect.target._asdict(), place=place(obj, operator.places))
                since, stuck = effect.at - start, until
                if state == "terminating" and effect.target.kind == "Pod":
                    deadline = datetime.fromisoformat(obj["metadata"]["deletionTimestamp"])
                    stuck = max(min(deadline + threshold - start, until), since)
                yield span(state=state, since=since, until=stuck)
                yield from [span(state="stuck", since=stuck, until=until)] if stuck < until else []


def _seeded(scenario: Scenario, options: Mapping[str, Any], seed: int) -> Trace:
    return simulate(attrs.evolve(scenario, seed=seed), **options)


def sweep(
    scenario: Scenario,
    seeds: Iterable[int],
    *,
    planner: Planner = plan,
    pod_sets: PodSets = derive.pod_sets,
    operator: Operator | None = None,
    actors: Iterable[Actor[Any]] = (),
    map: Callable[[Callable[[int], Trace], Iterable[int]], Iterable[Trace]] = map,
) -> list[Trace]:
    """One trace for each seed, in order. `map` may be an executor's: all that it is given pickles."""
    options = {"planner": planner, "pod_sets": pod_sets, "operator": operator, "actors": tuple(actors)}
    return list(map(partial(_seeded, scenario, options), list(seeds)))


_CONVERTER = strict_converter()


def trace_to_json(trace: Trace) -> Json:
    """Plain JSON values, with a format version."""
    return {"version": VERSION, **_CONVERTER.unstructure(trace)}


def trace_from_json(saved: Mapping[str, Any]) -> Trace:
    """The inverse of `trace_to_json`. Raises `InputError` on anything else."""
    return read(check_version(saved, "a trace", VERSION), Trace, converter=_CONVERTER)
