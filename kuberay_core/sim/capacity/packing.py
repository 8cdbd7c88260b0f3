"""A search for room for all of a gang's pods, for when each one's best node leaves none for another.

Packing is hard in general, so the search has a budget, and may end without knowing.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple, TypeAlias

from ...model import Ref
from . import filters
from .fleet import Fleet, Tenant
from .needs import Needs

Pods: TypeAlias = list[tuple[Ref, Tenant]]


class Packing(NamedTuple):
    fleet: Fleet | None = None  # with all the pods on it, if a way was found
    impossible: bool = False  # there is known to be none


def search(fleet: Fleet, pods: Pods, *, pack: bool, budget: int) -> Packing:
    """Depth first, in the order given. `budget` is how many placements it may take back."""
    if _plainly_too_much(fleet, pods):
        return Packing(impossible=True)
    named = bool(fleet.repelling) or any(t.needs.repels or t.needs.picks_by_name for _, t in pods)

    def ways(trial: Fleet, ref: Ref, tenant: Tenant) -> Iterator[Fleet]:
        bars = filters.bars_for(trial, ref, tenant)
        for names in filters.fitting_nodes(trial, tenant.needs, bars, pack=pack):
            for name in names if named else names[:1]:
                yield trial.with_tenant(ref, tenant._replace(node=name))

    def position(trial: Fleet, depth: int) -> Hashable:
        if named:
            return tuple(trial.tenants[ref].node for ref, _ in pods[:depth])
        return depth, frozenset((key, len(names)) for key, names in trial.alike.items())

    path, seen = [ways(fleet, *pods[0])], set[Hashable]()
    while path:
        if budget < 0:
            return Packing()
        if (trial := next(path[-1], None)) is None:
            path.pop()
            budget -= 1
        elif len(path) == len(pods):
            return Packing(trial)
        elif (reached := position(trial, len(path))) in seen:
            budget -= 1
        else:
            seen.add(reached)
            path.append(ways(trial, *pods[len(path)]))
    return Packing(impossible=True)


def _plainly_too_much(fleet: Fleet, pods: Pods) -> bool:
    """Whether they ask for more than is free in all, or those of one shape do not fit even by themselves."""
    lacking = Counter[str]()
    for _, tenant in pods:
        lacking.update(dict(tenant.needs.requests))
    for (machine, used), names in fleet.alike.items():
        if machine.boundless:  # it counts only pods, so no order of them is better than another
            return True
        taken = dict(used)
        lacking.subtract(
            {r: max(amount - taken.get(r, 0), 0) * len(names) for r, amount in machine.allocatable}
        )
    if +lacking:
        return True
    trials: dict[Needs, Fleet] = {}
    for ref, tenant in pods:
        trial = trials.get(tenant.needs, fleet)
        node = filters.best_node(trial, tenant.needs, filters.bars_for(trial, ref, tenant), pack=True)
        if node is None:
            return True
        trials[tenant.needs] = trial.with_tenant(ref, tenant._replace(node=node))
    return False
