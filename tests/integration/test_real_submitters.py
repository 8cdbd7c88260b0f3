"""Submitter scripts and the job planner against a real Ray with token auth, and no API server."""

import contextlib
import sys
import tempfile
import urllib.parse
from pathlib import Path

import pytest
import urllib3

from tests import builders as b
from tests.ray.job.cases import on_selected_cluster, passes, verdict_in
from tests.ray.job.scripts import submitter_command
from tests.support import Api

from . import containers
from .processes import until

TOKEN = "a-token-for-this-test"
ENV = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN, "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265"}
# Kept offline, `ray start` runs only a head. Ray's own test clusters add a raylet in this way.
WORKER = """\
import time
from ray._private.node import Node
from ray._private.parameter import RayParams

address = "127.0.0.1:6379"
Node(RayParams(
    gcs_address=address, redis_address=address, node_ip_address="127.0.0.1", num_cpus=1,
    object_store_memory=100_000_000, node_manager_port=0, min_worker_port=0, max_worker_port=0,
    include_log_monitor=False, dashboard_agent_listen_port=None,
), head=False)
time.sleep(600)
"""


def call(method, path, headers=None, body=None):
    headers = {"x-ray-authorization": f"Bearer {TOKEN}"} if headers is None else dict(headers)
    try:
        url = f"http://127.0.0.1:8265{path}"
        reply = urllib3.request(method, url, headers=headers, json=body, retries=False, timeout=60)
    except urllib3.exceptions.HTTPError:
        return None
    return reply.status, reply.json() if "json" in reply.headers.get(
        "Content-Type", ""
    ) else reply.data.decode()


def ray_status(job_id):
    code, body = call("GET", f"/api/jobs/{job_id}")
    return body["status"] if code == 200 else None


@pytest.fixture(scope="module", autouse=True)
def head(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray"))  # short enough for a socket
        command = [str(Path(sys.executable).with_name("ray")), "start", "--head", "--block", "--num-cpus=2"]
        command += ["--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1", "--disable-usage-stats"]
        command += ["--object-store-memory=200000000", f"--temp-dir={scratch}/t"]
        home = tmp_path_factory.mktemp("ray") / "head"
        process = stack.enter_context(containers.run_offline(command, home, ENV | {"WHERE": "ray"}))
        until(lambda: (call("GET", "/api/jobs/") or [0])[0] == 200, "the dashboard", process.check)
        yield


def test_a_sidecar_waits_for_its_worker_and_then_runs_a_compound_entrypoint_on_ray(tmp_path):
    seen = tmp_path / "seen"
    entrypoint = f"""echo "it's" $WHERE > {seen} &&\nprintf '%s ' `echo $WHERE` '$$ \\\\' >> {seen}\n"""
    command = submitter_command(
        "SidecarMode", entrypoint=entrypoint, rayClusterSpec=b.cluster_spec(b.group(replicas=1))
    )
    with containers.run_offline(command, tmp_path / "sidecar", ENV | {"WHERE": "sidecar"}) as sidecar:
        until(
            lambda: sidecar.output.count("Waiting for the workers") > 1, "the sidecar to wait", sidecar.check
        )
        assert ray_status("j-id") is None
        worker_command = [sys.executable, "-c", WORKER]
        with containers.run_offline(worker_command, tmp_path / "worker", ENV | {"WHERE": "ray"}) as worker:
            until(lambda: sidecar.exit_code is not None, "the sidecar to end", worker.check)
    assert sidecar.exit_code == 0, sidecar.output
    assert seen.read_text() == "it's ray\nray $$ \\\\ "


def selecting(job_id, entrypoint, **spec):
    """A job whose calls go to the real Ray. Kubernetes is a stand-in."""

    def forward(request):
        return call(request.method, urllib.parse.urlsplit(request.url).path, request.headers, request.body)

    auth = {"authOptions": {"mode": "token", "secretName": "token"}}
    spec |= {
        "submissionMode": "HTTPMode",
        "jobId": job_id,
        "entrypoint": entrypoint,
        "status": {"jobId": job_id},
    }
    secret = b.resource("Secret", "token", stringData={"auth_token": TOKEN})
    routes = dict.fromkeys([f"GET /jobs/{job_id}", "POST /api/jobs/", "POST /stop"], forward)
    return Api([*on_selected_cluster("Initializing", cluster=auth, **spec), secret], routes)


def test_a_job_whose_id_is_taken_fails_and_only_the_ids_owner_stops_it():
    owner, latecomer = selecting("nightly", "sleep 600"), selecting("nightly", "true")
    until(lambda: owner.objects[0]["status"].get("jobStatus") == "RUNNING", "the first job to run", owner.run)

    sent = passes(latecomer, 0, 1)
    assert verdict_in(latecomer) == ("Failed", "SubmissionFailed")
    latecomer.objects[0]["metadata"]["deletionTimestamp"] = b.at(2)
    sent += passes(latecomer, 2)
    assert not [line for line in sent if line.endswith("/stop")]
    assert ray_status("nightly") == "RUNNING"

    owner.objects[0]["spec"]["activeDeadlineSeconds"] = 1
    passes(owner, 0, 1)
    until(lambda: ray_status("nightly") == "STOPPED", "the failed job to stop")


def test_what_ray_refuses_fails_at_once_in_its_words():
    """The planner sends nothing that this Ray refuses, so the request is spoilt on its way."""
    api = selecting("refused", "true")
    api.replies["POST /api/jobs/"] = lambda request: call(
        "POST", "/api/jobs/", body={**request.body, "entrypoint": 1}
    )
    passes(api, 0, 1, 2)
    assert verdict_in(api) == ("Failed", "SubmissionFailed")
    assert api.objects[0]["status"]["message"].startswith(
        "Ray answered with status 400: TypeError: entrypoint"
    )
