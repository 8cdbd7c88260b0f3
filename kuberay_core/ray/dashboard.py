"""Where a cluster's dashboard is, and the requests that go to it."""

from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import quote

from ..engine.remote import Remote
from ..model import CallRay, Question, RayCluster, Ref, Resource, Secret, Service, Snapshot
from ..model._requests import Request, UnsendableError, json_request
from . import names, replies
from .kubernetes_proxy import proxy_path

R = TypeVar("R", bound=Resource)


def remote(questions: Callable[[Snapshot, R], Iterable[Question]]) -> Remote[R]:
    return Remote(questions, _request, replies.read_answer, replies.read_result)


def dashboard_address(snapshot: Snapshot, cluster: RayCluster) -> str:
    """`host:port`, or empty while the cluster has no head Service with a port named dashboard."""
    service = snapshot.objects.get(Service, cluster.meta.namespace, names.head_service(cluster))
    for port in service.spec.ports if service else ():
        if port.name == "dashboard":
            return f"{names.head_host(cluster, snapshot.settings)}:{port.port}"
    return ""


def fits_a_path(name: str) -> bool:
    """No quoting protects a dot segment: clients and proxies decode it, and then resolve it."""
    return {".", ".."}.isdisjoint(name.split("/"))


def jobs_url(address: str) -> str:
    return f"http://{address}/api/jobs/"


def job_url(address: str, job_id: str) -> str:
    """Empty if no URL names this job."""
    named = address and job_id and fits_a_path(job_id)
    return jobs_url(address) + quote(job_id, safe="", errors="replace") if named else ""


def can_send(snapshot: Snapshot, call: CallRay) -> bool:
    try:
        _request(snapshot, call)
    except UnsendableError:
        return False
    return True


def _request(snapshot: Snapshot, call: Question | CallRay) -> Request:
    headers = _authorization(snapshot, call.root.namespace, call.token_secret) if call.token_secret else {}
    url = proxy_path(snapshot, call) if snapshot.settings.kubernetes_proxy else call.url
    if isinstance(call, Question):
        return Request(method="GET", url=url, headers=headers)
    method = "PUT" if call.operation == "deploy-serve" else "POST"
    return json_request(method, url, call.body and call.body.thaw(), headers)


def _authorization(snapshot: Snapshot, namespace: str, name: str) -> dict[str, str]:
    secret = snapshot.objects.peek(Ref("Secret", namespace, name))
    token = (
        secret.auth_token.strip() if isinstance(secret, Secret) and secret.auth_token is not None else None
    )
    if token is None or not (token.isascii() and token.isprintable()):
        raise UnsendableError(f"Secret {name} is missing or has no usable auth_token")
    return {"x-ray-authorization": f"Bearer {token}"} if token else {}
