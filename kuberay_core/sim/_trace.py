"""Running a scenario, which gives its trace."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from typing import Any

import attrs

from .._codec.lists import unpacked
from ..engine.operator import Operator
from ..engine.wording import counted, duration
from ..model import Planner
from ..ray.defaults import plan
from ..ray.kueue import derive
from . import events, lengths
from ._kernel.actor import Actor
from ._kernel.context import Context
from ._kernel.typed import checked
from ._kernel.values import Effect
from ._narration import narrate
from ._record import Line, Lives, Trace
from ._scenario import LONGEST, Scenario, operator_for
from ._summary import Meter
from ._world import IN_VAIN, PodSets, World
from .capacity import unmodelled
from .capacity.pools import GrowPools, StartNode
from .kubernetes.kubelet import FinishPod, StartPod
from .ray.runtime import EndJob
from .ray.workload import WORKLOAD
from .stored import dig, merged

_AFTERMATH = timedelta(minutes=5)
_PATIENCE = timedelta(days=1)
_TO_RECOVER = timedelta(minutes=10)  # after eviction from a lost node, for its pods to count as stuck


def begin(
    scenario: Scenario,
    planner: Planner = plan,
    pod_sets: PodSets = derive.pod_sets,
    operator: Operator | None = None,
    actors: Iterable[Actor[Any]] = (),
    objects: Iterable[Mapping[str, Any]] | None = None,
) -> World:
    checked(scenario, Scenario, "scenario")
    return World.start(
        [obj.thaw() for obj in scenario.objects] if objects is None else objects,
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
    progress: Callable[[float], object] = lambda _: None,
) -> Trace:
    """Run a scenario to its end. The same scenario, seed included, gives the same trace.

    `progress` is called now and then with the share that is done.
    """
    given = [obj.thaw() for obj in checked(scenario, Scenario, "scenario").objects]
    objects, warnings = _with_jobs_running_on([fields for _, fields in unpacked(given, {}, "objects")])
    world = begin(scenario, planner, pod_sets, operator, actors, objects)
    run = _Run(scenario, world, [*warnings, *unmodelled.of_input(objects, scenario.environment)], progress)
    told = narrate(run.effects(), scenario.start, world.operator.places)
    lines = tuple(Line(at=at - scenario.start, actor=actor, text=text) for at, actor, text in told)
    length, summary = run.elapsed, run.meter.summary(Context(run.world._state))
    return Trace(
        seed=scenario.seed, length=length, lines=lines, spans=run.lives.spans(length), summary=summary
    )


def _with_jobs_running_on(objects: list[Mapping[str, Any]]) -> tuple[list[Mapping[str, Any]], list[str]]:
    """A dump does not say when its jobs will end, and room that they might free is no answer."""
    running = {
        id(obj)
        for obj in objects
        if obj.get("kind") == "RayJob"
        and dig(obj, "status", "jobStatus") == "RUNNING"
        and not dig(obj, "metadata", "annotations", lengths.RUN)
    }
    if not running or all(obj.get("kind") != "Node" for obj in objects):
        return objects, []
    endless = {"metadata": {"annotations": {lengths.RUN: lengths.FOREVER}}}
    warning = (
        f"{counted(len(running), 'running job')} will never end here; the annotation {lengths.RUN} ends one"
    )
    return [merged(merged(None, obj), endless) if id(obj) in running else obj for obj in objects], [warning]


def _aftermath_of(event: events.Event, scenario: Scenario) -> timedelta:
    if isinstance(event, events.LoseNode | events.DrainNode) and event.node:
        return min(scenario.environment.eviction, LONGEST) + _TO_RECOVER
    return _AFTERMATH


class _Run:
    """It hands on effects as they happen, so a long run holds no more objects than its world does."""

    def __init__(
        self, scenario: Scenario, world: World, warnings: list[str], progress: Callable[[float], object]
    ) -> None:
        self.scenario, self.world, self.progress = scenario, world, progress
        self.meter = Meter(Context(world._state), warnings)
        self.lives = Lives(world.now, scenario.settings.stuck_threshold, world.operator)
        self.last_deadline = world.now
        self.last_promise = world.now  # the latest time at which room is known to come
        ends = [at + _aftermath_of(event, scenario) for at, event in scenario.events]
        self.least = max(ends, default=_AFTERMATH) if scenario.until is None else scenario.until
        streams = [at + event.over for at, event in scenario.events if isinstance(event, events.Arrivals)]
        self.expected = max([self.least, *(streams if scenario.until is None else ()), _AFTERMATH])

    @property
    def elapsed(self) -> timedelta:
        return self.world.now - self.scenario.start

    def effects(self) -> Iterator[Effect]:
        yield from self._become(self.world)
        for at, event in self.scenario.events:
            if at <= self.least:
                yield from self._advance(at)
                yield from self._become(self.world.apply(event))
                if not isinstance(event, events.Heal) and any(e.note == IN_VAIN for e in self.world.effects):
                    self.meter.warnings[f'"{event}" at {duration(at)} had nothing to act on'] = None
        yield from self._advance(self.least)
        while self.scenario.until is None and self.elapsed < LONGEST and self._has_work():
            yield from self._advance(self.elapsed + _AFTERMATH)

    def _advance(self, until: timedelta) -> Iterator[Effect]:
        while True:
            stop = min(until, self.elapsed + max(self.expected / 1000, _AFTERMATH))
            yield from self._become(self.world.advance(self.scenario.start + stop))
            self.progress(min(self.elapsed / self.expected, 1))
            if stop == until:
                return

    def _become(self, world: World) -> tuple[Effect, ...]:
        self.world = world
        for effect in world.effects:
            self.meter.see(effect)
            self.lives.see(effect)
            if effect.until:
                self.last_deadline = max(self.last_deadline, effect.until)
                if effect.target.kind == "RayJob" and effect.at < self.meter.last_news + _AFTERMATH:
                    self.last_promise = max(self.last_promise, effect.until)  # such as the end of a TTL
        return world.effects

    def _has_work(self) -> bool:
        """Whether jobs are to come, or run, or wait while something may help them; or a node is coming."""
        world, timed, news = self.world, self.meter.timed, self.meter.last_news
        agenda = [(due, task) for due, task in world._state.agenda if not task.routine]
        if world.state(WORKLOAD):
            return True
        if not timed:
            starting = any(isinstance(task, StartNode | GrowPools | StartPod) for _, task in agenda)
            return (
                starting and bool(self.scenario.environment.pools) and self.elapsed < self.least + _PATIENCE
            )
        if "running" in timed.values() and any(isinstance(task, EndJob) for _, task in agenda):
            return True
        # After a day with no news nothing more counts, or pods that come and go would never let it end.
        if world.now < news + _PATIENCE:
            room = (due for due, task in agenda if isinstance(task, FinishPod | StartNode))
            self.last_promise = max([self.last_promise, *room])
        hopeful = world.now < max(news, self.last_deadline) + _AFTERMATH or bool(agenda)
        return hopeful and world.now < max(news, self.last_promise) + _PATIENCE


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
