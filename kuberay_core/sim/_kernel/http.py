"""The API server's paths, queries and headers. What it does not model it refuses, and never ignores."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from ...model import InputError, Ref
from ...model._requests import Request
from ..stored import EMPTY, dig, ref_of
from . import server
from .context import Context
from .routes import EVENTS, Route
from .selectors import requirements, selects
from .server import Answer, failure
from .values import Verb

CONTENT_TYPES = {
    "POST": "application/json",
    "PATCH": "application/merge-patch+json",
    "DELETE": "application/json",
}
# A real server is free to ignore these too: it may give a whole list, and always the latest.
_HINTS = {"pretty", "timeout", "timeoutSeconds", "fieldManager", "limit"}
_PARAMETERS = {
    "GET": {"labelSelector", "resourceVersion"},
    "POST": {"dryRun"},
    "PATCH": {"dryRun"},
    "DELETE": {"dryRun", "gracePeriodSeconds", "propagationPolicy"},
}


class Write(NamedTuple):
    """A request that the server has understood, and has yet to carry out."""

    verb: Verb
    target: Ref
    body: Any
    dry_run: bool


def header(request: Request, name: str) -> str | None:
    for key, value in request.headers.items():
        if key.lower() == name:
            return value
    return None


def receive(sim: Context, request: Request) -> Write | Answer:
    """A read is answered at once, and so is whatever is refused before it reaches storage."""
    path, _, spelt = request.url.partition("?")
    found, method = sim.rules.wiring.routes.parse(path), request.method
    if found is None or found[2] not in ("", "status"):
        return failure(404, "NotFound", "the server could not find the requested resource")
    route, ref, subresource = found
    if not _allows(method, route, ref):
        return failure(405, "MethodNotAllowed", f"{method} of this path is not simulated")
    query = dict(parse_qsl(spelt)) if spelt else {}
    if unknown := query and query.keys() - _PARAMETERS[method] - _HINTS:
        return failure(400, "BadRequest", f"the parameter {min(unknown)} is not simulated")
    if method == "GET":
        return (
            server.not_found(ref) if subresource and not route.has_status else _read(sim, route, ref, query)
        )
    sent = (header(request, "content-type") or "").partition(";")[0].strip()
    if sent != CONTENT_TYPES[method] and (request.body is not None or method != "DELETE"):
        return failure(
            415, "UnsupportedMediaType", f"the Content-Type of a {method} must be {CONTENT_TYPES[method]}"
        )
    return _understood(method, route, ref, subresource, query, request.body)


def _allows(method: str, route: Route, ref: Ref) -> bool:
    if method == "POST":
        return not ref.name and bool(ref.namespace) == route.namespaced
    return route is not EVENTS and (method == "GET" or (method in _PARAMETERS and bool(ref.name)))


def _understood(
    method: str, route: Route, ref: Ref, subresource: str, query: dict[str, str], body: Any
) -> Write | Answer:
    body = EMPTY if body is None and method == "DELETE" else body
    if not isinstance(body, dict):
        return failure(400, "BadRequest", "the body is not an object")
    dry_run = [query["dryRun"]] if "dryRun" in query else body.get("dryRun") if method == "DELETE" else None
    if dry_run and dry_run not in (["All"], ("All",)):
        return failure(400, "BadRequest", "dryRun: expected All")
    if method == "PATCH":
        return Write(Verb.STATUS if subresource else Verb.UPDATE, ref, body, bool(dry_run))
    if method == "DELETE":
        if subresource or body.get("orphanDependents") is not None:
            return failure(405, "MethodNotAllowed", "this sort of DELETE is not simulated")
        options: dict[str, Any] = {
            key: query[key] for key in ("gracePeriodSeconds", "propagationPolicy") if key in query
        }
        if (grace := options.get("gracePeriodSeconds", "")).isdecimal() and len(grace) < 10:
            options["gracePeriodSeconds"] = int(grace)
        return Write(Verb.DELETE, ref, {**options, **body}, bool(dry_run))
    if route is EVENTS:
        return Write(Verb.EVENT, ref, body, bool(dry_run))
    name, namespace = dig(body, "metadata", "name"), dig(body, "metadata", "namespace")
    if body.get("kind") not in (None, route.name) or body.get("apiVersion") not in (None, route.api_version):
        return failure(400, "BadRequest", f"the object is not a {route.name} of {route.api_version}")
    if namespace not in (None, "", ref.namespace) and route.namespaced:
        return failure(400, "BadRequest", "the namespace of the object is not that of the path")
    return Write(
        Verb.CREATE, Ref(ref.kind, ref.namespace, name if isinstance(name, str) else ""), body, bool(dry_run)
    )


def _read(sim: Context, route: Route, ref: Ref, query: Mapping[str, str]) -> Answer:
    if ref.name:
        found = sim.objects.get(ref)
        return (200, found) if found else server.not_found(ref)
    selector = query.get("labelSelector", "")
    try:
        requirements(selector)
    except InputError as error:
        return failure(400, "BadRequest", str(error))
    items = [
        obj
        for obj in sim.objects.of_kind(ref.kind)
        if ref.namespace in ("", ref_of(obj).namespace)
        and selects(selector, obj["metadata"].get("labels", EMPTY))
    ]
    envelope = {"kind": f"{route.name}List", "apiVersion": route.api_version}
    return 200, {**envelope, "metadata": {"resourceVersion": str(sim.serial)}, "items": items}


def carry_out(sim: Context, who: str, write: Write, note: str = "", answered: bool = True) -> Answer:
    verb, target, body, dry_run = write
    if dry_run:
        sim = Context(sim.so_far())  # a copy, which is thrown away
    return server.write(sim, who, verb, target, body, note, answered)
