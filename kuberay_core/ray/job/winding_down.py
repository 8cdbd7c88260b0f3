"""The end of an attempt that another may follow.

The status names the old cluster until its pods have gone, so even a restarted controller waits for them.
"""

from datetime import timedelta

from ...engine.draft import Draft
from ...model import Job, JobStatus, Pod, RayCluster, RayJob
from ...model.ray.job_words import State
from . import attempt, outcome, submitter

_INSTANT = timedelta(milliseconds=1)  # a pod is stuck only once the threshold is exceeded


def plan_winding_down(draft: Draft[RayJob]) -> None:
    job, status = draft.root, draft.root.status
    state = status.job_deployment_status
    clusters, submitters = draft.objects.owned(RayCluster, job), draft.objects.owned(Job, job)
    for cluster in clusters:
        if cluster.name == status.ray_cluster_name:  # the others are deleted in every state
            draft.delete(cluster, f"the job is {state}")
    for found in submitters:
        draft.delete(found, f"the job is {state}", noun=submitter.NOUN)
    for obj in (*clusters, *submitters):
        if obj.terminating:
            draft.wait(
                obj.ref, "delete", "the attempt is over once it has gone", since=obj.meta.deletion_timestamp
            )
    if clusters or submitters or draft.expects_any("create") or _pods_remain(draft):
        return
    cleared = JobStatus(start_time=status.start_time, succeeded=status.succeeded, failed=status.failed)
    following = State.SUSPENDED if state == State.SUSPENDING else State.NEW
    outcome.enter(draft, cleared, following, "the attempt's objects are gone")


def _pods_remain(draft: Draft[RayJob]) -> bool:
    """Old pods still hold the quota, the accelerators and the checkpoints that a new attempt needs."""
    if attempt.named_cluster(draft.snapshot, draft.root):  # another's, whose pods stay
        return False
    pods = draft.objects.pods(draft.namespace, draft.root.status.ray_cluster_name)
    remaining = [pod for pod in sorted(pods, key=lambda pod: pod.name) if _is_awaited(draft, pod)]
    for pod in remaining:
        draft.wait(pod.ref, "termination", "the attempt is over once its pods have gone")
    return bool(remaining)


def _is_awaited(draft: Draft[RayJob], pod: Pod) -> bool:
    if pod.finished:
        return False
    if pod.deletion_timestamp is None:
        return bool(pod.owner_uid)  # the garbage collector never comes for an orphan
    grace = timedelta(seconds=pod.grace_seconds)
    limit = grace + draft.settings.stuck_threshold + _INSTANT
    return not draft.due(pod.deletion_timestamp - grace, limit, f"pod {pod.name} counts as stuck")
