"""What stays the same for the life of a world, and what changes."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import attrs
from rpds import HashTrieMap

from ...engine.operator import Operator
from ...model import FrozenMap, InputError, Planner, Settings, Snapshot
from .actor import ANY_KIND, Actor, Watcher
from .objects import Index, Objects
from .parking import Parking
from .routes import Routes
from .shapes import METADATA, SERVERS_OWN, checker, joined
from .values import Environment, Fault, Task


class Wiring:
    """What follows from an operator and actors, by the key of a kind."""

    def __init__(self, operator: Operator, actors: tuple[Actor[Any], ...]) -> None:
        self._source = operator, actors
        self.routes = Routes((route for actor in actors for route in actor.routes), operator.kinds.values())
        self.watchers: dict[str, list[Watcher]] = {key: [] for key in self.routes.by_key}
        shapes = {key: {"metadata": METADATA, **SERVERS_OWN.get(key, {})} for key in self.routes.by_key}
        self.indexes: dict[str, tuple[Index, ...]] = {}
        self.handlers = [
            entry
            for actor in reversed(actors)  # and of one actor's, a subclass comes before its base
            for entry in sorted(actor.handles.items(), key=lambda entry: -len(entry[0].__mro__))
        ]
        self.holders = [actor.holds for actor in actors if actor.holds]
        self.gangs = [actor.gangs for actor in actors if actor.gangs]
        for actor in actors:
            for name, watcher in actor.wakes_on.items():
                for key in self._keys(actor, name):
                    self.watchers[key].append(watcher)
            for name, shape in actor.shapes.items():
                for key in self._keys(actor, name):
                    shapes[key] = joined(shapes[key], shape)
        self.checks = {key: checker(shape) for key, shape in shapes.items()}
        indexes = {index: actor for actor in actors for index in actor.indexes}
        if len({index.name for index in indexes}) < len(indexes):
            raise InputError("actors: two different indexes have one name")
        for index, actor in indexes.items():
            for key in self._keys(actor, index.kind):
                self.indexes[key] = (*self.indexes.get(key, ()), index)

    def __reduce__(self) -> tuple[Any, ...]:
        return wiring_of, self._source

    def _keys(self, actor: Actor[Any], name: str) -> list[str]:
        try:
            return list(self.routes.by_key) if name == ANY_KIND else [self.routes.named(name).key]
        except InputError as error:
            raise InputError(f"actor {actor.name}: {name} is not a kind: {error}") from None


@lru_cache(maxsize=16)  # a check starts thousands of worlds; these hold no user's data
def wiring_of(operator: Operator, actors: tuple[Actor[Any], ...]) -> Wiring:
    return Wiring(operator, actors)


@attrs.frozen(kw_only=True)
class Rules:
    operator: Operator
    actors: tuple[Actor[Any], ...]
    environment: Environment
    settings: Settings
    planner: Planner
    pod_sets: Callable[[Snapshot], Any]
    seed: int
    wiring: Wiring = attrs.field(init=False, eq=False)

    @wiring.default
    def _wire(self) -> Wiring:
        return wiring_of(self.operator, self.actors)


class State(NamedTuple):
    now: datetime
    rules: Rules
    objects: Objects
    states: Mapping[str, Any]  # by the name of their actor
    serial: int = 1_000_000  # of the last write; resource versions and UIDs come from it
    agenda: tuple[tuple[datetime, Task], ...] = ()
    due: "HashTrieMap[Task, datetime]" = HashTrieMap()  # the agenda, by what is to be done
    faults: tuple[Fault, ...] = ()
    parking: Parking | None = None

    @classmethod
    def empty(cls, now: datetime, rules: Rules) -> "State":
        states = FrozenMap({actor.name: actor.state for actor in rules.actors})
        return cls(now, rules, Objects(rules.wiring.routes, rules.wiring.indexes), states)
