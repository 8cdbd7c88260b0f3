"""A run is kept until its RayCronJob's status shows its tick.

Until then the run is the only record that the tick has been served. If it went first, as a job that deletes
itself can while the status is being refused, a restarted controller would run the tick again.
"""

from ...engine.controller import Reads
from ...engine.draft import Draft
from ...engine.feature import CleanUp, Feature
from ...model import RayCronJob, RayJob
from .. import gates
from ..kinds import RAY_CRON_JOB, RAY_JOB
from .controller import CRON_JOB_NAME, TICK, tick_of


def _is_a_run(job: RayJob) -> bool:
    return TICK in job.meta.annotations


def _cron_job_name(job: RayJob) -> list[str]:
    return [job.meta.labels.get(CRON_JOB_NAME, "")]


def _unrecorded(draft: Draft[RayJob]) -> bool:
    job = draft.root
    cron = draft.objects.get(RayCronJob, draft.namespace, *_cron_job_name(job))
    if cron is None or cron.uid != job.owner_uid or cron.terminating:
        return False
    tick, last = tick_of(job), cron.status.last_schedule_time
    return tick is not None and (last is None or last < tick)


def _wait_for_the_record(draft: Draft[RayJob]) -> str | None:
    if not _unrecorded(draft):
        return "its tick is on record"
    cron = draft.ref._replace(kind=RAY_CRON_JOB.key, name=_cron_job_name(draft.root)[0])
    draft.wait(cron, "update", "its status has yet to show this run's tick")
    return None


TICK_EVIDENCE = Feature(
    name="the record of its tick",
    of=RAY_JOB,
    enabled=gates.CRON_JOBS,
    applies=_is_a_run,
    reads=[Reads(RAY_CRON_JOB, _cron_job_name)],
    clean_up=CleanUp("kuberay-core/unrecorded-tick", _wait_for_the_record, needed=_unrecorded),
)
