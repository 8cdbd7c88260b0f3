"""Ray: the dashboard's API, jobs and Serve. A head keeps them in memory, so they go when it does."""

from datetime import timedelta
from typing import Any
from urllib.parse import unquote, urlsplit

import attrs

from ..model import FrozenMap, Ref
from ..model.ray import keys
from ..wire import Reply
from ._kubelet import runs_ray
from ._state import Attempt, Effect, Head, RayRun, Task
from ._turn import Turn
from .events import FailSubmitter, StallPods
from .trees import Tree, dig, freeze, label, ref_of, uid_of

_NEW = Head()
_FAIR_CHANCE = timedelta(seconds=5)


def memory_of(turn: Turn, head: Tree) -> Head:
    return turn.heads.get(uid_of(head), _NEW)


def _change(turn: Turn, head: Tree, **changes: Any) -> None:
    turn.heads = turn.heads.insert(uid_of(head), attrs.evolve(memory_of(turn, head), **changes))
    if "jobs" in changes:
        turn.later("follow jobs")


def head_at(turn: Turn, host: str) -> Tree | None:
    """The running head behind a Service's DNS name, or at a pod's address."""
    name, namespace, *_ = *host.split("."), ""
    if service := turn.get(Ref("Service", namespace, name)):
        heads = turn.objects.heads(namespace, dig(service, "spec", "selector", keys.CLUSTER, default=""))
    else:
        clusters = map(ref_of, turn.objects.of_kind("RayCluster"))
        heads = [h for c in clusters for h in turn.objects.heads(*c[1:]) if h["status"].get("podIP") == host]
    return next((head for head in heads if runs_ray(turn, head)), None)


def answer(turn: Turn, method: str, url: str, body: Any) -> Reply:
    parts = urlsplit(url)
    head = head_at(turn, parts.hostname or "")
    if head is None:
        return None
    known = memory_of(turn, head)
    match method, *map(unquote, parts.path.strip("/").split("/")):
        case "GET", "-", "healthz":
            return (200, "success") if known.serve_status else None
        case "GET", "api", "serve", "applications":
            apps = dig(known.serve_config, "applications", default=())
            names = [dig(app, "name", default="default") for app in apps] if isinstance(apps, tuple) else []
            return 200, {"applications": {name: {"status": known.serve_status} for name in names}}
        case "PUT", "api", "serve", "applications":
            _deploy(turn, head, freeze(body))
            return 200, ""
        case "POST", "api", "jobs":
            job_id = dig(body, "submission_id", default="")
            if job_id in known.jobs:
                return 500, "Please use a different submission_id."
            submit(turn, head, job_id)
            return 200, {"job_id": job_id, "submission_id": job_id}
        case "POST", "api", "jobs", job_id, "stop" if job_id in known.jobs:
            return 200, {"stopped": end_job(turn, head, job_id, "STOPPED")}
        case "GET", "api", "jobs", job_id if run := known.jobs.get(job_id):
            start, end = (moment and int(moment.timestamp() * 1000) for moment in (run.started, run.ended))
            return 200, {"status": run.status, "start_time": start, "end_time": end}
        case _, "api", "jobs", job_id, *_:
            return 404, f"Job {job_id} does not exist"
    return 404, "404: Not Found"


def _deploy(turn: Turn, head: Tree, config: Tree) -> None:
    if config != memory_of(turn, head).serve_config:
        _change(turn, head, serve_config=config, serve_status="DEPLOYING")
        turn.cancel("start serve", ref_of(head), uid_of(head))
        delay = turn.jittered(turn.environment.serve_start, turn.serial)
        turn.later("start serve", ref_of(head), uid_of(head), delay)


def start_serve(turn: Turn, task: Task) -> None:
    if (head := turn.get(task.target, task.uid)) and memory_of(turn, head).serve_status:
        _change(turn, head, serve_status="RUNNING")
        turn.note("ray", f"Serve is running on cluster {label(head, keys.CLUSTER)}", task.target)


def _ray_job(turn: Turn, head: Tree, job_id: str) -> Tree | None:
    """The RayJob whose current attempt this is."""
    here = head["metadata"]["namespace"], label(head, keys.CLUSTER), job_id
    for job in turn.objects.of_kind("RayJob"):
        if (
            job["metadata"]["namespace"],
            dig(job, "status", "rayClusterName"),
            dig(job, "status", "jobId"),
        ) == here:
            return job
    return None


def submit(turn: Turn, head: Tree, job_id: str) -> None:
    _change(turn, head, jobs=FrozenMap({**memory_of(turn, head).jobs, job_id: RayRun("RUNNING", turn.now)}))
    delay = turn.jittered(turn.environment.job_run, job_id)
    turn.cancel("end job", ref_of(head), job_id)
    turn.later("end job", ref_of(head), job_id, delay)
    if job := _ray_job(turn, head, job_id):
        earlier = turn.attempts.get(uid_of(job), Attempt())
        turn.attempts = turn.attempts.insert(
            uid_of(job), Attempt(earlier.runs + 1, knowable=earlier.knowable)
        )
        if _undisturbed(turn):
            turn.later("notice run", ref_of(head), job_id, _FAIR_CHANCE + 2 * turn.environment.cache_lag)
    note = f"starts the entrypoint of job {job_id}"
    turn.effects.append(Effect(turn.now, "ray", "run", ref_of(job or head), job, job, note=note))


def _undisturbed(turn: Turn) -> bool:
    """Whether the controller can see and write. Faults of pods do not get in its way."""
    return all(isinstance(event, StallPods | FailSubmitter) for event, _ in turn.troubles)


def notice_run(turn: Turn, task: Task) -> None:
    if (head := turn.get(task.target)) and task.uid in memory_of(turn, head).jobs and _undisturbed(turn):
        make_knowable(turn, head, task.uid)


def make_knowable(turn: Turn, head: Tree, job_id: str) -> None:
    if (job := _ray_job(turn, head, job_id)) and (attempt := turn.attempts.get(uid_of(job))) and attempt.runs:
        turn.attempts = turn.attempts.insert(uid_of(job), attrs.evolve(attempt, knowable=True))


def end_job(turn: Turn, head: Tree, job_id: str, status: str) -> bool:
    """Returns whether the job was running."""
    jobs = memory_of(turn, head).jobs
    if job_id not in jobs or jobs[job_id].ended:
        return False
    _change(turn, head, jobs=FrozenMap({**jobs, job_id: RayRun(status, jobs[job_id].started, turn.now)}))
    turn.cancel("end job", ref_of(head), job_id)
    if job := _ray_job(turn, head, job_id):
        attempt = turn.attempts.get(uid_of(job), Attempt())
        turn.attempts = turn.attempts.insert(uid_of(job), attrs.evolve(attempt, outcome=status))
    turn.note("ray", f"job {job_id} is {status}", ref_of(head))
    return True


def finish_job(turn: Turn, task: Task) -> None:
    if head := turn.get(task.target):  # even on a lost node, which is silent but may come back
        end_job(turn, head, task.uid, "SUCCEEDED")


def running_heads(turn: Turn) -> list[Tree]:
    clusters = map(ref_of, turn.objects.of_kind("RayCluster"))
    return [head for ref in clusters for head in turn.objects.heads(*ref[1:]) if runs_ray(turn, head)]
