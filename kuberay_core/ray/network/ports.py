"""The ports that a cluster's head offers."""

from ...model import ClusterSpec, FrozenMap
from ...model._frozen import Json
from ...model._memo import cached_on
from ..pods.probes import param_port

_DEFAULT_PORTS = {"client": 10001, "dashboard": 8265, "gcs-server": 6379, "serve": 8000}
_METRICS = 8080


@cached_on
def head_ports(spec: ClusterSpec) -> FrozenMap[str, int]:
    """By name, in order. Declaring any port drops every default but `metrics`."""
    head = spec.head_group_spec
    declared = head.ray_container.ports
    ports = {port.name or f"{port.container_port}-port": port.container_port for port in declared}
    ports = ports or dict(_DEFAULT_PORTS)
    if "metrics" not in ports:
        metrics = param_port(head.ray_start_params, "metrics-export-port", _METRICS)
        metrics = metrics if 0 < metrics < 2**16 else _METRICS
        if metrics not in ports.values():  # the server refuses a Service that has a number twice
            ports["metrics"] = metrics
    return FrozenMap(sorted(ports.items()))


def serve_ports(spec: ClusterSpec) -> list[Json]:
    ports = head_ports(spec).items()
    return [{"name": name, "port": port} for name, port in ports if name.partition("-")[0] == "serve"]
