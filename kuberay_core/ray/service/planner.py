"""One pass over a RayService."""

from ...engine.draft import Draft
from ...model import RayCluster, RayService
from ...model.ray.service import ServiceCondition, ServiceReason
from ..cluster.idle import report_idle_termination
from .incremental import plan_incremental
from .retirement import retire_clusters
from .rollout import plan_rollout
from .serve_config import config_problem
from .status import store, working_conditions
from .suspension import plan_suspension, tear_down
from .validation import service_problem


def plan_service(draft: Draft[RayService]) -> None:
    service = draft.root
    # The status, the Services and the clusters come from separate caches. Deciding on a mix of
    # before and after our own write could undo a switch.
    if any(unmet.verb != "delete" and unmet.target.kind != "Pod" for unmet in draft.unmet.values()):
        return
    if service.terminating:
        _deleted(draft)
        return
    draft.hold_finalizer("so that the clusters go before the service does")
    conditions = working_conditions(draft)
    if invalid := service_problem(service, draft.operator):
        draft.report_problem(invalid[1], invalid[0])
    if unreadable := config_problem(service.spec):
        draft.report_problem(unreadable)
    report_idle_termination(draft, service.spec.ray_cluster_config, "spec.rayClusterConfig")
    if plan_suspension(draft):
        return
    if invalid:
        retire_clusters(draft)
        if conditions.reason(ServiceCondition.READY) != ServiceReason.TIMED_OUT:
            conditions.set(ServiceCondition.READY, False, ServiceReason.INVALID, str(invalid[1]), reword=True)
            store(draft, service.status, conditions, "the spec is invalid")
    elif conditions.reason(ServiceCondition.READY) == ServiceReason.TIMED_OUT:
        message = "the service was not ready in time; create it again, or suspend and resume it"
        draft.report("warning", "RayServiceInitializingTimeout", message)
        retire_clusters(draft)
    else:
        if service.spec.incremental and (options := service.spec.upgrade_strategy.cluster_upgrade_options):
            plan_incremental(draft, options)
        else:
            plan_rollout(draft)
        draft.poll(draft.settings.service_poll, "poll Serve")


def _deleted(draft: Draft[RayService]) -> None:
    orphaning = "orphan" in draft.root.meta.finalizers
    clusters = [] if orphaning else draft.objects.owned(RayCluster, draft.root)
    if tear_down(draft, [*clusters], "the RayService is being deleted"):
        draft.release_finalizer("its clusters are gone")
