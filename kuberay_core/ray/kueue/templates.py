"""The pod templates that Kueue counts: the user's, with the containers that the operator will add."""

import attrs

from ..._codec.strict import read
from ...model import ClusterSpec, JobSpec, PodTemplate, Quantity, RayCluster, RayJob, Settings, Snapshot
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model._template import Resources
from ...model.ray.cluster import Group, HeadGroup
from ..as_built import built_pod, cluster_to_be
from ..features import redis_job
from ..job import submitter_manifest as submitter
from ..manifests import append, filled
from ..pods.requests import spelt
from ..roots import Root


def cluster_of(snapshot: Snapshot, root: Root, spec: ClusterSpec) -> RayCluster:
    if isinstance(root, RayJob):
        return cluster_to_be(snapshot, root, spec)
    return RayCluster(meta=root.meta, spec=spec)


def group_template(snapshot: Snapshot, cluster: RayCluster, group: Group, defaults: Resources) -> PodTemplate:
    template = group.template.document.thaw()
    pod = template.setdefault("spec", {})
    if isinstance(group, HeadGroup) and cluster.fault_tolerant:  # the Redis cleanup Job will take its place
        requests = pod["containers"][0].setdefault("resources", {}).setdefault("requests", {})
        for name, floor in redis_job.REQUESTS.items():
            if name not in requests or group.ray_container.resources.requests[name] < Quantity.parse(floor):
                requests[name] = floor
    if group.template.spec.containers:
        by_spec = attrs.evolve(snapshot, settings=_as_kueue_assumes(snapshot.settings))
        _add_containers(pod, built_pod(by_spec, cluster, group).document.thaw()["spec"])
    return _finished(template, defaults)


def submitter_template(job: JobSpec, spec: ClusterSpec, defaults: Resources) -> PodTemplate:
    return _finished(submitter.pod_template(job, spec.head_group_spec.ray_container.image), defaults)


@cached_on
def _as_kueue_assumes(settings: Settings) -> Settings:
    """It reads only the spec, so it takes every gate to be on, and knows no sidecar of the operator's."""
    return Settings(feature_gates={"AllAlpha": True}, custom=settings.custom)


def _add_containers(pod: Json, built: Json) -> None:
    """Those that run for as long as Ray does. Kueue leaves out the init containers that are added."""
    for field in ("containers", "initContainers"):
        own = {container["name"] for container in pod.get(field, ())}
        for container in built.get(field, ()):
            lasting = field == "containers" or container.get("restartPolicy") == "Always"
            if lasting and container["name"] not in own:
                kept = ("name", "image", "resources", "restartPolicy")
                append(pod, field, filled({key: container.get(key) for key in kept}))


def _finished(template: Json, defaults: Resources) -> PodTemplate:
    pod, gaps = template.get("spec", {}), filled({"limits": defaults.limits, "requests": defaults.requests})
    for container in (*pod.get("initContainers", ()), *pod.get("containers", ())):
        if "env" in container:  # a Workload may not repeat a name
            container["env"] = list({entry["name"]: entry for entry in container["env"]}.values())
        for field, amounts in gaps.items():  # unlike Kubernetes, before a missing request takes its limit
            own = container.get("resources", {})
            container["resources"] = {**own, field: {**spelt(amounts), **own.get(field, {})}}
    return read(template, PodTemplate)
