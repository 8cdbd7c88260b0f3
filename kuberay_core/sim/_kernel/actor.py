"""A part of the simulated platform, as a value."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

import attrs

from ...model import FrozenMap, Ref
from ...model._requests import Reply, Request
from ..stored import Tree, freeze
from .objects import Index
from .routes import Route
from .typed import check_fields, refuse
from .values import Effect, Event

if TYPE_CHECKING:
    from .context import Context

S = TypeVar("S")
ANY_KIND = "*"
Watcher: TypeAlias = "Callable[[Context, Effect], None]"
Handler: TypeAlias = "Callable[[Context, Any], bool]"


class Gang(NamedTuple):
    """Pods that are placed all at once or not at all."""

    key: Ref  # of the object that declares it
    size: int | None  # None while that object is missing
    members: Callable[[], list[Tree]]


def _watchers(given: Mapping[str, Watcher]) -> FrozenMap[str, Watcher]:
    return FrozenMap(given)


def _handlers(given: Mapping[type[Event], Handler]) -> FrozenMap[type[Event], Handler]:
    return FrozenMap(given)


def _shapes(given: Mapping[str, Any]) -> Tree:
    frozen: Tree = freeze(dict(given))
    return frozen


def _as_tuple(given: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(given)


@attrs.frozen(repr=False, cache_hash=True)
class Actor(Generic[S]):
    """It is woken, sets itself tasks, and writes by requests. Module-level functions let a world pickle."""

    name: str
    state: S = attrs.field(default=None)  # at the start; an immutable value
    # By kind, or `*`: what it does on a change to such an object.
    wakes_on: FrozenMap[str, Watcher] = attrs.field(default=FrozenMap(), converter=_watchers, kw_only=True)
    # By class of event: what it does, and whether it found anything to act on. If not, the next is asked.
    handles: FrozenMap[type[Event], Handler] = attrs.field(
        default=FrozenMap(), converter=_handlers, kw_only=True
    )
    indexes: tuple[Index, ...] = attrs.field(default=(), converter=_as_tuple, kw_only=True)
    # By kind: the fields that it reads, whose types the server then checks. See `shapes.py`.
    shapes: Tree = attrs.field(default=FrozenMap(), converter=_shapes, kw_only=True)
    # Kinds that the server has, whether or not the operator declares them.
    routes: tuple[Route, ...] = attrs.field(default=(), converter=_as_tuple, kw_only=True)
    # Whether it keeps a Pod from starting, or a Job from ending, as their containers would.
    holds: "Callable[[Context, Tree], bool] | None" = attrs.field(default=None, kw_only=True)
    # Its reply to a request for an absolute URL, or None if nothing of its own listens there. If it adds to
    # `sim.topics` all that the reply depends on, and rouses those, polls of it can be fast-forwarded.
    answers: "Callable[[Context, Request], Reply] | None" = attrs.field(default=None, kw_only=True)
    # The gang that a pod belongs to, if it declares one.
    gangs: "Callable[[Context, Tree], Gang | None] | None" = attrs.field(default=None, kw_only=True)
    # What it does at the start, once the objects are stored and before anyone is woken.
    begins: "Callable[[Context], None] | None" = attrs.field(default=None, kw_only=True)
    # What it does when a fault has ended.
    recovers: "Callable[[Context], None] | None" = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        check_fields(self)
        if not all(isinstance(cls, type) and issubclass(cls, Event) for cls in self.handles):
            refuse("handles", "expected subclasses of Event as its keys")
        if not all(isinstance(kind, str) for kind in self.wakes_on):
            refuse("wakes_on", 'expected names of kinds, such as "Pod", as its keys')
        try:
            hash(self.state)
        except TypeError:
            refuse("state", "expected an immutable value, such as a tuple, a frozenset or a FrozenMap")

    def __repr__(self) -> str:
        return f"<Actor {self.name}>"
