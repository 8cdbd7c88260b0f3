"""Suspending and resuming a cluster."""

from enum import StrEnum

import attrs

from ...engine.draft import Draft
from ...model import DeletionCause, RayCluster
from ...model.ray.cluster import ClusterCondition
from .census import Census
from .pod_actions import ANY_POD, awaited_groups, delete_pods


class Phase(StrEnum):
    ACTIVE = "Active"
    SUSPENDING = "Suspending"
    SUSPENDED = "Suspended"


@attrs.frozen(eq=False, repr=False)
class Suspension:
    """Features get this in each pass over a suspended cluster, valid or not, to give up what it holds."""

    draft: Draft[RayCluster]


def stored_phase(cluster: RayCluster) -> Phase:
    true = [condition.type for condition in cluster.status.conditions if condition.status == "True"]
    if ClusterCondition.SUSPENDING in true:
        return Phase.SUSPENDING
    return Phase.SUSPENDED if ClusterCondition.SUSPENDED in true else Phase.ACTIVE


def next_phase(phase: Phase, *, suspend: bool, emptied: bool, only_stuck_pods: bool) -> Phase:
    """Once begun, a suspension runs to its end, unless all that it waits for are pods that will not go."""
    match phase:
        case Phase.ACTIVE:
            return Phase.SUSPENDING if suspend else Phase.ACTIVE
        case Phase.SUSPENDING if emptied:
            return Phase.SUSPENDED
        case Phase.SUSPENDING:
            return Phase.ACTIVE if only_stuck_pods and not suspend else Phase.SUSPENDING
        case Phase.SUSPENDED:
            return Phase.SUSPENDED if suspend else Phase.ACTIVE


def plan_suspension(draft: Draft[RayCluster], census: Census, phase: Phase) -> Phase:
    """Delete what a suspension has yet to delete, and return the phase to store."""
    suspend = draft.root.spec.suspended
    draft.operator.features_of(draft.root.kind).edit(Suspension(draft), draft.root, draft.settings)
    if phase is Phase.SUSPENDING or (phase is Phase.SUSPENDED and suspend):
        delete_pods(draft, census.live, "the cluster is suspended", ANY_POD, DeletionCause.SUSPENDED)
    quiet = not (census.heads or census.workers or awaited_groups(draft))
    return next_phase(phase, suspend=suspend, emptied=quiet and census.empty, only_stuck_pods=quiet)
