"""What has become of a RayJob's submitter: a Kubernetes Job, or a sidecar in the head pod."""

from datetime import datetime, timedelta

import attrs

from ..._codec.kubernetes import JOB
from ...engine.draft import Draft
from ...model import Job, Pod, RayCluster, RayJob, Ref, Store
from ...model._frozen import Json
from ...model._pod import ContainerState
from ...model.ray import keys
from ...model.ray.job_words import Mode
from ..cluster.census import all_heads
from ..cluster.head import provisioned, submitter_started
from .hooks import Submitter
from .submitter_manifest import submitter_job

NOUN = "RayJobSubmitter"
_RESTARTS = 2
_RESTART_PATIENCE = timedelta(minutes=6)  # the kubelet backs off for at most five


@attrs.frozen(kw_only=True)
class Ended:
    failed: bool
    at: datetime | None
    account: str


def own_job(draft: Draft[RayJob]) -> Job | None:
    found = draft.objects.get(Job, draft.namespace, draft.root.name)
    return found if found and found.owner_uid == draft.root.uid else None


def job_is_missing(draft: Draft[RayJob]) -> bool:
    return own_job(draft) is None and not draft.expects(
        "create", Ref("Job", draft.namespace, draft.root.name)
    )


def ensure_job(draft: Draft[RayJob], job: RayJob, cluster: RayCluster) -> tuple[str, ...] | None:
    """Returns the steps that bring the submitter Job about, or None if its name is not free."""

    def build() -> Json:
        manifest = submitter_job(job, cluster, draft.snapshot)
        template = manifest["spec"]["template"]
        Submitter(snapshot=draft.snapshot, job=job, cluster=cluster, manifest=template).offer()
        return manifest

    kept = draft.keep(JOB, job.name, build, f"submit the job to cluster {cluster.name}", noun=NOUN)
    if kept.found and kept.found.terminating:
        draft.wait(kept.found.ref, "delete", "a new submitter needs its name")
        return None
    return None if kept.taken else kept.steps


def job_ended(draft: Draft[RayJob]) -> Ended | None:
    job = own_job(draft)
    verdicts = (
        [c for c in job.conditions if c.status == "True" and c.type in ("Complete", "Failed")] if job else []
    )
    if job is None or not verdicts:
        return None
    failure = next((condition for condition in verdicts if condition.type == "Failed"), None)
    why = ": ".join(filter(None, (failure.reason, draft.hide_secrets(failure.message)))) if failure else ""
    outcome = f"failed ({why or 'no reason given'})" if failure else "completed"
    return Ended(
        failed=bool(failure),
        at=verdicts[0].last_transition_time,
        account=f"submitter Job {job.name} {outcome}",
    )


def sidecar_ended(head: Pod | None) -> Ended | None:
    """One that the kubelet restarts has ended when it succeeds, or when its last allowed run has failed."""
    if head is None or (state := head.submitter) is None:
        return None
    if not state.retried or head.finished or (state.state == "terminated" and not state.exit_code):
        return _exit_of(head, state) if state.state == "terminated" else None
    failures = state.restarts + (state.state != "running")
    last = state if state.state == "terminated" else state.previous
    if failures <= _RESTARTS or last is None:
        return None
    return attrs.evolve(ended := _exit_of(head, last), account=f"{ended.account}, after {_RESTARTS} restarts")


def sidecar_verdict(draft: Draft[RayJob], head: Pod | None) -> Ended | None:
    """As `sidecar_ended`, with a limit: a kubelet before 1.35 ignores a container's own policy."""
    ended, state = sidecar_ended(head), head and head.submitter
    if not ended and head and state and state.state == "terminated" and state.finished_at:
        consequence = "the submitter counts as failed unless the kubelet has restarted it"
        if draft.due(state.finished_at, _RESTART_PATIENCE, consequence, foreign=True):
            return _exit_of(head, state)
    return ended


def _exit_of(head: Pod, state: ContainerState) -> Ended:
    why = f" ({state.reason})" if state.reason else ""
    account = f"container {state.name} in pod {head.name} exited with code {state.exit_code}{why}"
    return Ended(failed=state.exit_code != 0, at=state.finished_at, account=account)


def sidecar_head(objects: Store, cluster: RayCluster) -> Pod | None:
    """The head whose sidecar counts: the one that the cluster is marked with, else one that started it."""
    heads = all_heads(objects, cluster)
    if marked := cluster.meta.annotations.get(keys.SUBMITTER_POD):
        return next((head for head in heads if head.uid == marked), None)
    return next(filter(submitter_started, heads), heads[0] if heads else None)


def head_was_lost(cluster: RayCluster, head: Pod | None) -> bool:
    """Whether the sidecar can no longer give a result, and no other may run."""
    if head is None:
        return provisioned(cluster) or keys.SUBMITTER_POD in cluster.meta.annotations
    return (head.terminating or head.unhealthy) and submitter_started(head) and not sidecar_ended(head)


def sidecar_may_submit(objects: Store, job: RayJob, cluster: RayCluster) -> bool:
    """A sidecar cannot be deleted, so one that still waits will submit its job even after a failure.

    One that the kubelet restarts also submits a job that Ray has forgotten.
    """
    if job.spec.submission_mode != Mode.SIDECAR or cluster.terminating:
        return False
    head = sidecar_head(objects, cluster)
    ended, retried = sidecar_ended(head), head and head.submitter and head.submitter.retried
    if job.status.job_status and not retried:
        return False
    if ended and ended.failed and head and retried:
        return not (head.terminating or head.unhealthy)  # the kubelet knows of no limit
    return not (ended or head_was_lost(cluster, head))
