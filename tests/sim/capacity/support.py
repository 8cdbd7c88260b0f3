"""Nodes, pods and runs, for the tests of capacity."""

from collections import Counter
from datetime import timedelta

from kuberay_core.sim import Environment, NodePool, Scenario, World, simulate
from kuberay_core.sim import events as e

from ..test_world import play

GPU = "nvidia.com/gpu"


def node(name, labels=None, spec=None, ready="True", **allocatable):
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}}
    status = {"allocatable": {"cpu": 4, **allocatable}, "conditions": [{"type": "Ready", "status": ready}]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec or {}, "status": status}


def pod(name, cpu=1, metadata=None, **spec):
    container = {"name": "c", "image": "i", "resources": {"requests": {"cpu": cpu}}}
    metadata = {"name": name, **(metadata or {})}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [container], **spec},
    }


def settled(*objects, **environment):
    return play(World.start(objects, environment=Environment(**environment)), 10)


def fate(world, name):
    """The pod's node, or why it has none."""
    found = world.get("Pod", name)
    return found["spec"].get("nodeName") or found["status"]["conditions"][0]["message"]


def crowds(world):
    return dict(Counter(each["spec"].get("nodeName") for each in world.list("Pod")))


def gpu_nodes(count, **pool):
    return [NodePool(name="gpu", nodes=count, resources={GPU: 8}, **pool)]


def submit(at, name, workers=1, length=100, **job):
    fields = {"gpus": 8, **job}
    return timedelta(seconds=at), e.Submit(
        name=name, workers=workers, length=timedelta(seconds=length), **fields
    )


def run(*events, until=None, **environment):
    until = until and timedelta(seconds=until)
    timed = [(timedelta(seconds=at) if isinstance(at, int) else at, event) for at, event in events]
    return simulate(Scenario(events=timed, until=until, environment=Environment(**environment)))


def starts(trace):
    """In whole seconds, in the order in which they started."""
    started = sorted((job.started, job.name) for job in trace.summary.jobs if job.started is not None)
    return {name: round(at.total_seconds()) for at, name in started}
