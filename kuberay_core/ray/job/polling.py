"""What a RayJob needs to ask Ray."""

from urllib.parse import quote

from ...model import Answer, JobStatus, NoReply, Question, RayCluster, RayJob, Snapshot
from .. import names
from ..dashboard import dashboard_address
from .outcome import with_answer
from .submitter import sidecar_ended, sidecar_head


def named_cluster(snapshot: Snapshot, job: RayJob) -> RayCluster | None:
    return snapshot.objects.get(RayCluster, job.meta.namespace, job.status.ray_cluster_name)


def jobs_url(address: str, job_id: str = "") -> str:
    return f"http://{address}/api/jobs/{quote(job_id, safe='', errors='replace')}"


def job_question(snapshot: Snapshot, job: RayJob, cluster: RayCluster) -> Question | None:
    """None if the dashboard has no address."""
    address = job.status.dashboard_url or dashboard_address(snapshot, cluster)
    if not address or not job.status.job_id:
        return None
    url = jobs_url(address, job.status.job_id)
    return Question(root=job.ref, topic="job", url=url, token_secret=names.token_secret(cluster))


def job_answer(snapshot: Snapshot, job: RayJob, cluster: RayCluster) -> Answer | None:
    """None if Ray was not asked."""
    question = job_question(snapshot, job, cluster)
    return snapshot.answers.get(question) if question else NoReply("the dashboard has no address")


def latest_status(snapshot: Snapshot, job: RayJob) -> JobStatus:
    """The stored status, with whatever Ray has said of the job in this pass."""
    cluster = named_cluster(snapshot, job) if snapshot.answers else None
    return with_answer(job.status, job_answer(snapshot, job, cluster) if cluster else None)


def job_questions(snapshot: Snapshot, job: RayJob) -> list[Question]:
    state, cluster = job.status.job_deployment_status, named_cluster(snapshot, job)
    if cluster is None or job.terminating:
        return []
    early = state == "Initializing" and job.spec.submission_mode == "SidecarMode"
    if state == "Running" or (early and sidecar_ended(sidecar_head(snapshot.objects, cluster))):
        question = job_question(snapshot, job, cluster)
        return [question] if question else []
    return []
