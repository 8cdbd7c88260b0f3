"""The bash script that a submitter runs. It needs only the `ray` and `python` of Ray's own image."""

from ..._codec.yaml_text import embedded_mapping
from ...model import ClusterSpec, Document, RayJob
from ..manifests import filled
from .entrypoint import entrypoint_words, word

_HEALTH_CHECK = (
    "import sys, urllib.request; "
    "sys.exit(b'success' not in urllib.request.urlopen(sys.argv[1], timeout=10).read())"
)
_MOST_NODES_LISTED = 10_000  # by Ray
_LIVE_NODES = (
    f"/api/v0/nodes?limit={_MOST_NODES_LISTED}&filter_keys=state&filter_predicates=%3D&filter_values=ALIVE"
)
_NODE_CHECK = """\
import json, os, sys, urllib.request
token = os.environ.get("RAY_AUTH_TOKEN", "").strip()
headers = {"x-ray-authorization": "Bearer " + token} if token else {}
reply = json.load(urllib.request.urlopen(urllib.request.Request(sys.argv[1], headers=headers), timeout=10))
sys.exit(sum(node["state"] == "ALIVE" for node in reply["data"]["result"]["result"]) < int(sys.argv[2]))"""


def job_script(job: RayJob) -> str:
    return _submit_once(job, "http://" + job.status.dashboard_url.removeprefix("http://"))


def sidecar_script(job: RayJob, cluster: ClusterSpec) -> str:
    address = _local_address(cluster)
    return _wait_for_dashboard(address) + _wait_for_workers(cluster) + _submit(job, address)


def restartable_sidecar_script(job: RayJob, cluster: ClusterSpec) -> str:
    return _submit_once(job, _local_address(cluster), _wait_for_workers(cluster))


def _local_address(cluster: ClusterSpec) -> str:
    return f"http://127.0.0.1:{cluster.head_group_spec.ray_container.port('dashboard', 8265)}"


def _submit_once(job: RayJob, address: str, before: str = "") -> str:
    """A submitter that runs again must follow the job that it started earlier, not start another."""
    options, job_id = f"--address {word(address)}", word(job.status.job_id)
    job_id = f"-- {job_id}" if job_id.lstrip("'").startswith("-") else job_id
    return (
        f"{_wait_for_dashboard(address)}if ! ray job status {options} {job_id} >/dev/null 2>&1; then\n"
        f"{before}{_submit(job, address, '--no-wait')}fi\n"
        f"ray job logs {options} --follow {job_id}\n"
    )


def _wait_for_dashboard(address: str) -> str:
    """Ray's command line lets either variable override `--address`."""
    return (
        'dashboard="${RAY_API_SERVER_ADDRESS:-${RAY_ADDRESS:-}}"\n'
        'case "$dashboard" in\n'
        '  http://*|https://*) dashboard="${dashboard%/}" ;;\n'
        f"  *) dashboard={word(address)} ;;\n"
        "esac\n"
    ) + _until(_HEALTH_CHECK, '"$dashboard/api/gcs_healthz"', "the Ray dashboard")


def _wait_for_workers(cluster: ClusterSpec) -> str:
    workers = sum(
        group.hosts * (group.min_replicas if cluster.enable_in_tree_autoscaling else group.target)
        for group in cluster.worker_group_specs
        if not group.suspend
    )
    nodes = min(workers + 1, _MOST_NODES_LISTED)
    return (
        _until(_NODE_CHECK, f'"$dashboard{_LIVE_NODES}" {nodes}', "the workers to join Ray")
        if workers
        else ""
    )


def _until(program: str, arguments: str, what: str) -> str:
    check = f"python -c {word(program)} {arguments}"
    return f'until {check} >/dev/null 2>&1; do\n  echo "Waiting for {what}."\n  sleep 2\ndone\n'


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
    words = [f"{flag} {word(value)}" for flag, value in filled(flags).items()]
    command = ["ray job submit --address", word(address), *options, *words]
    return " ".join([*command, "--", entrypoint_words(spec.entrypoint)]) + "\n"
