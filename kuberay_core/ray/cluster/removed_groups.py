"""The pods of groups that have left the spec. KubeRay lets them run, so a takeover must not end them."""

from collections.abc import Set

from ...engine.draft import Draft
from ...engine.wording import listed
from ...model import DeletionCause, RayCluster
from ...model.ray import keys
from .census import Census, by_name
from .pod_actions import WORKER_POD, delete_pods, why_unhealthy


def plan_removed_groups(draft: Draft[RayCluster], census: Census, removed: Set[str], named: Set[str]) -> bool:
    """`removed` are the groups that have live pods and are not in the spec.

    Returns whether another's pods have yet to go. Until then the status must not call the edit observed.
    """
    stored = draft.root.meta.annotations.get(keys.LEFT_GROUPS, "")
    if not (removed or stored):
        return False
    foreign = {group for group in removed if not any(pod.spec_hash for pod in census.workers[group])}
    observed = 0 < draft.root.status.observed_generation == draft.root.meta.generation
    left = sorted({*(removed & set(stored.split())), *(foreign if observed else ())})
    if (record := " ".join(left)) != stored:
        reason = "record the groups that had left the spec before the takeover"
        draft.annotate(draft.root, {keys.LEFT_GROUPS: record or None}, reason, "record the groups of")
    if left:
        message = (
            f"{listed(left)} had left the spec before the takeover; those pods run until you delete them"
        )
        draft.report("warning", "RemovedGroupLeftRunning", message, "spec.workerGroupSpecs")
    for group in sorted(removed):
        pods = sorted(census.workers[group], key=by_name)
        if group in left:
            pods = [pod for pod in pods if why_unhealthy(pod) or pod.name in named]
        delete_pods(draft, pods, f"group {group} is not in the spec", WORKER_POD, DeletionCause.UNWANTED)
    return not foreign.issubset(left)
