"""When two worlds are one state: they differ only by generated names, or by a shift in time.

A world's objects, tasks, faults and actors' states are written out by one walk, whatever they hold. Every
generated token is replaced by the order of its first appearance, and every time by its distance from now.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import attrs
from rpds import HashTrieMap, HashTrieSet, Queue

from ..model import Document, Memory, Snapshot
from ..sim import Effect, World
from ..sim.trees import Stored
from ..wire import Loop

_MAPS, _SETS = (Mapping, HashTrieMap), (Set, HashTrieSet)
NOW_ISH = timedelta(microseconds=500)  # a task due within this is ready to run; a later one is a timer
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|\+00:00)")
_GENERATED = re.compile(
    r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b"  # UIDs and hashes
    r"|(?<=-)[bcdfghjklmnpqrstvwxz2456789]{5}\b"  # the ends of generated names
    r"|\b\d{7}\b"  # resource versions, and nodes
    r"|\b10\.\d+\.\d+\.\d+\b"
)


class _Part(NamedTuple):
    shape: str
    tokens: list[str]
    times: list[datetime]


def _part(text: str) -> _Part:
    times, rest = map(datetime.fromisoformat, _TIME.findall(text)), _TIME.sub("@", text)
    shape = hashlib.blake2b(_GENERATED.sub("#", rest).encode(errors="replace"), digest_size=8).hexdigest()
    return _Part(shape, _GENERATED.findall(rest), list(times))


def _joined(name: str, parts: Iterable[_Part]) -> _Part:
    shapes, tokens, times = [name], [], []
    for part in parts:
        shapes.append(part.shape)
        tokens += part.tokens
        times += part.times
    return _Part(hashlib.blake2b(" ".join(shapes).encode(), digest_size=8).hexdigest(), tokens, times)


def _fields(value: Any) -> Iterable[object] | None:
    """What a value is made of, in order. None unless it is a sequence or a record."""
    if isinstance(value, Snapshot):  # a cache is what is stored, less what has yet to be delivered
        return (value.memory,)
    if isinstance(value, Loop):  # when and from where a healthy watch began makes no difference
        state = value._state
        behind = {feed: (state.watchers[feed].doing, state.watchers[feed].failures) for feed in state.behind}
        return state.cache.memory, state.skew, behind, state.queue.held, state.lease
    if isinstance(value, Effect):  # the rest is words for the trace
        return value.actor, value.verb, value.answered, value.before, value.after
    if attrs.has(type(value)):
        return [getattr(value, field.name) for field in attrs.fields(type(value)) if field.eq]
    return value if isinstance(value, tuple | Queue) else None


class Canon:
    def __init__(self, longest_timer: timedelta) -> None:
        self._oldest = -round(longest_timer.total_seconds()) - 1
        self._values: dict[int, tuple[object, _Part]] = {}  # holding a value keeps its id its own
        self._texts: dict[str, _Part] = {}

    def _of(self, value: object) -> _Part:
        if isinstance(value, datetime):
            return _Part("@", [], [value])
        if value is None or isinstance(value, str | int | float | timedelta):
            text = str(value) if isinstance(value, str) else repr(value)
            if text not in self._texts:
                self._texts[text] = _part(text)
            return self._texts[text]
        if id(value) not in self._values:
            self._values[id(value)] = value, self._written(value)
        return self._values[id(value)][1]

    def _written(self, value: object) -> _Part:
        if isinstance(value, Stored):
            return _part(Document.of(value).text)
        if (entries := self._entries(value)) is not None:
            return _joined("{}", sorted(entries))
        fields = _fields(value)
        return _part(repr(value)) if fields is None else _joined(type(value).__name__, map(self._of, fields))

    def _entries(self, value: object) -> list[_Part] | None:
        """None unless it is a collection with no order."""
        if isinstance(value, _MAPS):
            return [_joined(":", (self._of(key), self._of(item))) for key, item in value.items()]
        return list(map(self._of, value)) if isinstance(value, _SETS) else None

    def key(self, world: World) -> bytes:
        if len(self._values) + len(self._texts) > 200_000:
            self._values.clear()
            self._texts.clear()
        numbers: dict[str, int] = {}
        written: list[object] = []
        for parts in self._sections(world):
            # Within a section the order must not depend on names, other than those already numbered.
            ranked = [
                (
                    part.shape,
                    [self._offset(time, world.now) for time in part.times],
                    [numbers.get(t, -1) for t in part.tokens],
                    part.tokens,
                )
                for part in parts
            ]
            for shape, offsets, _, tokens in sorted(ranked):
                written.append(
                    (shape, offsets, [numbers.setdefault(token, len(numbers)) for token in tokens])
                )
            written.append(None)
        return hashlib.blake2b(repr(written).encode(), digest_size=16).digest()

    def _offset(self, time: datetime, now: datetime) -> int:
        return max(round((time - now).total_seconds()), self._oldest)

    def _sections(self, world: World) -> Iterator[list[_Part]]:
        soon = world.now + NOW_ISH
        yield list(map(self._of, world.objects))
        yield [
            self._of(task) if due <= soon else _joined("@", map(self._of, (task, due)))
            for due, task in world.tasks
        ]
        yield list(map(self._of, world.faults))
        for state in world.states.values():
            if state is not None:
                yield from self._sections_of(state)
            yield []

    def _sections_of(self, value: object) -> Iterator[list[_Part]]:
        """A collection with no order is a section, so that it is sorted by the names already numbered."""
        if (entries := self._entries(value)) is not None:
            yield entries
        elif isinstance(value, Loop | Snapshot | Memory) or hasattr(value, "_fields"):
            for field in _fields(value) or ():
                yield from self._sections_of(field)
        else:
            yield [self._of(value)]
