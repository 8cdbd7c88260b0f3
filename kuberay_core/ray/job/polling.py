"""What a RayJob needs to ask Ray."""

from ...model import Answer, Job, JobInfo, JobStatus, NoReply, Question, RayCluster, RayJob, Snapshot
from ...model._evolve import evolve
from ...model.ray import keys
from ...model.ray.cluster import ClusterState
from ...model.ray.job import RayJobTimes
from ...model.ray.job_words import Mode, State
from ..cluster.head import submitter_started
from ..dashboard import dashboard_address, job_url
from ..features.auth import token_secret
from .attempt import id_may_be_taken, named_cluster
from .outcome import End
from .submitter import sidecar_head, sidecar_may_submit


def address_of(snapshot: Snapshot, job: RayJob, cluster: RayCluster | None) -> str:
    return job.status.dashboard_url or (dashboard_address(snapshot, cluster) if cluster else "")


def job_question(snapshot: Snapshot, job: RayJob, cluster: RayCluster) -> Question | None:
    """None if the job has no address."""
    url = job_url(address_of(snapshot, job, cluster), job.status.job_id)
    secret = token_secret(snapshot.objects, cluster)
    return Question(root=job.ref, topic="job", url=url, token_secret=secret) if url else None


def job_answer(snapshot: Snapshot, job: RayJob, cluster: RayCluster) -> Answer | None:
    """None if Ray was not asked."""
    question = job_question(snapshot, job, cluster)
    return snapshot.answers.get(question) if question else NoReply("the job has no address")


def with_answer(status: JobStatus, answer: Answer | None) -> JobStatus:
    if not isinstance(answer, JobInfo):
        return status
    known = status.ray_job_info
    return evolve(
        status,
        job_status=str(answer.status),
        message=answer.message,
        reason="",
        job_status_check_failure_start_time=None,
        ray_job_info=RayJobTimes(
            start_time=answer.start_time or known.start_time, end_time=answer.end_time or known.end_time
        ),
    )


def must_check_id(snapshot: Snapshot, job: RayJob) -> bool:
    """An ID that the job's own submitter may have used is its own."""
    return id_may_be_taken(job) and not snapshot.objects.owned(Job, job)


def wants_answer(snapshot: Snapshot, job: RayJob, cluster: RayCluster) -> bool:
    match job.status.job_deployment_status:
        case State.RUNNING:
            return True
        case State.INITIALIZING if job.spec.submission_mode == Mode.SIDECAR:
            head = sidecar_head(snapshot.objects, cluster)
            return head is not None and submitter_started(head)
        case State.INITIALIZING:
            return cluster.status.state == ClusterState.READY and must_check_id(snapshot, job)
        case State.FAILED:
            stopping = job.meta.annotations.get(keys.JOB_END) == End.STOPPING
            return stopping and sidecar_may_submit(snapshot.objects, job, cluster)
    return False


def job_questions(snapshot: Snapshot, job: RayJob) -> list[Question]:
    cluster = None if job.terminating else named_cluster(snapshot, job)
    question = cluster and wants_answer(snapshot, job, cluster) and job_question(snapshot, job, cluster)
    return [question] if question else []
