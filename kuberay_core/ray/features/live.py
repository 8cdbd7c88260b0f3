"""The head that runs now, which features follow where the spec has moved on."""

from collections.abc import Iterable

from ...engine.draft import Draft
from ...model import DeletionCause, Pod, RayCluster, Store
from ..cluster.census import by_name, may_use


def live_head(objects: Store, cluster: RayCluster) -> Pod | None:
    for pod in objects.heads(cluster.meta.namespace, cluster.meta.name):
        if pod.deletion_timestamp is None and not pod.unhealthy and may_use(cluster, pod):
            return pod
    return None


def replace_strangers(draft: Draft[RayCluster], head: Pod, strangers: Iterable[Pod], what: str) -> None:
    """Delete the workers that could never join this head, since their `what` is not the same."""
    for pod in sorted(strangers, key=by_name):
        # A younger one was built to match, and whatever changed it would change its replacement too.
        if pod.node_type == "worker" and not (pod.created and head.created and pod.created > head.created):
            reason = f"its {what} does not match that of head {head.name}, so it could never join"
            draft.delete_pod(pod, reason, DeletionCause.OUTDATED, noun="WorkerPod")
