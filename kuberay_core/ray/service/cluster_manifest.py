"""The RayCluster that a RayService runs on."""

from ...model import ClusterSpec, RayService
from ...model._frozen import Json
from ...model.ray import keys
from ..cluster.idle import without_idle_termination
from ..cluster.spec_hash import spec_hash, stamp
from ..manifests import inherited_annotations, origin_labels, owned
from .in_place import goal_record
from .serve_config import lacks_worker_proxies


def goal_stamp(spec: ClusterSpec) -> dict[str, str]:
    """The annotations that record which spec a RayService's cluster was built from."""
    return {**stamp(spec_hash(spec, group_suspend=True)), keys.GROUP_COUNT: str(len(spec.worker_group_specs))}


def cluster_labels(service: RayService) -> dict[str, str]:
    return {**service.meta.labels, **origin_labels(service.name, service.kind)}


def service_cluster(service: RayService, name: str, *, beside_another: bool) -> Json:
    goal = service.spec.ray_cluster_config
    annotations = {**inherited_annotations(service), **goal_stamp(goal), keys.GOAL: goal_record(goal)}
    if lacks_worker_proxies(service.spec):
        annotations[keys.NO_WORKER_PROXY] = "true"
    spec = without_idle_termination(goal.document.thaw())
    if service.spec.incremental:
        annotations[keys.CAPACITY] = "0" if beside_another else "100"
        # The autoscaler grows it with its capacity.
        for group in spec.get("workerGroupSpecs", ()) if beside_another else ():
            group.pop("replicas", None)
    return {**owned(name, service, cluster_labels(service), annotations), "spec": spec}
