"""What a run says about capacity: who waited, and what was used."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import attrs

from ..model import Ref
from ..model._evolve import evolve
from . import lengths
from ._kernel.context import Context
from ._kernel.values import Effect, Verb
from ._narration import state_of
from .capacity import unmodelled
from .capacity.blocked import Blocked, blocked
from .capacity.fleet import allocatable
from .capacity.needs import Amounts, is_in_bytes, needs_of
from .ray import autoscaler
from .ray.scaling import SCALING
from .stored import Tree, dig, finished, name_of, node_of, owner_of, terminating

STEPS = 120  # of each series: equal stretches of the run, with the mean over each
_ENDS = ("complete", "failed", "validationfailed", "gone")
_YET_TO_START = ("new", "initializing", "suspended", "suspending")


@attrs.frozen(kw_only=True)
class JobRecord:
    """A RayJob starts when its entrypoint first does. A cluster or service does when first ready."""

    kind: str
    namespace: str
    name: str
    arrived: timedelta
    started: timedelta | None = None
    ended: timedelta | None = None
    state: str  # its last

    @property
    def wait(self) -> timedelta | None:
        return None if self.started is None else self.started - self.arrived


@attrs.frozen(kw_only=True)
class Waits:
    """Of those that started."""

    mean: timedelta
    median: timedelta
    p95: timedelta
    worst: timedelta

    @classmethod
    def of(cls, waits: Iterable[timedelta]) -> "Waits | None":
        if not (ranked := sorted(wait.total_seconds() for wait in waits)):
            return None
        p95 = ranked[math.ceil(len(ranked) * 0.95) - 1]
        figures = statistics.fmean(ranked), statistics.median(ranked), p95, ranked[-1]
        mean, median, high, worst = (timedelta(seconds=figure) for figure in figures)
        return cls(mean=mean, median=median, p95=high, worst=worst)


@attrs.frozen(kw_only=True)
class Usage:
    """Hours of one core, one GiB or one unit. What a stuck pod holds does not count as used."""

    resource: str
    offered_hours: float
    used_hours: float
    stuck_hours: float
    idle_hours: float
    utilisation: float | None = None  # used over offered
    offered: tuple[float, ...] = attrs.field(default=(), repr=False)
    used: tuple[float, ...] = attrs.field(default=(), repr=False)
    stuck: tuple[float, ...] = attrs.field(default=(), repr=False)


@attrs.frozen(kw_only=True)
class Summary:
    jobs: tuple[JobRecord, ...] = attrs.field(default=(), repr=False)
    waits: Waits | None = None
    waiting: tuple[float, ...] = attrs.field(default=(), repr=False)  # how many had yet to start
    usage: tuple[Usage, ...] = ()
    node_hours: float | None = None  # None in a world with no Node
    task_hours_waited: float | None = None  # by the tasks of `Demand`
    blocked: tuple[Blocked, ...] = ()  # at the end
    warnings: tuple[str, ...] = ()  # what the input uses and is not modelled

    def of(self, resource: str) -> Usage | None:
        return next((usage for usage in self.usage if usage.resource == resource), None)


class _Holding(NamedTuple):
    since: float
    amounts: Amounts
    stuck_at: float = math.inf


def _cluster_run_on(job: Tree | None) -> Ref | None:
    if job is None or state_of(job) != "running":
        return None
    return Ref("RayCluster", job["metadata"]["namespace"], dig(job, "status", "rayClusterName", default=""))


def _scale(resource: str) -> int:
    return 1000 if resource == "cpu" else 2**30 if is_in_bytes(resource) else 1


class Meter:
    """It is shown each effect once, and keeps no object."""

    def __init__(self, sim: Context, warnings: Iterable[str]) -> None:
        self.start, self.environment = sim.now, sim.environment
        self.threshold = sim.rules.settings.stuck_threshold
        self.has_nodes = bool(sim.environment.pools or sim.objects.count_of_kind("Node"))
        self.nodes = set(map(name_of, sim.objects.of_kind("Node")))  # all that there have been
        self.warnings = dict.fromkeys(warnings)
        self.planned = {sim.rules.operator.kinds[key].name for key in sim.rules.operator.by_root}
        self.classes: set[Ref] = set()  # of priority, that something names
        self.jobs: list[JobRecord] = []
        self.open: dict[Ref, JobRecord] = {}
        self.busy: set[Ref] = set()  # the clusters of running jobs
        self.timed: dict[Ref, str] = {}  # the state of each unfinished job that the run waits for
        self.last_news = sim.now  # of those
        self.holdings: dict[Ref, _Holding] = {}
        self.stretches: dict[tuple[str, str], list[tuple[float, float, int]]] = defaultdict(list)

    def see(self, effect: Effect) -> None:
        ref, obj = effect.target, effect.after
        if effect.verb is Verb.RUN:
            self._update(ref, effect.at, started=True)
        elif effect.verb is Verb.NOTE and effect.actor == autoscaler.WHO:
            self.warnings[f"the autoscaler of {ref.name} {effect.note}"] = None
        if effect.before is obj:
            return
        if obj and effect.before is None:
            self.has_nodes |= ref.kind == "Node"
            self.warnings |= dict.fromkeys(
                unmodelled.of_new_object(obj, self.environment, has_nodes=self.has_nodes)
            )
            self.classes.update(unmodelled.classes_named_by(obj))
        if ref.kind == "Pod":
            if self.has_nodes:
                self.warnings |= dict.fromkeys(unmodelled.of_change_to_pod(effect, self.planned, self.busy))
            self._see_pod(ref, obj, (effect.at - self.start).total_seconds())
        elif ref.kind == "Node":
            self._release(ref, at := (effect.at - self.start).total_seconds())
            if obj:
                self.nodes.add(ref.name)
                self.holdings[ref] = _Holding(at, (*allocatable(obj), ("nodes", 1)))
        elif ref.kind in ("RayJob", "RayCluster", "RayService"):
            self._see_root(effect)

    def _see_pod(self, ref: Ref, pod: Tree | None, at: float) -> None:
        if pod is None or finished(pod):
            self._release(ref, at)
        elif (
            self.has_nodes and ref not in self.holdings and (node := node_of(pod)) and node not in self.nodes
        ):
            self.warnings["pods on nodes that the input lacks are left out of the usage"] = None
        elif node_of(pod):
            if ref not in self.holdings:
                self.holdings[ref] = _Holding(at, needs_of(pod["spec"]).requests)
            if terminating(pod):
                stuck_at = datetime.fromisoformat(pod["metadata"]["deletionTimestamp"]) + self.threshold
                self.holdings[ref] = self.holdings[ref]._replace(
                    stuck_at=(stuck_at - self.start).total_seconds()
                )

    def _release(self, ref: Ref, at: float) -> None:
        if held := self.holdings.pop(ref, None):
            turn = min(max(held.stuck_at, held.since), at)
            for resource, amount in held.amounts:
                self.stretches["offered" if ref.kind == "Node" else "used", resource].append(
                    (held.since, turn, amount)
                )
                if turn < at:
                    self.stretches["stuck", resource].append((turn, at, amount))

    def _see_root(self, effect: Effect) -> None:
        ref, root = effect.target, effect.after
        if ref.kind == "RayJob":
            self.busy.discard(_cluster_run_on(effect.before))
            self.busy.update(filter(None, [_cluster_run_on(root)]))
            lost = state_of(effect.before) == "running" and state_of(root) in ("failed", "retrying")
            if lost and self.has_nodes and ref not in self.open:  # so no row of the summary would show it
                self.warnings[f"RayJob {ref.name} was running at the start, and fails"] = None
        if root and effect.before is None:
            if (ref.kind == "RayJob" or not owner_of(root)) and state_of(root) in _YET_TO_START:
                self.open[ref] = JobRecord(**ref._asdict(), arrived=effect.at - self.start, state="new")
            if ref.kind == "RayJob" and lengths.length_of(root, self._usual_length(ref, root)) is not None:
                self.timed[ref] = ""
        if ref not in self.open and ref not in self.timed:
            return
        state = state_of(root)
        if self.timed.get(ref, state) != state:
            self.timed[ref], self.last_news = state, effect.at
        self._update(ref, effect.at, state, started=state == "ready")
        if state in _ENDS:
            self.timed.pop(ref, None)
            if record := self.open.pop(ref, None):
                self.jobs.append(evolve(record, ended=effect.at - self.start))

    def _usual_length(self, ref: Ref, job: Tree) -> timedelta | None:
        """Where jobs compete, a run also waits for those that give no length. A schedule's have no end."""
        competes = (self.has_nodes or self.environment.queues) and ref in self.open and not owner_of(job)
        return self.environment.job_run if competes else None

    def _update(self, ref: Ref, at: datetime, state: str = "", *, started: bool) -> None:
        if record := self.open.get(ref):
            if started and record.started is None:
                self.open[ref] = record = evolve(record, started=at - self.start)
            if state not in ("", record.state):
                self.open[ref] = evolve(record, state=state)

    def summary(self, sim: Context) -> Summary:
        length = sim.now - self.start
        seconds = length.total_seconds()
        for ref in list(self.holdings):
            self._release(ref, seconds)
        jobs = sorted(
            [*self.jobs, *self.open.values()], key=lambda job: (job.arrived, job.namespace, job.name)
        )
        waited = [
            (job.arrived, next(t for t in (job.started, job.ended, length) if t is not None)) for job in jobs
        ]
        resources = sorted(
            {name for what, name in self.stretches if what != "offered" or "gpu" in name} - {"pods"}
        )
        for ref in sorted(self.classes):
            if sim.objects.get(ref) is None:
                warning = f"the input has no {ref.kind} {ref.name}, so that name gives no priority"
                self.warnings[warning] = None
        scaling = sim.state(SCALING)
        return Summary(
            jobs=tuple(jobs),
            waits=Waits.of(job.wait for job in jobs if job.wait is not None),
            waiting=_series([(a.total_seconds(), b.total_seconds(), 1) for a, b in waited], seconds, 1),
            usage=tuple(self._usage(resource, seconds) for resource in resources),
            node_hours=_hours(self.stretches["offered", "nodes"], 1) if self.has_nodes else None,
            task_hours_waited=scaling.seconds_waited(sim.now) / 3600
            if scaling.scalers or scaling.since
            else None,
            blocked=tuple(blocked(sim)),
            warnings=tuple(self.warnings),
        )

    def _usage(self, resource: str, seconds: float) -> Usage:
        kinds = [self.stretches[what, resource] for what in ("offered", "used", "stuck")]
        offered, used, stuck = (_hours(each, _scale(resource)) for each in kinds)
        series = [_series(each, seconds, _scale(resource)) for each in kinds]
        return Usage(
            resource=resource,
            offered_hours=offered,
            used_hours=used,
            stuck_hours=stuck,
            idle_hours=round(max(offered - used - stuck, 0.0), 6),
            utilisation=round(used / offered, 6) if offered else None,
            offered=series[0],
            used=series[1],
            stuck=series[2],
        )


def _hours(stretches: Iterable[tuple[float, float, int]], scale: int) -> float:
    return round(math.fsum((until - since) * amount for since, until, amount in stretches) / scale / 3600, 6)


def _series(stretches: Sequence[tuple[float, float, int]], seconds: float, scale: int) -> tuple[float, ...]:
    if not stretches or not seconds:
        return ()
    steps, partial = [0.0] * (STEPS + 2), [0.0] * (STEPS + 1)
    for since, until, amount in stretches:
        for time, change in ((since, amount), (until, -amount)):
            whole, rest = divmod(time / seconds * STEPS, 1)
            partial[int(whole)] += change * (1 - rest)
            steps[int(whole) + 1] += change
    level, means = 0.0, []
    for step, part in zip(steps[:STEPS], partial, strict=False):
        level += step
        means.append(round((level + part) / scale, 3) + 0.0)
    return tuple(means)
