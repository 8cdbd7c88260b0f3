"""The generated commands in a real bash, with a stand-in for Ray that prints what it was given."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests import builders as b
from tests.ray.features.support import FINALIZER, created, new_pods
from tests.support import planned

AWKWARD = """a  b "c" 'd' $HOME `e` * \\"""
REDIS = {
    "redisAddress": "rediss://redis:6380",
    "redisUsername": {"value": "my self"},
    "redisPassword": {"value": AWKWARD},
}
GCS_UTILS = "import json\ndef cleanup_redis_storage(**given):\n    print(json.dumps(given))\n    return {}\n"


@pytest.fixture
def run(tmp_path):
    """Runs a container as a kubelet would. Returns its exit code and its lines of output."""
    (tmp_path / "bin").mkdir()
    for name, script in (
        ("ray", """printf '%s\\n' ray "$@" $NOTE"""),
        ("python", f'exec "{sys.executable}" -S "$@"'),
    ):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    def run_container(container):
        env = {entry["name"]: entry.get("value", "") for entry in container["env"]}
        command = [
            re.sub(r"\$\$|\$\((\w+)\)", lambda m: "$" if m[0] == "$$" else env.get(m[1], m[0]), word)
            for word in (*container["command"], *container.get("args", ()))
        ]
        env["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{os.defpath}"
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=20)
        return done.returncode, done.stdout.splitlines()

    return run_container


def pod(group="headgroup", head=None, **spec):
    head_group = {"template": b.template(), **(head or {})}
    return new_pods(planned([b.ray_cluster(b.group(), headGroupSpec=head_group, **spec)]), group)[0]["spec"]


def head_running(**container):
    return pod(head={"template": b.template(**container)})["containers"][0]


def test_the_head_gets_its_redis_login_unchanged(run):
    assert run(pod(gcsFaultToleranceOptions=REDIS)["containers"][0]) == (
        0,
        [
            *("ray", "start", "--head", "--block", "--dashboard-agent-listen-port=52365"),
            *(
                "--dashboard-host=0.0.0.0",
                "--memory=2147483648",
                "--metrics-export-port=8080",
                "--num-cpus=1",
            ),
            *(f"--redis-password={AWKWARD}", "--redis-username=my self"),
        ],
    )


@pytest.mark.parametrize("name", ["front", "a; echo ran"])
def test_a_worker_and_its_wait_take_the_head_services_name_as_one_word(run, name, tmp_path):
    worker = pod("g", head={"headService": {"metadata": {"name": name}}})
    address = f"{name}.ml.svc.cluster.local:6379"
    assert run(worker["containers"][0])[1][:4] == ["ray", "start", f"--address={address}", "--block"]
    (tmp_path / "bin" / "ray").write_text("""#!/bin/sh\nprintf '%s\\n' "$@" > asked\n""")
    assert run(worker["initContainers"][0]) == (0, ["The head is ready."])
    assert (tmp_path / "asked").read_text().splitlines() == ["health-check", "--address", address]


@pytest.mark.parametrize(
    ("command", "args", "code", "before"),
    [
        (["echo one"], ["&&", "echo two"], 0, ["one", "two"]),
        ([], ["echo one # a remark\n"], 0, ["one"]),
        (["true &"], [], 0, []),
        (["false"], [], 1, []),
        ([], ["set -e\n(exit 3)\necho not reached"], 3, []),
        (["/bin/sh", "-c"], ["echo 'a  b'; echo c"], 0, ["a  b", "c"]),
        (["env", "A=1", "bash", "-ec", "--"], ['echo "$A $0 $1"', "zero", "o n e"], 0, ["1 zero o n e"]),
        (["bash", "-c"], ['echo "$(QUOTED)"'], 0, ["it's"]),
        (["sh", "-c", "echo one; exit 4"], [], 4, ["one"]),
        (["/bin/sh", "-c"], [], 0, []),
    ],
)
def test_ray_starts_only_after_the_containers_own_command_has_succeeded(run, command, args, code, before):
    status, lines = run(head_running(command=command, args=args, env=[{"name": "QUOTED", "value": "it's"}]))
    assert (status, lines[: len(before) + 2]) == (code, before if code else [*before, "ray", "start"])


def test_what_the_own_command_exports_reaches_ray(run):
    assert run(head_running(args=["export NOTE=kept"]))[1][-1] == "kept"


def test_a_command_that_starts_ray_itself_is_left_alone(run):
    assert run(head_running(command=["ray", "start"], args=["--head"])) == (0, ["ray", "start", "--head"])


@pytest.mark.parametrize(
    ("written", "limits", "expected"),
    [
        ('"{\\"own\\": 4}"', {"nvidia.com/gpu": "2"}, ["--num-gpus=2", '--resources={"own": 4}']),
        ("'{\"own\": 4}'", {"nvidia.com/gpu": "2"}, ["--num-gpus=2", '--resources={"own": 4}']),
        ("$UNSET", {"nvidia.com/gpu": "2"}, ["--num-gpus=2", "--resources="]),
        ("null", {"google.com/tpu": "4"}, ["--metrics-export-port=8080", '--resources={"TPU":4}']),
    ],
)
def test_accelerators_are_passed_however_resources_is_written(run, written, limits, expected):
    head = {"template": b.template(resources={"limits": limits}), "rayStartParams": {"resources": written}}
    assert run(pod(head=head)["containers"][0])[1][-2:] == expected


@pytest.mark.parametrize(("written", "port"), [("9090", 9090), ("$PORT", 8080), ("0", 8080)])
def test_the_metrics_port_follows_its_parameter(written, port):
    ray = pod(head={"rayStartParams": {"metrics-export-port": written}})["containers"][0]
    assert ray["ports"] == [{"name": "metrics", "containerPort": port}]


@pytest.mark.parametrize(("succeeds", "code"), [(True, 0), (False, 1)])
def test_the_cleanup_hands_ray_the_address_login_and_namespace(run, tmp_path, succeeds, code):
    (tmp_path / "ray" / "_private").mkdir(parents=True)
    (tmp_path / "ray" / "_private" / "gcs_utils.py").write_text(GCS_UTILS.format(succeeds))
    meta = {"deletionTimestamp": b.at(0), "finalizers": [FINALIZER]}
    cluster = b.ray_cluster(meta=meta, gcsFaultToleranceOptions=REDIS | {"externalStorageNamespace": AWKWARD})
    status, lines = run(created(planned([cluster]), "Job")["spec"]["template"]["spec"]["containers"][0])
    assert status == code
    assert json.loads(lines[-1]) == {
        "host": "redis",
        "port": 6380,
        "use_ssl": True,
        "username": "my self",
        "password": AWKWARD,
        "storage_namespace": AWKWARD,
    }
