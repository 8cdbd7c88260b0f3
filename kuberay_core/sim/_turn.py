"""A working copy of a world's state. It lives only inside one call, so the world stays a value."""

import hashlib
from bisect import bisect_left, insort
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from ..model import FrozenMap, Ref
from ._state import NOWHERE, Effect, State, Task
from .events import Event
from .trees import Tree, merged, ref_of

E = TypeVar("E", bound=Event)
_INSTANT = timedelta(microseconds=1)


class Turn:
    def __init__(self, state: State) -> None:
        self.now, self.rules, self.cache, self.objects = state.now, state.rules, state.cache, state.objects
        self.serial, self.agenda, self.due = state.serial, list(state.agenda), state.due
        self.undelivered, self.troubles = list(state.undelivered), state.troubles
        self.lost_nodes, self.heads, self.admitted = state.lost_nodes, state.heads, state.admitted
        self.attempts, self.deselected, self.reborn = state.attempts, state.deselected, state.reborn
        self.environment, self.pristine = state.rules.environment, state.pristine
        self.effects: list[Effect] = []
        self.listed = 0  # effects that a fresh list has already shown to the controller

    def state(self) -> State:
        return State(
            self.now,
            self.rules,
            self.cache,
            self.objects,
            self.serial,
            tuple(self.agenda),
            self.due,
            tuple(self.undelivered),
            self.troubles,
            self.lost_nodes,
            self.heads,
            self.admitted,
            self.attempts,
            self.deselected,
            self.reborn,
            self.pristine,
        )

    # Chance

    def digest(self, purpose: object) -> str:
        return hashlib.blake2b(
            f"{self.rules.seed}/{purpose}".encode(errors="replace"), digest_size=16
        ).hexdigest()

    def jittered(self, length: timedelta, purpose: object) -> timedelta:
        if not self.environment.jitter:
            return length
        return length * (1 + self.environment.jitter * (int(self.digest(purpose)[:8], 16) / 2**31 - 1))

    # The agenda

    def later(self, job: str, target: Ref = NOWHERE, uid: str = "", after: timedelta | None = None) -> None:
        """Of two requests for one task the earlier stands. Time always moves, so names never repeat."""
        due = self.now + max(self.environment.reaction if after is None else after, _INSTANT)
        planned = self.due.get((job, target, uid))
        if planned is None or due < planned:
            self.cancel(job, target, uid)
            self.due = self.due.insert((job, target, uid), due)
            insort(self.agenda, Task(due, job, target, uid))

    def cancel(self, job: str, target: Ref = NOWHERE, uid: str = "") -> None:
        if (due := self.due.get((job, target, uid))) is not None:
            del self.agenda[bisect_left(self.agenda, Task(due, job, target, uid))]
            self.due = self.due.remove((job, target, uid))

    # Faults in force

    def trouble(self, kind: type[E], applies: Callable[[E], bool] = lambda _: True) -> E | None:
        for event, _ in self.troubles:
            if isinstance(event, kind) and applies(event):
                return event
        return None

    def spend(self, event: Event) -> None:
        """End a fault that strikes once."""
        position = self.troubles.index((event, None))
        self.troubles = self.troubles[:position] + self.troubles[position + 1 :]

    # Objects

    def get(self, ref: Ref, uid: str = "") -> Tree | None:
        found = self.objects.by_ref.get(ref)
        return found if found and uid in ("", found["metadata"]["uid"]) else None

    def store(self, ref: Ref, obj: Tree | None) -> Tree | None:
        """Write or remove an object. A write that changes nothing keeps the resource version."""
        stored = self.objects.by_ref.get(ref)
        if obj == stored:
            return stored
        self.serial += 1
        if obj is not None:
            obj = FrozenMap(obj, metadata=FrozenMap(obj["metadata"], resourceVersion=str(self.serial)))
        self.objects = self.objects.replaced(ref, obj)
        return obj

    def patch(self, actor: str, obj: Tree, patch: dict[str, object], note: str = "") -> Tree:
        """A write by a part of the platform, which the server does not question."""
        ref = ref_of(obj)
        after = self.store(ref, merged(obj, patch))
        assert after is not None
        if after is not obj:
            self.effects.append(Effect(self.now, actor, "update", ref, obj, after, note=note))
        return after

    def note(self, actor: str, text: str, target: Ref = NOWHERE) -> None:
        self.effects.append(Effect(self.now, actor, "note", target, note=text))
