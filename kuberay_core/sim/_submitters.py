"""The containers that hand a RayJob to Ray and follow it: a Job's, or a sidecar in the head.

A Job is simulated without its pods. A submitter that loses the job it follows fails, and is not retried.
"""

from ..model._frozen import timestamp
from ..model.ray import keys
from . import _kubelet, _ray
from ._state import Task
from ._turn import Turn
from .events import FailSubmitter
from .trees import Tree, container_state, dig, label, terminating


def _variable(pod_spec: Tree, name: str) -> str:
    entries = (entry for container in pod_spec.get("containers", ()) for entry in container.get("env", ()))
    return next((entry.get("value", "") for entry in entries if entry.get("name") == name), "")


def job_id(pod_spec: Tree) -> str:
    return _variable(pod_spec, "RAY_JOB_SUBMISSION_ID")


def nudge(turn: Turn) -> None:
    """Something has changed that a submitter may care about."""
    if turn.objects.has("RayJob"):
        turn.later("follow jobs")


def start_job(turn: Turn, task: Task) -> None:
    if job := turn.get(task.target, task.uid):
        turn.patch("kubernetes", job, {"status": {"active": 1}})
        follow(turn, task)


def follow(turn: Turn, _: Task) -> None:
    for job in turn.objects.of_kind("Job"):
        if dig(job, "status", "active") and not terminating(job):
            _follow_job(turn, job)
    for cluster in turn.objects.of_kind("RayCluster"):
        for head in turn.objects.heads(cluster["metadata"]["namespace"], cluster["metadata"]["name"]):
            if "running" in container_state(head, keys.SUBMITTER) and not _kubelet.on_lost_node(turn, head):
                _follow_sidecar(turn, head)


def _doomed(turn: Turn) -> bool:
    if fault := turn.trouble(FailSubmitter):
        turn.spend(fault)
    return fault is not None


def _status(turn: Turn, head: Tree | None, submission: str) -> str:
    """Ray's status for the job, or empty if it is unknown or Ray is down."""
    run = _ray.memory_of(turn, head).jobs.get(submission) if head and _kubelet.runs_ray(turn, head) else None
    return run.status if run else ""


def _follow_job(turn: Turn, job: Tree) -> None:
    pod_spec = dig(job, "spec", "template", "spec", default={})
    head = _ray.head_at(turn, _variable(pod_spec, "RAY_DASHBOARD_ADDRESS").partition(":")[0])
    status = _status(turn, head, job_id(pod_spec))
    if label(job, keys.NODE_TYPE) == "redis-cleanup" or status not in ("", "RUNNING"):
        _conclude(turn, job, "Complete")  # `ray job logs --follow` exits 0 however the job ended
    elif _doomed(turn) or (job["status"].get("ready") and not status):
        _conclude(turn, job, "Failed")
    elif head:
        if not status:
            _ray.submit(turn, head, job_id(pod_spec))
        turn.patch("kubernetes", job, {"status": {"ready": 1}})


def _conclude(turn: Turn, job: Tree, verdict: str) -> None:
    reason = "BackoffLimitExceeded" if verdict == "Failed" else "CompletionsReached"
    ended = {"type": verdict, "status": "True", "reason": reason, "lastTransitionTime": timestamp(turn.now)}
    note = f"Job {job['metadata']['name']} is {verdict}"
    turn.patch("kubernetes", job, {"status": {"active": None, "ready": None, "conditions": [ended]}}, note)


def _follow_sidecar(turn: Turn, head: Tree) -> None:
    status = _status(turn, head, job_id(head["spec"]))
    submitted = dig(container_state(head, keys.SUBMITTER), "running", "startedAt")
    if status not in ("", "RUNNING"):
        _kubelet.report(turn, head, {keys.SUBMITTER: _kubelet.exited(turn, int(status == "FAILED"))})
    elif _doomed(turn) or (submitted and not status):
        _kubelet.report(turn, head, {keys.SUBMITTER: _kubelet.exited(turn, 1)})
    elif not status and _kubelet.runs_ray(turn, head):
        _ray.submit(turn, head, job_id(head["spec"]))
        _kubelet.report(turn, head, {keys.SUBMITTER: {"running": {"startedAt": timestamp(turn.now)}}})
