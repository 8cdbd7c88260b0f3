"""RayCronJobs are loaded only so that the plan can say that they are not supported."""

from ...engine.controller import Controller
from ...engine.draft import Draft
from ...model import Settings
from ...model.ray.job import RayCronJob
from ..kinds import RAY_CRON_JOB


def _plan(draft: Draft[RayCronJob]) -> None:
    draft.report("unsupported", "Unsupported", "RayCronJob is not supported", "kind", event=False)


def _never(_: Settings) -> bool:
    return False


CRON_JOBS = Controller(RAY_CRON_JOB, _plan, enabled=_never)
