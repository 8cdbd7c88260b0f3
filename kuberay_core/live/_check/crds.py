"""The kinds that the server has: the user's CRDs, stand-ins for those that are lacking, and its own."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..._codec.kinds import Kind, api_group
from ...engine.operator import Operator
from ...model import Document
from ...model._frozen import Json
from ...model._numbers import INT32_MAX
from ...sim import Route
from ...sim.ray.lookups import CLUSTER_SPEC_PATH, nested
from ...sim.stored import dig, merged
from .._processes import NotStarted
from .._servers import Servers
from .sources import as_manifest

HOW_TO_GET = (
    "KubeRay's are the folder ray-operator/config/crd/bases of its repository, and what "
    "`helm show crds kuberay/kuberay-operator` prints; a Kubebuilder project's are in config/crd/bases"
)
_GROUP_DEFAULTS = {"replicas": 0, "minReplicas": 0, "maxReplicas": INT32_MAX, "numOfHosts": 1, "priority": 0}
_JOB_DEFAULTS = {"backoffLimit": 0, "submissionMode": "K8sJobMode", "ttlSecondsAfterFinished": 0}
_UNJUDGED = ("Event", "Lease")


def name_of(kind: Kind[Any]) -> str:
    return f"{kind.plural}.{kind.group}"


def given_definitions(
    objects: Iterable[Mapping[str, Any]], operator: Operator, roots: Iterable[str]
) -> list[Json]:
    """Raises unless each kind in `roots` has one.

    The server takes seconds over each large schema. So deprecated versions are left out, and a root kind
    that no history has is served by a stand-in.
    """
    found = {
        dig(dict(obj), "metadata", "name"): as_manifest(Document.of(obj).thaw())
        for obj in objects
        if obj.get("kind") == "CustomResourceDefinition"
    }
    in_play = list(dict.fromkeys(roots))
    custom = (name_of(operator.kinds[key]) for key in in_play if "." in operator.kinds[key].group)
    if missing := [name for name in custom if name not in found]:
        raise NotStarted(
            f"the CRDs that were given lack {', '.join(missing)}. {HOW_TO_GET}. "
            "Or give none, and stand-ins with no schema are used"
        )
    for key in in_play:
        in_play += {kind for verb, kind in operator.writes.get(key, ()) if verb == "create"} - {*in_play}
    for key, controller in operator.by_root.items():
        if key not in in_play and name_of(controller.kind) in found:
            found[name_of(controller.kind)] = stand_in(controller.kind)
    for definition in found.values():
        if isinstance(versions := dig(definition, "spec", "versions"), list):
            versions[:] = [v for v in versions if dig(v, "storage") or not dig(v, "deprecated")]
    return list(found.values())


def stand_in(kind: Kind[Any]) -> Json:
    """It takes any fields. For Ray's kinds it fills in the defaults that controllers count on."""
    version = {
        "name": kind.api_version.rpartition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}} if kind.has_status else {},
        "schema": {"openAPIV3Schema": _schema(_defaults(kind))},
    }
    approval = {"api-approved.kubernetes.io": "unapproved, a stand-in"}  # which groups under k8s.io need
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name_of(kind), "annotations": approval},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [version],
        },
    }


def _defaults(kind: Kind[Any]) -> Any:
    if kind.key not in CLUSTER_SPEC_PATH:
        return {}
    path = CLUSTER_SPEC_PATH[kind.key]
    job = nested(path[:-1], _JOB_DEFAULTS) if path[-1] == "rayClusterSpec" else {}
    return merged(nested(path, {"workerGroupSpecs": (_GROUP_DEFAULTS,)}), job)


def _schema(defaults: Any) -> Json:
    if isinstance(defaults, tuple):
        return {"type": "array", "items": _schema(defaults[0])}
    if isinstance(defaults, dict):
        properties = {key: _schema(value) for key, value in defaults.items()}
        return {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "properties": properties}
    return {"type": "string" if isinstance(defaults, str) else "integer", "default": defaults}


def served_routes(servers: Servers) -> Iterator[Route]:
    """Every namespaced kind that can be listed, in its group's preferred version."""
    groups = servers.request("GET", "/apis")[1]["groups"]
    for version in ("v1", *(group["preferredVersion"]["groupVersion"] for group in groups)):
        group = api_group(version)
        resources = dig(servers.request("GET", f"/{'apis' if group else 'api'}/{version}")[1], "resources")
        names = {resource["name"] for resource in resources or ()}
        for resource in resources or ():
            name, plural = resource["kind"], resource["name"]
            if resource["namespaced"] and "list" in resource["verbs"] and name not in _UNJUDGED:
                key = f"{name}.{group}".removesuffix(".")
                yield Route(version, name, plural, has_status=f"{plural}/status" in names, key=key)


def route_of(definition: Json) -> Route:
    """In the version that is stored."""
    spec = definition["spec"]
    version = next(version for version in spec["versions"] if version["storage"])
    name, has_status = spec["names"]["kind"], dig(version, "subresources", "status") is not None
    api_version, key = f"{spec['group']}/{version['name']}", f"{name}.{spec['group']}"
    return Route(api_version, name, spec["names"]["plural"], spec["scope"] == "Namespaced", has_status, key)
