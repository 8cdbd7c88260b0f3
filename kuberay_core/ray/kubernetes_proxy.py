"""Reaching Ray through the API server, which is the only way from outside the cluster's network."""

from urllib.parse import quote, urlsplit

from ..engine.controller import Permission
from ..engine.feature import Feature
from ..model import Question, RayCluster, RayService, Settings, Snapshot
from ..model._actions import CallRay
from ..model._requests import UnsendableError
from .kinds import RAY_JOB, RAY_SERVICE


def _is_on(settings: Settings) -> bool:
    return settings.kubernetes_proxy


# All that these add is RBAC.
PROXY_FEATURES = (
    Feature(
        name="the API server's proxy to jobs",
        of=RAY_JOB,
        permissions=(Permission("", "services/proxy", ["get", "create"]),),
        enabled=_is_on,
    ),
    Feature(
        name="the API server's proxy to Serve",
        of=RAY_SERVICE,
        permissions=(
            Permission("", "services/proxy", ["get", "update"]),
            Permission("", "pods/proxy", ["get"]),
        ),
        enabled=_is_on,
    ),
)


def proxy_path(snapshot: Snapshot, call: Question | CallRay) -> str:
    """The path that leads where the call's URL does. It never leaves the root's namespace."""
    try:
        url = urlsplit(call.url)
        host, port = url.hostname or "", url.port
    except ValueError:
        raise UnsendableError("the address of Ray is not a host and a port") from None
    if isinstance(call, Question) and call.topic == "proxy":
        target = f"pods/{_head_at(snapshot, call, host)}:{port}"
    else:
        target = f"services/{quote(host.partition('.')[0], safe='')}:dashboard"
    query = f"?{url.query}" if url.query else ""
    return f"/api/v1/namespaces/{quote(call.root.namespace, safe='')}/{target}/proxy{url.path}{query}"


def _head_at(snapshot: Snapshot, question: Question, address: str) -> str:
    objects, root = snapshot.objects, question.root
    service = objects.get(RayService, root.namespace, root.name)
    for cluster in objects.owned(RayCluster, service) if service else ():
        for head in objects.heads(root.namespace, cluster.name):
            if head.ip.lower() == address and head.deletion_timestamp is None:
                return quote(head.name, safe="")
    raise UnsendableError(f"no head has the address {address}")
