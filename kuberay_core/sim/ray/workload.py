"""The people who submit RayJobs, one by one or as a random stream. Its state is the streams under way."""

import math
from datetime import timedelta
from typing import Any

from ..._codec.durations import write_duration
from ...model import FrozenMap, Ref
from .. import events, lengths
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.values import MisuseError, Task
from ..stored import EMPTY, Tree, dig, freeze, merged
from .lookups import QUEUE

WHO = "user"
GPU = "nvidia.com/gpu"
_TEMPLATE = {"spec": {"containers": [{"name": "ray", "image": "rayproject/ray:2.56.0"}]}}
_PLAIN: Tree = freeze(
    {
        "spec": {
            "entrypoint": "python job.py",
            "shutdownAfterJobFinishes": True,
            "rayClusterSpec": {
                "headGroupSpec": {"template": _TEMPLATE},
                "workerGroupSpecs": [{"groupName": "workers", "replicas": 1, "template": _TEMPLATE}],
            },
        }
    }
)


def _sized(group: Tree, job: events.JobShape, *, autoscaled: bool) -> Tree:
    asked = {"cpu": job.cpus, "memory": job.memory, GPU: job.gpus}
    if sizes := {name: str(amount) for name, amount in asked.items() if amount is not None}:
        first, *others = dig(group, "template", "spec", "containers") or [EMPTY]
        containers = [merged(first, {"resources": {"requests": sizes, "limits": sizes}}), *others]
        group = merged(group, {"template": {"spec": {"containers": containers}}})
    if job.workers is not None:
        least = job.workers if autoscaled else None  # or a gang scheduler would not wait for them all
        group = merged(group, {"replicas": job.workers, "minReplicas": least, "maxReplicas": None})
    return group


def manifest_of(template: Tree, job: events.JobShape, length: timedelta | None, *, fails: bool) -> Tree:
    """The sizes are those of the template's first worker group."""
    cluster = template["spec"]["rayClusterSpec"]
    first, *others = cluster["workerGroupSpecs"]
    groups = [_sized(first, job, autoscaled=bool(cluster.get("enableInTreeAutoscaling"))), *others]
    spec: dict[str, Any] = {"workerGroupSpecs": groups}
    if job.priority is not None:
        ranked = {"template": {"spec": {"priority": job.priority}}}
        spec = {"headGroupSpec": ranked, "workerGroupSpecs": [merged(group, ranked) for group in groups]}
    notes = {lengths.RUN: write_duration(length)} if length is not None else {}
    metadata = {
        "labels": {QUEUE: job.queue} if job.queue else {},
        "annotations": {**notes, lengths.OUTCOME: "failed"} if fails else notes,
    }
    manifest: Tree = merged(template, {"metadata": metadata, "spec": {"rayClusterSpec": spec}})
    return manifest


def _template(sim: Context) -> Tree:
    given = sim.environment.job_template
    template: Tree = freeze(given.thaw()) if given else _PLAIN
    return template


def _length(sim: Context, job: events.JobShape) -> timedelta | None:
    return lengths.length_of(_template(sim), sim.environment.job_run) if job.length is None else job.length


def _create(sim: Context, name: str, job: events.JobShape, length: timedelta | None, *, fails: bool) -> None:
    order = {lengths.ORDER: str(sim.objects.count_of_kind("RayJob"))}
    template = merged(_template(sim), {"metadata": {"annotations": order}})
    ref = Ref("RayJob", job.namespace or dig(template, "metadata", "namespace", default="default"), name)
    code, reply = sim.create(WHO, ref, manifest_of(template, job, length, fails=fails))
    if code == 422:  # so would every other job be, and the run would answer nothing
        raise MisuseError(f"environment.jobTemplate: {reply['message']}")
    if code == 409:
        raise MisuseError(f"name: two jobs are called {name}; give each job or stream a name of its own")


def _submit(sim: Context, event: events.Submit) -> bool:
    _create(sim, event.name, event, _length(sim, event), fails=event.fails)
    return True


def _exponential(sim: Context, mean: timedelta, *purpose: object) -> timedelta:
    return mean * -math.log((int(sim.digest(purpose)[:12], 16) + 1) / 2**48)


def _await_next(sim: Context, stream: events.Arrivals, number: int) -> None:
    gap = _exponential(sim, stream.over / stream.jobs, stream.name, number, "gap")
    sim.later(Arrive(Ref("", "", stream.name), str(number)), gap)


class Arrive(Task):
    """The target names the stream, and the detail is the job's number."""

    def run(self, sim: Context) -> None:
        streams, number = sim.state(WORKLOAD), int(self.detail)
        stream = streams[self.target.name]
        length = _length(sim, stream)
        if length is not None and stream.lengths == "exponential":
            length = _exponential(sim, length, stream.name, number, "length")
        _create(sim, f"{stream.name}-{number}", stream, length, fails=False)
        if number < stream.jobs:
            _await_next(sim, stream, number + 1)
        else:
            sim.set_state(WORKLOAD, FrozenMap({k: v for k, v in streams.items() if k != stream.name}))


def _begin_stream(sim: Context, event: events.Arrivals) -> bool:
    if event.name in sim.state(WORKLOAD):
        raise MisuseError(f"name: a stream called {event.name} is under way; give this one another name")
    sim.set_state(WORKLOAD, FrozenMap({**sim.state(WORKLOAD), event.name: event}))
    _await_next(sim, event, 1)
    return True


WORKLOAD: Actor[FrozenMap[str, events.Arrivals]] = Actor(
    "workload", FrozenMap(), handles={events.Submit: _submit, events.Arrivals: _begin_stream}
)
