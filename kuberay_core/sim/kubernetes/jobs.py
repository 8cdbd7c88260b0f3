"""The Job controller. A Job is simulated without its pods: it starts, and after `job_run` it is complete."""

from ...model._frozen import timestamp
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.shapes import CONDITIONS, POD_TEMPLATE
from .._kernel.values import Effect, Task
from ..stored import Tree, name_of, ref_of, terminating, uid_of

WHO = "kubernetes"
_FAILURE = "FailureTarget", "Failed", "BackoffLimitExceeded"
_SUCCESS = "SuccessCriteriaMet", "Complete", "CompletionsReached"


def start(sim: Context, job: Tree) -> Tree:
    started: Tree = sim.patch_status(WHO, ref_of(job), {"active": 1, "startTime": timestamp(sim.now)})[1]
    return started


def conclude(sim: Context, job: Tree, *, failed: bool) -> None:
    """A real server takes a verdict only with the condition that foretells it."""
    omen, verdict, reason = _FAILURE if failed else _SUCCESS
    ended = {"status": "True", "reason": reason, "lastTransitionTime": timestamp(sim.now)}
    status = {
        "active": None,
        "ready": None,
        "completionTime": None if failed else timestamp(sim.now),
        "conditions": [{"type": omen, **ended}, {"type": verdict, **ended}],
    }
    sim.patch_status(WHO, ref_of(job), status, f"Job {name_of(job)} is {verdict}")


def is_new(change: Effect) -> bool:
    return change.before is None and not change.latest.get("status")


def _notice(sim: Context, change: Effect) -> None:
    if is_new(change) and not sim.is_held(change.latest):
        sim.later(StartJob(change.target, uid_of(change.latest)), sim.environment.pod_start)


class StartJob(Task):
    def run(self, sim: Context) -> None:
        if job := sim.objects.get(self.target, self.detail):
            start(sim, job)
            sim.later(
                CompleteJob(self.target, self.detail), sim.jittered(sim.environment.job_run, self.detail)
            )


class CompleteJob(Task):
    def run(self, sim: Context) -> None:
        if (job := sim.objects.get(self.target, self.detail)) and not terminating(job):
            conclude(sim, job, failed=False)


JOB_CONTROLLER: Actor[None] = Actor(
    "job controller",
    wakes_on={"Job": _notice},
    shapes={"Job": {"spec": {"template": POD_TEMPLATE}, "status": {"conditions": CONDITIONS}}},
)
