"""The RayJob state machine. A pass makes at most one transition.

The invariant: an attempt runs its entrypoint at most once. Names are stored a pass before they are
used, so a repeated pass repeats nothing; and nothing is decided on a status that the planner has
itself replaced, however long the cache takes to show the new one.

Only Ray is polled. Whatever else a state waits for is an object that wakes the job, or a deadline.
"""

from attrs import evolve

from ...engine.draft import Draft
from ...model import Problem, RayCluster, RayJob
from ...model.ray.job_words import FINISHED, Cause, State
from ..cluster.idle import report_idle_termination
from . import attempt, outcome
from .cleanup import plan_cleanup
from .running import plan_running
from .starting import plan_initializing, plan_new, plan_waiting
from .stopping import plan_deletion, plan_stop
from .validation import job_problem
from .winding_down import plan_winding_down


def plan_job(draft: Draft[RayJob]) -> None:
    job, status = draft.root, draft.root.status
    attempt.review_submission(draft)
    if draft.ref in draft.unmet:
        return
    if job.meta.deletion_timestamp is not None:
        plan_deletion(draft, job.meta.deletion_timestamp)
        return
    if invalid := job_problem(job, draft.operator):
        _plan_invalid(draft, *invalid)
        return

    if job.spec.ray_cluster_spec and status.job_deployment_status not in FINISHED:
        report_idle_termination(draft, job.spec.ray_cluster_spec, "spec.rayClusterSpec")

    own = None
    for cluster in draft.objects.owned(RayCluster, job):
        if cluster.name == status.ray_cluster_name:
            own = cluster
        else:
            draft.delete(cluster, "it belongs to an earlier attempt")
    match status.job_deployment_status:
        case State.NEW:
            plan_new(draft)
        case State.INITIALIZING:
            plan_initializing(draft)
        case State.WAITING:
            plan_waiting(draft)
        case State.RUNNING:
            plan_running(draft, valid=True)
        case State.SUSPENDING | State.RETRYING:
            plan_winding_down(draft)
        case State.SUSPENDED:
            if not job.spec.suspend:
                outcome.enter(draft, evolve(status, job_status=""), State.NEW, "spec.suspend is false")
        case State.COMPLETE | State.FAILED:
            plan_stop(draft)
            plan_cleanup(draft, own)
        case state:
            draft.report(
                "info", "FinalState", f"nothing follows state {state}; delete the RayJob and create it again"
            )


def _plan_invalid(draft: Draft[RayJob], code: str, problem: Problem) -> None:
    """After the first pass the spec can be mended, so the state is kept and the job's end is not missed."""
    draft.report_problem(problem, code)
    match draft.root.status.job_deployment_status:
        case State.NEW:
            rejected = evolve(draft.root.status, reason=Cause.VALIDATION_FAILED.value, message=str(problem))
            outcome.enter(draft, rejected, State.VALIDATION_FAILED, str(problem))
        case State.RUNNING:
            plan_running(draft, valid=False)
        case State.COMPLETE | State.FAILED:
            plan_stop(draft)
