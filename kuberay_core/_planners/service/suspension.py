"""Suspending and resuming a RayService. Resuming starts from nothing."""

from ...model import RayCluster, RayService, RayServiceStatus, Service
from ...model._meta import Resource
from ..draft import Draft
from .status import READY, UPGRADING, store, working_conditions

_OTHERS = (READY, UPGRADING, "RollbackInProgress")


def tear_down(draft: Draft[RayService], objects: list[Resource], reason: str) -> bool:
    """Delete the objects, and return whether nothing is left or on its way."""
    for obj in objects:
        draft.delete(obj, reason)
        if obj.terminating:
            draft.wait(obj.ref, "delete", reason, since=obj.meta.deletion_timestamp)
    return not objects and not draft.expects_any("create")


def plan_suspension(draft: Draft[RayService]) -> bool:
    """Returns whether this is all that the pass does."""
    service, conditions = draft.root, working_conditions(draft)
    suspended, suspending = conditions.holds("Suspended"), conditions.holds("Suspending")
    if not (suspended or suspending or service.spec.suspend):
        return False
    if suspended and not service.spec.suspend:
        reason = "resume"
        conditions.set("Suspended", False, "RayServiceResumed")
        for type_ in (READY, UPGRADING):  # anew, so that the initializing timeout starts again
            conditions.remove(type_)
            conditions.set(type_, False, "Initializing", "The service has been resumed")
    elif suspended or suspending:
        own: list[Resource] = [
            *draft.objects.owned(RayCluster, service),
            *draft.objects.owned(Service, service),
        ]
        done = tear_down(draft, own, "the service is suspended")
        if suspended:
            return True
        reason = "the suspension is complete" if done else "the suspension is under way"
        conditions.set("Suspending", not done, "SuspendComplete" if done else "SuspendInProgress")
        for type_ in ("Suspended", *_OTHERS) if done else ():
            conditions.set(type_, type_ == "Suspended", "SuspendComplete")
    else:
        reason = "spec.suspend is true"
        conditions.set("Suspending", True, "SuspendRequested")
        for type_ in _OTHERS:
            conditions.set(type_, False, "SuspendInProgress")
    store(draft, RayServiceStatus(), conditions, reason)
    draft.wake_after(draft.settings.service_poll, "check on the suspension")
    return True
