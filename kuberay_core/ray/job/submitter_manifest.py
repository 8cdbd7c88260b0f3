"""What submits a RayJob: a container, the Job around it, or a request to the dashboard."""

import json
import math
import shlex

from ..._codec.yaml_text import embedded_mapping
from ...model import Document, InputError, JobSpec, JobStatus, RayCluster, RayJob, Settings
from ...model._frozen import Json
from ...model.ray import keys
from ..features.auth import authenticate
from ..manifests import CREATED_BY, append, env, filled, origin_labels, owned, shell

RESOURCES = {"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "500m", "memory": "200Mi"}}

_HEALTH_CHECK = (
    "import sys, urllib.request; "
    "sys.exit(b'success' not in urllib.request.urlopen(sys.argv[1], timeout=10).read())"
)


def default_container(image: str) -> Json:
    return {"name": keys.SUBMITTER, "image": image, "resources": RESOURCES}


def pod_template(spec: JobSpec, image: str) -> Json:
    if spec.submitter_pod_template:
        template: Json = spec.submitter_pod_template.document.thaw()
        return template
    return {"spec": {"containers": [default_container(image)], "restartPolicy": "Never"}}


def add_sidecar(head_spec: Json, job: RayJob, cluster: RayCluster, settings: Settings) -> None:
    ray = cluster.spec.head_group_spec.ray_container
    port = ray.port("dashboard", 8265)
    script = _wait(f"http://localhost:{port}") + _submit(job, f"http://127.0.0.1:{port}") + "\n"
    container = default_container(ray.image)
    _equip(container, head_spec, script, job.status, cluster, settings)
    append(head_spec, "containers", container)
    head_spec["restartPolicy"] = "Never"


def submitter_job(job: RayJob, cluster: RayCluster, settings: Settings) -> Json:
    address = "http://" + job.status.dashboard_url.removeprefix("http://")
    target = f"--address {_word(address)}"
    job_id = _word(job.status.job_id)
    # A retried submitter pod must follow the job that an earlier one started, not start another.
    script = (
        f"{_wait(address)}if ! ray job status {target} {job_id} >/dev/null 2>&1; then\n"
        f"{_submit(job, address, '--no-wait')}\nfi\n"
        f"ray job logs {target} --follow {job_id}\n"
    )
    template = pod_template(job.spec, cluster.spec.head_group_spec.ray_container.image)
    _equip(template["spec"]["containers"][0], template["spec"], script, job.status, cluster, settings)
    labels = {**origin_labels(job.name, "RayJob"), **CREATED_BY}
    metadata = template.setdefault("metadata", {})
    metadata["labels"] = {**metadata.get("labels", {}), **labels}
    retries = job.spec.submitter_config.backoff_limit if job.spec.submitter_config else 2
    return {**owned(job.name, job, labels), "spec": {"template": template, "backoffLimit": retries}}


def submission(spec: JobSpec, job_id: str) -> Document:
    """The body of a request to the dashboard. Raises InputError if `entrypointResources` is not JSON."""
    runtime_env = embedded_mapping(spec.runtime_env_yaml)
    optional = {
        "submission_id": job_id,
        "runtime_env": runtime_env and runtime_env.thaw(),
        "metadata": spec.metadata,
        "entrypoint_num_cpus": spec.entrypoint_num_cpus,
        "entrypoint_num_gpus": spec.entrypoint_num_gpus,
        "entrypoint_resources": _amounts(spec.entrypoint_resources or "{}"),
    }
    return Document.of({"entrypoint": spec.entrypoint, **filled(optional)})


def _amounts(text: str) -> Json:
    try:
        amounts: Json = json.loads(text) or {}
        if all(math.isfinite(amount) for amount in amounts.values()):
            return amounts
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    raise InputError("spec.entrypointResources: expected JSON that maps names to numbers")


def _equip(
    container: Json, pod_spec: Json, script: str, status: JobStatus, cluster: RayCluster, settings: Settings
) -> None:
    if not container.get("command"):
        container |= {"command": shell(settings, "ce"), "args": [script]}
    append(
        container,
        "env",
        env("PYTHONUNBUFFERED", "1"),
        env("RAY_DASHBOARD_ADDRESS", status.dashboard_url),
        env("RAY_JOB_SUBMISSION_ID", status.job_id),
    )
    authenticate(container, pod_spec, cluster)


def _word(text: str) -> str:
    """Quote text so that it reaches Ray unchanged.

    Before bash sees the script, the kubelet expands `$(NAME)` and halves `$$`. Closing and reopening
    the quotes after each `$` leaves it nothing to match.
    """
    return shlex.quote(text).replace("$", "$''")


def _wait(address: str) -> str:
    check = f"python -c {shlex.quote(_HEALTH_CHECK)} {_word(address + '/api/gcs_healthz')}"
    return f'until {check} >/dev/null 2>&1; do\n  echo "Waiting for the Ray dashboard."\n  sleep 2\ndone\n'


def _submit(job: RayJob, address: str, *options: str) -> str:
    spec = job.spec
    runtime_env = embedded_mapping(spec.runtime_env_yaml)
    flags = {
        "--runtime-env-json": runtime_env and runtime_env.text,
        "--metadata-json": spec.metadata and Document.of(spec.metadata).text,
        "--submission-id": job.status.job_id,
        "--entrypoint-num-cpus": spec.entrypoint_num_cpus > 0 and str(spec.entrypoint_num_cpus),
        "--entrypoint-num-gpus": spec.entrypoint_num_gpus > 0 and str(spec.entrypoint_num_gpus),
        "--entrypoint-resources": spec.entrypoint_resources,
    }
    words = [f"{flag} {_word(value)}" for flag, value in filled(flags).items()]
    # The entrypoint is shell text by contract: users rely on the shell reading its quotes.
    return " ".join(
        ["ray job submit --address", _word(address), *options, *words, "--", spec.entrypoint.strip()]
    )
