"""The cluster, head and Ray job of a RayJob's current attempt."""

from http import HTTPStatus

from ...engine.draft import Draft
from ...model import RayCluster, RayJob, Snapshot, Store
from ...model.ray.job_words import Mode, State
from ..cluster.census import live_heads
from . import submitter

SUBMIT = "submit the job"

# A note for a job whose ID others may take: what this controller knows of its own submissions.
_SUBMISSIONS, _NONE_TAKEN, _ONE_SENT = "submissions", "none taken", "one sent"


def named_cluster(snapshot: Snapshot, job: RayJob) -> RayCluster | None:
    return snapshot.objects.get(RayCluster, job.meta.namespace, job.status.ray_cluster_name)


def head_is_ready(objects: Store, cluster: RayCluster) -> bool:
    return any(head.ready for head in live_heads(objects, cluster))


def id_may_be_taken(job: RayJob) -> bool:
    """Whether it brings its own ID to a cluster on which others run jobs too."""
    spec = job.spec
    own_id = bool(spec.job_id) and spec.job_id == job.status.job_id
    return own_id and bool(spec.cluster_selector) and spec.submission_mode != Mode.INTERACTIVE


def note_free_id(draft: Draft[RayJob]) -> None:
    draft.notes[_SUBMISSIONS] = _NONE_TAKEN


def note_submission(draft: Draft[RayJob]) -> None:
    if _SUBMISSIONS in draft.notes:
        draft.notes[_SUBMISSIONS] = _ONE_SENT


def review_submission(draft: Draft[RayJob]) -> None:
    """Only an outright refusal shows that the last submission started nothing."""
    if draft.notes.get(_SUBMISSIONS) == _ONE_SENT:
        failure = draft.last_failure(SUBMIT)
        code = failure.status_code if failure else 0
        if 400 <= code < 500 or code == HTTPStatus.SERVICE_UNAVAILABLE:
            note_free_id(draft)
        else:
            del draft.notes[_SUBMISSIONS]


def may_have_submitted(draft: Draft[RayJob]) -> bool:
    """If not, a job of this ID in Ray is another's, and is neither followed nor stopped."""
    job, mode = draft.root, draft.root.spec.submission_mode
    if job.status.job_status or mode == Mode.SIDECAR or not submitter.job_is_missing(draft):
        return True
    began = bool(job.status.dashboard_url) and job.status.job_deployment_status != State.INITIALIZING
    return began and draft.notes.get(_SUBMISSIONS) != _NONE_TAKEN
