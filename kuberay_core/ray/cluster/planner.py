"""One pass over a RayCluster: dependents, then pods, then status. No part's trouble stops another."""

from datetime import timedelta

from ...engine.draft import Draft
from ...engine.termination import is_stuck
from ...engine.wording import duration
from ...model import RayCluster
from ...model.ray import keys
from ..features.redis_cleanup import plan_deletion, wants_cleanup
from ..network.cluster_services import head_services, plan_services
from ..network.ingress import plan_ingress
from .census import Census, by_name, group_of
from .dependents import Needs, plan_dependents
from .head import head_is_spent, mark_submitter, plan_head
from .pod_actions import blocked_groups, delete_pods
from .recreate import plan_recreate
from .status import Progress, plan_status
from .suspension import plan_suspension, stored_phase
from .validation import advisories, cluster_problem
from .workers import keep_failures, plan_group


def plan_cluster(draft: Draft[RayCluster]) -> None:
    cluster = draft.root
    census = Census(draft.objects, cluster)
    _name_terminating_pods(draft, census)
    if cluster.meta.deletion_timestamp is not None:
        plan_deletion(draft, census, cluster.meta.deletion_timestamp)
        return

    services, needs = head_services(draft), None
    if invalid := cluster_problem(cluster):
        draft.report_problem(invalid[1], invalid[0])
        if not (cluster.status.conditions or cluster.status.state):
            return
    else:
        for advisory in advisories(cluster.spec):
            draft.report("warning", "InvalidRayClusterSpec", advisory.message, advisory.path)
        if wants_cleanup(draft):
            draft.hold_finalizer("so that Redis is cleared when the cluster is deleted")
        needs = plan_dependents(draft)
        plan_ingress(draft)
        plan_services(draft, services)

    mark_submitter(draft, census)
    phase = next_phase = stored_phase(cluster)
    recreating = False
    if phase != "Active" or cluster.spec.suspend:
        next_phase = plan_suspension(draft, census, phase)
    elif needs is not None:
        recreating = cluster.spec.upgrade_strategy.type == "Recreate" and plan_recreate(draft, census)
        if not recreating:
            _plan_pods(draft, census, needs)
    progress = Progress(valid=not invalid, phase=phase, next_phase=next_phase, recreating=recreating)
    plan_status(draft, census, services, progress)
    idle = draft.settings.idle_requeue
    if idle is not None and idle > timedelta(0):
        draft.poll(idle, "routine check")


def _plan_pods(draft: Draft[RayCluster], census: Census, needs: Needs) -> None:
    if head_is_spent(draft, census):
        draft.report(
            "info", "HeadNotReplaced", f"the head is gone, and {keys.NO_HEAD_RESTART} forbids another"
        )
        needs = Needs(head=None, workers=None)
    blocked = blocked_groups(draft)
    if keys.HEAD_GROUP not in blocked:
        plan_head(draft, census, needs.head)
    groups = {group.group_name: group for group in draft.root.spec.worker_group_specs}
    for name, group in groups.items():
        if name in blocked:
            keep_failures(draft, census, group)
        else:
            plan_group(draft, census, group, needs.workers)
    for name in sorted(census.workers.keys() - groups.keys()):
        delete_pods(draft, sorted(census.workers[name], key=by_name), f"group {name} is not in the spec")


def _name_terminating_pods(draft: Draft[RayCluster], census: Census) -> None:
    for pod in census.terminating:
        assert pod.deletion_timestamp is not None
        past = draft.now - pod.deletion_timestamp
        if is_stuck(pod, draft.now, draft.settings.stuck_threshold):
            reason = f"it is stuck, {duration(past)} past its grace period"
        elif past < timedelta(0):
            reason = f"it is terminating, with {duration(past)} of its grace period left"
        else:
            reason = f"it is terminating, {duration(past)} past its grace period"
        deleted = pod.deletion_timestamp - timedelta(seconds=pod.grace_seconds)
        draft.wait(pod.ref, "termination", reason, group_of(pod), since=deleted)
