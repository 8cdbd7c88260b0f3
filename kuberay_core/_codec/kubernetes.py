"""The kinds of Kubernetes and its add-ons, as far as planners read them."""

import base64

import attrs

from ..model._dependents import (
    Certificate,
    Claim,
    EndpointSlice,
    Ingress,
    Job,
    NetworkPolicy,
    Role,
    RoleBinding,
    Route,
    Secret,
    Service,
    ServiceAccount,
)
from ..model._evolve import maker
from ..model._frozen import Document
from ..model._meta import Condition, Meta
from ..model._pod import Pod
from ..model._quantity import Quantity
from ..model._template import ServiceSpec
from .fields import Fields, get_flag, get_mapping, get_mappings, get_text, get_texts
from .kinds import Kind
from .strict import read

_new_service = maker(Service)


def _service(obj: Fields, meta: Meta) -> Service:
    spec = get_mapping(obj, "spec", "")
    return _new_service(meta=meta, kind="Service", spec=read(spec, ServiceSpec, "spec"))


def _job(obj: Fields, meta: Meta) -> Job:
    conditions = get_mappings(get_mapping(obj, "status", ""), "conditions", "status")
    return Job(meta=meta, conditions=read(conditions, tuple[Condition, ...], "status.conditions"))


def _secret(obj: Fields, meta: Meta) -> Secret:
    data = read(get_mapping(obj, "data", ""), Document, "data")
    return attrs.evolve(secret_without_data(obj, meta), data=data)


def secret_without_data(obj: Fields, meta: Meta) -> Secret:
    plain, encoded = get_mapping(obj, "stringData", ""), get_mapping(obj, "data", "")
    secret = Secret(meta=meta, auth_token=_token(plain, encoded))
    if all(key in encoded or key in plain for key in ("tls.crt", "tls.key", "ca.crt")):
        return attrs.evolve(secret, holds_certificate=True, owners=_owners(obj))
    return secret


def _token(plain: Fields, encoded: Fields) -> str | None:
    if "auth_token" in plain:
        return get_text(plain, "auth_token", "stringData")
    try:
        return base64.b64decode(encoded["auth_token"]).decode()
    except (KeyError, TypeError, ValueError):
        return None


def _owners(obj: Fields) -> Document:
    owners = get_mappings(obj["metadata"], "ownerReferences", "metadata")
    return read(list(owners), Document, "metadata.ownerReferences")


def _claim(obj: Fields, meta: Meta) -> Claim:
    spec = get_mapping(obj, "spec", "")
    requests = get_mapping(get_mapping(spec, "resources", "spec"), "requests", "spec.resources")
    return Claim(
        meta=meta,
        size=read(requests.get("storage", 0), Quantity, "spec.resources.requests.storage"),
        access_modes=get_texts(spec, "accessModes", "spec"),
        storage_class=get_text(spec, "storageClassName", "spec"),
        owners=_owners(obj),
    )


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
CLAIM = Kind(
    "v1", "PersistentVolumeClaim", "persistentvolumeclaims", type=Claim, has_status=True, read=_claim
)
NETWORK_POLICY = Kind(_NETWORKING, "NetworkPolicy", "networkpolicies", type=NetworkPolicy)
ISSUER = Kind("cert-manager.io/v1", "Issuer", "issuers", has_status=True)
CERTIFICATE = Kind("cert-manager.io/v1", "Certificate", "certificates", type=Certificate, has_status=True)
ROUTE = Kind("route.openshift.io/v1", "Route", "routes", type=Route, has_status=True)
