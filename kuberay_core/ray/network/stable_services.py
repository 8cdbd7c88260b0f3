"""The Services of a RayJob or RayService, which keep their names while clusters come and go."""

from collections.abc import Callable
from typing import Any

from ...engine.draft import Draft
from ...engine.patches import KEPT_FIELDS
from ...model import ClusterSpec, RayCluster, RayService, Service, Settings
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model._template import ServiceTemplate
from ...model.ray import keys
from .. import names
from ..cluster.census import live_heads
from ..manifests import filled, origin_labels
from .cluster_services import serve_labels
from .head_service import has_sidecar, head_selector, head_service_spec, insisted
from .ports import serve_ports
from .upkeep import HEADLESS, NO_TEMPLATE, is_recorded, keep_service, service_manifest, service_record

# Only one Service can have each of these, and that is the cluster's own.
_ADDRESSES = ("clusterIP", "clusterIPs", "externalIPs", "loadBalancerIP", "healthCheckNodePort")


def selected_cluster(service: Service | None) -> str:
    return service.spec.selector.get(keys.CLUSTER, "") if service else ""


def keep_stable_head_service(draft: Draft[Any], cluster: RayCluster, needs: tuple[str, ...] = ()) -> None:
    """A copy of the cluster's head Service under the root's name."""
    root, sidecar = draft.root, has_sidecar(cluster)
    identifier = names.label_sized(f"{root.name}-head")
    labels = {**origin_labels(root.name, root.kind), keys.NODE_TYPE: "head", keys.IDENTIFIER: identifier}
    selector = head_selector(cluster, live_heads(draft.objects, cluster))
    _point(
        draft,
        names.stable_head_service(root),
        selector,
        lambda: _head_copy(cluster.spec, draft.settings, sidecar, labels),
        _head_record(cluster.spec, draft.settings, sidecar, *labels),
        insisted(cluster),
        needs,
    )


def _head_copy(spec: ClusterSpec, settings: Settings, sidecar: bool, labels: dict[str, str]) -> Json:
    fields = head_service_spec(spec, settings, sidecar=sidecar)
    for field in _ADDRESSES:
        if fields.get(field) not in (HEADLESS, [HEADLESS]):
            fields.pop(field, None)
    for port in fields["ports"]:
        port.pop("nodePort", None)
    template = spec.head_group_spec.head_service or NO_TEMPLATE
    return service_manifest(template, labels, fields, spec.head_service_annotations)


@cached_on
def _head_record(spec: ClusterSpec, settings: Settings, sidecar: bool, *label_keys: str) -> str:
    return service_record(_head_copy(spec, settings, sidecar, dict.fromkeys(label_keys, "")))


def serve_service_spec(template: ServiceTemplate | None, spec: ClusterSpec) -> Json:
    """All but the selector."""
    fields: Json = (template or NO_TEMPLATE).document.thaw().get("spec", {})
    written = {port.get("name"): port for port in fields.get("ports", ())}
    ports = [written.get(port["name"], port) for port in serve_ports(spec)]
    return fields | filled({"ports": ports, "type": fields.get("type") or spec.head_group_spec.service_type})


def keep_serve_service(draft: Draft[RayService], cluster: RayCluster) -> tuple[str, ...]:
    """Returns the step that moves the traffic to this cluster, if there is one."""
    service, name = draft.root, names.serve_service(draft.root)
    template = service.spec.serve_service or NO_TEMPLATE
    labels = {**template.metadata.labels, **serve_labels(service)}
    wanted = service_manifest(template, labels, serve_service_spec(template, cluster.spec))
    found = draft.objects.get(Service, draft.namespace, name)
    labelled = found is not None and labels.items() <= found.meta.labels.items()
    selector = {keys.CLUSTER: cluster.name, keys.SERVE: "true"}
    steps = _point(draft, name, selector, lambda: wanted, service_record(wanted) if labelled else "")
    return () if selected_cluster(found) == cluster.name else steps


def keep_renamed_service(
    draft: Draft[RayService], found: Service, cluster: str, needs: tuple[str, ...]
) -> None:
    """One that a rename has left behind may still be in use, so it goes on following the traffic."""
    wanted = {"spec": {"selector": {**found.spec.selector, keys.CLUSTER: cluster}}}
    keep_service(draft, found.name, wanted, f"it selects cluster {cluster}", selector_only=True, needs=needs)


def _point(
    draft: Draft[Any],
    name: str,
    selector: dict[str, str],
    build: Callable[[], Json],
    record: str,
    insist: tuple[str, ...] = (),
    needs: tuple[str, ...] = (),
) -> tuple[str, ...]:
    found = draft.objects.get(Service, draft.namespace, name)
    if (
        found
        and found.owner_uid == draft.root.uid
        and found.spec.selector == selector
        and found.meta.annotations.get(KEPT_FIELDS) == record
        and (found.spec.publish_not_ready_addresses or not insist)
    ):
        return ()
    wanted = build()
    wanted["spec"]["selector"] = selector
    # The new cluster's ports go with the switch. Any other edit waits a pass, so that a refusal of it
    # cannot hold the traffic back.
    switching = found is not None and selected_cluster(found) != selector[keys.CLUSTER]
    alone = switching and found is not None and is_recorded(found) and _has_ports(found, wanted)
    reason = f"it gives cluster {selector[keys.CLUSTER]} a name that lasts"
    kept = keep_service(
        draft, name, wanted, reason, insist=insist, selector_only=alone, edited=switching, needs=needs
    )
    return kept.steps


def _has_ports(found: Service, wanted: Json) -> bool:
    have = {(port.name, port.port) for port in found.spec.ports}
    return all((port.get("name", ""), port["port"]) in have for port in wanted["spec"].get("ports", ()))
