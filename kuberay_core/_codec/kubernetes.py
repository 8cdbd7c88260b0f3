"""Kubernetes' own kinds, as far as planners read them."""

import base64

from ..model._dependents import (
    EndpointSlice,
    Ingress,
    Job,
    Role,
    RoleBinding,
    Secret,
    Service,
    ServiceAccount,
)
from ..model._meta import Condition, Meta
from ..model._pod import Pod
from ..model._template import ServiceSpec
from .fields import Fields, get_flag, get_mapping, get_mappings, get_text
from .kinds import Kind
from .strict import read


def _service(obj: Fields, meta: Meta) -> Service:
    spec = get_mapping(obj, "spec", "")
    return Service(meta=meta, kind="Service", spec=read(spec, ServiceSpec, "spec"))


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


_RBAC, _NETWORKING = "rbac.authorization.k8s.io/v1", "networking.k8s.io/v1"

POD = Kind("v1", "Pod", "pods", type=Pod, has_status=True)
SERVICE = Kind("v1", "Service", "services", type=Service, has_status=True, read=_service)
SECRET = Kind("v1", "Secret", "secrets", type=Secret, read=_secret)
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", type=ServiceAccount)
ROLE = Kind(_RBAC, "Role", "roles", key="Role", type=Role)
ROLE_BINDING = Kind(_RBAC, "RoleBinding", "rolebindings", key="RoleBinding", type=RoleBinding)
JOB = Kind("batch/v1", "Job", "jobs", key="Job", type=Job, has_status=True, read=_job)
INGRESS = Kind(_NETWORKING, "Ingress", "ingresses", key="Ingress", type=Ingress, has_status=True)
ENDPOINT_SLICE = Kind(
    "discovery.k8s.io/v1",
    "EndpointSlice",
    "endpointslices",
    key="EndpointSlice",
    type=EndpointSlice,
    read=_endpoint_slice,
)
