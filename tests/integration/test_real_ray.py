"""The example controllers against a real Ray, which the generated command starts, with token auth on.

Every Service's name resolves to loopback, so this one Ray also answers for the clusters that a
RayService or a sidecar's RayJob makes. Those clusters' own pods are only reported as running.
"""

import base64
import contextlib
import json
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import pytest
import urllib3
import yaml

from kuberay_core.sim import sweep

from . import containers
from .api import Api, Json, dig, holds
from .control_plane import ControlPlane
from .controllers import Controller
from .node import Node
from .processes import until
from .resources import cluster_spec, resource

AWKWARD = """it's "quoted",  spaced; $NOT_SET $$ $(PYTHONUNBUFFERED) $(echo ran) `echo ran` \\n\nü"""
APPLICATION = """\
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
def hello(request):
    return "hello from Serve"

app = hello.bind()
"""
SHARED_TOKEN = {"mode": "token", "secretName": "token"}


@attrs.frozen
class Ray:
    token: str = attrs.field(repr=False)
    worker: Json

    def get(self, path: str) -> Any:
        reply = fetch(f"8265{path}", {"x-ray-authorization": f"Bearer {self.token}"})
        assert reply is not None
        assert reply.status == 200
        return reply.json()


def fetch(port_and_path: str, headers: dict[str, str] | None = None) -> urllib3.BaseHTTPResponse | None:
    try:
        return urllib3.request(
            "GET", f"http://127.0.0.1:{port_and_path}", headers=headers, retries=False, timeout=30
        )
    except urllib3.exceptions.HTTPError:
        return None


def passes_probe(pod: Json) -> bool:
    probe = pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]
    reply = fetch(f"{probe['port']}{probe['path']}")
    return reply is not None and reply.status == 200


def real_cluster(scratch: Path) -> Json:
    spec = cluster_spec(1, authOptions={"mode": "token"})
    head = spec["headGroupSpec"]
    head["rayStartParams"] = {
        "node-ip-address": "127.0.0.1",
        "dashboard-host": "127.0.0.1",
        "disable-usage-stats": "true",
        "object-store-memory": "200000000",
        "temp-dir": str(scratch / "t"),
    }
    head |= {"resources": {"it's odd": "3"}, "labels": {"tier": "spot"}}
    head["template"]["spec"]["containers"][0] |= {
        "resources": {"limits": {"cpu": "3"}},
        "env": [{"name": "PYTHONPATH", "value": str(scratch)}],
    }
    return resource("RayCluster", "real", spec)


@pytest.fixture(scope="module")
def ray(plane: ControlPlane, api: Api, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Ray]:
    """A head, run from the pod that the controller made. Kept offline, Ray lets no worker join it."""
    folder = tmp_path_factory.mktemp("ray")
    api.create({"kind": "Namespace", "metadata": {"name": "real-ray"}})
    with contextlib.ExitStack() as stack:
        stack.callback(api.empty, {"real-ray"})
        # Ray's sockets go here, and pytest's own folders are too deep for a socket's path.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        (scratch / "hello.py").write_text(APPLICATION)
        api.create(real_cluster(scratch), "real-ray")
        maker = Controller("controller.py", plane, folder)
        maker.start()
        with maker.process:
            until(lambda: len(api.items("Pod", "real-ray")) == 2, "the pods", maker.check)
        head, worker = sorted(api.items("Pod", "real-ray"), key=lambda pod: pod["metadata"]["name"])
        process = stack.enter_context(containers.start(api, head, head["spec"]["containers"][0], folder))
        until(lambda: passes_probe(head), "the head's readiness probe", process.check)
        token = base64.b64decode(dig(api.get("Secret", "real-ray", "real"), "data.auth_token")).decode()
        yield Ray(token, worker)


@pytest.fixture
def token_secret(api: Api, namespace: str, ray: Ray, controller: Controller) -> Iterator[Json]:
    secret = {"kind": "Secret", "metadata": {"name": "token"}, "stringData": {"auth_token": ray.token}}
    yield {**api.create(secret, namespace), "kind": "Secret"}
    assert ray.token not in controller.output


def apply_job(api: Api, namespace: str, mode: str, entrypoint: str, **more: object) -> Json:
    cluster = cluster_spec(authOptions=SHARED_TOKEN)
    spec = {"submissionMode": mode, "entrypoint": entrypoint, "rayClusterSpec": cluster, **more}
    return api.create(resource("RayJob", "job", spec), namespace)


def final_status(api: Api, job: Json, controller: Controller, node: Node) -> Json:
    def status() -> Json | None:
        found: Json = dig(api.fresh(job), "status") or {}
        return found if found.get("jobDeploymentStatus") in ("Complete", "Failed") else None

    return until(status, "the job to end", controller.check, node.step)


def test_the_start_command_gives_ray_the_declared_resources(ray: Ray) -> None:
    """Limits, custom resources with awkward names, and labels all reach Ray through bash."""
    (head,) = ray.get("/api/v0/nodes?detail=1")["data"]["result"]["result"]
    assert (head["state"], head["labels"]["tier"]) == ("ALIVE", "spot")
    assert head["resources_total"].items() >= {"CPU": 3, "it's odd": 3}.items()


def test_a_workers_init_container_finds_the_head(api: Api, ray: Ray, tmp_path: Path) -> None:
    """It ends once the head answers under its Service's name."""
    with containers.start(api, ray.worker, ray.worker["spec"]["initContainers"][0], tmp_path) as waiter:
        until(lambda: waiter.exit_code is not None, "the init container to end")
    assert (waiter.exit_code, waiter.output.splitlines()[-1]) == (0, "The head is ready.")


def test_the_generated_pod_turns_token_auth_on(ray: Ray) -> None:
    """The dashboard takes the token that the library put in the Secret, and no request without it."""
    assert isinstance(ray.get("/api/jobs/"), list)
    refusal = fetch("8265/api/jobs/")
    assert refusal is not None
    assert refusal.status == 401


def test_an_http_job_completes_once_it_has_the_right_token(
    api: Api, namespace: str, controller: Controller, node: Node, ray: Ray, token_secret: Json, tmp_path: Path
) -> None:
    """Ray refuses a wrong token and the job waits; with the right one it runs, and only once."""
    runs = tmp_path / "runs"
    api.patch(token_secret, {"stringData": {"auth_token": "wrong"}})
    job = apply_job(api, namespace, "HTTPMode", f"echo ran >> {runs}")
    until(lambda: "(status 403)" in controller.output, "Ray to refuse the token", controller.check, node.step)
    assert not runs.exists()
    api.patch(token_secret, {"stringData": {"auth_token": ray.token}})
    status = final_status(api, job, controller, node)
    assert (status["jobDeploymentStatus"], status["jobStatus"]) == ("Complete", "SUCCEEDED")
    assert runs.read_text() == "ran\n"


@pytest.mark.usefixtures("token_secret")
def test_a_failing_http_job_fails(api: Api, namespace: str, controller: Controller, node: Node) -> None:
    """The status carries Ray's own account of the failure."""
    status = final_status(api, apply_job(api, namespace, "HTTPMode", "exit 3"), controller, node)
    assert (status["jobDeploymentStatus"], status["jobStatus"], status["reason"]) == (
        "Failed",
        "FAILED",
        "AppFailed",
    )
    assert "exit code 3" in status["message"]


@pytest.mark.usefixtures("token_secret")
@pytest.mark.parametrize(
    ("mode", "controller"),
    [("K8sJobMode", "controller.py"), ("SidecarMode", "async_controller.py")],
    indirect=["controller"],
)
def test_the_submitter_script_delivers_awkward_text_unchanged(
    mode: str, api: Api, namespace: str, controller: Controller, node: Node, ray: Ray, tmp_path: Path
) -> None:
    """Quotes, `$` and spaces survive the kubelet's expansion and bash, and a retry runs nothing twice."""
    seen, program = tmp_path / "seen", tmp_path / "job.py"
    program.write_text(
        f"import json, os; print(json.dumps(os.environ['TEXT']), file=open({str(seen)!r}, 'a'))"
    )
    job = apply_job(
        api,
        namespace,
        mode,
        f"python '{program}'",
        runtimeEnvYAML=yaml.safe_dump({"env_vars": {"TEXT": AWKWARD}}),
        metadata={"note": AWKWARD},
        entrypointNumCpus=0.5,
        entrypointResources='{\n"it\'s odd": 1}',
    )

    def submitters() -> list[tuple[Json, Json]]:
        pairs = [(pod, box) for pod in api.items("Pod", namespace) for box in pod["spec"]["containers"]]
        return [(pod, box) for pod, box in pairs if box["name"] == "ray-job-submitter"]

    def run_submitter(attempt: int) -> None:
        (tmp_path / str(attempt)).mkdir()
        with containers.start(api, pod, container, tmp_path / str(attempt)) as script:
            until(lambda: script.exit_code is not None, "the submitter to end", controller.check, node.step)
        assert script.exit_code == 0, script.output

    ((pod, container),) = until(submitters, "the submitter's pod", controller.check, node.step)
    for attempt in range(2 if mode == "K8sJobMode" else 1):  # only a Job's pod is ever run again
        run_submitter(attempt)
    node.run(api.fresh(pod) or pod, exits={"ray-job-submitter": 0})
    status = final_status(api, job, controller, node)
    assert status["jobDeploymentStatus"] == "Complete"
    assert list(map(json.loads, seen.read_text().splitlines())) == [AWKWARD]
    assert ray.get(f"/api/jobs/{status['jobId']}")["metadata"] == {"note": AWKWARD}


@pytest.mark.usefixtures("token_secret")
def test_a_serve_config_is_deployed_and_read_back_as_running(
    api: Api, namespace: str, controller: Controller, node: Node
) -> None:
    """The RayService is ready when Ray says that its application runs, and the application then answers."""
    application = {"name": namespace, "route_prefix": f"/{namespace}", "import_path": "hello:app"}
    config = {"http_options": {"host": "127.0.0.1"}, "applications": [application]}
    spec = {
        "rayClusterConfig": cluster_spec(authOptions=SHARED_TOKEN),
        "serveConfigV2": yaml.safe_dump(config),
    }
    service = api.create(resource("RayService", "web", spec), namespace)
    until(lambda: holds(api.fresh(service), "Ready"), "the service to be ready", controller.check, node.step)
    status = dig(api.fresh(service), "status.activeServiceStatus.applicationStatuses")[namespace]
    assert (status["status"], status["serveDeploymentStatuses"]["hello"]["status"]) == ("RUNNING", "HEALTHY")
    reply = fetch(f"8000/{namespace}")
    assert reply is not None
    assert reply.data == b"hello from Serve"


def test_a_sweep_on_ray_gives_what_it_gives_here(ray: Ray, tmp_path: Path) -> None:
    """The example sends scenarios to Ray's workers, and gets traces back."""
    path = Path(__file__).resolve().parents[2] / "docs" / "examples" / "sweep.py"
    command = [sys.executable, str(path), "--ray", "127.0.0.1:6379"]
    env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": ray.token}
    with containers.run_offline(command, tmp_path / "driver", env) as driver:
        until(lambda: driver.exit_code is not None, "the sweep to end")
    example = runpy.run_path(str(path))
    assert driver.exit_code == 0, driver.output
    assert example["summary"](sweep(example["SCENARIO"], example["SEEDS"])) in driver.output.splitlines()
