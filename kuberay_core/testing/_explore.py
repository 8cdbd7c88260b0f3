"""Every interleaving of a small world, within bounds. This is a bounded check, not a proof.

Whatever is pending (a pass, a cache update, a kubelet's act, garbage collection) may happen next, and
so may a fault. Binding a pod, listing endpoints and a submitter's reaction follow their cause at once.
Time passes only when nothing is pending, and then by more than 30 s, so the cache never lags that long.
A wedge is a state from which no run without further faults reaches a world that is settled for good.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import attrs

from ..engine.operator import Operator
from ..model import Planner
from ..ray.defaults import KUBERAY, plan
from ..ray.kueue import derive
from ..sim import Actor, Environment, Scenario, Task, World
from ..sim._controller import Deliver
from ..sim._driver import Reconcile
from ..sim._narration import narrate
from ..sim._trace import begin
from ..sim._world import PodSets
from ._canonical import NOW_ISH, Canon
from ._histories import SETTINGS
from ._invariant import DeliberateWait, Invariant, Step
from ._judge import Judge, Violation
from ._story import Failure, told
from ._subject import Subject
from ._suite import SmallWorld, Suite

_TICK = timedelta(seconds=31)
_PAST_THE_DEADLINE = timedelta(milliseconds=10)
_INSTANT = timedelta(microseconds=1)
_MOST_EAGER_PASSES = 4  # in one move, since a planner may never stop asking for another
_ENVIRONMENT = Environment(
    pod_start=_INSTANT,
    pod_stop=_INSTANT,
    job_run=_INSTANT,
    serve_start=_INSTANT,
    gateway_apply=_INSTANT,
    eviction=timedelta(seconds=30),
    cache_lag=_INSTANT,
    reaction=_INSTANT,
)
_Move = tuple[Callable[[World], World], int | None]  # with the number of its fault, if it is one


@attrs.frozen(kw_only=True)
class Exploration:
    """`exhausted` says that it ran out of new states. `counterexample` is a shortest one."""

    world: str
    states: int
    transitions: int
    exhausted: bool
    counterexample: Failure | None = None


def explore(
    world: SmallWorld,
    planner: Planner = plan,
    *,
    pod_sets: PodSets = derive.pod_sets,
    operator: Operator | None = None,
    actors: Sequence[Actor[Any]] = (),
    suites: Sequence[Suite] = (),
    invariants: Sequence[Invariant | str] | None = None,
    waits: Sequence[DeliberateWait] = (),
) -> Exploration:
    """Visit a small world's states breadth first, under the invariants, and look for wedges."""
    subject = Subject.of(planner, pod_sets, operator or KUBERAY, actors, suites, invariants, waits)
    return explored(world, subject)


def explored(world: SmallWorld, subject: Subject) -> Exploration:
    return _Explorer(world, subject).run()


def _pending(world: World) -> list[Task]:
    return [task for due, task in world.tasks if due <= world.now + NOW_ISH]


def _is_of(task: Task, kinds: Sequence[str]) -> bool:
    """A kind may be named with or without its group."""
    return task.target.kind in kinds or task.target.kind.partition(".")[0] in kinds


def _tick(world: World) -> World:
    wait = max((world.next_time or world.now) - world.now, _TICK)
    return world.at(world.now + timedelta(seconds=round(wait.total_seconds())) + _PAST_THE_DEADLINE)


def _reaching(targets: Iterable[int], sources: dict[int, list[int]]) -> set[int]:
    found = set(targets)
    frontier = list(found)
    while frontier:
        fresh = set(sources.get(frontier.pop(), ())) - found
        found |= fresh
        frontier += fresh
    return found


class _Explorer:
    def __init__(self, bounds: SmallWorld, subject: Subject) -> None:
        self.bounds, self.subject = bounds, subject
        self.scenario = Scenario(objects=bounds.objects, environment=_ENVIRONMENT, settings=SETTINGS)
        self.canon = Canon(bounds.longest_timer)
        self.numbers: dict[tuple[bytes, frozenset[int]], int] = {}
        self.routes: list[tuple[int, int]] = []  # for each state, its parent and the move from there
        self.sources: dict[int, list[int]] = {}  # edges without faults, backwards
        self.idle: set[int] = set()
        self.unsettled: set[int] = set()  # the controller writes from here, or all is idle and not well
        self.queue: deque[tuple[int, World, frozenset[int]]] = deque()
        self.transitions = 0

    def _judge(self) -> Judge:
        return self.subject.judge(timedelta(0), Counter())

    def _start(self, judge: Judge) -> World:
        world = begin(self.scenario, **self.subject.arguments)
        if self.bounds.warm:
            return judge.run(world, world.now + 2 * self.bounds.longest_timer)
        return self._move(judge, world, lambda start: start.at(start.now))

    def _move(self, judge: Judge, world: World, change: Callable[[World], World]) -> World:
        """Make a move, and all that follows it at once."""
        world = self._with_reactions(judge, judge.move(world, change))
        for _ in range(_MOST_EAGER_PASSES if self.bounds.eager else 0):
            passes = (task for task in _pending(world) if isinstance(task, Reconcile))
            if not (task := next((task for task in passes if _is_of(task, self.bounds.eager)), None)):
                break
            world = self._with_reactions(judge, judge.move(world, partial(World.perform, task=task)))
        return world

    def _with_reactions(self, judge: Judge, world: World) -> World:
        while task := next((task for _, task in world.tasks if self._is_prompt(task)), None):
            world = judge.move(world, partial(World.perform, task=task))
        return world

    def _is_prompt(self, task: Task) -> bool:
        return not _is_of(task, self.bounds.lagging) if isinstance(task, Deliver) else task.prompt

    def _moves(self, world: World, used: frozenset[int]) -> Iterator[_Move]:
        pending = _pending(world)
        yield from ((partial(World.perform, task=task), None) for task in pending)
        if not pending:
            yield _tick, None
        for number, fault in enumerate(self.bounds.faults) if len(used) < self.bounds.most_faults else ():
            if number not in used:
                yield partial(World.apply, event=fault), number

    def _number(self, world: World, used: frozenset[int], route: tuple[int, int]) -> int:
        number = self.numbers.setdefault((self.canon.key(world), used), len(self.routes))
        if number == len(self.routes):
            self.routes.append(route)
            self.queue.append((number, world, used))
        return number

    def run(self) -> Exploration:
        judge, path = self._judge(), list[int]()
        try:
            self._number(self._start(judge), frozenset(), (0, 0))
            while self.queue and len(self.routes) < self.bounds.most_states:
                number, world, used = self.queue.popleft()
                for position, (change, fault) in enumerate(self._moves(world, used)):
                    path[:] = number, position
                    self._follow(judge, number, world, used, position, change, fault)
        except Violation:
            return self._result(self._replay([*self._path_to(path[0]), path[1]] if path else []))
        # Clamping old times could hide a long timer, so a wedge counts only if a real run confirms it.
        wedges = (self._replay(self._path_to(number)) for number in self._wedges()[:20])
        return self._result(next(filter(None, wedges), None))

    def _follow(
        self,
        judge: Judge,
        number: int,
        world: World,
        used: frozenset[int],
        position: int,
        change: Callable[[World], World],
        fault: int | None,
    ) -> None:
        judge.effects.clear()
        after = self._move(judge, world, change)
        self.transitions += 1
        target = self._number(after, used if fault is None else used | {fault}, (number, position))
        if fault is None:
            self.sources.setdefault(target, []).append(number)
            if change is _tick:
                self.idle.add(number)
            step = Step(world, after, tuple(judge.effects))
            if step.writes or (change is _tick and judge.verdict(Step(world, world, ()))):
                self.unsettled.add(number)

    def _wedges(self) -> list[int]:
        """Nearest first. A state that the bounds kept us from following is given the benefit of the doubt."""
        settled = self.idle - _reaching(self.unsettled, self.sources)
        hopeful = _reaching([*settled, *(number for number, _, _ in self.queue)], self.sources)
        return [number for number in range(len(self.routes)) if number not in hopeful]

    def _path_to(self, number: int) -> list[int]:
        path = []
        while number:
            number, position = self.routes[number]
            path.append(position)
        return path[::-1]

    def _replay(self, path: list[int]) -> Failure | None:
        judge, used, steps = self._judge(), frozenset[int](), list[str]()
        try:
            world = self._start(judge)
            for position in path:
                (change, fault), mark = list(self._moves(world, used))[position], len(judge.effects)
                try:
                    world, used = self._move(judge, world, change), used if fault is None else used | {fault}
                finally:
                    steps += ["Time passes."] if change is _tick else self._words(judge, mark)
            steps.append("From here on, no order of steps lets the world settle.")
            judge.settle(world)
        except Violation as violation:
            story = told(self.scenario, steps, judge.effects, violation)
            return Failure(invariant=violation.invariant, message=violation.message, story=story)
        return None

    def _words(self, judge: Judge, mark: int) -> list[str]:
        lines = narrate(judge.effects[mark:], self.scenario.start)
        sentences = [f"the controller {text}" if actor == "controller" else text for _, actor, text in lines]
        return [f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences]

    def _result(self, counterexample: Failure | None) -> Exploration:
        return Exploration(
            world=self.bounds.name,
            states=len(self.routes),
            transitions=self.transitions,
            exhausted=not self.queue,
            counterexample=counterexample,
        )
