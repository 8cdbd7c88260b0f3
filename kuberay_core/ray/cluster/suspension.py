"""Suspending and resuming a cluster."""

from typing import Literal, TypeAlias

from ...engine.draft import Draft
from ...model import RayCluster
from ...model._meta import holds
from .census import Census
from .pod_actions import ANY_POD, blocked_groups, delete_pods

Phase: TypeAlias = Literal["Active", "Suspending", "Suspended"]
SUSPENDING = "RayClusterSuspending"
SUSPENDED = "RayClusterSuspended"


def stored_phase(cluster: RayCluster) -> Phase:
    conditions = cluster.status.conditions
    if holds(conditions, SUSPENDING):
        return "Suspending"
    return "Suspended" if holds(conditions, SUSPENDED) else "Active"


def next_phase(phase: Phase, *, suspend: bool, emptied: bool, only_stuck_pods: bool) -> Phase:
    """Once begun, a suspension runs to its end, unless all that it waits for are pods that will not go."""
    match phase:
        case "Active":
            return "Suspending" if suspend else "Active"
        case "Suspending" if emptied:
            return "Suspended"
        case "Suspending":
            return "Active" if only_stuck_pods and not suspend else "Suspending"
        case "Suspended":
            return "Suspended" if suspend else "Active"


def plan_suspension(draft: Draft[RayCluster], census: Census, phase: Phase) -> Phase:
    """Delete what a suspension has yet to delete, and return the phase to store."""
    suspend = draft.root.spec.suspend
    if phase == "Suspending" or (phase == "Suspended" and suspend):
        delete_pods(draft, census.live, "the cluster is suspended", ANY_POD)
    quiet = not (census.heads or census.workers or blocked_groups(draft))
    return next_phase(phase, suspend=suspend, emptied=quiet and census.empty, only_stuck_pods=quiet)
