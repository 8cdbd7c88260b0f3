"""The API server's proxy to Services and pods."""

from collections.abc import Callable
from urllib.parse import unquote

import attrs

from ..model import Ref
from ..wire import Reply, Request
from ._kernel.context import Context
from ._kernel.server import failure, not_found
from .stored import dig


def relay(sim: Context, request: Request, reach: Callable[[Request], Reply]) -> Reply:
    """`reach` is given the request as the server sends it on."""
    namespace, plural, target, rest = request.url.split("/", 7)[4:]
    name, _, port = unquote(target).partition(":")
    ref = Ref("Pod" if plural == "pods" else "Service", unquote(namespace), name)
    found = sim.objects.get(ref)
    if found is None:
        return not_found(ref)
    if ref.kind == "Pod":
        host = dig(found, "status", "podIP") and f"{found['status']['podIP']}:{port or 80}"
    else:
        ports = dig(found, "spec", "ports", default=())
        fitting = (p["port"] for p in ports if port in (p.get("name", ""), str(p["port"])))
        host = next((f"{name}.{ref.namespace}.svc:{number}" for number in fitting), None)
    if not host:
        return failure(503, "ServiceUnavailable", f'no endpoints available for {ref.kind} "{name}"')
    answer = reach(attrs.evolve(request, url=f"http://{host}{rest.removeprefix('proxy')}"))
    return answer or failure(503, "ServiceUnavailable", f"error trying to reach {host}")
