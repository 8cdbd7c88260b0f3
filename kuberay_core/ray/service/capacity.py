"""Serve's target capacity on one cluster.

It is recorded on the cluster before Ray is told, together with the flag that has its config sent again.
So a restart forgets nothing, and a stale view of the cluster cannot change it.
"""

from ...engine.draft import Draft
from ...model import Document, RayCluster, RayService, ServeInfo
from ...model.ray import keys
from .stepping import ALL


def capacity_of(service: RayService, cluster: RayCluster) -> int | None:
    """None if it has never been given one. KubeRay keeps it only in the status."""
    text, stored = cluster.meta.annotations.get(keys.CAPACITY, ""), service.status.side(cluster.name)
    found = int(text) if text.isdecimal() and len(text) <= 3 else stored.target_capacity
    return None if found is None else min(max(found, 0), ALL)


def is_full(service: RayService, cluster: RayCluster) -> bool:
    return capacity_of(service, cluster) in (None, ALL)


def in_doubt(cluster: RayCluster) -> bool:
    return keys.SERVE_CONFIG_IN_DOUBT in cluster.meta.annotations


def resize(draft: Draft[RayService], cluster: RayCluster, capacity: int, why: str) -> None:
    record = {keys.CAPACITY: str(capacity), keys.SERVE_CONFIG_IN_DOUBT: "true"}
    reason = f"set its capacity to {capacity}%: {why}"
    draft.patch(cluster, {"metadata": {"annotations": record}}, reason, "resize", noun="ServeTargetCapacity")


def runs_unscaled(
    cluster: RayCluster, config: Document, digest: str, capacity: int | None, answer: ServeInfo
) -> bool:
    """Whether KubeRay has overridden this config's own `target_capacity`. A takeover must scale nothing."""
    annotations = cluster.meta.annotations
    if keys.SERVE_CONFIG in annotations:
        return annotations.get(keys.UNSCALED) == digest
    overridden = bool(capacity and answer.applications) and answer.target_capacity == capacity
    return overridden and config.thaw().get("target_capacity") not in (None, ALL)


def at_capacity(config: Document, capacity: int | None, *, scaled: bool) -> Document:
    """The config's own `target_capacity` is what 100% means."""
    if capacity is None:
        return config
    fields = config.thaw()
    own = fields.get("target_capacity") if scaled else None
    if own is not None and type(own) not in (int, float):  # for Ray to refuse
        return config
    return Document.of(fields | {"target_capacity": capacity if own is None else own * capacity / ALL})
