"""`status.state`, on which Kueue holds quota and a RayJob starts.

Missing workers never clear `ready`, or Kueue would evict a cluster that is slow to scale up.
"""

from datetime import datetime, timedelta

from ...engine.draft import Draft
from ...engine.replicas.leaving import time_until_stuck
from ...model import FrozenMap, RayCluster
from ...model._pod import RUNNING
from ...model.ray.cluster import ClusterState, ClusterStatus
from .census import Census

_LONGEST_SLEEP = timedelta(days=1)


def next_state(
    draft: Draft[RayCluster], census: Census, *, complete: bool, provisioned: bool, suspending: bool
) -> str:
    """`complete`: exactly the wanted pods are up. `provisioned`: they have been, since any suspension."""
    stored, suspended = draft.root.status, draft.root.spec.suspended
    if suspended and census.empty:
        return ClusterState.SUSPENDED
    if complete:
        return ClusterState.READY
    match stored.state:
        case ClusterState.READY:
            runs = any(head.phase == RUNNING for head in census.all_heads)
            stays = runs and not (suspending and _only_stuck_pods(draft, census))
            return ClusterState.READY if stays else ClusterState.NONE
        case ClusterState.SUSPENDED:
            return ClusterState.SUSPENDED if suspended else ClusterState.NONE
    if (
        provisioned
        and not suspending
        and _has_been_ready(stored)
        and any(head.ready for head in census.heads)
    ):
        return ClusterState.READY
    return stored.state


def transition_times(stored: ClusterStatus, state: str, now: datetime) -> FrozenMap[str, datetime]:
    """A state that is cleared keeps its time, which is how a restarted controller knows to bring it back."""
    times = stored.state_transition_times
    return FrozenMap({**times, str(state): now} if state else {stored.state: now, **times})


def _has_been_ready(status: ClusterStatus) -> bool:
    ready, suspended = map(status.state_transition_times.get, (ClusterState.READY, ClusterState.SUSPENDED))
    return ready is not None and (suspended is None or ready >= suspended)


def _only_stuck_pods(draft: Draft[RayCluster], census: Census) -> bool:
    if census.heads or census.workers:
        return False
    left = max(time_until_stuck(draft, pod) for pod in census.terminating)
    if left >= timedelta(0):
        draft.wake_at(
            draft.now + min(left, _LONGEST_SLEEP), "the pods that are left will then count as stuck"
        )
    return left < timedelta(0)
