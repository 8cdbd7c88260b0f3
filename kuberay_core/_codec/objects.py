"""Reads one API object into the model. One that cannot be read becomes an `Unreadable`."""

import base64
import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..model._cluster import ClusterSpec, ClusterStatus, RayCluster
from ..model._dependents import (
    EndpointSlice,
    Ingress,
    Job,
    RayCronJob,
    Role,
    RoleBinding,
    Secret,
    Service,
    ServiceAccount,
    Unreadable,
)
from ..model._errors import InputError, Problem
from ..model._frozen import Document
from ..model._job import JobSpec, JobStatus, RayJob
from ..model._meta import Condition, Meta, Ref, Resource
from ..model._service import RayService, RayServiceSpec, RayServiceStatus
from ..model._store import Object
from ..model._template import ServiceSpec
from .fields import Fields, get_flag, get_mapping, get_mappings, get_text
from .limits import MAX_DEPTH, TOO_DEEP
from .metadata import read_meta
from .pods import read_pod
from .spelling import envelope_misspellings, misspellings
from .strict import ShapeError, document, read


def _without_nulls(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ShapeError(Problem("spec", TOO_DEEP))
    if isinstance(value, dict):
        return {key: _without_nulls(item, depth + 1) for key, item in value.items() if item is not None}
    return [_without_nulls(item, depth + 1) for item in value] if isinstance(value, list) else value


# Keyed by content: most events change a resource's status and leave its spec as it was.
@lru_cache(maxsize=4096)
def _parse_spec(text: str, cls: type) -> tuple[Any, tuple[Problem, ...]]:
    value = _without_nulls(json.loads(text))
    slips = tuple(misspellings(value, cls, "spec"))
    try:
        return read(value, cls, "spec"), slips
    except ShapeError as error:
        raise ShapeError(*error.problems, *slips) from None


def _spec_document(obj: Fields) -> Document:
    spec = get_mapping(obj, "spec", "")
    try:
        return document(spec)
    except InputError as error:
        raise ShapeError(Problem("spec", str(error))) from None


def _root(
    cls: Callable[..., Resource], spec_type: type, status_type: type
) -> Callable[[Fields, Meta], Resource]:
    def reader(obj: Fields, meta: Meta) -> Resource:
        outer = tuple(envelope_misspellings(obj))
        try:
            spec, slips = _parse_spec(_spec_document(obj).text, spec_type)
        except ShapeError as error:
            raise ShapeError(*error.problems, *outer) from None
        status: Any = read(get_mapping(obj, "status", ""), status_type, "status")
        return cls(meta=meta, spec=spec, status=status, misspellings=outer + slips)

    return reader


def _service(obj: Fields, meta: Meta) -> Service:
    spec = get_mapping(obj, "spec", "")
    return Service(meta=meta, spec=read(spec, ServiceSpec, "spec"), spec_fields=tuple(sorted(map(str, spec))))


def _job(obj: Fields, meta: Meta) -> Job:
    conditions = get_mappings(get_mapping(obj, "status", ""), "conditions", "status")
    return Job(meta=meta, conditions=read(conditions, tuple[Condition, ...], "status.conditions"))


def _secret(obj: Fields, meta: Meta) -> Secret:
    plain, encoded = get_mapping(obj, "stringData", ""), get_mapping(obj, "data", "")
    if "auth_token" in plain:
        return Secret(meta=meta, auth_token=get_text(plain, "auth_token", "stringData"))
    try:
        return Secret(meta=meta, auth_token=base64.b64decode(encoded["auth_token"]).decode())
    except (KeyError, TypeError, ValueError):
        return Secret(meta=meta)


def _endpoint_slice(obj: Fields, meta: Meta) -> EndpointSlice:
    uids = {
        get_text(get_mapping(endpoint, "targetRef", "endpoints[]"), "uid", "endpoints[].targetRef")
        for endpoint in get_mappings(obj, "endpoints", "")
        if get_flag(get_mapping(endpoint, "conditions", "endpoints[]"), "ready", "endpoints[].conditions")
    }
    return EndpointSlice(meta=meta, ready_uids=tuple(sorted(uids - {""})))


_READERS: dict[str, Callable[[Fields, Meta], Resource]] = {
    "RayCluster": _root(RayCluster, ClusterSpec, ClusterStatus),
    "RayJob": _root(RayJob, JobSpec, JobStatus),
    "RayService": _root(RayService, RayServiceSpec, RayServiceStatus),
    "RayCronJob": lambda _, meta: RayCronJob(meta=meta),
    "Service": _service,
    "Job": _job,
    "Secret": _secret,
    "EndpointSlice": _endpoint_slice,
    "Ingress": lambda obj, meta: Ingress(meta=meta, spec=_spec_document(obj)),
    "ServiceAccount": lambda _, meta: ServiceAccount(meta=meta),
    "Role": lambda _, meta: Role(meta=meta),
    "RoleBinding": lambda _, meta: RoleBinding(meta=meta),
}


def read_object(obj: Fields, kind: str) -> Object:
    try:
        if kind == "Pod":
            return read_pod(obj)
        return _READERS[kind](obj, read_meta(get_mapping(obj, "metadata", ""), kind))
    except ShapeError as error:
        return _unreadable(obj, kind, error.problems)


def _unreadable(obj: Fields, kind: str, problems: tuple[Problem, ...]) -> Unreadable:
    metadata: Fields = {}
    try:
        metadata = get_mapping(obj, "metadata", "")
        meta = read_meta(metadata, kind)
    except ShapeError:
        name, namespace = metadata.get("name"), metadata.get("namespace")
        if metadata and namespace in (None, ""):
            namespace = "default"
        known = (part if isinstance(part, str) else "" for part in (namespace, name))
        return Unreadable(ref=Ref(kind, *known), problems=problems)
    return Unreadable(ref=Ref(kind, meta.namespace, meta.name), problems=problems, meta=meta)
