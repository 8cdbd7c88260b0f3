"""What an invariant is, and what it is shown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, TypeAlias

import attrs

from ..model import FrozenMap
from ..sim import Effect, World

if TYPE_CHECKING:
    from ._suite import Suite

Verdicts: TypeAlias = Iterable[str | None]


@attrs.frozen
class Step:
    """Two worlds, and what truly happened between them."""

    before: World
    after: World
    effects: tuple[Effect, ...]
    # All that has happened so far, these effects included. It is good only while the step is being judged.
    history: Sequence[Effect] = attrs.field(default=(), eq=False, repr=False)
    suites: "Mapping[str, Suite]" = attrs.field(default=FrozenMap(), eq=False, repr=False)  # by root kind

    @property
    def writes(self) -> list[Effect]:
        """The controller's requests, other than reads, whether or not they changed anything."""
        return [e for e in self.effects if e.actor == "controller" and e.verb not in ("wait", "note")]

    def done(self, verb: str, kind: str) -> list[Effect]:
        """The controller's writes of one sort that took effect."""
        return [
            e
            for e in self.effects
            if e.verb == verb
            and e.actor == "controller"
            and e.target.kind == kind
            and e.before is not e.after
        ]


@attrs.frozen(kw_only=True)
class Invariant:
    """`judge` gives one verdict for each case that it applies to: None if it holds, else what is wrong.

    An `always` invariant judges every step. A `settled` one judges a quiet spell after the faults stop,
    and fails only if it still does not hold when the checker's patience runs out.
    """

    name: str
    statement: str
    judge: Callable[[Step], Verdicts]
    when: Literal["always", "settled", "resting"] = "always"
    own_choice: bool = False  # another controller may rightly choose otherwise
    lag_under: timedelta | None = timedelta(seconds=30)  # not judged in a history whose cache lags more
    assumes: tuple[str, ...] = ()
    exemptions: tuple[str, ...] = ()
