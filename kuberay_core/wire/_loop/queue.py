"""Which root is planned next. Roots go in order of due time, and each has at most one pass at a time."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import attrs
from rpds import HashTrieMap, HashTrieSet

from ...model import Ref
from ...model._evolve import maker, packer
from .ordered import Ordered, added, removed


class Cause(StrEnum):
    LIST = "a list"
    REQUEUE = "its requeue"
    RETRY = "a retry"
    CALLER = "the caller"


class Place(StrEnum):
    IDLE = "idle"  # it has no entry
    DUE = "due"
    RUNNING = "running"
    AGAIN = "running, and due again"
    HELD = "held"  # until something that it needs is listed


class Move(StrEnum):
    WAKE = "wake"
    START = "start"
    FINISH = "finish"
    HOLD = "hold"
    DROP = "drop"


TABLE = {
    Place.IDLE: {Move.WAKE: Place.DUE},
    Place.DUE: {
        Move.WAKE: Place.DUE,
        Move.START: Place.RUNNING,
        Move.HOLD: Place.HELD,
        Move.DROP: Place.IDLE,
    },
    Place.RUNNING: {Move.WAKE: Place.AGAIN, Move.FINISH: Place.IDLE, Move.DROP: Place.RUNNING},
    Place.AGAIN: {Move.WAKE: Place.AGAIN, Move.FINISH: Place.DUE, Move.DROP: Place.RUNNING},
    Place.HELD: {Move.WAKE: Place.DUE, Move.DROP: Place.IDLE},
}


class Entry(NamedTuple):
    place: Place
    due: datetime
    cause: Ref | Cause


@attrs.frozen
class Queue:
    entries: "HashTrieMap[Ref, Entry]" = HashTrieMap()
    order: Ordered[tuple[datetime, Ref]] = attrs.field(default=(), eq=False, repr=False)  # of those DUE
    held: "HashTrieSet[Ref]" = attrs.field(default=HashTrieSet(), eq=False, repr=False)

    def woken(self, root: Ref, due: datetime, cause: Ref | Cause) -> "Queue":
        """Of two times, the earlier stands."""
        old = self.entries.get(root)
        if old is None:
            entries = self.entries.insert(root, _entry((_DUE, due, cause)))
            return _queue(entries, added(self.order, (due, root)), self.held)
        place = TABLE[old.place][_WAKE]
        if old.due <= due:
            if place is old.place:
                return self
            if old.place is _HELD and old.due < due:
                due, cause = old.due, old.cause
        return self._with(root, old, _entry((place, due, cause)))

    def moved(self, root: Ref, move: Move) -> "Queue":
        old = self.entries.get(root)
        return self._with(root, old, _entry((TABLE[old.place][move], old.due, old.cause))) if old else self

    def without_due(self) -> "Queue":
        if len(self.order) == 1 and len(self.order[0]) == len(self.entries):
            return _EMPTY
        others = {root: entry for root, entry in self.entries.items() if entry.place is not _DUE}
        return Queue(HashTrieMap(others), (), self.held)

    def _with(self, root: Ref, old: Entry, new: Entry) -> "Queue":
        order, held, was, place = self.order, self.held, old.place, new.place
        if was is _DUE:
            order = removed(order, (old.due, root))
        elif was is _HELD:
            held = held.remove(root)
        if place is _DUE:
            order = added(order, (new.due, root))
        elif place is _HELD:
            held = held.insert(root)
        return _queue(
            self.entries.remove(root) if place is _IDLE else self.entries.insert(root, new), order, held
        )


# Each event and each pass moves a root several times, and Python is slow to find a member of an enum.
_IDLE, _DUE, _HELD, _WAKE = Place.IDLE, Place.DUE, Place.HELD, Move.WAKE
_queue, _entry = maker(Queue), packer(Entry)
_EMPTY = Queue()
