"""The Services that only some clusters have: one for the hosts of a replica, and one for Serve."""

from ..._codec.kubernetes import SERVICE
from ...engine.draft import Draft
from ...engine.patches import KEPT_FIELDS
from ...model import ClusterSpec, RayCluster, Service
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model._meta import Resource
from ...model.ray import keys
from ..cluster.census import may_use
from ..manifests import filled, origin_labels
from .ports import serve_ports
from .upkeep import (
    HEADLESS,
    NO_TEMPLATE,
    ServiceType,
    is_recorded,
    keep_service,
    service_manifest,
    service_record,
)

_ENABLE_SERVE = "ray.io/enable-serve-service"


def plan_headless_service(draft: Draft[RayCluster]) -> None:
    cluster = draft.root
    if not _has_several_hosts(cluster.spec):
        return
    labelled = draft.objects.labelled(Service, draft.namespace, keys.HEADLESS_FOR, cluster.name)
    if not any(may_use(cluster, service) for service in labelled):
        spec = {
            "type": ServiceType.CLUSTER_IP,
            "clusterIP": HEADLESS,
            "publishNotReadyAddresses": True,
            "selector": {keys.CLUSTER: cluster.name, keys.NODE_TYPE: "worker"},
        }
        wanted = service_manifest(NO_TEMPLATE, {keys.HEADLESS_FOR: cluster.name}, spec)
        draft.keep(
            SERVICE, f"{cluster.name}-headless", wanted, "the hosts of a replica need to find each other"
        )


@cached_on
def _has_several_hosts(spec: ClusterSpec) -> bool:
    return any(group.num_of_hosts > 1 for group in spec.worker_group_specs)


def serve_labels(owner: Resource) -> dict[str, str]:
    return {**origin_labels(owner.name, owner.kind), keys.SERVE: f"{owner.name}-serve"}


def plan_serve_service(draft: Draft[RayCluster]) -> None:
    cluster = draft.root
    name = f"{cluster.meta.name}-serve-svc"
    found = draft.objects.get(Service, draft.namespace, name)
    if cluster.meta.annotations.get(_ENABLE_SERVE) != "true":
        if (
            found
            and found.owner_uid == cluster.uid
            and is_recorded(found)
            and keys.SERVE in found.meta.labels
        ):
            draft.delete(found, f"the annotation {_ENABLE_SERVE} no longer asks for it")
    elif found and not found.owner_uid:
        return
    elif not serve_ports(cluster.spec):
        if not found:
            message = "the head has no port named serve, so there is no serve Service"
            draft.report("warning", "NoServePort", message)
    else:
        selector = {keys.CLUSTER: cluster.name}
        keep_service(
            draft,
            name,
            lambda: _serve_manifest(cluster.spec, serve_labels(cluster), selector),
            "an annotation asks for it",
            is_current=lambda live: (
                live.spec.selector == selector
                and live.meta.annotations.get(KEPT_FIELDS)
                == _serve_record(cluster.spec, *serve_labels(cluster))
            ),
        )


def _serve_manifest(spec: ClusterSpec, labels: dict[str, str], selector: dict[str, str]) -> Json:
    fields = {"selector": selector, "ports": serve_ports(spec), "type": spec.head_group_spec.service_type}
    return service_manifest(NO_TEMPLATE, labels, filled(fields))


@cached_on
def _serve_record(spec: ClusterSpec, *label_keys: str) -> str:
    return service_record(_serve_manifest(spec, dict.fromkeys(label_keys, ""), {}))
