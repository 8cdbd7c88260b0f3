"""Who still waits for room or quota, why, and whether waiting can ever help."""

from collections import Counter
from collections.abc import Hashable, Iterator

import attrs

from ...engine.wording import counted
from ...model import FrozenMap, Ref
from ...model.ray import keys
from .._kernel.admission import QUOTAS, pod_count
from .._kernel.context import Context
from ..ray import lookups
from ..stored import Tree, belongs_to_its_node, dig, finished, label, name_of, owner_of, ref_of, terminating
from . import packing
from .fleet import Fleet, Site
from .kueue import KUEUE, why_not_admitted
from .needs import needs_of
from .pools import node_manifest, size_of
from .scheduler import SCHEDULER, unit_at
from .units import Unit, attempt, lodgers

_BUDGET = 2000  # of the search for a packing. If that is spent, it is not said that there is none


@attrs.frozen(kw_only=True)
class Blocked:
    kind: str
    namespace: str
    name: str
    why: str
    never_fits: bool = False  # not even on empty nodes with every pool at its largest, or in an empty queue


def blocked(sim: Context) -> Iterator[Blocked]:
    """Each is named once, for a reason that will never end if it has one."""
    found: dict[Ref, Blocked] = {}
    for ref, never, why in (*_short_of_pods(sim), *_short_of_room(sim), *_not_admitted(sim)):
        if ref not in found or never > found[ref].never_fits:
            found[ref] = Blocked(**ref._asdict(), why=why, never_fits=never)
    yield from found.values()


def _root_of(sim: Context, ref: Ref) -> Ref:
    obj = sim.objects.get(ref)
    owner = obj and sim.objects.owner(obj, owner_of(obj))
    return ref_of(owner) if owner else ref


def _live_pods(sim: Context, cluster: Ref) -> list[Tree]:
    return [pod for pod in lookups.pods(sim.objects, *cluster[1:]) if not (finished(pod) or terminating(pod))]


def _short_of_pods(sim: Context) -> Iterator[tuple[Ref, bool, str]]:
    """A ResourceQuota refuses a pod, so the scheduler never hears of it."""
    for cluster in sorted(
        sim.objects.of_kind("RayCluster"), key=lambda c: c["metadata"]["creationTimestamp"]
    ):
        ref, spec = ref_of(cluster), cluster["spec"]
        if (
            spec.get("suspend")
            or terminating(cluster)
            or len(_live_pods(sim, ref)) > lookups.workers_asked_for(spec)
        ):
            continue
        least = 1 + lookups.workers_asked_for(spec, at_first=True)
        for quota in sim.objects.find(QUOTAS, ref.namespace):
            if (hard := pod_count(quota, "status", "hard")) is None:
                continue
            name = f"ResourceQuota {name_of(quota)}"
            if least > hard:
                yield _root_of(sim, ref), True, f"it needs {counted(least, 'pod')}, and {name} allows {hard}"
            elif (pod_count(quota, "status", "used") or 0) >= hard:
                yield _root_of(sim, ref), False, f"{name} has none of its {counted(hard, 'pod')} left"


def _short_of_room(sim: Context) -> Iterator[tuple[Ref, bool, str]]:
    fleet, waiting, _ = sim.state(SCHEDULER)
    empty = _at_its_best(sim, fleet) if fleet and waiting.places else None
    verdicts: dict[Hashable, str] = {}
    for *_, key in sorted(turn for _, turn in waiting.places.values()):
        unit = unit_at(sim, key)
        if not unit.pods:
            continue
        needed = _needed(sim, unit)
        case = Unit(unit.pods).lane, Unit(needed, len(needed)).lane
        if empty and case not in verdicts:
            verdicts[case] = _why_never(empty, unit.pods, needed)
        conditions = dig(unit.pods[-1], "status", "conditions", default=())
        said = next((c.get("message", "") for c in conditions if c.get("type") == "PodScheduled"), "")
        yield _root_of(sim, key), bool(verdicts.get(case)), verdicts.get(case) or said


def _not_admitted(sim: Context) -> Iterator[tuple[Ref, bool, str]]:
    for *_, root in sorted(claim.turn for claim in sim.state(KUEUE).claims.values()):
        if found := why_not_admitted(sim.state(KUEUE), root):
            yield root, *found


def _needed(sim: Context, unit: Unit) -> list[Tree]:
    """The pods that have to run at once, placed or not. An autoscaling cluster can do with its minimum."""
    cluster = sim.objects.get(ref := lookups.cluster_ref(unit.pods[0]))
    if cluster is None:
        return unit.pods if unit.short == len(unit.pods) else []
    spec, least = cluster["spec"], Counter[str]()
    for group in spec.get("workerGroupSpecs", ()):
        least[group["groupName"]] = lookups.workers_asked_for(
            FrozenMap(spec, workerGroupSpecs=(group,)), at_first=True
        )
    needed = []
    for pod in _live_pods(sim, ref):
        if lookups.is_head(pod):
            needed.append(pod)
        elif least[label(pod, keys.GROUP)]:
            least[label(pod, keys.GROUP)] -= 1
            needed.append(pod)
    return unit.pods if len(needed) < unit.short == len(unit.pods) else needed


def _at_its_best(sim: Context, fleet: Fleet) -> Fleet:
    empty = Fleet()
    for name, site in fleet.sites.items():
        empty = empty.with_site(name, Site(site.machine, site.hostname))
    for ref, tenant in fleet.tenants.items():
        if (pod := sim.objects.get(ref)) and belongs_to_its_node(pod):
            empty = empty.with_tenant(ref, tenant)
    for pool in sim.environment.pools:
        for name in (f"{pool.name}-new{number}" for number in range(pool.most - size_of(sim, pool))):
            empty = empty.with_node(name, node_manifest(pool, name))
    return empty


def _why_never(empty: Fleet, waiting: list[Tree], needed: list[Tree]) -> str:
    for pod in {needs_of(pod["spec"]): pod for pod in waiting}.values():
        if alone := attempt(empty, Unit([pod]), pack=False).refusals:
            return next(iter(alone.values()))
    tried = attempt(empty, Unit(needed, len(needed)), pack=False)
    if not tried.refusals:
        return ""
    searched = packing.search(empty, lodgers(needed, largest_first=True), pack=True, budget=_BUDGET)
    return next(iter(tried.refusals.values())) if searched.impossible else ""
