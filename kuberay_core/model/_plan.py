"""What goes into a planner and what comes out."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal, TypeAlias

import attrs

from ._actions import Action, Requeue
from ._answers import Answer, Question
from ._errors import InputError, Problem
from ._evolve import evolver
from ._frozen import FrozenMap
from ._memory import Memory
from ._meta import Ref
from ._settings import Settings
from ._store import NOT_LISTED, Store

if TYPE_CHECKING:
    from ..engine.operator import Operator

Awaiting = Literal["create", "delete", "update", "termination", "retry", "readiness", "deadline", "ray"]


def _in_utc(now: datetime) -> datetime:
    if type(now) is datetime and now.tzinfo is UTC:
        return now
    if not isinstance(now, datetime) or now.utcoffset() is None:
        raise InputError("now: expected a datetime with a time zone, such as datetime.now(UTC)")
    return now.astimezone(UTC)


def _as_tuple(actions: Iterable[Action]) -> tuple[Action, ...]:
    return tuple(actions)


def _frozen(answers: Mapping[Question, Answer]) -> FrozenMap[Question, Answer]:
    return answers if isinstance(answers, FrozenMap) else FrozenMap(answers)


@attrs.frozen(kw_only=True)
class Snapshot:
    """Everything that a decision depends on."""

    now: datetime = attrs.field(converter=_in_utc)
    objects: Store = Store()
    memory: Memory = Memory()
    settings: Settings = Settings()
    answers: FrozenMap[Question, Answer] = attrs.field(default=FrozenMap(), converter=_frozen)
    focus: tuple[Ref, ...] | None = None

    @property
    def operator(self) -> "Operator | None":
        """The operator that it was loaded for."""
        return self.objects.operator

    @property
    def roots(self) -> list[Ref]:
        """The resources that `plan` will plan."""
        if self.focus is None:
            return self.objects.roots()
        return [ref for ref in self.focus if self.objects.peek(ref) is not None]

    def only(self, *roots: Ref) -> "Snapshot":
        """The same objects, with planning confined to these roots."""
        return attrs.evolve(self, focus=tuple(sorted(set(roots))))

    def without(self, kind: str, why: str = NOT_LISTED) -> "Snapshot":
        """A root that needs this kind is reported and left untouched, until `wire.apply_list` lists it.

        But if only features use the kind, and it is "not served" or "forbidden", the root is planned, and
        only what needs an object of that kind is held up.
        """
        store = attrs.evolve(self.objects, unavailable=FrozenMap(self.objects.unavailable, **{kind: why}))
        for obj in store.of_kind(kind) if store.lacking(kind) else ():
            store = store.remove(obj.ref)
        return attrs.evolve(self, objects=store)


evolved_snapshot: Callable[..., Snapshot] = evolver(Snapshot)


@attrs.frozen(kw_only=True)
class Wait:
    """Something that has to happen before a root can go on."""

    root: Ref
    target: Ref
    awaiting: Awaiting
    reason: str
    group: str = ""
    since: datetime | None = None
    until: datetime | None = None  # None: no deadline ends this wait


@attrs.frozen(kw_only=True)
class Report(Problem):
    """Something that a person should know. An `invalid` or `unsupported` spec is not carried out."""

    root: Ref
    path: str = ""
    details: tuple[str, ...] = ()

    @classmethod
    def of(cls, root: Ref, problem: Problem, code: str = "") -> "Report":
        """`code` stands in if the problem has none."""
        return cls(root=root, **{**attrs.asdict(problem, recurse=False), "code": problem.code or code})


@attrs.frozen(kw_only=True)
class Plan:
    """`memory` is the snapshot's, pruned. What the actions achieve is added once they have run."""

    actions: tuple[Action, ...] = attrs.field(default=(), converter=_as_tuple)
    waits: tuple[Wait, ...] = ()
    reports: tuple[Report, ...] = ()
    memory: Memory = Memory()
    # The actions as the engine gave them, which tells them from those that a wrapper has added since.
    drafted: tuple[Action, ...] = attrs.field(default=(), eq=False, repr=False)

    @property
    def requeue_after(self) -> timedelta | None:
        return min((action.after for action in self.actions if isinstance(action, Requeue)), default=None)


Planner: TypeAlias = Callable[[Snapshot], Plan]
