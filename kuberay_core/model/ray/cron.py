"""The RayCronJob resource."""

from datetime import datetime

import attrs

from .._meta import Resource
from .._whole import Whole
from .job import JobSpec


@attrs.frozen(kw_only=True, eq=False)
class CronJobSpec(Whole):
    schedule: str
    job_template: JobSpec
    time_zone: str | None = None
    suspend: bool = False


@attrs.frozen(kw_only=True)
class CronJobStatus:
    last_schedule_time: datetime | None = None


@attrs.frozen(kw_only=True)
class RayCronJob(Resource):
    spec: CronJobSpec
    status: CronJobStatus = CronJobStatus()
