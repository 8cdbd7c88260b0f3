"""The pods that run now, which features follow where the spec has moved on."""

from ...model import Pod, RayCluster, Store
from ...model._meta import pod_ref
from ..cluster.census import live_heads, may_use


def live_head(objects: Store, cluster: RayCluster) -> Pod | None:
    """The status usually names it, which saves a look at every pod."""
    named = objects.peek(pod_ref(cluster.meta.namespace, cluster.status.head.pod_name))
    if isinstance(named, Pod) and named.cluster == cluster.name and may_use(cluster, named) and _runs(named):
        return named
    return next(filter(_runs, live_heads(objects, cluster)), None)


def _runs(pod: Pod) -> bool:
    return pod.node_type == "head" and pod.deletion_timestamp is None and not pod.unhealthy
