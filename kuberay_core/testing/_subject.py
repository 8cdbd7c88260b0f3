"""What is being checked, and against what."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import attrs

from .._codec.spelling import suggestion
from ..engine.operator import Operator
from ..model import FrozenMap, InputError, Planner
from ..sim import Actor
from ..sim._world import PodSets
from ._general import GENERAL_INVARIANTS
from ._invariant import DeliberateWait, Invariant
from ._judge import Judge
from ._suite import Suite, require_known_kinds
from .ray import SUITES


@attrs.frozen
class Subject:
    arguments: FrozenMap[str, Any]  # those that start a world
    operator: Operator
    suites: FrozenMap[str, Suite]  # one for each root kind of the operator
    invariants: tuple[Invariant, ...]
    waits: tuple[DeliberateWait, ...] = ()
    named: tuple[str, ...] = ()  # the invariants that must apply

    @classmethod
    def of(
        cls,
        planner: Planner,
        pod_sets: PodSets,
        operator: Operator,
        actors: Sequence[Actor[Any]],
        suites: Sequence[Suite],
        invariants: Sequence[Invariant | str] | None,
        waits: Sequence[DeliberateWait] = (),
    ) -> "Subject":
        """A given suite replaces the built-in one of its kind. By default every suite's invariants apply."""
        if not isinstance(operator, Operator):
            raise InputError("operator: expected an Operator")
        for suite in suites:
            if not isinstance(suite, Suite):
                raise InputError("suites: expected Suite values")
            if suite.kind.key not in operator.by_root:
                raise InputError(
                    f"suites: the operator does not plan {suite.kind.name}; pass it as operator="
                )
        known = {suite.kind.key: suite for suite in (*SUITES, *suites)}
        chosen = {key: known.get(key) or Suite(kind=c.kind) for key, c in operator.by_root.items()}
        for suite in suites:
            require_known_kinds(suite, sorted({one.kind.name for one in (*SUITES, *chosen.values())}))
        if not all(isinstance(wait, DeliberateWait) for wait in waits):
            raise InputError("waits: expected DeliberateWait values")
        every = every_invariant(list(chosen.values()))
        given = every if invariants is None else list(invariants)
        names = tuple(name for name in given if isinstance(name, str))
        wanted = [*named(every, names), *(inv for inv in given if not isinstance(inv, str))]
        # Those of a kind that the operator lacks have nothing to judge.
        foreign = {inv for suite in SUITES if suite.kind.key not in chosen for inv in suite.invariants}
        if not (judged := tuple(inv for inv in wanted if inv not in foreign)):
            raise InputError("invariants: there must be some invariant to check")
        cast = [actor for suite in chosen.values() for aspect in suite.aspects for actor in aspect.actors]
        actors = [*cast, *actors]
        arguments = {"planner": planner, "pod_sets": pod_sets, "operator": operator, "actors": tuple(actors)}
        return cls(FrozenMap(arguments), operator, FrozenMap(chosen), judged, tuple(waits), names)

    def judge(self, lag: timedelta, applied: Counter[str]) -> Judge:
        return Judge(self.invariants, lag, applied, self.suites, self.waits)


def every_invariant(suites: Sequence[Suite]) -> tuple[Invariant, ...]:
    return (*GENERAL_INVARIANTS, *(invariant for suite in suites for invariant in suite.invariants))


def named(invariants: Sequence[Invariant], names: Sequence[str]) -> tuple[Invariant, ...]:
    known = {invariant.name: invariant for invariant in invariants}
    for name in names:
        if name not in known:
            meant = suggestion(name, list(known))
            hint = f"did you mean {meant}?" if meant else f"use one of {', '.join(known)}"
            raise InputError(f"{name} is not an invariant; {hint}")
    return tuple(known[name] for name in dict.fromkeys(names))
