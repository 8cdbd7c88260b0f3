"""When two worlds are one state: they differ only by generated names, or by a shift in time.

A world's objects, tasks, faults and actors' states are written out by one walk, whatever they hold. Every
generated token is replaced by the order of its first appearance, and every time by its distance from now.
"""

import hashlib
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Set
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

import attrs
from rpds import HashTrieMap, HashTrieSet, Queue

from ..model import Document, Memory, Snapshot
from ..sim import Effect, World
from ..sim.stored import Stored
from ..wire import Loop

_SCALARS = str, int, float, timedelta
NOW_ISH = timedelta(microseconds=500)  # a task due within this is ready to run; a later one is a timer
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|\+00:00))")
_GENERATED = re.compile(
    r"\b([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"  # UIDs and hashes
    r"|(?<=-)[bcdfghjklmnpqrstvwxz2456789]{5}"  # the ends of generated names
    r"|\d{7}"  # resource versions, and nodes
    r"|10\.\d+\.\d+\.\d+)\b"
)


class _Part(NamedTuple):
    shape: int  # a hash of all the rest, which is the same in every process
    tokens: list[str]
    times: list[float]


@cache
def _name_shape(name: str) -> int:
    return _part(name).shape


def _part(text: str) -> _Part:
    timed = _TIME.split(text)
    named = _GENERATED.split("@".join(timed[::2]))
    shape = hashlib.blake2b("#".join(named[::2]).encode(errors="replace"), digest_size=7).digest()
    times = [datetime.fromisoformat(time).timestamp() for time in timed[1::2]]
    return _Part(int.from_bytes(shape), named[1::2], times)


def _joined(name: str, parts: Iterable[_Part]) -> _Part:
    shapes, tokens, times = [_name_shape(name)], [], []
    for part in parts:
        shapes.append(part.shape)
        tokens += part.tokens
        times += part.times
    return _Part(hash(tuple(shapes)), tokens, times)


@cache
def _is_a(cls: type, *bases: type) -> bool:
    """Asking an abstract class each time would be slow."""
    return issubclass(cls, bases)


def _fields(value: Any) -> Iterable[object] | None:
    """What a value is made of, in order. None unless it is a sequence or a record."""
    if isinstance(value, Snapshot):  # a cache is what is stored, less what has yet to be delivered
        return (value.memory,)
    if isinstance(value, Loop):  # when and from where a healthy watch began makes no difference
        state = value._state
        behind = {feed: (state.watchers[feed].doing, state.watchers[feed].failures) for feed in state.behind}
        return state.cache.memory, state.skew, behind, state.queue.held, state.lease, state.orphans
    if isinstance(value, Effect):  # the rest is words for the trace
        return value.actor, value.verb, value.answered, value.before, value.after
    if attrs.has(type(value)):
        return [getattr(value, field.name) for field in attrs.fields(type(value)) if field.eq]
    return value if isinstance(value, tuple | Queue) else None


class Canon:
    def __init__(self, longest_timer: timedelta) -> None:
        self._oldest = -round(longest_timer.total_seconds()) - 1
        self._values: dict[int, tuple[object, _Part]] = {}  # holding a value keeps its id its own
        self._states: dict[int, tuple[object, list[list[_Part]]]] = {}
        self._texts: dict[str, _Part] = {}

    def _of(self, value: object) -> _Part:
        if type(value) is str:
            return self._texts.get(value) or self._texts.setdefault(value, _part(value))
        if known := self._values.get(id(value)):
            return known[1]
        if isinstance(value, datetime):
            return _Part(0, [], [value.timestamp()])
        if value is None or isinstance(value, _SCALARS):
            return self._of(str(value) if isinstance(value, str) else repr(value))
        return self._values.setdefault(id(value), (value, self._written(value)))[1]

    def _of_json(self, value: object) -> _Part:
        if id(value) not in self._values:
            self._values[id(value)] = value, self._of(Document.of({"": value}).text)
        return self._values[id(value)][1]

    def _written(self, value: object) -> _Part:
        if type(value) is Stored:  # field by field, since a write leaves most of them as they were
            return _joined(" ".join(keys := sorted(value)), [self._of_json(value[key]) for key in keys])
        if (entries := self._entries(value)) is not None:
            return _joined("{}", sorted(entries))
        fields = _fields(value)
        return _part(repr(value)) if fields is None else _joined(type(value).__name__, map(self._of, fields))

    def _entries(self, value: Any) -> list[_Part] | None:
        """None unless it is a collection with no order."""
        if _is_a(value.__class__, Mapping, HashTrieMap):
            return [_joined(":", (self._of(key), self._of(item))) for key, item in value.items()]
        return list(map(self._of, value)) if _is_a(value.__class__, Set, HashTrieSet) else None

    def key(self, world: World) -> bytes:
        if len(self._values) + len(self._states) + len(self._texts) > 200_000:
            self._values, self._states, self._texts = {}, {}, {}
        now, oldest = world.now.timestamp(), self._oldest
        numbers: dict[str, int] = {}
        written: list[int] = []
        for parts in self._sections(world):
            # Within a section the order must not depend on names, other than those already numbered.
            ranked = [
                (
                    shape,
                    [round(time - now) if time - now > oldest else oldest for time in times],
                    [numbers.get(token, -1) for token in tokens],
                    tokens,
                )
                for shape, tokens, times in parts
            ]
            written.append(len(ranked))
            for shape, offsets, _, tokens in sorted(ranked):
                written += shape, *offsets, *[numbers.setdefault(token, len(numbers)) for token in tokens]
        return hashlib.blake2b(array("q", written), digest_size=16).digest()

    def _sections(self, world: World) -> Iterator[list[_Part]]:
        soon = world.now + NOW_ISH
        yield list(map(self._of, world.objects))
        yield [
            self._of(task) if due <= soon else _joined("@", map(self._of, (task, due)))
            for due, task in world.tasks
        ]
        yield list(map(self._of, world.faults))
        for state in world.states.values():
            if id(state) not in self._states:  # most moves leave most actors as they were
                self._states[id(state)] = state, [*(() if state is None else self._sections_of(state)), []]
            yield from self._states[id(state)][1]

    def _sections_of(self, value: object) -> Iterator[list[_Part]]:
        """A collection with no order is a section, so that it is sorted by the names already numbered."""
        if (entries := self._entries(value)) is not None:
            yield entries
        elif isinstance(value, Loop | Snapshot | Memory) or hasattr(value, "_fields"):
            for field in _fields(value) or ():
                yield from self._sections_of(field)
        else:
            yield [self._of(value)]
