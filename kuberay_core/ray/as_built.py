"""Pods as the planners really build them, for whoever has to count them. So no feature is named there."""

import attrs

from .._codec.strict import read
from ..engine.feature import NewPod
from ..engine.snapshots import operator_of
from ..model import ClusterSpec, PodTemplate, RayCluster, RayJob, Settings, Snapshot, WorkerGroup
from ..model._memo import cached_on
from ..model.ray import keys
from ..model.ray.cluster import Group
from .job.cluster_manifest import job_cluster
from .job.hooks import Submitter
from .job.submitter_manifest import submitter_job
from .pods.builder import group_pod


def group_name(group: Group) -> str:
    return group.group_name if isinstance(group, WorkerGroup) else keys.HEAD_GROUP


def built_pod(snapshot: Snapshot, cluster: RayCluster, group: Group) -> PodTemplate:
    """The group has to have a container."""
    snapshot = _unscheduled(snapshot)
    manifest = group_pod(snapshot, cluster, group, {})
    pod = NewPod(snapshot=snapshot, root=cluster, group=group_name(group), manifest=manifest)
    operator_of(snapshot).features_of(cluster.kind).edit(pod, cluster, snapshot.settings)
    return read(manifest, PodTemplate)


def built_submitter(snapshot: Snapshot, job: RayJob, cluster: RayCluster) -> PodTemplate:
    """The pod of a `K8sJobMode` job's submitter Job."""
    snapshot = _unscheduled(snapshot)
    manifest = submitter_job(_scriptless(job), cluster, snapshot)["spec"]["template"]
    Submitter(snapshot=snapshot, job=job, cluster=cluster, manifest=manifest).offer()
    return read(manifest, PodTemplate)


def cluster_to_be(snapshot: Snapshot, job: RayJob, spec: ClusterSpec) -> RayCluster:
    manifest = job_cluster(_scriptless(job), spec, snapshot)
    metadata = read(manifest, PodTemplate).metadata
    name = job.status.ray_cluster_name or job.name
    meta = attrs.evolve(job.meta, name=name, uid="", owner_uid=job.uid, labels=metadata.labels)
    return RayCluster(
        meta=attrs.evolve(meta, annotations=metadata.annotations), spec=read(manifest["spec"], ClusterSpec)
    )


def _scriptless(job: RayJob) -> RayJob:
    """These reach only the submitter's script, and may not parse."""
    return attrs.evolve(job, spec=attrs.evolve(job.spec, runtime_env_yaml="", entrypoint_resources=""))


def _unscheduled(snapshot: Snapshot) -> Snapshot:
    """A batch scheduler adds no container, and writes the very sizes that are being measured."""
    if not snapshot.settings.batch_scheduler:
        return snapshot
    return attrs.evolve(snapshot, settings=_without_scheduler(snapshot.settings))


@cached_on
def _without_scheduler(settings: Settings) -> Settings:
    return attrs.evolve(settings, batch_scheduler="")
