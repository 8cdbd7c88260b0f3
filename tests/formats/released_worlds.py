"""Writes worlds-v1.jsonl.gz: what release 0.1.0 (commit 4ba1f05) built and stored, in its own simulator.

It runs with that release alone, and the file is not to be written again by a later one:

    git worktree add ../released 4ba1f05
    PYTHONPATH=../released python tests/formats/released_worlds.py

Each line has a world's `name`, its `now`, its `objects`, the controller's saved `memory`, and in `ray`
what Ray answered at each URL.
"""

import gzip
import json
from datetime import timedelta
from pathlib import Path

from kuberay_core import memory_to_json, questions
from kuberay_core.sim import Environment, World, events
from kuberay_core.wire import WATCHES, Request

RECREATE = {"upgradeStrategy": {"type": "Recreate"}}
TOKEN = {"authOptions": {"mode": "token"}}
AUTOSCALING = {"enableInTreeAutoscaling": True}
REDIS = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379", "redisPassword": {"value": "pass word"}}}
SERVE = "applications:\n- name: app\n  import_path: main:app\n"


def spec(version="2.55.0", group=None, head=None, **fields):
    container = {"name": "ray", "image": f"rayproject/ray:{version}", "resources": {"limits": {"cpu": "1"}}}
    template = {"spec": {"containers": [container]}}
    workers = {"groupName": "g", "replicas": 2, "maxReplicas": 9, "template": template, **(group or {})}
    head = {"template": template, **(head or {})}
    return {"rayVersion": version, "headGroupSpec": head, "workerGroupSpecs": [workers], **fields}


def resource(kind, name="demo", labels=None, **fields):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": metadata, "spec": fields}


def after(seconds, world):
    return world.advance(world.now + timedelta(seconds=seconds))


def settled(*objects):
    return after(120, World.start(objects, environment=Environment(job_run=timedelta(days=1))))


def until(done, world):
    while not done(world):
        world = world.step()
    return world


def submitted_by_hand(world):
    url = f"http://{world.get('RayJob', 'demo')['status']['dashboardURL']}/api/jobs/"
    return after(10, world.request(Request(method="POST", url=url, body={"submission_id": "mine"}))[0])


SPECS = {
    "plain": spec(),
    "multi-host": spec(group={"numOfHosts": 2}),
    "autoscaling": spec(**AUTOSCALING),
    "autoscaling with no hosts": spec(group={"numOfHosts": 0}, **AUTOSCALING),
    "token": spec(**TOKEN),
    "empty authOptions": spec(authOptions={}),
    "disabled auth on Ray 2.61": spec("2.61.0", authOptions={"mode": "disabled"}),
    "no authOptions on Ray 2.61": spec("2.61.0"),
    "fault tolerance": spec(**REDIS),
    "fault tolerance on Ray 2.61": spec("2.61.0", **REDIS),
    "unknown fields": spec(group={"laterField": 1}, laterOptions={"a": "b"}),
    "idle termination": spec(idleTerminationOptions={"timeoutSeconds": 600}, **AUTOSCALING),
    "ingress": spec(head={"enableIngress": True}),
}


def worlds():
    for name, its_spec in SPECS.items():
        yield f"cluster: {name}", settled(resource("RayCluster", **its_spec, **RECREATE))
        service = resource("RayService", serveConfigV2=SERVE, rayClusterConfig=its_spec)
        yield f"service: {name}", settled(service)

    cluster = resource("RayCluster", **spec(), **RECREATE)
    yield "starting: cluster", until(lambda world: len(world.list("Pod")) == 3, World.start([cluster]))
    scaled = settled(cluster).apply(events.Scale(replicas=4))
    yield "starting: scale-up", until(lambda world: len(world.list("Pod")) == 5, scaled)
    yield "stuck: lost node", after(900, settled(cluster).apply(events.LoseNode(index=0)))

    service = resource("RayService", serveConfigV2=SERVE, rayClusterConfig=spec())
    upgrading = settled(service).apply(events.SetImage(image="rayproject/ray:2.56.0"))
    yield "upgrading: new pods", after(2, upgrading)
    yield "upgrading: deploying", after(14, upgrading)
    yield "upgrading: switched", after(40, upgrading)

    for mode in "K8sJobMode", "HTTPMode", "SidecarMode", "InteractiveMode":
        entry = {"jobId": "mine"} if mode == "InteractiveMode" else {"entrypoint": "python a.py && echo b"}
        for name in "plain", "token", "no authOptions on Ray 2.61":
            job = resource("RayJob", submissionMode=mode, rayClusterSpec=SPECS[name], **entry)
            world = settled(job)
            yield f"job: {mode}, {name}", submitted_by_hand(world) if "jobId" in entry else world
    shared = resource("RayCluster", "shared", **spec())
    for mode in "K8sJobMode", "HTTPMode":
        selecting = {"clusterSelector": {"ray.io/cluster": "shared"}, "jobId": "mine"}
        job = resource("RayJob", submissionMode=mode, entrypoint="python a.py", **selecting)
        yield f"job: {mode}, selected cluster", settled(job, shared)


def record(name, world):
    asked = [question.url for question in questions(world.snapshot)]
    return {
        "name": name,
        "now": world.now.isoformat(),
        "objects": [obj for watch in WATCHES for obj in world.list(watch.kind)],
        "memory": memory_to_json(world.snapshot.memory),
        "ray": {url: world.request(Request(method="GET", url=url))[1] for url in asked},
    }


if __name__ == "__main__":
    lines = "".join(json.dumps(record(*world), sort_keys=True) + "\n" for world in worlds())
    Path(__file__).with_name("worlds-v1.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))
