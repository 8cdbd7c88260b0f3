"""A simulated Kubernetes, with Ray in its pods and a controller beside it, as one value."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import attrs

from .._codec.lists import unpacked
from .._codec.objects import read_object
from ..model import InputError, Planner, Ref, Settings, Snapshot, Unreadable
from ..ray.defaults import load, plan
from ..ray.kueue import derive
from ..ray.kueue.values import Workload
from ..wire import Reply, Request
from . import _controller, _happenings, _ray, _reactions, _server
from ._kinds import BY_NAME
from ._objects import Objects
from ._scheduler import schedulable
from ._state import Effect, Environment, PodSets, Rules, State, Task
from ._turn import Turn
from .events import Event
from .trees import EMPTY, Tree

START = datetime(2030, 1, 1, tzinfo=UTC)


def checked(
    objects: Iterable[Mapping[str, Any]], path: str = "objects"
) -> list[tuple[Ref, Mapping[str, Any]]]:
    """The objects that the simulator keeps. One that a real server would refuse raises `InputError`."""
    kept = []
    for kind, fields in unpacked(objects, BY_NAME, path):
        if kind is not None:
            found = read_object(fields, kind)
            if isinstance(found, Unreadable):
                raise InputError(f"{found.ref}: {found.problems[0]}")
            kept.append((found.ref, fields))
    return kept


@attrs.frozen(repr=False)
class World:
    """Every method that changes something returns a new world. `effects` is what that change did."""

    _state: State
    effects: tuple[Effect, ...] = attrs.field(default=(), eq=False)

    @classmethod
    def start(
        cls,
        objects: Iterable[Mapping[str, Any]] = (),
        *,
        now: datetime = START,
        seed: int = 0,
        environment: Environment | None = None,
        settings: Settings | None = None,
        planner: Planner = plan,
        pod_sets: PodSets = derive.pod_sets,
    ) -> "World":
        """A world that holds these manifests or dumped objects, before the controller's first pass."""
        cache = Snapshot(now=now, settings=settings or Settings())
        rules = Rules(environment=environment or Environment(), planner=planner, pod_sets=pod_sets, seed=seed)
        turn = Turn(State(cache.now, rules, cache))
        for ref, fields in checked(objects):
            turn.pristine &= not fields.get("status")
            before, after = turn.get(ref), turn.store(ref, _server.admitted(turn, ref, fields))
            turn.effects.append(Effect(turn.now, "user", "create", ref, before, after))
        return _after(turn)

    def __repr__(self) -> str:
        return f"<World at {self.now.isoformat()} with {len(self._state.objects.by_ref)} objects>"

    @property
    def now(self) -> datetime:
        return self._state.now

    @property
    def next_time(self) -> datetime | None:
        """When `step` would act, or None if nothing more will happen unprompted."""
        agenda = self._state.agenda
        return max(agenda[0].due, self.now) if agenda else None

    def step(self) -> "World":
        """Jump to the next thing that is due, and do it."""
        return self._perform(self._state.agenda[0]) if self._state.agenda else World(self._state)

    def advance(self, until: datetime) -> "World":
        """Do all that is due up to this time, and leave the clock there."""
        turn = Turn(self._state)
        while turn.agenda and turn.agenda[0].due <= until:
            _reactions.perform(turn, turn.agenda[0])
        turn.now = max(turn.now, until)
        return World(turn.state(), tuple(turn.effects))

    def apply(self, event: Event) -> "World":
        """Make an edit or a fault happen now."""
        turn = Turn(self._state)
        _happenings.happen(turn, event)
        return _after(turn)

    def request(self, request: Request) -> tuple["World", Reply]:
        """Answer a request as the API server or Ray would. Others react once the world moves on."""
        turn = Turn(self._state)
        reply: Reply
        if request.to_ray:
            reply = _ray.answer(turn, request.method, request.url, request.body)
        elif request.method == "GET":
            reply = _server.read(turn, _server.parse_path(request.url)[0])
        elif request.method in ("POST", "PATCH", "DELETE"):
            verb, target = _server.classify(request.method, request.url, request.body)
            created = target.kind == "Event" and verb == "create"
            reply = (201, {}) if created else _server.write(turn, "user", verb, target, request.body or EMPTY)
        else:
            reply = _server.failure(405, "MethodNotAllowed", f"{request.method} is not simulated")
        return _after(turn), reply

    def get(self, kind: str, name: str, namespace: str = "default") -> Tree | None:
        """An object as the server has it: a frozen camelCase mapping, with tuples for lists."""
        return self._state.objects.by_ref.get(Ref(kind, namespace, name))

    def list(self, kind: str) -> tuple[Tree, ...]:
        """Every object of a kind, by namespace and name."""
        return tuple(self._state.objects.of_kind(kind))

    @property
    def objects(self) -> Objects:
        return self._state.objects

    @property
    def undelivered(self) -> tuple[Effect, ...]:
        """The changes that have yet to reach the controller's cache."""
        return tuple(change for _, change in self._state.undelivered)

    @property
    def undisturbed(self) -> bool:
        """Whether it began from manifests alone, and no edit or fault has happened."""
        return self._state.pristine

    @property
    def unscheduled(self) -> tuple[Tree, ...]:
        """The pods that an external scheduler could `Bind` now."""
        return tuple(filter(schedulable, self.list("Pod")))

    @property
    def snapshot(self) -> Snapshot:
        """What the controller believes: its cache and its memory."""
        return attrs.evolve(self._state.cache, now=self.now)

    # For the checkers, which choose the order of things themselves.

    def _perform(self, task: Task) -> "World":
        turn = Turn(self._state)
        _reactions.perform(turn, task)
        return World(turn.state(), tuple(turn.effects))

    def _pod_sets(self, root: Tree) -> tuple[Workload, ...]:
        return self._state.rules.pod_sets(load([root], now=self.now))

    def _at(self, now: datetime) -> "World":
        return World(self._state._replace(now=now))

    def _resync(self) -> "World":
        turn = Turn(self._state)
        _controller.resync(turn)
        return World(turn.state())


def _after(turn: Turn) -> World:
    _reactions.react(turn)
    return World(turn.state(), tuple(turn.effects))
