"""A simulated Kubernetes, with Ray in its pods and a controller beside it, as one value."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias, TypeVar

import attrs

from .._codec.dumps import last_moment
from .._codec.lists import unpacked
from .._codec.scalars import describe, document
from ..engine.operator import Operator
from ..model import InputError, Planner, Ref, Settings, Snapshot
from ..model._evolve import maker
from ..ray.defaults import KUBERAY, plan
from ..ray.kueue import derive
from ..ray.kueue.values import Workload
from ..wire import Reply, Request
from . import _controller, _user, capacity, kubernetes, ray
from ._connection import Connection
from ._controller import CONTROLLER
from ._driver import adopt_planner
from ._kernel import http, server
from ._kernel.actor import Actor
from ._kernel.admission import admitted
from ._kernel.context import Context
from ._kernel.objects import Objects
from ._kernel.routes import Route
from ._kernel.rules import Rules, State
from ._kernel.typed import checked, refuse
from ._kernel.values import Effect, Environment, Event, Fault, MisuseError, Task, Verb
from ._user import USER
from .capacity.scheduler import schedulable
from .events import Heal
from .stored import Tree

S = TypeVar("S")
IN_VAIN = "but there is nothing for that to act on"
PodSets: TypeAlias = Callable[[Snapshot], tuple[Workload, ...]]
START = datetime(2030, 1, 1, tzinfo=UTC)
ACTORS: tuple[Actor[Any], ...] = (USER, CONTROLLER, *kubernetes.ACTORS, *ray.ACTORS, *capacity.ACTORS)


def cast_with(actors: Iterable[Actor[Any]]) -> tuple[Actor[Any], ...]:
    """The built-in actors and these, each of which replaces the one with its name."""
    given = [
        checked(actor, Actor, "actors") for actor in (actors if isinstance(actors, Iterable) else [None])
    ]
    return tuple({actor.name: actor for actor in (*ACTORS, *given)}.values()) if given else ACTORS


def as_objects(objects: Any) -> Iterable[Mapping[str, Any]]:
    if isinstance(objects, str | bytes) or not isinstance(objects, Iterable):
        refuse("objects", f"expected Kubernetes objects as mappings, got {describe(objects)}")
    return [objects] if isinstance(objects, Mapping) else objects


def _unparked(state: State) -> State:
    """Only `advance` skips polls. To all else, each is a task like any other."""
    if state.parking is None:
        return state
    sim = Context(state)
    sim.rouse_all()
    return sim.finish()


def start_of(objects: Iterable[Mapping[str, Any]]) -> datetime:
    try:
        return last_moment(fields for _, fields in unpacked(objects, {}, "objects")) or START
    except InputError:  # which is told, with its path, when the objects are stored
        return START


@attrs.frozen(repr=False)
class World:
    """Every method that changes something returns a new world. `effects` is what that change did."""

    _state: State = attrs.field(eq=_unparked)
    effects: tuple[Effect, ...] = attrs.field(default=(), eq=False)

    @classmethod
    def start(
        cls,
        objects: Iterable[Mapping[str, Any]] = (),
        *,
        now: datetime | None = None,
        seed: int = 0,
        environment: Environment | None = None,
        settings: Settings | None = None,
        planner: Planner = plan,
        pod_sets: PodSets = derive.pod_sets,
        operator: Operator = KUBERAY,
        actors: Iterable[Actor[Any]] = (),
    ) -> "World":
        """A world that holds these manifests or dumped objects, before the controller's first pass.

        Without `now`, its clock starts at their latest timestamp or, if they have none, in 2030.
        Of an object that is given twice, the later version stands.
        """
        for name, function in (("planner", planner), ("pod_sets", pod_sets)):
            if not callable(function):
                refuse(name, "expected a function that takes a Snapshot")
        rules = Rules(
            operator=checked(operator, Operator, "operator"),
            actors=cast_with(actors),
            environment=checked(environment, Environment | None, "environment") or Environment(),
            settings=checked(settings, Settings | None, "settings") or Settings(),
            planner=planner,
            pod_sets=pod_sets,
            seed=checked(seed, int, "seed"),
        )
        given = list(as_objects(objects))
        sim = Context(State.empty(checked(now, datetime | None, "now") or start_of(given), rules))
        latest = {ref: (route, fields) for route, ref, fields in _user.manifests(given, rules.wiring)}
        for ref, (route, fields) in latest.items():
            if fields.get("status"):
                _disturb(sim)
            stored = server.store(sim, ref, admitted(sim, route, ref, fields))
            sim.effects.append(Effect(sim.now, _user.WHO, Verb.CREATE, ref, None, stored))
        for actor in rules.actors:
            if actor.begins:
                actor.begins(sim)
        return _after(sim)

    def __repr__(self) -> str:
        return f"<World at {self.now.isoformat()} with {len(self.objects)} objects>"

    def __deepcopy__(self, _: object) -> "World":
        return self

    # Moving it

    def step(self) -> "World":
        """Jump to the next thing that is due, and do it."""
        state = _unparked(self._state)
        if not state.agenda:
            return World(state)
        (sim := Context(state)).perform(state.agenda[0][1])
        return _after(sim)

    def advance(self, until: datetime) -> "World":
        """Do all that is due up to this time, and leave the clock there. Idle polls are skipped."""
        sim = Context(self._state)
        sim.advance(checked(until, datetime, "until"))
        return _after(sim)

    def apply(self, event: Event) -> "World":
        """Make an edit or a fault happen now."""
        sim = Context(self._state)
        try:
            _user.check_event(checked(event, Event, "event"), sim.rules.wiring)
            if not sim.handlers(event):
                raise InputError(
                    f"no actor of this world handles {type(event).__name__}; pass one in actors="
                )
        except InputError as error:
            raise MisuseError(str(error)) from None
        sim.note("scenario", str(event))
        if not isinstance(event, Heal):
            _disturb(sim)
        if not sim.signal(event):
            sim.note("scenario", IN_VAIN)
        return _after(sim)

    def branch(self, *, seed: int | None = None, planner: Planner | None = None) -> "World":
        """The same world, which goes on under another seed or planner. What is already due stands."""
        if planner is not None and not callable(planner):
            refuse("planner", "expected a function that takes a Snapshot")
        given: dict[str, Any] = {"seed": checked(seed, int | None, "seed"), "planner": planner}
        rules = attrs.evolve(self._state.rules, **{k: v for k, v in given.items() if v is not None})
        if planner is None:
            return World(self._state._replace(rules=rules))
        sim = Context(_unparked(self._state)._replace(rules=rules))
        adopt_planner(sim)
        _controller.resync(sim)
        return _after(sim)

    def request(self, request: Request) -> tuple["World", Reply]:
        """Answer a request as the controller's are answered, faults included.

        As a client library would, it supplies a `Content-Type` if there is none. Others react to a write once
        the world moves on.
        """
        checked(request, Request, "request")
        body = None if request.body is None else document(request.body).thaw()
        usual = {"Content-Type": http.CONTENT_TYPES.get(checked(request.method, str, "method"), "")}
        headers = request.headers if http.header(request, "content-type") else {**request.headers, **usual}
        sim, url = Context(self._state), checked(request.url, str, "url")
        reply = Connection(sim, _user.WHO).send(
            Request(method=request.method, url=url, headers=headers, body=body)
        )
        return _after(sim), reply

    # Moving it as a checker does, which chooses the order of things itself

    def perform(self, task: Task) -> "World":
        """Do one of `tasks`, out of turn if need be."""
        sim = Context(_unparked(self._state))
        if sim.due(task) is None:
            raise MisuseError(f"task: {task!r} is not among this world's tasks")
        sim.perform(task)
        return _after(sim)

    def at(self, now: datetime) -> "World":
        """Set the clock, and leave undone whatever falls due."""
        return World(_unparked(self._state)._replace(now=now))

    def resync(self) -> "World":
        """Give every root one more pass, soon."""
        sim = Context(self._state)
        _controller.resync(sim)
        return _after(sim)

    # Reading it

    @property
    def now(self) -> datetime:
        return self._state.now

    @property
    def next_time(self) -> datetime | None:
        """When `step` would act, or None if nothing more will happen unprompted."""
        agenda = self.tasks
        return max(agenda[0][0], self._state.now) if agenda else None

    @property
    def objects(self) -> Objects:
        return self._state.objects

    def get(self, kind: str, name: str, namespace: str = "default") -> Tree | None:
        """An object as the server has it: a frozen camelCase mapping, with tuples for lists."""
        route = self._route(kind)
        return self._state.objects.get(Ref(route.key, namespace if route.namespaced else "", name))

    def list(self, kind: str) -> tuple[Tree, ...]:
        """Every object of a kind, by namespace and name."""
        return tuple(self._state.objects.of_kind(self._route(kind).key))

    def _route(self, kind: str) -> Route:
        try:
            return self._state.rules.wiring.routes.named(kind)
        except InputError as error:
            raise InputError(f"kind: {error}") from None

    @property
    def unscheduled(self) -> tuple[Tree, ...]:
        """The pods that an external scheduler could `Bind` now."""
        return tuple(filter(schedulable, self.list("Pod")))

    @property
    def snapshot(self) -> Snapshot:
        """What the controller believes: its cache, its memory and its clock."""
        snapshot = _controller.snapshot(sim := Context(self._state))
        sim.finish()
        return snapshot

    @property
    def undelivered(self) -> tuple[Effect, ...]:
        """The changes that have yet to reach the controller's cache, the oldest of each kind first."""
        feeds = self.state(CONTROLLER).feeds
        return tuple([change for feed in feeds.values() for _, change in feed]) if feeds else ()

    @property
    def undisturbed(self) -> bool:
        """Whether it began from manifests alone, and no edit or fault has happened."""
        return self.state(USER).undisturbed

    @property
    def tasks(self) -> tuple[tuple[datetime, Task], ...]:
        """What will happen unless the world changes first, in order."""
        return _unparked(self._state).agenda

    @property
    def faults(self) -> tuple[Fault, ...]:
        return self._state.faults

    @property
    def states(self) -> Mapping[str, Any]:
        """Each actor's state, by its name."""
        return self._state.states

    def state(self, actor: Actor[S]) -> S:
        found: S = self._state.states.get(actor.name, actor.state)
        return found

    @property
    def operator(self) -> Operator:
        return self._state.rules.operator

    @property
    def environment(self) -> Environment:
        return self._state.rules.environment

    @property
    def pod_sets(self) -> PodSets:
        return self._state.rules.pod_sets


_world = maker(World)


def _disturb(sim: Context) -> None:
    sim.set_state(USER, sim.state(USER)._replace(undisturbed=False))


def _after(sim: Context) -> World:
    return _world(sim.finish(), tuple(sim.effects))
