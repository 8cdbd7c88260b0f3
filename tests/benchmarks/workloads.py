"""The baseline's workloads where `../shared` is present, and generated ones of the same shape where not."""

import functools
import json
import runpy
from datetime import timedelta
from pathlib import Path

from kuberay_core import load, plan
from kuberay_core.sim import World

from .timing import in_turns, job, kept_bytes

_BASELINE = Path(__file__).resolve().parents[3] / "shared" / "baseline" / "workloads.py"


def manifest(workers, name="demo", namespace="default"):
    resources = {"limits": {"cpu": "1", "memory": "1Gi"}}
    template = {
        "spec": {"containers": [{"name": "ray", "image": "rayproject/ray:2.56.0", "resources": resources}]}
    }
    group = {"groupName": "workers", "replicas": workers, "template": template}
    spec = {"headGroupSpec": {"template": template}, "workerGroupSpecs": [group]}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata, "spec": spec}


def _generated(workers, number=0, existing=None):
    world = World.start([manifest(workers, f"cluster-{number}", f"team-{number // 10}")])
    world = world.advance(world.now + timedelta(minutes=1))
    pods = sorted(world.list("Pod"), key=lambda pod: pod["metadata"]["labels"]["ray.io/node-type"])
    kept = pods if existing is None else pods[: existing + 1]
    return json.loads(json.dumps([*world.list("RayCluster"), *world.list("Service"), *kept]))


if _BASELINE.exists():
    _shared = runpy.run_path(str(_BASELINE))
    SOURCE, NOW, cluster = "the baseline's workloads", _shared["NOW"], _shared["cluster"]
else:
    SOURCE, NOW, cluster = "generated workloads", World.start().now + timedelta(hours=1), _generated


def fleet(size):
    return [obj for number in range(size) for obj in cluster(3, number)]


def unlike_fleet(size):
    """Every cluster has a spec of its own, so nothing that is kept by content can be shared."""
    objects = fleet(size)
    for obj in objects:
        if obj["kind"] == "RayCluster":
            obj["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["image"] += obj["metadata"][
                "name"
            ]
    return objects


class Workload:
    """Objects as JSON text, which is made on first use. `parsing` is the job that gives its unit."""

    def __init__(self, name, objects, rounds):
        self.name, self._objects, self._rounds, self._timed = name, objects, rounds, []
        self.parsing = job(json.loads, lambda: self.text)
        self.whole = job(lambda objects: plan(load(objects, now=NOW)), lambda: json.loads(self.text))

    @functools.cached_property
    def text(self):
        return json.dumps(self._objects())

    @functools.cached_property
    def bytes(self):
        plan(self.snapshot())  # the text, and what is built once for each class, are not counted
        return kept_bytes(self.snapshot)

    def snapshot(self):
        return load(json.loads(self.text), now=NOW)

    def rounds(self):
        """The times of parsing, loading and planning. Rows that share a workload share its rounds."""
        jobs = self.parsing, job(lambda _: self.snapshot()), job(plan, self.snapshot)
        yield from self._timed
        for times in in_turns(*jobs, rounds=self._rounds - len(self._timed)):
            self._timed.append(times)
            yield times


SMALL = Workload("`settled-1000`", lambda: cluster(1000), 41)
LARGE = Workload("`settled-10000`", lambda: cluster(10_000), 7)
FEW = Workload("`fleet-100`", lambda: fleet(100), 1)
MANY = Workload("`fleet-1000`", lambda: fleet(1000), 15)
UNLIKE = Workload("`fleet-1000` with 1,000 different specs", lambda: unlike_fleet(1000), 7)
