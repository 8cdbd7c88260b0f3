"""One pass over a RayCluster: dependents, then pods, then status. No part's trouble stops another."""

from datetime import timedelta

from ...engine.draft import Draft
from ...engine.replicas.leaving import name_terminating
from ...engine.replicas.pass_state import forget_groups
from ...model import RayCluster
from ...model.ray import keys
from ..last_applied import drop_copied_last_applied
from ..network.cluster_services import plan_headless_service, plan_serve_service
from ..network.head_service import head_services, plan_head_service
from ..network.ingress import plan_ingress
from .census import Census, group_of
from .dependents import Needs, plan_dependents
from .head import head_is_spent, mark_submitter, plan_head, watch_head
from .recreate import plan_migration, plan_recreate, recreates
from .status import Progress, plan_status, say_why_invalid
from .suspension import Phase, plan_suspension, stored_phase
from .validation import verdict
from .workers import plan_workers

_NEVER = timedelta(0)


def plan_cluster(draft: Draft[RayCluster]) -> None:
    cluster = draft.root
    census = Census(draft.objects, cluster)
    for pod in census.terminating:
        name_terminating(draft, [pod], group_of(pod))
    if cluster.meta.deletion_timestamp is not None:
        return

    drop_copied_last_applied(draft, cluster)
    services, needs = head_services(draft), None
    invalid, advisories = verdict(cluster, draft.operator)
    if invalid:
        draft.report_problem(invalid[1], invalid[0])
        if not (cluster.status.conditions or cluster.status.state):
            say_why_invalid(draft, invalid[1])
            return
    else:
        for advisory in advisories:
            draft.report_problem(advisory, "InvalidRayClusterSpec")
        needs = plan_dependents(draft)
        plan_ingress(draft)
        plan_head_service(draft, services, census.heads)
        plan_headless_service(draft)
        plan_serve_service(draft)

    mark_submitter(draft, census)
    phase = next_phase = stored_phase(cluster)
    recreating, removing, active = False, False, phase is Phase.ACTIVE and not cluster.spec.suspended
    if draft.notes or draft.memory.expectations:
        groups = cluster.spec.worker_group_specs if active else ()
        forget_groups(draft, keep={keys.HEAD_GROUP, *(g.group_name for g in groups if not g.suspend)})
    watch_head(draft, census)
    if not active:
        next_phase = plan_suspension(draft, census, phase)
    elif needs is not None:
        plan_migration(draft, census)
        recreating = recreates(cluster) and plan_recreate(draft, census)
        if not recreating:
            removing = _plan_pods(draft, census, needs)
    progress = Progress(invalid and invalid[1], phase, next_phase, recreating, removing)
    plan_status(draft, census, services, progress)
    if (idle := draft.settings.idle_requeue) and idle > _NEVER:
        draft.poll(idle, "routine check")


def _plan_pods(draft: Draft[RayCluster], census: Census, needs: Needs) -> bool:
    if head_is_spent(draft, census):
        draft.report(
            "info", "HeadNotReplaced", f"the head is gone, and {keys.NO_HEAD_RESTART} forbids another"
        )
        needs = Needs(head=None, workers=None)
    plan_head(draft, census, needs.head)
    return plan_workers(draft, census, needs.workers)
