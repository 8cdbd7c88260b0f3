"""The baseline's workloads where `../shared` is present, and generated ones of the same shape where not."""

import json
import runpy
from datetime import timedelta
from pathlib import Path

from kuberay_core.sim import World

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
