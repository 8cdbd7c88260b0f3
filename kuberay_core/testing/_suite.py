"""What the harness knows of one root kind. All but the kind is optional."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Protocol, TypeAlias, TypeVar

import attrs

from .._codec.kinds import Kind
from .._codec.spelling import suggestion
from ..model import Document, InputError, Settings
from ..model._frozen import Json, as_documents
from ..sim import Actor, Scenario, World
from ..sim.events import Event
from ..sim.stored import Tree
from ._invariant import Invariant, Step

T = TypeVar("T")


class Choose(Protocol):
    """A source of choices: a seeded generator's, or Hypothesis's. The first option is the plainest."""

    def __call__(self, options: Sequence[T], /) -> T: ...


Move: TypeAlias = Callable[[Choose, Json], Sequence[Event]]  # draws a few events that suit a root's manifest


@attrs.frozen(kw_only=True)
class SmallWorld:
    """Up to `most_faults` of `faults` happen, each at most once, in any order and between any two steps.

    A change to a kind in `lagging` reaches the cache as a step of its own; any other, at once.
    A root of a kind in `eager` gets a pass as soon as one is due, and so has fewer interleavings.
    With `warm`, exploring begins once the objects have settled; without, at their creation.
    """

    name: str
    objects: tuple[Document, ...] = attrs.field(converter=as_documents)
    faults: tuple[Event, ...] = attrs.field(converter=tuple[Event, ...])
    most_faults: int = 2
    lagging: tuple[str, ...] = ("Pod",)
    eager: tuple[str, ...] = ()
    warm: bool = False
    most_states: int = 20_000
    longest_timer: timedelta = timedelta(seconds=60)  # all that happened longer ago counts as equally old


@attrs.frozen(kw_only=True)
class Aspect:
    """A family of histories, and what is judged of them, that joins the suites of some kinds."""

    name: str
    kinds: tuple[str, ...] = attrs.field(converter=tuple[str, ...])  # its openings run with the first's
    # Rewrites a drawn history, whose first object is the root. At most one aspect varies a history.
    vary: Callable[[Choose, Scenario], Scenario] | None = None
    openings: Callable[[], Iterable[Scenario]] | None = None
    shortfalls: Callable[[World, Tree], Iterable[str]] | None = None  # beside the suite's
    excuses: Callable[[World, Tree], bool] | None = None  # whether a root rightly waits, and may fall short
    outlasts: Callable[[Step, Tree], bool] | None = None  # whether an object was meant to outlive its root
    invariants: tuple[Invariant, ...] = attrs.field(default=(), converter=tuple[Invariant, ...])
    actors: tuple[Actor[Any], ...] = attrs.field(default=(), converter=tuple[Actor[Any], ...])


@attrs.frozen(kw_only=True)
class Suite:
    """A kind with no suite gets the general edits, faults and invariants, on the manifests that are given."""

    kind: Kind[Any]
    # Draws the objects that a history starts from, the root first.
    manifests: Callable[[Choose], Sequence[Json]] | None = None
    share: int = 1  # of the drawn histories, against the other suites
    # In place of the general edits, and of the general faults of what a root owns.
    edits: Move | None = None
    faults: Move | None = None
    # The last word on a drawn history, for settings that the kind needs or events that let it settle.
    complete: Callable[[Choose, Scenario], Scenario] | None = None
    openings: Callable[[], Iterable[Scenario]] | None = None  # run before the drawn histories
    # Adds to any of its histories what should make no difference, such as neighbours or accelerators.
    dress: Callable[[Choose, Scenario], Scenario] | None = None
    settings: Callable[[Choose, Settings], Settings] | None = None  # varies those of a drawn history
    optional: tuple[str, ...] = ()  # fields that a failure's manifests may lose as it is shrunk
    # How a settled root falls short of its spec, in words, or as a `Due`. By default, by `replicas`.
    shortfalls: Callable[[World, Tree], Iterable[str]] | None = None
    exemptions: tuple[str, ...] = ()  # what `shortfalls` lets pass
    # For a controller with `places`: the replicas wanted in each group. By default, `spec.replicas`.
    replicas: Callable[[Tree], Mapping[str, int]] | None = None
    invariants: tuple[Invariant, ...] = attrs.field(default=(), converter=tuple[Invariant, ...])
    worlds: tuple[SmallWorld, ...] = attrs.field(default=(), converter=tuple[SmallWorld, ...])
    aspects: tuple[Aspect, ...] = attrs.field(default=(), converter=tuple[Aspect, ...])
    # Those that name other kinds. Only a check knows every kind, and so can tell that one is misspelt.
    _passed_over: tuple[Aspect, ...] = attrs.field(default=(), eq=False, repr=False)

    def joined_by(self, *aspects: Aspect) -> "Suite":
        """With those of these aspects that name its kind."""
        joining = [aspect for aspect in aspects if self.kind.name in aspect.kinds]
        first = [inv for aspect in joining if aspect.kinds[0] == self.kind.name for inv in aspect.invariants]
        return attrs.evolve(
            self,
            aspects=(*self.aspects, *joining),
            invariants=(*self.invariants, *first),
            passed_over=(*self._passed_over, *(aspect for aspect in aspects if aspect not in joining)),
        )


def require_known_kinds(suite: Suite, known: Sequence[str]) -> None:
    for aspect in (*suite.aspects, *suite._passed_over):
        for kind in aspect.kinds:
            if kind not in known:
                meant = suggestion(kind, list(known))
                hint = f"did you mean {meant}?" if meant else f"use one of {', '.join(known)}"
                raise InputError(f"aspect {aspect.name}: {kind} is not a root kind; {hint}")
