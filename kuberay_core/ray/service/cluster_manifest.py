"""The RayCluster that a RayService runs on."""

from ...model import ClusterSpec, RayService
from ...model._frozen import Json
from ...model.ray import keys
from ..cluster.spec_hash import spec_hash, stamp
from ..manifests import inherited_annotations, origin_labels, owned


def goal_stamp(spec: ClusterSpec) -> dict[str, str]:
    """The annotations that record which spec a RayService's cluster was built from."""
    return {**stamp(spec_hash(spec, group_suspend=True)), keys.GROUP_COUNT: str(len(spec.worker_group_specs))}


def service_cluster(service: RayService, name: str) -> Json:
    goal = service.spec.ray_cluster_config
    labels = {**service.meta.labels, **origin_labels(service.name, "RayService")}
    annotations = {**inherited_annotations(service), **goal_stamp(goal)}
    return {**owned(name, service, labels, annotations), "spec": goal.document.thaw()}
