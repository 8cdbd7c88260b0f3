"""What an actor is handed: a working copy of a world. It lives inside one call, so worlds stay values."""

import hashlib
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Protocol, TypeVar

from ...model import FrozenMap, Ref
from ..stored import EMPTY, Tree, ref_of
from . import server
from .actor import Actor, Handler
from .objects import Objects
from .parking import Parking, Rhythm
from .rules import State
from .values import NOWHERE, Effect, Event, Fault, Task, Verb

E = TypeVar("E", bound=Event)
S = TypeVar("S")
_INSTANT = timedelta(microseconds=1)


class View(Protocol):
    """What a `World` and a `Context` both show."""

    @property
    def objects(self) -> Objects: ...

    def state(self, actor: Actor[S]) -> S: ...


class WorkingCopy(Protocol):
    def store(self) -> None: ...


W = TypeVar("W", bound=WorkingCopy)


class Context:
    def __init__(self, state: State) -> None:
        self.now, self.rules, self.objects, states, self.serial, agenda, self._due, self.faults, _ = state
        self._parking, self._advancing = state.parking, False
        self._running: Task | None = None
        self.topics: list[Hashable] = []  # of the answer that an actor is giving; see `Actor.answers`
        self.last_read: object = None  # these two spare `admission` from doing anything twice
        self.last_spec: tuple[str, object] = "", None
        self._working: dict[object, Any] = {}
        self.environment = self.rules.environment
        self.effects: list[Effect] = []
        self._states, self._agenda, self._announced = dict(states), list(agenda), 0

    def finish(self) -> State:
        state = self.so_far()
        self._working.clear()  # each refers back, and a cycle would keep all of this for Python's collector
        return state

    def so_far(self) -> State:
        self.announce()
        for copy in self._working.values():
            copy.store()
        states, agenda = FrozenMap(self._states), tuple(self._agenda)
        return State(
            self.now,
            self.rules,
            self.objects,
            states,
            self.serial,
            agenda,
            self._due,
            self.faults,
            self._parking,
        )

    # Actors' own state

    def state(self, actor: Actor[S]) -> S:
        found: S = self._states.get(actor.name, actor.state)
        return found

    def set_state(self, actor: Actor[S], state: S) -> None:
        self._states[actor.name] = state

    def working(self, make: "Callable[[Context], W]") -> W:
        """For a state that is dear to rebuild at each change: one copy, which `finish` has stored again."""
        found: W = self._working.get(make) or self._working.setdefault(make, make(self))
        return found

    def is_held(self, obj: Tree) -> bool:
        """Whether an actor keeps this Pod from starting, or this Job from ending."""
        return any(holds(self, obj) for holds in self.rules.wiring.holders)

    # Chance

    def digest(self, purpose: object) -> str:
        """32 hexadecimal digits that follow from the seed and the purpose."""
        seeded = f"{self.rules.seed}/{purpose}".encode(errors="replace")
        return hashlib.blake2b(seeded, digest_size=16).hexdigest()

    def jittered(self, length: timedelta, purpose: object) -> timedelta:
        if not self.environment.jitter:
            return length
        return length * (1 + self.environment.jitter * (int(self.digest(purpose)[:8], 16) / 2**31 - 1))

    # Tasks

    def later(self, task: Task, after: timedelta | None = None) -> None:
        """By default, as soon as anything reacts. If the task is already due earlier, that stands.

        Time always moves, so generated names never repeat.
        """
        if self._parking and task in self._parking.rhythms:
            self._resume(task)
        after = self.environment.reaction if after is None else after
        self._plan(task, self.now + (after if after > _INSTANT else _INSTANT))

    def _plan(self, task: Task, due: datetime) -> None:
        planned = self._due.get(task)
        if planned is None or due < planned:
            if planned is not None:
                del self._agenda[bisect_left(self._agenda, (planned, task))]
            self._due = self._due.insert(task, due)
            insort(self._agenda, (due, task))

    def cancel(self, task: Task) -> None:
        if self._parking and task in self._parking.rhythms:
            self._parking = self._parking.removed(task)
        if (due := self._due.get(task)) is not None:
            del self._agenda[bisect_left(self._agenda, (due, task))]
            self._due = self._due.remove(task)

    def due(self, task: Task) -> datetime | None:
        if self._parking and task in self._parking.rhythms:
            self._resume(task)
        return self._due.get(task)

    def tasks(self) -> list[Task]:
        self.rouse_all()
        return [task for _, task in self._agenda]

    # Fast-forward

    def park(
        self, task: Task, every: timedelta, topics: Iterable[Hashable] = (), deadline: timedelta | None = None
    ) -> None:
        """`later(task, every)`, for a task that would go on doing nothing but set itself again.

        `advance` skips its runs. It resumes on the same beat when it is set again, when one of its topics is
        roused, when a fault begins or ends, or in time for the deadline. A changed object rouses its `Ref`.
        """
        every = max(every, _INSTANT)
        beats = None if deadline is None else (deadline - _INSTANT) // every
        if not self._advancing or self.due(task) is not None or (beats is not None and beats < 2):
            self.later(task, every)
            return
        self._parking = (self._parking or Parking()).added(
            task, Rhythm(self.now + every, every, frozenset(topics))
        )
        if beats is not None:
            self._plan(task, self.now + every * beats)

    def rouse(self, topic: Hashable) -> None:
        for task in self._parking.listeners.get(topic, ()) if self._parking else ():
            self._resume(task)

    def rouse_all(self) -> None:
        for task in list(self._parking.rhythms) if self._parking else ():
            self._resume(task)

    def _resume(self, task: Task) -> None:
        assert self._parking is not None
        rhythm, self._parking = self._parking.rhythms[task], self._parking.removed(task)
        its_turn_has_passed = self._running is None or task <= self._running  # of those due at this instant
        self._plan(task, rhythm.next_from(self.now + _INSTANT * its_turn_has_passed))

    # Faults in force

    def begin_fault(self, event: Event, lasting: timedelta | None = None) -> None:
        """Without `lasting`, it is in force until an actor spends it."""
        self.rouse_all()
        self.faults += (Fault(event, None if lasting is None else self.now + lasting),)
        if lasting is not None:
            self.later(Recover(), lasting)

    def fault(self, kind: type[E], applies: Callable[[E], bool] = lambda _: True) -> E | None:
        for event, _ in self.faults:
            if isinstance(event, kind) and applies(event):
                return event
        return None

    def spend(self, kind: type[E], applies: Callable[[E], bool] = lambda _: True) -> bool:
        """End a fault that strikes once. Returns whether there was one."""
        event = self.fault(kind, applies) if self.faults else None
        if event is not None:
            position = self.faults.index(Fault(event, None))
            self.faults = self.faults[:position] + self.faults[position + 1 :]
        return event is not None

    def end_faults(self) -> None:
        self.faults = ()
        self.cancel(Recover())
        Recover().run(self)

    # Requests. `who` is the name in the trace. Each returns the server's status code and body.

    def create(self, who: str, ref: Ref, manifest: Mapping[str, Any], note: str = "") -> server.Answer:
        return server.write(self, who, Verb.CREATE, ref, manifest, note)

    def patch(self, who: str, ref: Ref, patch: Mapping[str, Any], note: str = "") -> server.Answer:
        """A JSON merge patch."""
        return server.write(self, who, Verb.UPDATE, ref, patch, note)

    def patch_status(self, who: str, ref: Ref, status: Mapping[str, Any], note: str = "") -> server.Answer:
        """A merge patch of the status, by whichever path the kind has for that."""
        verb = Verb.STATUS if self.rules.wiring.routes.by_key[ref.kind].has_status else Verb.UPDATE
        return server.write(self, who, verb, ref, {"status": status}, note)

    def delete(self, who: str, ref: Ref, options: Mapping[str, Any] = EMPTY, note: str = "") -> server.Answer:
        return server.write(self, who, Verb.DELETE, ref, options, note)

    def bind(self, who: str, pod: Tree, node: str) -> server.Answer:
        return server.bind(self, who, ref_of(pod), node)

    def note(self, who: str, text: str, target: Ref = NOWHERE) -> None:
        """A line for the trace."""
        self.effects.append(Effect(self.now, who, Verb.NOTE, target, note=text))

    # Running

    def announce(self) -> None:
        """Wake the actors for each change that they have not yet been told of."""
        watchers, effects = self.rules.wiring.watchers, self.effects
        while self._announced < len(effects):
            change = effects[self._announced]
            self._announced += 1
            if change.before is not change.after:
                if self._parking:
                    self.rouse(change.target)
                for watcher in watchers[change.target.kind]:
                    watcher(self, change)

    def perform(self, task: Task) -> None:
        self.now = max(self.now, self._due.get(task, self.now))
        self.cancel(task)
        self._running = task
        task.run(self)
        self.announce()
        self._running = None

    def advance(self, until: datetime) -> None:
        self.announce()
        self._advancing = True
        while self._agenda and self._agenda[0][0] <= until:
            self.perform(self._agenda[0][1])
        self.now, self._advancing = max(self.now, until), False

    def handlers(self, event: Event) -> list[Handler]:
        """The last actor's come first."""
        classes = type(event).__mro__
        return [handler for cls, handler in self.rules.wiring.handlers if cls in classes]

    def signal(self, event: Event) -> bool:
        """Offer an event to the actors until one acts on it. Returns whether one did."""
        return any(handler(self, event) for handler in self.handlers(event))


def put_in_force(sim: Context, event: Event) -> bool:
    """The handler of a fault that actors only look up. One that has no `lasting` strikes once."""
    sim.begin_fault(event, getattr(event, "lasting", None))
    return True


class Recover(Task):
    """The faults whose time is up end."""

    def run(self, sim: Context) -> None:
        sim.rouse_all()
        sim.faults = tuple(fault for fault in sim.faults if fault.until is None or fault.until > sim.now)
        for _, until in sim.faults:
            if until is not None:
                sim.later(self, until - sim.now)
        for actor in sim.rules.actors:
            if actor.recovers:
                actor.recovers(sim)
