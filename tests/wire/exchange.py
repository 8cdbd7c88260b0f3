"""Runs hand-made actions through `reconcile`, so that what is tested does not depend on any planner."""

from datetime import timedelta

from kuberay_core import Create, CreatePod, Delete, DeletePod, Patch, Plan, Ref, WriteStatus
from kuberay_core.model import ClusterStatus, Document
from kuberay_core.wire import reconcile
from tests import builders as b

ROOT = Ref("RayCluster", "ml", "c")
SERVICE = Ref("Service", "ml", "x")
WHY = {"root": ROOT, "reason": "it is wanted"}
JSON = {"Content-Type": "application/json"}
MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}

CREATE_POD = CreatePod(**WHY, name="p", group="g", manifest=Document.of({"kind": "Pod"}))
DELETE_POD = DeletePod(**WHY, name="p", uid="u", group="g")
CREATE = Create(**WHY, target=SERVICE, manifest=Document.of({"kind": "Service"}))
PATCH = Patch(**WHY, target=SERVICE, uid="u", resource_version="7", patch=Document.of({"spec": {"a": None}}))
DELETE = Delete(**WHY, target=SERVICE, uid="u")
STATUS = WriteStatus(
    **WHY, resource_version="7", status=ClusterStatus(reason="new"), previous=ClusterStatus(state="ready")
)


def is_event(request):
    return request.url.endswith("/events")


def exchange(objects, reply=(200, {}), after=0, **options):
    """One pass: its outcome, and each request. `reply` may be a function of the request."""
    requests = []

    def send(request):
        requests.append(request)
        return reply(request) if callable(reply) else reply

    return reconcile(objects, now=b.NOW + timedelta(seconds=after), send=send, **options), requests


def carry_out(*actions, reply=(200, {}), objects=None, **options):
    return exchange(
        objects or [b.ray_cluster()], reply, planner=lambda snapshot: Plan(actions=actions), **options
    )


def whole(request):
    return request.method, request.url, dict(request.headers), request.body
