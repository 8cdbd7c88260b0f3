"""What submits a RayJob: a container, and the Job around it."""

import attrs

from ...engine.snapshots import operator_of
from ...model import JobSpec, JobStatus, RayCluster, RayJob, Snapshot
from ...model._frozen import Json
from ...model.ray import keys
from ..manifests import CREATED_BY, append, env, filled, origin_labels, owned, shell
from ..pods.hooks import connect
from .script import job_script, sidecar_script

RESOURCES = {"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "500m", "memory": "200Mi"}}


@attrs.frozen(kw_only=True, eq=False)
class Sidecar:
    """A RayJob's submitter in `SidecarMode`, which features may edit before it joins the head's template."""

    snapshot: Snapshot = attrs.field(repr=False)
    job: RayJob = attrs.field(repr=False)
    cluster: RayCluster = attrs.field(repr=False)
    container: Json = attrs.field(repr=False)


def default_container(image: str) -> Json:
    return {"name": keys.SUBMITTER, "image": image, "resources": RESOURCES}


def _pull_as_the_head_does(container: Json, pod_spec: Json, cluster: RayCluster) -> None:
    """The head's image may be private, or present only on the node."""
    head = cluster.spec.head_group_spec.template.document.thaw().get("spec") or {}
    ray: Json = next(
        (box for box in head.get("containers") or () if box.get("image") == container["image"]), {}
    )
    container |= filled({"imagePullPolicy": ray.get("imagePullPolicy")})
    pod_spec |= filled({"imagePullSecrets": head.get("imagePullSecrets")})


def pod_template(spec: JobSpec, image: str) -> Json:
    if spec.submitter_pod_template:
        template: Json = spec.submitter_pod_template.document.thaw()
        return template
    return {"spec": {"containers": [default_container(image)], "restartPolicy": "Never"}}


def add_sidecar(head_spec: Json, job: RayJob, cluster: RayCluster, snapshot: Snapshot) -> None:
    ray = cluster.spec.head_group_spec.ray_container
    script = sidecar_script(job, cluster.spec)
    container = default_container(ray.image)
    _pull_as_the_head_does(container, head_spec, cluster)
    _equip(container, head_spec, script, job.status, cluster, snapshot)
    sidecar = Sidecar(snapshot=snapshot, job=job, cluster=cluster, container=container)
    operator_of(snapshot).features_of(job.kind).edit(sidecar, job, snapshot.settings)
    append(head_spec, "containers", container)
    head_spec["restartPolicy"] = "Never"


def submitter_job(job: RayJob, cluster: RayCluster, snapshot: Snapshot) -> Json:
    template = pod_template(job.spec, cluster.spec.head_group_spec.ray_container.image)
    container = template["spec"]["containers"][0]
    if not job.spec.submitter_pod_template:
        _pull_as_the_head_does(container, template["spec"], cluster)
    _equip(container, template["spec"], job_script(job), job.status, cluster, snapshot)
    labels = {**origin_labels(job.name, "RayJob"), **CREATED_BY}
    metadata = template.setdefault("metadata", {})
    metadata["labels"] = {**metadata.get("labels", {}), **labels}
    retries = job.spec.submitter_config.backoff_limit if job.spec.submitter_config else 2
    return {**owned(job.name, job, labels), "spec": {"template": template, "backoffLimit": retries}}


def _equip(
    container: Json, pod_spec: Json, script: str, status: JobStatus, cluster: RayCluster, snapshot: Snapshot
) -> None:
    if not container.get("command"):
        container |= {"command": shell(snapshot.settings, "ce"), "args": [script]}
    append(
        container,
        "env",
        env("PYTHONUNBUFFERED", "1"),
        env("RAY_DASHBOARD_ADDRESS", status.dashboard_url),
        env("RAY_JOB_SUBMISSION_ID", status.job_id),
    )
    connect(snapshot, cluster, container, pod_spec)
