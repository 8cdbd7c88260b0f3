"""Ray's heads, with their jobs and Serve. A head keeps them in memory, so they go when it does."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import attrs
from rpds import HashTrieMap

from ...model import FrozenMap, Ref
from ...model.ray import keys
from .. import events, lengths
from .._kernel.actor import Actor
from .._kernel.context import Context, View
from .._kernel.objects import Index
from .._kernel.values import Effect, Task, Verb
from ..kubernetes import kubelet
from ..stored import Tree, dig, label, ref_of, uid_of
from . import lookups

WHO = "ray"
_FAIR_CHANCE = timedelta(seconds=5)


class RunStatus(StrEnum):
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    STOPPED = "STOPPED"


class ServeStatus(StrEnum):
    ABSENT = ""
    DEPLOYING = "DEPLOYING"
    RUNNING = "RUNNING"


@attrs.frozen
class Run:
    status: RunStatus
    started: datetime
    ended: datetime | None = None


@attrs.frozen
class Head:
    """What Ray holds in the memory of one head pod."""

    jobs: FrozenMap[str, Run] = FrozenMap()
    serve_config: Tree | None = attrs.field(default=None, repr=False)
    serve_status: ServeStatus = ServeStatus.ABSENT

    @property
    def target_capacity(self) -> float | None:
        """The percentage of its replicas that Serve runs. None while it has no config."""
        given = dig(self.serve_config, "target_capacity")
        return given if isinstance(given, int | float) else None if self.serve_config is None else 100


@attrs.frozen
class Attempt:
    """What truly became of a RayJob's entrypoint since the job last entered `Initializing`."""

    runs: int = 0
    outcome: RunStatus | None = None
    knowable: bool = False  # the controller has had a fair chance to learn of a run, and to record it


class RayState(NamedTuple):
    heads: "HashTrieMap[str, Head]" = HashTrieMap()  # by pod UID
    attempts: "HashTrieMap[str, Attempt]" = HashTrieMap()  # by RayJob UID


_NEW_HEAD, _NEW_ATTEMPT = Head(), Attempt()


def memory_of(view: View, head: Tree) -> Head:
    return view.state(HEADS).heads.get(uid_of(head), _NEW_HEAD)


def attempt_of(view: View, job: Tree) -> Attempt:
    return view.state(HEADS).attempts.get(uid_of(job), _NEW_ATTEMPT)


def memory_topic(head: Tree) -> tuple[str, Ref]:
    """It is roused when a head of this one's cluster changes, or learns something."""
    return WHO, lookups.cluster_ref(head)


def _remember(sim: Context, head: Tree, **changes: Any) -> None:
    sim.rouse(memory_topic(head))
    heads, attempts = sim.state(HEADS)
    sim.set_state(
        HEADS, RayState(heads.insert(uid_of(head), attrs.evolve(memory_of(sim, head), **changes)), attempts)
    )
    if "jobs" in changes:
        sim.signal(JobsChanged(head=ref_of(head)))


def _record(sim: Context, job: Tree, attempt: Attempt) -> None:
    heads, attempts = sim.state(HEADS)
    sim.set_state(HEADS, RayState(heads, attempts.insert(uid_of(job), attempt)))


@attrs.frozen(kw_only=True)
class JobsChanged(events.Event):
    """What this head knows of jobs has changed, which whoever follows their logs sees at once."""

    head: Ref


# Serve


def deploy(sim: Context, head: Tree, config: Tree) -> None:
    if config != memory_of(sim, head).serve_config:
        _remember(sim, head, serve_config=config, serve_status=ServeStatus.DEPLOYING)
        sim.cancel(task := StartServe(ref_of(head), uid_of(head)))
        sim.later(task, sim.jittered(sim.environment.serve_start, sim.serial))


class StartServe(Task):
    def run(self, sim: Context) -> None:
        if (head := sim.objects.get(self.target, self.detail)) and memory_of(sim, head).serve_status:
            _remember(sim, head, serve_status=ServeStatus.RUNNING)
            sim.note(WHO, f"Serve is running on cluster {label(head, keys.CLUSTER)}", self.target)


# Jobs. The detail of their tasks is the job's ID.


def _attempt_key(job: Tree) -> list[tuple[str, str, str]]:
    return [(job["metadata"]["namespace"], dig(job, "status", "rayClusterName"), dig(job, "status", "jobId"))]


_ATTEMPTS = Index("RayJobs by their cluster and job ID", "RayJob", _attempt_key)


def _ray_job(sim: Context, head: Tree, job_id: str) -> Tree | None:
    """The RayJob whose current attempt this is."""
    return next(iter(sim.objects.find(_ATTEMPTS, (*lookups.cluster_ref(head)[1:], job_id))), None)


def submit(sim: Context, head: Tree, job_id: str) -> None:
    _remember(
        sim, head, jobs=FrozenMap({**memory_of(sim, head).jobs, job_id: Run(RunStatus.RUNNING, sim.now)})
    )
    for task in (EndJob, EndStoppedJob):
        sim.cancel(task(ref_of(head), job_id))
    job = _ray_job(sim, head, job_id)
    if (length := lengths.length_of(job, sim.jittered(sim.environment.job_run, job_id))) is not None:
        sim.later(EndJob(ref_of(head), job_id), length)
    if job:
        earlier = attempt_of(sim, job)
        _record(sim, job, Attempt(earlier.runs + 1, knowable=earlier.knowable))
        if _controller_is_unhindered(sim):
            sim.later(NoticeRun(ref_of(head), job_id), _FAIR_CHANCE + 2 * sim.environment.cache_lag)
    note = f"starts the entrypoint of job {job_id}"
    sim.effects.append(Effect(sim.now, WHO, Verb.RUN, ref_of(job or head), job, job, note=note))


def _controller_is_unhindered(sim: Context) -> bool:
    return all(isinstance(event, events.StallPods | events.FailSubmitter) for event, _ in sim.faults)


class NoticeRun(Task):
    def run(self, sim: Context) -> None:
        head = sim.objects.get(self.target)
        if head and self.detail in memory_of(sim, head).jobs and _controller_is_unhindered(sim):
            make_knowable(sim, head, self.detail)


def make_knowable(sim: Context, head: Tree, job_id: str) -> None:
    if (job := _ray_job(sim, head, job_id)) and (attempt := attempt_of(sim, job)).runs:
        _record(sim, job, attrs.evolve(attempt, knowable=True))


def stop(sim: Context, head: Tree, job_id: str) -> bool:
    """Ray answers at once, and says STOPPED only when the entrypoint has exited."""
    if running := memory_of(sim, head).jobs[job_id].ended is None:
        sim.cancel(EndJob(ref_of(head), job_id))
        sim.later(EndStoppedJob(ref_of(head), job_id), sim.environment.pod_stop)
    return running


def _end(sim: Context, head: Tree, job_id: str, status: RunStatus) -> bool:
    """Returns whether the job was running."""
    jobs = memory_of(sim, head).jobs
    if job_id not in jobs or jobs[job_id].ended:
        return False
    _remember(sim, head, jobs=FrozenMap({**jobs, job_id: Run(status, jobs[job_id].started, sim.now)}))
    for task in (EndJob, EndStoppedJob):
        sim.cancel(task(ref_of(head), job_id))
    if job := _ray_job(sim, head, job_id):
        _record(sim, job, attrs.evolve(attempt_of(sim, job), outcome=status))
    sim.note(WHO, f"job {job_id} is {status}", ref_of(head))
    return True


class EndJob(Task):
    status = RunStatus.SUCCEEDED

    def run(self, sim: Context) -> None:
        if head := sim.objects.get(self.target):  # even on a lost node, which is silent but may come back
            doomed = self.status is RunStatus.SUCCEEDED and lengths.fails(_ray_job(sim, head, self.detail))
            _end(sim, head, self.detail, RunStatus.FAILED if doomed else self.status)


class EndStoppedJob(EndJob):
    status = RunStatus.STOPPED


# Changes and faults


def _waits_for_its_head(sim: Context, obj: Tree) -> bool:
    """A worker's init container does."""
    if label(obj, keys.NODE_TYPE) != "worker" or ref_of(obj).kind != "Pod":
        return False
    return not any(
        kubelet.is_running(sim, head) for head in lookups.heads(sim.objects, *lookups.cluster_ref(obj)[1:])
    )


def _notice_pod(sim: Context, change: Effect) -> None:
    head = change.latest
    if change.before and lookups.is_head(change.before):
        sim.rouse(memory_topic(change.before))
    if not lookups.is_head(head):
        return
    sim.rouse(memory_topic(head))
    if change.after is None:
        sim.cancel(StartServe(change.target, uid_of(head)))
    if change.after and kubelet.is_running(sim, head):
        for pod in lookups.pending_workers(sim.objects, *lookups.cluster_ref(head)[1:]):
            kubelet.expect_start(sim, pod)
    elif not (change.after and kubelet.on_lost_node(sim, head)):
        heads, attempts = sim.state(HEADS)
        sim.set_state(HEADS, RayState(heads.discard(uid_of(head)), attempts))


def _notice_ray_job(sim: Context, change: Effect) -> None:
    was, now = (dig(job, "status", "jobDeploymentStatus") for job in (change.before, change.after))
    if change.after is None:
        heads, attempts = sim.state(HEADS)
        sim.set_state(HEADS, RayState(heads, attempts.discard(uid_of(change.latest))))
    elif now == "Initializing" and was != now:
        _record(sim, change.after, _NEW_ATTEMPT)


def _begin(sim: Context) -> None:
    """A dumped job that is running, and says for how much longer, is known to its head."""
    for job in sim.objects.of_kind("RayJob"):
        if dig(job, "status", "jobStatus") == "RUNNING" and dig(job, "metadata", "annotations", lengths.RUN):
            namespace, cluster, job_id = _attempt_key(job)[0]
            for head in lookups.heads(sim.objects, namespace, cluster) if job_id else ():
                submit(sim, head, job_id)


def _fail_jobs(sim: Context, _: events.FailJob) -> bool:
    running = [head for head in lookups.every_head(sim.objects) if kubelet.is_running(sim, head)]
    return (
        sum(_end(sim, head, job, RunStatus.FAILED) for head in running for job in memory_of(sim, head).jobs)
        > 0
    )


def _forget(sim: Context, _: events.ForgetJobs) -> bool:
    sim.rouse_all()
    sim.set_state(HEADS, sim.state(HEADS)._replace(heads=HashTrieMap()))
    for head in lookups.every_head(sim.objects):
        sim.signal(JobsChanged(head=ref_of(head)))
    return True


HEADS = Actor(
    "Ray's heads",
    RayState(),
    wakes_on={"Pod": _notice_pod, "RayJob": _notice_ray_job},
    handles={events.FailJob: _fail_jobs, events.ForgetJobs: _forget},
    indexes=[_ATTEMPTS],
    shapes={"RayJob": lengths.SHAPE},
    begins=_begin,
    holds=_waits_for_its_head,
)
