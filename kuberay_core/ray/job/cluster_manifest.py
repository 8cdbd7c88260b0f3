"""The RayCluster that a RayJob runs on."""

from ...model import ClusterSpec, Meta, RayCluster, RayJob, Snapshot
from ...model._frozen import Json
from ...model.ray import keys
from ...model.ray.job_words import Mode
from ..cluster.idle import without_idle_termination
from ..manifests import inherited_annotations, origin_labels, owned
from .submitter_manifest import add_sidecar


def job_cluster(job: RayJob, spec: ClusterSpec, snapshot: Snapshot) -> Json:
    name, mode = job.status.ray_cluster_name, job.spec.submission_mode
    labels = {**job.meta.labels, **origin_labels(job.name, "RayJob"), keys.SUBMISSION_MODE: mode}
    annotations, document = inherited_annotations(job), without_idle_termination(spec.document.thaw())
    if mode == Mode.SIDECAR:
        annotations[keys.NO_HEAD_RESTART] = "true"
        to_be = RayCluster(meta=Meta(name=name, namespace=job.meta.namespace, uid=""), spec=spec)
        add_sidecar(document["headGroupSpec"]["template"]["spec"], job, to_be, snapshot)
    return {**owned(name, job, labels, annotations), "spec": document}
