"""Suspending and resuming a RayService. Resuming starts from nothing."""

from ...engine.draft import Draft
from ...model import RayCluster, RayService, RayServiceStatus, Service
from ...model._meta import Resource
from .status import READY, UPGRADING, store, working_conditions

_OTHERS = (READY, UPGRADING, "RollbackInProgress")


def tear_down(draft: Draft[RayService], objects: list[Resource], reason: str) -> bool:
    """Delete the objects, and return whether nothing is left or on its way."""
    for obj in objects:
        draft.delete(obj, reason)
        if obj.terminating:
            draft.wait(obj.ref, "delete", reason, since=obj.meta.deletion_timestamp)
    return not objects and not draft.expects_any("create")


def _emptied(draft: Draft[RayService]) -> bool:
    own = [*draft.objects.owned(RayCluster, draft.root), *draft.objects.owned(Service, draft.root)]
    return tear_down(draft, own, "the service is suspended")


def plan_suspension(draft: Draft[RayService]) -> bool:
    """Returns whether this is all that the pass does."""
    conditions = working_conditions(draft)
    phase = next(filter(conditions.holds, ("Suspended", "Suspending")), "Active")
    match phase, draft.root.spec.suspend:
        case "Active", False:
            return False
        case "Active", True:
            reason = "spec.suspend is true"
            conditions.set("Suspending", True, "SuspendRequested")
            for type_ in _OTHERS:
                conditions.set(type_, False, "SuspendInProgress")
        case "Suspending", _ if _emptied(draft):
            reason = "the suspension is complete"
            for type_ in ("Suspending", "Suspended", *_OTHERS):
                conditions.set(type_, type_ == "Suspended", "SuspendComplete")
        case "Suspending", _:
            reason = "the suspension is under way"
            conditions.set("Suspending", True, "SuspendInProgress")
        case "Suspended", True:
            _emptied(draft)  # a cluster that was on its way may still turn up
            return True
        case _:
            reason = "resume"
            conditions.set("Suspended", False, "RayServiceResumed")
            for type_ in (READY, UPGRADING):  # anew, so that the initializing timeout starts again
                conditions.remove(type_)
                conditions.set(type_, False, "Initializing", "The service has been resumed")
    store(draft, RayServiceStatus(), conditions, reason)
    draft.poll(draft.settings.service_poll, "check on the suspension")
    return True
