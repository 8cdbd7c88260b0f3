"""One pass over a RayCluster: dependents, then pods, then status. No part's trouble stops another."""

from datetime import timedelta

from ...engine.draft import Draft
from ...engine.replicas.leaving import name_terminating
from ...model import RayCluster
from ...model.ray import keys
from ..features.redis_cleanup import plan_deletion, wants_cleanup
from ..network.cluster_services import head_services, plan_services
from ..network.ingress import plan_ingress
from .census import Census, group_of
from .dependents import Needs, plan_dependents
from .head import head_is_spent, mark_submitter, plan_head
from .pod_actions import blocked_groups
from .recreate import plan_recreate
from .status import Progress, plan_status
from .suspension import plan_suspension, stored_phase
from .validation import advisories, cluster_problem
from .workers import plan_workers


def plan_cluster(draft: Draft[RayCluster]) -> None:
    cluster = draft.root
    census = Census(draft.objects, cluster)
    for pod in census.terminating:
        name_terminating(draft, [pod], group_of(pod))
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
    plan_workers(draft, census, needs.workers)
