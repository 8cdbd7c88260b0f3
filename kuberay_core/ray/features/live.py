"""The head that runs now, which features follow where the spec has moved on."""

from ...model import Pod, RayCluster, Store
from ..cluster.census import may_use


def live_head(objects: Store, cluster: RayCluster) -> Pod | None:
    for pod in objects.heads(cluster.meta.namespace, cluster.meta.name):
        if pod.deletion_timestamp is None and not pod.unhealthy and may_use(cluster, pod):
            return pod
    return None
