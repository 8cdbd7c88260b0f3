"""The pod templates that Kueue counts: the user's, with the containers that KubeRay will add."""

from ..._codec.strict import read
from ...model import ClusterSpec, JobSpec, PodTemplate, Quantity, RayJob
from ...model._frozen import Json
from ...model.ray.cluster import Group
from ..features import autoscaler, redis_job
from ..job import submitter_manifest as submitter
from ..manifests import append
from ..roots import Root

_COLLECTOR_RESOURCES = {
    "requests": {"cpu": "50m", "memory": "64Mi"},
    "limits": {"cpu": "200m", "memory": "256Mi"},
}


def head_template(root: Root, spec: ClusterSpec) -> PodTemplate:
    head = spec.head_group_spec
    template = head.template.document.thaw()
    pod = template["spec"]
    if spec.fault_tolerant(root.meta.annotations):  # the Redis cleanup Job will run in the head's place
        requests = pod["containers"][0].setdefault("resources", {}).setdefault("requests", {})
        for name, floor in redis_job.REQUESTS.items():
            if name not in requests or head.ray_container.resources.requests[name] < Quantity.parse(floor):
                requests[name] = floor
    if spec.enable_in_tree_autoscaling:
        resources = spec.autoscaler_options.document.thaw().get("resources", autoscaler.RESOURCES)
        append(pod, "containers", {"name": "autoscaler", "resources": resources})
    _add_collector(pod, spec)
    if isinstance(root, RayJob) and root.spec.submission_mode == "SidecarMode":
        append(pod, "containers", submitter.default_container(head.ray_container.image))
    return _finished(template)


def worker_template(group: Group, spec: ClusterSpec) -> PodTemplate:
    template = group.template.document.thaw()
    _add_collector(template.setdefault("spec", {}), spec)
    return _finished(template)


def submitter_template(job: JobSpec, spec: ClusterSpec) -> PodTemplate:
    return _finished(submitter.pod_template(job, spec.head_group_spec.ray_container.image))


def _add_collector(pod: Json, spec: ClusterSpec) -> None:
    if spec.history_server_options and spec.history_server_options.collector_options:
        options = spec.document.thaw()["historyServerOptions"]["collectorOptions"]
        resources = options.get("resources", _COLLECTOR_RESOURCES)
        append(
            pod,
            "containers",
            {"name": "ray-history-collector", "image": options.get("image", ""), "resources": resources},
        )


def _finished(template: Json) -> PodTemplate:
    pod = template.get("spec", {})
    for container in (*pod.get("initContainers", ()), *pod.get("containers", ())):
        if "env" in container:  # a Workload may not repeat a name
            container["env"] = list({entry["name"]: entry for entry in container["env"]}.values())
    return read(template, PodTemplate)
