"""Worker groups, each kept by the engine's rule for indexed replicas."""

from functools import partial
from itertools import chain

import attrs

from ...engine.draft import Draft
from ...engine.replicas import Wording, keep_replicas
from ...engine.replicas.pass_state import is_taken
from ...engine.wording import counted, listed
from ...model import DeletionCause, RayCluster, WorkerGroup
from .census import Census, by_name
from .pod_actions import WORKER_POD, delete_pods, manifest, why_unhealthy
from .removed_groups import plan_removed_groups

_WORDING = Wording(noun=WORKER_POD, pod="worker", named_by="workersToDelete")
_NOBODY = frozenset[str]()


def plan_workers(draft: Draft[RayCluster], census: Census, needs: tuple[str, ...] | None) -> bool:
    """`needs` are the steps that a new worker depends on, or None if none may be created.

    Returns what `plan_removed_groups` does.
    """
    groups = draft.root.spec.worker_group_specs
    named = _named_for_deletion(draft, census)
    unwanted = set(census.workers)
    for group in groups:
        unwanted.discard(group.group_name)
        if group.suspend:
            pods = sorted(census.workers.get(group.group_name, ()), key=by_name)
            delete_pods(
                draft, pods, f"group {group.group_name} is suspended", WORKER_POD, DeletionCause.SUSPENDED
            )
        else:
            _keep(draft, census, group, named, needs)
    return plan_removed_groups(draft, census, unwanted, named)


def _keep(
    draft: Draft[RayCluster],
    census: Census,
    group: WorkerGroup,
    named: frozenset[str],
    needs: tuple[str, ...] | None,
) -> None:
    name, wanted, wording = group.group_name, group.target, _WORDING
    if wanted != group.replicas:
        wording = attrs.evolve(wording, remark=f" (replicas {group.replicas}, clamped)")
    ours_to_choose = not draft.root.spec.enable_in_tree_autoscaling or draft.settings.random_pod_delete
    have, _ = keep_replicas(
        draft,
        chain(census.ailing.get(name, ()), census.leaving.get(name, ())),
        well=census.well.get(name, ()),
        wanted=wanted,
        build=partial(manifest, draft, group),
        group=name,
        hosts=group.hosts,
        named=named,
        why_dead=why_unhealthy,
        remove_surplus=ours_to_choose,
        needs=needs,
        wording=wording,
    )
    if have > wanted and not ours_to_choose:
        tally = f"group {name} has {counted(have, 'worker' if group.hosts == 1 else 'replica')}"
        message = (
            f"{tally}, wants {wanted}{wording.remark}; the autoscaler chooses which go, in workersToDelete"
        )
        draft.report("info", "SurplusWorkers", message)


def workers_to_delete(cluster: RayCluster) -> list[str]:
    return [name for g in cluster.spec.worker_group_specs for name in g.scale_strategy.workers_to_delete]


def _named_for_deletion(draft: Draft[RayCluster], census: Census) -> frozenset[str]:
    """Any group's list counts for all of them: Ray's autoscaler does nothing while a named worker lives."""
    if not (names := workers_to_delete(draft.root)):
        return _NOBODY
    named = frozenset(names)
    workers = chain(*census.workers.values(), *census.leaving.values())
    if others := sorted(name for name in named.difference(map(by_name, workers)) if is_taken(draft, name)):
        message = f"workersToDelete names {listed(others)}, not among this cluster's workers; ignored"
        draft.report("warning", "ForeignWorkerToDelete", message)
    return named
