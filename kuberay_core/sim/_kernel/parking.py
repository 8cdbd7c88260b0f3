"""Tasks that would repeat and do nothing, set aside until something that they depend on changes."""

from collections.abc import Hashable
from datetime import datetime, timedelta
from typing import NamedTuple

from rpds import HashTrieMap, HashTrieSet

from .values import Task

_NOBODY: "HashTrieSet[Task]" = HashTrieSet()


class Rhythm(NamedTuple):
    """When a parked task would run, and what would make a run do something."""

    first: datetime
    every: timedelta
    topics: frozenset[Hashable]

    def next_from(self, now: datetime) -> datetime:
        return self.first + self.every * max(-((self.first - now) // self.every), 0)


class Parking(NamedTuple):
    rhythms: "HashTrieMap[Task, Rhythm]" = HashTrieMap()
    listeners: "HashTrieMap[Hashable, HashTrieSet[Task]]" = HashTrieMap()

    def added(self, task: Task, rhythm: Rhythm) -> "Parking":
        listeners = self.listeners
        for topic in rhythm.topics:
            listeners = listeners.insert(topic, listeners.get(topic, _NOBODY).insert(task))
        return Parking(self.rhythms.insert(task, rhythm), listeners)

    def removed(self, task: Task) -> "Parking | None":
        """None once it is empty, so that a world with nothing parked pays nothing."""
        listeners = self.listeners
        for topic in self.rhythms[task].topics:
            rest = listeners[topic].remove(task)
            listeners = listeners.insert(topic, rest) if rest else listeners.remove(topic)
        return Parking(self.rhythms.remove(task), listeners) if len(self.rhythms) > 1 else None
