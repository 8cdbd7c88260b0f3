"""The RayCluster that a RayJob or a RayService runs on."""

from ..model import ClusterSpec, Meta, RayCluster, RayJob, RayService, Settings
from ..model import _keys as keys
from ..model._frozen import Json
from .common import inherited_annotations, origin_labels, owned
from .spec_hash import spec_hash, stamp
from .submitter import add_sidecar


def job_cluster(job: RayJob, spec: ClusterSpec, settings: Settings) -> Json:
    name, mode = job.status.ray_cluster_name, job.spec.submission_mode
    labels = {**job.meta.labels, **origin_labels(job.name, "RayJob"), "ray.io/job-submission-mode": mode}
    annotations, document = inherited_annotations(job), spec.document.thaw()
    if mode == "SidecarMode":
        annotations[keys.NO_HEAD_RESTART] = "true"
        to_be = RayCluster(meta=Meta(name=name, namespace=job.meta.namespace, uid=""), spec=spec)
        add_sidecar(document["headGroupSpec"]["template"]["spec"], job, to_be, settings)
    return {**owned("RayCluster", name, job, labels, annotations), "spec": document}


def goal_stamp(spec: ClusterSpec) -> dict[str, str]:
    """The annotations that record which spec a RayService's cluster was built from."""
    return {**stamp(spec_hash(spec, group_suspend=True)), keys.GROUP_COUNT: str(len(spec.worker_group_specs))}


def service_cluster(service: RayService, name: str) -> Json:
    goal = service.spec.ray_cluster_config
    labels = {**service.meta.labels, **origin_labels(service.name, "RayService")}
    annotations = {**inherited_annotations(service), **goal_stamp(goal)}
    return {**owned("RayCluster", name, service, labels, annotations), "spec": goal.document.thaw()}
