"""The manifests of Services."""

from ...model import ClusterSpec, RayCluster, RayService, Settings
from ...model._frozen import Json
from ...model._meta import Resource
from ...model._template import ServiceTemplate
from ...model.ray import keys
from .. import names
from ..manifests import APP_NAME, OPERATOR_LABELS, filled, origin_labels, owned

_DEFAULT_PORTS = {"client": 10001, "dashboard": 8265, "gcs-server": 6379, "serve": 8000}
_NO_TEMPLATE = ServiceTemplate()


def head_ports(spec: ClusterSpec) -> dict[str, int]:
    """By name, in order. Declaring any port drops every default but `metrics`."""
    declared = spec.head_group_spec.ray_container.ports
    ports = {port.name or f"{port.container_port}-port": port.container_port for port in declared}
    return dict(sorted({"metrics": 8080, **(ports or _DEFAULT_PORTS)}.items()))


def serve_ports(spec: ClusterSpec) -> list[Json]:
    serving = {name: port for name, port in head_ports(spec).items() if name.partition("-")[0] == "serve"}
    return [{"name": name, "port": port} for name, port in serving.items()]


def head_identity(cluster: RayCluster) -> dict[str, str]:
    """The labels by which a cluster's head Service is found."""
    identifier = names.label_sized(f"{cluster.name}-head")
    return {keys.CLUSTER: cluster.name, keys.NODE_TYPE: "head", keys.IDENTIFIER: identifier}


def _head_spec(cluster: RayCluster, settings: Settings) -> Json:
    head = cluster.spec.head_group_spec
    selector = {**head_identity(cluster), **OPERATOR_LABELS}
    selector[APP_NAME] = head.template.metadata.labels.get(APP_NAME, selector[APP_NAME])
    spec: Json = (head.head_service or _NO_TEMPLATE).document.thaw().get("spec", {})
    generated = [
        {"name": name, "port": port, "appProtocol": "tcp"} for name, port in head_ports(cluster.spec).items()
    ]
    spec |= {"selector": selector, "ports": [*spec.get("ports", ()), *generated]}
    spec |= filled({"type": spec.get("type") or head.service_type})
    if not (head.head_service or settings.head_cluster_ip_service) and head.service_type in ("", "ClusterIP"):
        spec |= {"clusterIP": "None", "publishNotReadyAddresses": True}
    return spec


def _service(
    name: str,
    owner: Resource,
    template: ServiceTemplate | None,
    labels: dict[str, str],
    spec: Json,
    annotations: dict[str, str] | None = None,
) -> Json:
    template = template or _NO_TEMPLATE
    annotations = {**template.metadata.annotations, **(annotations or {})}
    return {
        **owned(name, owner, labels, annotations, template.document.thaw().get("metadata")),
        "spec": spec,
    }


def head_service(cluster: RayCluster, settings: Settings) -> Json:
    template, spec = cluster.spec.head_group_spec.head_service, _head_spec(cluster, settings)
    labels = {**(template or _NO_TEMPLATE).metadata.labels, **spec["selector"]}
    annotations = dict(cluster.spec.head_service_annotations)
    return _service(names.head_service(cluster), cluster, template, labels, spec, annotations)


def stable_head_service(owner: Resource, cluster: RayCluster, settings: Settings) -> Json:
    """A RayJob's or RayService's own head Service, whose name outlasts its clusters."""
    identifier = names.label_sized(f"{owner.name}-head")
    labels = {**origin_labels(owner.name, owner.kind), keys.NODE_TYPE: "head", keys.IDENTIFIER: identifier}
    spec = _head_spec(cluster, settings)
    spec["selector"] |= OPERATOR_LABELS
    name = names.stable_head_service(owner)
    return _service(name, owner, cluster.spec.head_group_spec.head_service, labels, spec)


def _serve_labels(owner: Resource) -> dict[str, str]:
    return {**origin_labels(owner.name, owner.kind), keys.SERVE: f"{owner.name}-serve"}


def cluster_serve_service(cluster: RayCluster) -> Json:
    spec = {
        "selector": {keys.CLUSTER: cluster.name},
        "ports": serve_ports(cluster.spec),
        "type": cluster.spec.head_group_spec.service_type,
    }
    return _service(f"{cluster.name}-serve-svc", cluster, None, _serve_labels(cluster), filled(spec))


def serve_service(service: RayService, cluster: RayCluster) -> Json:
    template = service.spec.serve_service or _NO_TEMPLATE
    spec: Json = template.document.thaw().get("spec", {})
    written = {port.get("name"): port for port in spec.get("ports", ())}
    spec |= filled(
        {
            "selector": {keys.CLUSTER: cluster.name, keys.SERVE: "true"},
            "ports": [written.get(port["name"], port) for port in serve_ports(cluster.spec)],
            "type": spec.get("type") or service.spec.ray_cluster_config.head_group_spec.service_type,
        }
    )
    labels = {**template.metadata.labels, **_serve_labels(service)}
    return _service(names.serve_service(service), service, template, labels, spec)


def headless_service(cluster: RayCluster) -> Json:
    spec = {
        "type": "ClusterIP",
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": {keys.CLUSTER: cluster.name, keys.NODE_TYPE: "worker"},
    }
    return _service(f"{cluster.name}-headless", cluster, None, {keys.HEADLESS_FOR: cluster.name}, spec)
