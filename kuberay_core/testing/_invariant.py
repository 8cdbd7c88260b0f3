"""What an invariant is, and what it is shown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

import attrs

from ..model import FrozenMap, InputError
from ..sim import Effect, World
from ..sim.events import Event, ShiftClock
from ..sim.stored import Tree, ref_of, uid_of

if TYPE_CHECKING:
    from ._suite import Suite

Verdicts: TypeAlias = Iterable[str | None]


class Due(str):
    """What is wrong, if the controller alone can mend it, and for how long it may stay so.

    The time starts afresh when the text changes, or what it comes `after`.
    """

    within: timedelta
    after: str

    def __new__(cls, text: str, within: timedelta = timedelta(seconds=15), after: str = "") -> Self:
        due = super().__new__(cls, text)
        due.within, due.after = within, after
        return due


@attrs.frozen(kw_only=True)
class DeliberateWait:
    """A policy's reason to keep a root short of its spec. It counts only while `holds(world, root)`."""

    reason: str
    holds: Callable[[World, Tree], bool]


def is_write(effect: Effect) -> bool:
    return effect.actor == "controller" and effect.verb not in ("wait", "note")


@attrs.frozen
class Step:
    """Two worlds, and what truly happened between them. A judge makes these: see `JudgedWorld`."""

    before: World
    after: World
    effects: tuple[Effect, ...]
    # All that has happened so far, these effects included. It is good only while the step is being judged.
    history: Sequence[Effect] = attrs.field(default=(), eq=False, repr=False)
    suites: "Mapping[str, Suite]" = attrs.field(default=FrozenMap(), eq=False, repr=False)  # by root kind
    waits: Sequence[DeliberateWait] = attrs.field(default=(), eq=False, repr=False)
    events: Sequence[Event] = attrs.field(default=(), eq=False, repr=False)  # those applied so far
    # Whether the history is a timed one, in which nothing has yet refused, cut off or misled the controller.
    unhindered: bool = attrs.field(default=False, eq=False)
    _done: dict[tuple[str, str], list[Effect]] = attrs.field(init=False, eq=False, repr=False)

    @_done.default
    def _sorted_out(self) -> dict[tuple[str, str], list[Effect]]:
        done: dict[tuple[str, str], list[Effect]] = {}
        for effect in self.effects:
            if effect.actor == "controller" and effect.before is not effect.after:
                done.setdefault((effect.verb, effect.target.kind), []).append(effect)
        return done

    @property
    def writes(self) -> list[Effect]:
        """The controller's requests, other than reads, whether or not they changed anything."""
        return list(filter(is_write, self.effects))

    def done(self, verb: str, kind: str) -> list[Effect]:
        """The controller's writes of one sort that took effect."""
        if not (found := self._done.get((verb, kind))):
            return []
        if not self.history and found[-1].at != self.effects[0].at:
            raise InputError("this Step spans several of the world's; move it with a JudgedWorld instead")
        return found.copy()

    @property
    def roots(self) -> list[Tree]:
        world = self.after
        return [root for kind in world.operator.by_root for root in world.objects.of_kind(kind)]

    def waits_on_purpose(self, root: Tree) -> bool:
        """Whether a `DeliberateWait` holds for it, or for a root that it owns."""
        world = self.after
        if any(wait.holds(world, root) for wait in self.waits):
            return True
        owned = world.objects.owned_by(uid_of(root)) if self.waits else ()
        roots = (obj for obj in owned if ref_of(obj).kind in world.operator.by_root and obj is not root)
        return any(map(self.waits_on_purpose, roots))

    @property
    def drift(self) -> timedelta:
        """How far the controller's clock has jumped in all, and so may have misjudged a length of time."""
        return sum((abs(event.by) for event in self.events if isinstance(event, ShiftClock)), timedelta(0))


@attrs.frozen(kw_only=True)
class Invariant:
    """`judge` gives one verdict for each case that it applies to: None if it holds, else what is wrong.

    An `always` invariant judges every step. A `settled` one judges a quiet spell after the faults stop,
    and fails only if it still does not hold when the checker's patience runs out. A `resting` one judges
    each pause of an unhindered history, and fails once it has given the same `Due` for too long.
    """

    name: str
    statement: str
    judge: Callable[[Step], Verdicts]
    when: Literal["always", "settled", "resting"] = "always"
    own_choice: bool = False  # another controller may rightly choose otherwise
    lag_under: timedelta | None = timedelta(seconds=30)  # not judged in a history whose cache lags more
    assumes: tuple[str, ...] = ()
    exemptions: tuple[str, ...] = ()
