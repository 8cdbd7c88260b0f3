"""`lint` as a user runs it, in seconds from start to exit; and how the diagnosis and `diff` grow."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from kuberay_core.explain import diff
from tests import builders as b

from ..rows import Row, tenfold
from ..timing import job
from .commands import plan_dump

_ROOT = Path(__file__).parents[3]


def manifest(number):
    """No two are alike, so that no cache helps, and each has a mistake to be located."""
    env = [{"name": f"SETTING_{n}", "value": f"{number}"} for n in range(5)]
    group = b.group(template=b.template(env=env, volumeMounts=[{"name": "data", "mountPath": "/data"}]))
    cluster = b.cluster_spec(group, b.group("gpu"))
    kind, spec = [
        ("RayCluster", cluster),
        ("RayJob", {"entrypoint": "python main.py", "rayClusterSpec": cluster}),
        ("RayService", {"serveConfigV2": b.SERVE_CONFIG, "rayClusterConfig": cluster}),
    ][number % 3]
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": f"r{number}"}, "spec": spec}


def lint_seconds(files, rounds):
    """By the wall clock, and with bytecode cached, as an installed package has it."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        for number in range(files):
            Path(folder, f"{number}.yaml").write_text(yaml.safe_dump(manifest(number)), encoding="utf-8")
        env = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def seconds(path, checked):
            start, command = time.perf_counter(), [sys.executable, "-m", "kuberay_core", "lint", path]
            result = subprocess.run(command, env=env, cwd=_ROOT, capture_output=True, text=True)
            assert f"Checked {checked} resource" in result.stdout, result.stderr
            return time.perf_counter() - start

        seconds(Path(folder, "0.yaml"), 1)
        for _ in range(rounds):
            yield seconds(folder, files), 1


def pods_and_events(size):
    """Every second pod is stuck, and there are five Events for each pod."""
    cluster = b.ray_cluster(b.group(replicas=size))
    pods = [b.worker(cluster, index, phase="Pending" if index % 2 else "Running") for index in range(size)]
    events = [
        b.resource(
            "Event",
            f"{pod['metadata']['name']}.{n}",
            involvedObject={
                "kind": "Pod",
                **{key: pod["metadata"][key] for key in ("namespace", "name", "uid")},
            },
            type="Warning" if n % 2 else "Normal",
            reason="FailedMount",
            message=f"volume {n} of {pod['metadata']['name']} is not attached",
            lastTimestamp=b.at(-n),
        )
        for pod in pods
        for n in range(5)
    ]
    return plan_dump(json.dumps([*b.with_head(cluster), *pods, *events]))


def restarted_pods(size):
    cluster = b.ray_cluster(b.group(replicas=size), upgradeStrategy={"type": "Recreate"})
    dump = [*b.with_head(cluster), *(b.worker(cluster, index) for index in range(size))]
    new = {**cluster, "spec": {**cluster["spec"], "rayVersion": "2.55.1"}}
    return job(lambda _: diff(dump, [new], now=b.NOW))


ROWS = [
    Row("`kuberay-core lint` of one file, in seconds", lambda: lint_seconds(1, rounds=9), at_most=0.5),
    Row(
        "`kuberay-core lint` of 1,000 files, in seconds", lambda: lint_seconds(1000, 2), at_most=10, slow=True
    ),
    tenfold("pods and Events, up to 10,000 and 50,000, in `kuberay-core plan`", pods_and_events, 1000),
    tenfold("pods restarted, in `diff`", restarted_pods, 100),
]
