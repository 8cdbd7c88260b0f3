"""Stopping what a failed or deleted RayJob has left running."""

from datetime import datetime, timedelta

from ...engine.draft import Draft
from ...model import CallRay, JobInfo, NotFound, RayCluster, RayJob, Ref
from ...model.ray import keys
from ...model.ray.job_words import FINISHED, TERMINAL
from ..dashboard import can_send, job_url
from ..features.auth import token_secret
from . import attempt, submitter
from .outcome import End, record_end, recorded_end
from .polling import address_of, job_answer

_STOP = "stop the job"
_PATIENCE = timedelta(seconds=300)


def _stop(draft: Draft[RayJob], cluster: RayCluster | None, reason: str) -> CallRay | None:
    url = job_url(address_of(draft.snapshot, draft.root, cluster), draft.root.status.job_id)
    if not url:
        return None
    return CallRay(
        root=draft.ref,
        operation="stop-job",
        url=f"{url}/stop",
        token_secret=token_secret(draft.objects, cluster) if cluster else "",
        reason=reason,
        step=_STOP,
    )


def plan_stop(draft: Draft[RayJob]) -> None:
    """For a finished job. The stop follows the stored failure, or the job would seem to have ended well."""
    job, end = draft.root, recorded_end(draft)
    if keys.JOB_END in draft.notes:
        record_end(draft, end)
    if (
        end != End.STOPPING
        or keys.JOB_END in draft.notes
        or draft.expects("create", Ref("Job", draft.namespace, job.name))
    ):
        return
    needs = []
    if (unfinished := submitter.own_job(draft)) and not submitter.job_ended(draft):
        needs.append(draft.delete(unfinished, "its retry would run the failed job", noun=submitter.NOUN))
    cluster = attempt.named_cluster(draft.snapshot, job)
    if cluster and not cluster.terminating:
        answer = job_answer(draft.snapshot, job, cluster)
        submitted = not isinstance(answer, NotFound) if job.status.job_status else isinstance(answer, JobInfo)
        if not submitted and submitter.sidecar_may_submit(draft.objects, job, cluster):
            draft.wait(cluster.ref, "ray", "the sidecar may still submit the job, which is then stopped")
            draft.poll(draft.settings.job_poll, "poll the job")
            return
        if call := _stop(draft, cluster, f"the RayJob has failed with {job.status.reason}"):
            draft.do(call)
            needs.append(_STOP)
    draft.annotate(job, {keys.JOB_END: End.RECORDED}, "nothing of the job is left to stop", "mark", *needs)


def plan_deletion(draft: Draft[RayJob], deleted: datetime) -> None:
    """A job's own cluster goes with it. On a selected one the job would run on, so Ray has to answer."""
    job, reason = draft.root, "the RayJob is being deleted"
    if not draft.has_finalizer:
        return
    cluster = attempt.named_cluster(draft.snapshot, job)
    call = _stop(draft, cluster, reason) if _may_be_running(draft) else None
    needs: tuple[str, ...] = ()
    if call and can_send(draft.snapshot, call):
        draft.do(call)
        outlives_job = cluster and not cluster.terminating and job.spec.cluster_selector
        if outlives_job and not draft.due(
            deleted, _PATIENCE, "the RayJob goes even if Ray has not answered the stop"
        ):
            needs = (_STOP,)
    draft.drop_finalizers(reason, draft.controller.finalizer, needs=needs)


def _may_be_running(draft: Draft[RayJob]) -> bool:
    status = draft.root.status
    if status.job_deployment_status in FINISHED and (end := recorded_end(draft)):
        return end == End.STOPPING
    began = bool(status.dashboard_url) or not submitter.job_is_missing(draft)
    return began and status.job_status not in TERMINAL and attempt.may_have_submitted(draft)
