"""Which RayCronJobs can be run."""

from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

import attrs

from ...engine import syntax
from ...engine.operator import Operator
from ...model import InputError, Meta, Problem, RayCronJob, RayJob
from ...model._memo import cached_on
from ...model.ray.cron import CronJobSpec
from ..job.validation import job_problem
from .schedule import Schedule, parse_schedule

_LONGEST_NAME = 36  # a RayJob's 47, less the tick


def cron_job_problem(cron: RayCronJob, operator: Operator) -> Problem | None:
    """The first broken rule."""
    for problem in syntax.name_problems(cron.name, _LONGEST_NAME):
        return problem
    schedule = schedule_of(cron.spec)
    return schedule if isinstance(schedule, Problem) else _template_problem(cron.spec, operator)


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
def _template_problem(spec: CronJobSpec, operator: Operator) -> Problem | None:
    found = job_problem(template_job(spec), operator)
    return in_template(found[1]) if found else None


def in_template(problem: Problem) -> Problem:
    return attrs.evolve(problem, path=problem.path.replace("spec", "spec.jobTemplate", 1))
