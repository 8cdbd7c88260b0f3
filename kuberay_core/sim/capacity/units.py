"""The pods that the scheduler takes up together, and an attempt to place them."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple

from ...model import Ref
from ..stored import EMPTY, Tree, ref_of
from . import filters, packing
from .fleet import Fleet, Tenant
from .needs import Needs, needs_of

_BUDGET = 200  # of a search in the scheduler's round, which may be repeated for as long as the gang waits


class Unit(NamedTuple):
    """A Ray cluster's unbound pods, head first; or a declared gang's; or any other pod, alone."""

    pods: list[Tree]
    short: int = 0  # so many must be placed at once, or none is
    gang: bool = False
    held: str = ""  # why it waits, whatever room there is

    @property
    def lane(self) -> Hashable:
        counts = Counter(needs_of(pod["spec"]) for pod in self.pods)
        return bool(self.held), self.short, frozenset(counts.items() if self.short else counts)


class Attempt(NamedTuple):
    fleet: Fleet  # with the placed pods on it
    placed: dict[Ref, Tenant]
    refusals: dict[Needs, str]  # a gang that fails has one, for all its pods
    repelled: bool  # other pods kept some of these out, so those with the same needs may fare better


def lodgers(pods: list[Tree], *, largest_first: bool) -> packing.Pods:
    """The largest go first so that a small pod does not spoil the only node for a large one."""
    found = [(ref_of(p), Tenant("", needs_of(p["spec"]), p["metadata"].get("labels", EMPTY))) for p in pods]
    return sorted(found, key=lambda entry: entry[1].needs.size, reverse=True) if largest_first else found


def attempt(
    fleet: Fleet, unit: Unit, *, pack: bool, grow: Callable[[Fleet, Ref, Tenant], Fleet] | None = None
) -> Attempt:
    """Each pod in turn takes its best node. `grow` may add a node for one that finds none.

    Where that fails a gang, and its own pods may be in each other's way, other placements are tried.
    """
    pods = lodgers(unit.pods, largest_first=unit.short >= len(unit.pods))
    trial, repelled = fleet, False
    placed: dict[Ref, Tenant] = {}
    refused: dict[Needs, filters.Bars] = {}
    for ref, tenant in pods:
        needs = tenant.needs
        if needs in refused and not repelled:
            continue
        bars = filters.bars_for(trial, ref, tenant)
        repelled = repelled or bool(bars)
        node = filters.best_node(trial, needs, bars, pack=pack)
        if node is None and grow:
            trial = grow(trial, ref, tenant)
            node = filters.best_node(trial, needs, bars, pack=pack)
        if node is not None:
            placed[ref] = Tenant(node, needs, tenant.labels)
            trial = trial.with_tenant(ref, placed[ref])
        else:
            refused[needs] = bars
            if unit.short >= len(pods) or (unit.short and not placed):
                break
    refusals = {needs: filters.why_no_node(trial, needs, bars) for needs, bars in refused.items()}
    if len(placed) >= unit.short:
        return Attempt(trial, placed, refusals, repelled)
    if unit.short <= len(pods) and any(t.needs not in refused for t in placed.values()):
        for ref in placed:  # the nodes that were added stay
            trial = trial.with_tenant(ref, None)
        least = lodgers(unit.pods[: unit.short], largest_first=True)
        if packed := packing.search(trial, least, pack=pack, budget=_BUDGET).fleet:
            rest = attempt(packed, Unit(unit.pods[unit.short :]), pack=pack, grow=grow)
            return rest._replace(placed={**{ref: packed.tenants[ref] for ref, _ in least}, **rest.placed})
    return Attempt(fleet, {}, refusals, repelled)
