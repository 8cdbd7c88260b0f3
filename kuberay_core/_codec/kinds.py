"""The kinds of object that the library reads, and how to tell an object's kind."""

from collections.abc import Mapping
from typing import Any

import attrs

from ..model._errors import InputError
from ..model._frozen import FrozenMap
from ..model._store import ROOT_KINDS
from .spelling import suggestion


@attrs.frozen
class Kind:
    """A kind of object and where the API server keeps it."""

    name: str
    api_version: str
    plural: str

    def path(self, namespace: str | None = None) -> str:
        """The collection in one namespace, or across all."""
        root = "/api" if self.api_version == "v1" else "/apis"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}"


KINDS = FrozenMap(
    (kind.name, kind)
    for kind in (
        Kind("Pod", "v1", "pods"),
        Kind("Service", "v1", "services"),
        Kind("Secret", "v1", "secrets"),
        Kind("ServiceAccount", "v1", "serviceaccounts"),
        Kind("Role", "rbac.authorization.k8s.io/v1", "roles"),
        Kind("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings"),
        Kind("Job", "batch/v1", "jobs"),
        Kind("Ingress", "networking.k8s.io/v1", "ingresses"),
        Kind("EndpointSlice", "discovery.k8s.io/v1", "endpointslices"),
        Kind("RayCluster", "ray.io/v1", "rayclusters"),
        Kind("RayJob", "ray.io/v1", "rayjobs"),
        Kind("RayService", "ray.io/v1", "rayservices"),
        Kind("RayCronJob", "ray.io/v1", "raycronjobs"),
    )
)

# The API server leaves `kind` out of the items of a built-in list. The first field found decides.
_SPEC_FIELDS = {
    "containers": "Pod",
    "headGroupSpec": "RayCluster",
    "rayClusterConfig": "RayService",
    "rayClusterSpec": "RayJob",
    "clusterSelector": "RayJob",
    "backoffLimit": "Job",
    "parallelism": "Job",
    "clusterIP": "Service",
    "externalName": "Service",
    "ports": "Service",
    "rules": "Ingress",
    "defaultBackend": "Ingress",
}
_TOP_FIELDS = {"addressType": "EndpointSlice", "roleRef": "RoleBinding", "rules": "Role", "type": "Secret"}
_ACCOUNT_FIELDS = {
    "apiVersion",
    "kind",
    "metadata",
    "secrets",
    "imagePullSecrets",
    "automountServiceAccountToken",
}


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def kind_of(obj: Mapping[str, Any]) -> str | None:
    """The object's kind, or None if it is not one that the library reads."""
    kind, api_version = obj.get("kind"), obj.get("apiVersion")
    if "api_version" in obj:
        raise InputError(
            "this object has snake_case keys, as to_dict() gives them; convert it with "
            "ApiClient().sanitize_for_serialization(obj) instead"
        )
    if not kind:
        return _inferred_kind(obj)
    if not isinstance(kind, str):
        raise InputError("kind: expected text")
    known = KINDS.get(kind)
    if known is None:
        return None
    # Other API groups have kinds of these names too, such as Knative's Service and Volcano's Job.
    if api_version == known.api_version or not isinstance(api_version, str):
        return known.name
    return known.name if _group(api_version) == _group(known.api_version) else None


def near_miss(obj: Mapping[str, Any]) -> str | None:
    """A hint for an unrelated object that was probably meant to be a Ray resource."""
    kind, api_version = str(obj.get("kind")), str(obj.get("apiVersion"))
    claims_to_be_rays = kind.lower().startswith("ray") or api_version.lower().startswith("ray.io")
    if claims_to_be_rays and (meant := suggestion(kind, list(ROOT_KINDS))):
        return f"{api_version} {kind} is ignored; did you mean {KINDS[meant].api_version} {meant}?"
    return None


def _inferred_kind(obj: Mapping[str, Any]) -> str:
    spec = obj.get("spec")
    fields, telling = (spec, _SPEC_FIELDS) if isinstance(spec, Mapping) else (obj, _TOP_FIELDS)
    for field, kind in telling.items():
        if field in fields:
            return kind
    if "metadata" in obj and obj.keys() <= _ACCOUNT_FIELDS:
        return "ServiceAccount"
    raise InputError("kind: is missing, and the object's fields do not tell what it is")
