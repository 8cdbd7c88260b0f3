"""The RayCronJob controller.

The invariant: a tick makes at most one RayJob. The job is named after its tick, so a repeated create
meets the first; and `lastScheduleTime` never goes back, so no clock can bring a tick round again.
"""

from datetime import datetime
from typing import Any

from ..._codec.scalars import moment
from ...engine.controller import Controller, Owns
from ...engine.draft import Draft
from ...engine.wording import listed
from ...model import InputError, Problem, RayCronJob, RayJob, Ref, Settings
from ...model._frozen import Json, timestamp
from ...model.ray.cron import CronJobStatus
from .. import gates, roots
from ..kinds import RAY_CRON_JOB, RAY_JOB
from .schedule import Schedule
from .validation import cron_job_problem, in_template, schedule_of, template_job

TICK = "ray.io/cronjob-scheduled-timestamp"
CRON_JOB_NAME = "ray.io/cronjob-name"
_MADE = "made"  # a note: the last job that was created, until the status shows its tick
_COPIED_WHOLE = ("rayClusterSpec", "submitterPodTemplate", "submitterConfig", "metadata")
# What Kueue and the batch schedulers read. A template has no metadata of its own to hold them.
_QUEUE_LABELS = (
    "kueue.x-k8s.io/",
    "kai.scheduler/",
    "volcano.sh/",
    "yunikorn.apache.org/",
    "priorityClassName",
    "ray.io/priority-class-name",
    "ray.io/gang-scheduling-enabled",
)


def plan_cron_job(draft: Draft[RayCronJob]) -> None:
    cron = draft.root
    _report_lost_ticks(draft)
    if cron.terminating or draft.ref in draft.unmet or _record_last_run(draft):
        return
    if problem := cron_job_problem(cron, draft.operator):
        draft.report_problem(problem, "InvalidRayCronJobSpec")
        return
    if cron.spec.suspend:
        draft.announce("SuspendedRayCronJob", "spec.suspend is true, so no RayJob is created")
        return
    schedule = schedule_of(cron.spec)
    assert isinstance(schedule, Schedule)
    previous = cron.status.last_schedule_time or cron.meta.created or draft.now
    # Of several ticks that were missed only the last runs: all at once, they would flood the cluster.
    if tick := schedule.latest(previous, draft.now):
        _run(draft, tick)
    else:
        draft.notes.pop(_MADE, None)
    following = schedule.after(tick or previous)
    draft.wait(draft.ref, "deadline", "the next RayJob is created", until=following)
    if following and previous > draft.now:  # a timer would sleep through the clock being set right
        draft.wake_at(draft.now + (following - previous), "the clock is behind the last tick")


def _report_lost_ticks(draft: Draft[RayCronJob]) -> None:
    """A create that meets a namesake counts as done, and only later does the cache show whose that is."""
    for clash in (expectation for expectation in draft.memory.expectations if expectation.clashes):
        found = draft.objects.get(RayJob, draft.namespace, clash.target.name)
        if found and found.owner_uid != draft.root.uid:
            draft.name_taken(found)


def _record_last_run(draft: Draft[RayCronJob]) -> bool:
    """A run that waits to go needs its tick recorded, even if the spec or the clock has changed since."""
    last = draft.root.status.last_schedule_time
    ticks = [tick_of(job) for job in draft.objects.owned(RayJob, draft.root) if job.terminating]
    if newest := max((tick for tick in ticks if tick and (last is None or tick > last)), default=None):
        draft.write_status(
            CronJobStatus(last_schedule_time=newest), f"the tick of {timestamp(newest)} has run"
        )
    return newest is not None


def tick_of(job: RayJob) -> datetime | None:
    try:
        return moment(job.meta.annotations.get(TICK))
    except InputError:
        return None


def _run(draft: Draft[RayCronJob], tick: datetime) -> None:
    name = f"{draft.root.name}-{int(tick.timestamp()) // 60}"
    status, reason = CronJobStatus(last_schedule_time=tick), f"the tick of {timestamp(tick)} has come"
    # A job can finish and delete itself while the status is still being refused.
    if any(e.confirmed and not e.clashes and e.target.name == name for e in draft.memory.expectations):
        draft.notes[_MADE] = name
    if draft.notes.get(_MADE) == name:
        draft.write_status(status, reason)
    elif not draft.expects("create", Ref(RAY_JOB.key, draft.namespace, name)):
        kept = draft.keep(RAY_JOB, name, lambda: _job(draft.root, tick), reason)
        if kept.found:
            draft.notes[_MADE] = name
        elif not kept.taken:
            _warn_of_overlap(draft, name)
        if not kept.taken:
            draft.write_status(status, reason, kept.steps)


def _job(cron: RayCronJob, tick: datetime) -> Json:
    labels = {key: value for key, value in cron.meta.labels.items() if key.startswith(_QUEUE_LABELS)}
    metadata = {
        "labels": {**labels, CRON_JOB_NAME: cron.name},
        "annotations": {TICK: timestamp(tick)},
    }
    return {"metadata": metadata, "spec": _without_zeros(cron.spec.document.thaw()["jobTemplate"])}


def _without_zeros(value: Any) -> Any:
    """In a job's own fields a zero means what its absence does, and KubeRay's runs leave it out."""
    if not isinstance(value, dict):
        return [_without_zeros(item) for item in value] if isinstance(value, list) else value
    fields = {key: item for key, item in value.items() if item not in (0, "")}
    return {key: item if key in _COPIED_WHOLE else _without_zeros(item) for key, item in fields.items()}


def _warn_of_overlap(draft: Draft[RayCronJob], name: str) -> None:
    jobs = draft.objects.owned(RayJob, draft.root)
    over = ("Complete", "Failed", "ValidationFailed")
    if unfinished := [job.name for job in jobs if job.status.job_deployment_status not in over]:
        draft.report("warning", "OverlappingRuns", f"{name} starts before {listed(unfinished)} has finished")


def _declines(cron: RayCronJob, settings: Settings) -> Problem | None:
    if not gates.CRON_JOBS(settings):
        return gates.CRON_JOBS.needed_by("kind")
    # Another manager's jobs are created all the same, and left to it.
    problem = roots.declines(template_job(cron.spec), settings)
    return in_template(problem) if problem and problem.level != "info" else None


CRON_JOBS = Controller(
    RAY_CRON_JOB,
    plan_cron_job,
    owns=[Owns(RAY_JOB, verbs=["create"])],
    declines=_declines,
    secrets=roots.secrets,
    enabled=gates.CRON_JOBS,
)
