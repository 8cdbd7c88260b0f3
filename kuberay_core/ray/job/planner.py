"""The RayJob state machine. A pass makes at most one transition.

The invariant: an attempt runs its entrypoint at most once. Names are stored a pass before they are
used, so a repeated pass repeats nothing; and nothing is decided on a status that the planner has
itself replaced, however long the cache takes to show the new one.
"""

from functools import partial

from attrs import evolve

from ...engine.draft import Draft
from ...engine.names import generated
from ...model import CallRay, Job, JobStatus, RayCluster, RayJob
from ...model.ray import keys
from .. import names
from ..cluster.head import submitter_started
from ..dashboard import dashboard_address
from ..kinds import RAY_CLUSTER
from . import outcome, submitter
from .cleanup import plan_cleanup
from .cluster_manifest import job_cluster
from .deadlines import interrupted
from .polling import jobs_url, named_cluster
from .running import plan_running, plan_verdict
from .validation import job_problem

_AT_REST = ("Complete", "Failed", "Suspended", "ValidationFailed")


def plan_job(draft: Draft[RayJob]) -> None:
    job, status, state = draft.root, draft.root.status, draft.root.status.job_deployment_status
    if draft.ref in draft.unmet:
        return
    if job.terminating:
        _deleted(draft)
        return
    if invalid := job_problem(job):
        draft.report_problem(invalid[1], invalid[0])
        if not state:  # later on, the state is worth more than the complaint, and the spec can be mended
            rejected = evolve(status, reason="ValidationFailed", message=str(invalid[1]))
            outcome.enter(draft, rejected, "ValidationFailed", str(invalid[1]))
        return

    own = draft.objects.owned(RayCluster, job)
    for stray in own:
        if stray.name != status.ray_cluster_name:
            draft.delete(stray, "it belongs to an earlier attempt")
    match state:
        case "":
            _new(draft)
        case "Initializing":
            _initializing(draft)
        case "Waiting":
            _waiting(draft)
        case "Running":
            plan_running(draft)
        case "Suspending" | "Retrying":
            _winding_down(draft, own)
        case "Suspended":
            if not job.spec.suspend:
                outcome.enter(draft, evolve(status, job_status=""), "", "spec.suspend is false")
        case "Complete" | "Failed":
            plan_cleanup(
                draft, next((cluster for cluster in own if cluster.name == status.ray_cluster_name), None)
            )
        case _:
            draft.report(
                "info", "FinalState", f"nothing follows state {state}; delete the RayJob and create it again"
            )
            return
    if state not in _AT_REST:
        draft.poll(draft.settings.job_poll, "poll the job")


def _deleted(draft: Draft[RayJob]) -> None:
    status = draft.root.status
    if (
        draft.has_finalizer
        and status.job_id
        and status.dashboard_url
        and status.job_status not in outcome.TERMINAL
    ):
        cluster = named_cluster(draft.snapshot, draft.root)
        draft.do(
            CallRay(
                root=draft.ref,
                operation="stop-job",
                url=jobs_url(status.dashboard_url, status.job_id) + "/stop",
                token_secret=names.token_secret(cluster) if cluster else "",
                reason="the RayJob is being deleted",
                step="stop the job",
            )
        )
    draft.release_finalizer("the RayJob is being deleted")


def _new(draft: Draft[RayJob]) -> None:
    job, status = draft.root, draft.root.status
    guard = draft.hold_finalizer("so that the job is stopped when the RayJob is deleted")

    def new_name(what: str) -> str:
        return generated(f"{job.name}-", f"{job.uid}/{what}/{status.failed}/{draft.now}")

    job_id = "" if job.spec.submission_mode == "InteractiveMode" else job.spec.job_id or new_name("job")
    cluster = status.ray_cluster_name or job.spec.cluster_selector.get(keys.CLUSTER) or new_name("cluster")
    status = evolve(
        status,
        job_id=status.job_id or job_id,
        ray_cluster_name=cluster,
        start_time=outcome.whole_second(draft),
    )
    outcome.enter(draft, status, "Initializing", f"the job will run on cluster {cluster}", guard)


def _initializing(draft: Draft[RayJob]) -> None:
    job, mode = draft.root, draft.root.spec.submission_mode
    if interrupted(draft, running=False):
        return
    cluster = named_cluster(draft.snapshot, job)
    if cluster is None:
        if mode != "SidecarMode" or _sidecar_never_ran(draft):
            _provide_cluster(draft)
        return
    status = evolve(job.status, ray_cluster_status=cluster.status)
    if mode == "SidecarMode":
        # The sidecar waits only for the dashboard. Once it has ended, its pod can never be ready again.
        head = submitter.sidecar_head(draft.objects, cluster)
        if ended := submitter.sidecar_ended(head):
            plan_verdict(draft, cluster, ended)
            return
        if submitter.head_was_lost(cluster, head):
            outcome.fail(
                draft, status, "AppFailed", f"cluster {cluster.name} has lost the head that ran the job"
            )
            return
    address = status.dashboard_url or (
        cluster.status.state == "ready" and dashboard_address(draft.snapshot, cluster)
    )
    if not address:
        why = (
            "has no head Service with a port named dashboard"
            if cluster.status.state == "ready"
            else "is not ready"
        )
        draft.wait(cluster.ref, "readiness", f"it {why}", since=status.start_time)
        outcome.keep(draft, status, f"cluster {cluster.name} {why}")
        return
    status = evolve(status, dashboard_url=address)
    needs = submitter.ensure_job(draft, evolve(job, status=status), cluster) if mode == "K8sJobMode" else ()
    if needs is not None:
        state = "Waiting" if mode == "InteractiveMode" else "Running"
        outcome.enter(draft, status, state, f"cluster {cluster.name} is ready", needs)


def _sidecar_never_ran(draft: Draft[RayJob]) -> bool:
    """A second cluster for one attempt could run the entrypoint again. If so, fail or wait instead."""
    status, name = draft.root.status, draft.root.status.ray_cluster_name
    heads = [pod for pod in draft.objects.pods(draft.namespace, name) if pod.node_type == "head"]
    if status.ray_cluster_status.head.pod_ip or any(map(submitter_started, heads)):
        outcome.fail(draft, status, "AppFailed", f"cluster {name} has been deleted")
        return False
    starting = sorted(pod.ref for pod in heads if pod.owner_uid and not pod.terminating)
    for ref in starting:
        draft.wait(ref, "delete", "its cluster has been deleted, but its sidecar could still start")
    return not starting


def _provide_cluster(draft: Draft[RayJob]) -> None:
    job, name = draft.root, draft.root.status.ray_cluster_name
    if job.spec.cluster_selector or job.spec.ray_cluster_spec is None:
        draft.report("warning", "RayClusterNotFound", f"the selected cluster {name} does not exist")
    else:
        build = partial(job_cluster, job, job.spec.ray_cluster_spec, draft.settings)
        draft.keep(RAY_CLUSTER, name, build, "the job needs a cluster of its own")


def _waiting(draft: Draft[RayJob]) -> None:
    job = draft.root
    if interrupted(draft, running=False):
        return
    if job.spec.job_id:
        outcome.enter(draft, evolve(job.status, job_id=job.spec.job_id), "Running", "spec.jobId has been set")
    else:
        draft.wait(
            draft.ref, "update", "someone has to submit a job and set spec.jobId", since=job.status.start_time
        )


def _winding_down(draft: Draft[RayJob], own: list[RayCluster]) -> None:
    status = draft.root.status
    state = status.job_deployment_status
    remaining = [*own, *draft.objects.owned(Job, draft.root)]
    for obj in remaining:
        if obj.kind == "Job" or obj.name == status.ray_cluster_name:  # strays are deleted in every state
            draft.delete(obj, f"the job is {state}", noun=submitter.NOUN if obj.kind == "Job" else "")
        if obj.terminating:
            draft.wait(
                obj.ref, "delete", "the attempt is over once it has gone", since=obj.meta.deletion_timestamp
            )
    if not remaining and not draft.expects_any("create"):
        cleared = JobStatus(start_time=status.start_time, succeeded=status.succeeded, failed=status.failed)
        outcome.enter(
            draft, cleared, "Suspended" if state == "Suspending" else "", "the attempt's objects are gone"
        )
