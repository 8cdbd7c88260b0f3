"""Pieces that many manifests share."""

import re
from collections.abc import Iterable, Mapping

from ..engine.redaction import LAST_APPLIED
from ..model import ClusterSpec, RayCluster, RayService, Settings
from ..model._frozen import Json
from ..model._meta import Resource
from ..model.ray import keys

APP_NAME = "app.kubernetes.io/name"
CREATED_BY = {"app.kubernetes.io/created-by": "kuberay-operator"}
OPERATOR_LABELS = {APP_NAME: "kuberay", **CREATED_BY}

_VERSION = re.compile(r"\s*v?([1-9]\d{0,8}|0)\.(\d{1,9})", re.ASCII)
_GPU = re.compile(r"(gpu|nvidia\.com/mig-\d+g\.\d+gb)\Z")


def ray_at_least(version: str, major: int, minor: int) -> bool:
    """A version that cannot be read, such as `nightly`, counts as old."""
    match = _VERSION.match(version)
    return match is not None and (int(match[1]), int(match[2])) >= (major, minor)


def runs_at_least(spec: ClusterSpec, major: int, minor: int) -> bool:
    """Going by `rayVersion`, or else by the tag of the head's image."""
    tag = spec.head_group_spec.ray_container.image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    return ray_at_least(spec.ray_version or tag, major, minor)


def is_gpu(resource: str) -> bool:
    return _GPU.search(resource) is not None


def origin_labels(name: str, kind: str) -> dict[str, str]:
    return {keys.ORIGIN_NAME: name, keys.ORIGIN_KIND: kind}


def inherited_annotations(owner: Resource) -> dict[str, str]:
    """The owner's annotations, less ours and kubectl's copy of its manifest, which describe it alone."""
    entries = owner.meta.annotations.items()
    return {
        key: value for key, value in entries if not (key.startswith(keys.OWN_PREFIX) or key == LAST_APPLIED)
    }


def has_unobserved_edit(root: RayCluster | RayService) -> bool:
    """Whether the spec has changed since a controller, ours or another, last wrote the status."""
    return 0 < root.status.observed_generation < root.meta.generation


def owned(
    name: str,
    owner: Resource,
    labels: Mapping[str, str],
    annotations: Mapping[str, str] | None = None,
    base: Json | None = None,
) -> Json:
    """An object's metadata, laid over the user's own metadata in `base`."""
    reference = {"apiVersion": "ray.io/v1", "kind": owner.kind, "name": owner.name, "uid": owner.uid}
    metadata = {
        **(base or {}),
        "name": name,
        "namespace": owner.meta.namespace,
        "labels": dict(labels),
        "annotations": dict(annotations or {}),
        "ownerReferences": [{**reference, "controller": True, "blockOwnerDeletion": True}],
    }
    return {"metadata": filled(metadata)}


def filled(fields: Json) -> Json:
    """Without the fields that are empty."""
    return {key: value for key, value in fields.items() if value}


def shell(settings: Settings, options: str = "c") -> list[str]:
    return ["/bin/bash", f"-{options}{'l' if settings.login_shell else ''}", "--"]


def fixed_resources(cpu: str, memory: str) -> Json:
    return {"limits": {"cpu": cpu, "memory": memory}, "requests": {"cpu": cpu, "memory": memory}}


def env(name: str, value: str) -> Json:
    return filled({"name": name, "value": value})


def field_env(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def append(holder: Json, field: str, *entries: Json) -> None:
    if entries:
        holder[field] = [*holder.get(field, ()), *entries]


def append_missing(holder: Json, field: str, *entries: Json) -> None:
    """Append each entry unless the list has one of its name: the user's wins."""
    for entry in entries:
        if not has_named(holder.get(field, ()), entry["name"]):
            append(holder, field, entry)


def has_named(entries: Iterable[Json], name: str) -> bool:
    return any(entry.get("name") == name for entry in entries)
