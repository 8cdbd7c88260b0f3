"""The command line, start-up aside."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

from kuberay_core._cli import main
from tests import builders as b

from ..rows import Row, tenfold
from ..timing import in_turns, job
from ..workloads import LARGE, NOW, manifest

_FOLDER = tempfile.TemporaryDirectory()


def command(name, text, *options, suffix="json"):
    """The job of running a command on a file with this text."""
    path = Path(tempfile.mkdtemp(dir=_FOLDER.name), f"input.{suffix}")
    path.write_text(text, encoding="utf-8")

    def run(_):
        with contextlib.redirect_stdout(io.StringIO()):
            assert not main([name, str(path), *options], standalone_mode=False)

    return job(run)


def plan_dump(items, now=b.NOW):
    return command(
        "plan", f'{{"apiVersion": "v1", "items": {items}, "kind": "List"}}', "--now", now.isoformat()
    )


def jobs_on_one_unready_cluster(size):
    cluster = b.ray_cluster(b.group(replicas=size))
    pods = [b.worker(cluster, index, phase="Pending") for index in range(size)]
    selecting = {"rayClusterSpec": None, "clusterSelector": {"ray.io/cluster": "c"}}
    jobs = [
        b.ray_job("Initializing", name=f"j{n}", status={"rayClusterName": "c"}, **selecting)
        for n in range(size)
    ]
    return plan_dump(json.dumps([*b.with_head(cluster), *pods, *jobs]))


def clusters_with_stuck_pods(size):
    clusters = [b.ray_cluster(b.group(), name=f"c{n}") for n in range(size)]
    return plan_dump(
        json.dumps([o for c in clusters for o in (*b.with_head(c), b.worker(c, 0, deleted=-900))])
    )


def scenario_documents(size):
    others = [f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m{n}}}}}" for n in range(size)]
    documents = ["{version: 1, until: 0s}", json.dumps(manifest(0)), *others]
    return command("simulate", "\n---\n".join(documents), suffix="yaml")


ROWS = [
    Row(
        "`kuberay-core plan` on a JSON dump of 10,000 pods",
        lambda: in_turns(plan_dump(LARGE.text, NOW), LARGE.parsing, rounds=5),
        3,
    ),
    tenfold(
        "`clusterSelector` jobs and unready pods, in `kuberay-core plan`", jobs_on_one_unready_cluster, 40
    ),
    tenfold("clusters with stuck pods, in `kuberay-core plan`", clusters_with_stuck_pods, 30),
    tenfold("documents in a scenario file", scenario_documents, 400),
]
