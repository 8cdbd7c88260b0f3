"""Who still waits for room or quota, why, and whether waiting can ever help."""

from collections.abc import Hashable, Iterator

import attrs

from .._kernel.context import Context
from ..ray import lookups
from ..stored import Tree, belongs_to_its_node, dig, finished, node_of, owner_of, ref_of, terminating
from .fleet import Fleet, Site
from .kueue import KUEUE, why_not_admitted
from .pools import node_manifest
from .scheduler import SCHEDULER, unit_at
from .units import Unit, attempt


@attrs.frozen(kw_only=True)
class Blocked:
    kind: str
    namespace: str
    name: str
    why: str
    never_fits: bool = False  # not even on empty nodes with every pool at its largest, or in an empty queue


def blocked(sim: Context) -> Iterator[Blocked]:
    fleet, waiting, _ = sim.state(SCHEDULER)
    empty = _at_its_best(sim, fleet) if fleet and waiting.places else None
    verdicts: dict[Hashable, str] = {}
    for *_, key in sorted(turn for _, turn in waiting.places.values()):
        unit, obj = unit_at(sim, key), sim.objects.get(key)
        if not unit.pods:
            continue
        placed = _placed_with(sim, unit.pods)
        whole = Unit([*unit.pods, *placed], (unit.short or len(unit.pods)) + len(placed), unit.gang)
        if empty and whole.lane not in verdicts:
            verdicts[whole.lane] = _why_never(empty, whole)
        never, owner = verdicts.get(whole.lane), obj and sim.objects.owner(obj, owner_of(obj))
        conditions = dig(unit.pods[-1], "status", "conditions", default=())
        said = next((c.get("message", "") for c in conditions if c.get("type") == "PodScheduled"), "")
        yield Blocked(
            **(ref_of(owner) if owner else key)._asdict(), why=never or said, never_fits=bool(never)
        )
    for *_, root in sorted(claim.turn for claim in sim.state(KUEUE).claims.values()):
        if found := why_not_admitted(sim.state(KUEUE), root):
            yield Blocked(**root._asdict(), why=found[1], never_fits=found[0])


def _placed_with(sim: Context, pods: list[Tree]) -> list[Tree]:
    """Their cluster's other pods, if it cannot do without any: it has to find room for those too."""
    cluster = sim.objects.get(ref := lookups.cluster_ref(pods[0]))
    if cluster is None:
        return []
    others = lookups.pods(sim.objects, *ref[1:])
    placed = [pod for pod in others if node_of(pod) and not (finished(pod) or terminating(pod))]
    least = 1 + lookups.workers_asked_for(cluster["spec"], at_first=True)
    return placed if len(pods) + len(placed) <= least else []


def _at_its_best(sim: Context, fleet: Fleet) -> Fleet:
    empty = Fleet()
    for name, site in fleet.sites.items():
        empty = empty.with_site(name, Site(site.machine, site.hostname))
    for ref, tenant in fleet.tenants.items():
        if (pod := sim.objects.get(ref)) and belongs_to_its_node(pod):
            empty = empty.with_tenant(ref, tenant)
    for pool in sim.environment.pools:
        present = sum(name.rpartition("-")[0] == pool.name for name in empty.sites)
        for name in (f"{pool.name}-new{number}" for number in range(pool.most - present)):
            empty = empty.with_node(name, node_manifest(pool, name))
    return empty


def _why_never(empty: Fleet, unit: Unit) -> str:
    if alone := attempt(empty, Unit(unit.pods[:1]), pack=False).refusals:  # the head, if it waits
        return next(iter(alone.values()))
    tries = [attempt(empty, unit, pack=pack) for pack in (False, True)]
    if any(tried.placed or not tried.refusals for tried in tries):
        return ""
    return next(iter(tries[0].refusals.values()))
