"""Where a cluster's dashboard is."""

from .._manifests import names
from ..model import RayCluster, Service, Snapshot


def dashboard_address(snapshot: Snapshot, cluster: RayCluster) -> str:
    """`host:port`, or empty while the cluster has no head Service with a port named dashboard."""
    service = snapshot.objects.get(Service, cluster.meta.namespace, names.head_service(cluster))
    for port in service.spec.ports if service else ():
        if port.name == "dashboard":
            return f"{names.head_host(cluster, snapshot.settings)}:{port.port}"
    return ""
