"""Suspending and resuming a RayService. Resuming starts from nothing."""

from ...engine.draft import Draft
from ...model import RayCluster, RayService, RayServiceStatus, Service
from ...model._meta import Resource
from ...model.ray.service import ServiceCondition, ServiceReason
from .. import gates
from . import gateway
from .serve_config import record_configs
from .status import store, working_conditions

_OTHERS = (ServiceCondition.READY, ServiceCondition.UPGRADING, ServiceCondition.ROLLING_BACK)


def tear_down(draft: Draft[RayService], objects: list[Resource], reason: str) -> bool:
    """Delete the objects, and return whether nothing is left or on its way."""
    for obj in objects:
        draft.delete(obj, reason)
        if obj.terminating:
            draft.wait(obj.ref, "delete", reason, since=obj.meta.deletion_timestamp)
    return not objects and not draft.expects_any("create")


def _emptied(draft: Draft[RayService]) -> bool:
    own: list[Resource] = [
        *draft.objects.owned(RayCluster, draft.root),
        *draft.objects.owned(Service, draft.root),
    ]
    if gates.INCREMENTAL(draft.settings):
        own += filter(None, (gateway.own(draft.objects, draft.root, kind) for kind in gateway.KINDS))
    return tear_down(draft, own, "the service is suspended")


def plan_suspension(draft: Draft[RayService]) -> bool:
    """Returns whether this is all that the pass does."""
    conditions = working_conditions(draft)
    phase = next(filter(conditions.holds, (ServiceCondition.SUSPENDED, ServiceCondition.SUSPENDING)), None)
    match phase, draft.root.spec.suspend:
        case None, False:
            return False
        case None, True:
            reason = "spec.suspend is true"
            conditions.set(ServiceCondition.SUSPENDING, True, ServiceReason.SUSPEND_REQUESTED)
            for type_ in _OTHERS:
                conditions.set(type_, False, ServiceReason.SUSPEND_IN_PROGRESS)
        case ServiceCondition.SUSPENDING, _ if _emptied(draft):
            reason = "the suspension is complete"
            for type_ in (ServiceCondition.SUSPENDING, ServiceCondition.SUSPENDED, *_OTHERS):
                conditions.set(type_, type_ == ServiceCondition.SUSPENDED, ServiceReason.SUSPEND_COMPLETE)
        case ServiceCondition.SUSPENDING, _:
            reason = "the suspension is under way"
            conditions.set(ServiceCondition.SUSPENDING, True, ServiceReason.SUSPEND_IN_PROGRESS)
        case ServiceCondition.SUSPENDED, True:
            if _emptied(draft):  # a cluster that was on its way may still turn up
                record_configs(draft, ())
            reason = "it stays suspended under the edited spec"
            conditions.set(ServiceCondition.SUSPENDED, True, conditions.reason(ServiceCondition.SUSPENDED))
        case _:
            reason = "resume"
            conditions.set(ServiceCondition.SUSPENDED, False, ServiceReason.RESUMED)
            # Anew, so that the initializing timeout starts again.
            for type_ in (ServiceCondition.READY, ServiceCondition.UPGRADING):
                conditions.remove(type_)
                conditions.set(type_, False, ServiceReason.INITIALIZING, "The service has been resumed")
    store(draft, RayServiceStatus(), conditions, reason)
    return True
