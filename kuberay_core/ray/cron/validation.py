"""Which RayCronJobs can be run."""

from collections.abc import Iterator
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

import attrs

from ...engine import syntax
from ...engine.operator import Operator
from ...model import InputError, Meta, Problem, RayCronJob, RayJob
from ...model._memo import cached_on
from ...model.ray.cron import CronJobSpec
from ..job.validation import job_problems
from .schedule import Schedule, parse_schedule

_LONGEST_NAME = 36  # a RayJob's 47, less the tick


def cron_job_problem(cron: RayCronJob, operator: Operator) -> Problem | None:
    """The first broken rule."""
    return next(cron_job_problems(cron, operator), None)


def cron_job_problems(cron: RayCronJob, operator: Operator) -> Iterator[Problem]:
    yield from syntax.name_problems(cron.name, _LONGEST_NAME)
    if isinstance(schedule := schedule_of(cron.spec), Problem):
        yield schedule
    yield from _template_problems(cron.spec, operator)


@cached_on
def schedule_of(spec: CronJobSpec) -> Schedule | Problem:
    zone = _zone(spec.time_zone)
    try:
        schedule = parse_schedule(spec.schedule, zone or UTC)
    except InputError as error:
        return Problem("spec.schedule", str(error))
    return schedule if zone else Problem("spec.timeZone", "must be an IANA name, such as Asia/Taipei")


def _zone(name: str | None) -> tzinfo | None:
    if name in (None, "Local", "UTC"):  # a plan may not depend on the machine's own zone
        return UTC
    try:
        return ZoneInfo(name) if name and name != "localtime" else None
    except (KeyError, ValueError, OSError):
        return None


def template_job(spec: CronJobSpec) -> RayJob:
    """What each run will be, but for its name."""
    return RayJob(meta=Meta(name="run", namespace="default", uid=""), spec=spec.job_template)


@cached_on
def _template_problems(spec: CronJobSpec, operator: Operator) -> tuple[Problem, ...]:
    return tuple(in_template(problem) for _, problem in job_problems(template_job(spec), operator))


def in_template(problem: Problem) -> Problem:
    return attrs.evolve(problem, path=problem.path.replace("spec", "spec.jobTemplate", 1))
