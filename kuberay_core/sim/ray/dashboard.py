"""The HTTP API of a head: its dashboard, and Serve's proxy."""

from typing import Any
from urllib.parse import unquote, urlsplit

from ...model import Ref
from ...model.ray import keys
from ...wire import Reply, Request
from .._kernel.actor import Actor
from .._kernel.context import Context
from ..kubernetes import kubelet
from ..stored import Tree, dig, freeze
from . import lookups
from .runtime import deploy, memory_of, memory_topic, stop, submit


def head_at(sim: Context, host: str) -> Tree | None:
    """The running head behind a Service's DNS name, or at a pod's address."""
    name, namespace, *_ = *host.split("."), ""
    if service := sim.objects.get(Ref("Service", namespace, name)):
        found = lookups.heads(
            sim.objects, namespace, dig(service, "spec", "selector", keys.CLUSTER, default="")
        )
    else:
        found = lookups.heads_at(sim.objects, host)
    return next((head for head in found if kubelet.is_running(sim, head)), None)


def _answer(sim: Context, request: Request) -> Reply:
    parts, body = urlsplit(request.url), request.body
    head = head_at(sim, parts.hostname or "")
    if head is None:
        return None
    known, (name, namespace, *_) = memory_of(sim, head), f"{parts.hostname}.".split(".")
    sim.topics += (memory_topic(head), Ref("Service", namespace, name))
    match request.method, *map(unquote, parts.path.strip("/").split("/")):
        case "GET", "-", "healthz":
            return (200, "success") if known.serve_status else None
        case "GET", "api", "serve", "applications":
            apps = dig(known.serve_config, "applications", default=())
            running = {
                str(dig(app, "name", default="default")): {
                    "status": known.serve_status.value,
                    "deployed_app_config": app,
                }
                for app in (apps if isinstance(apps, tuple) else ())
            }
            return 200, {
                "applications": running,
                "target_capacity": dig(known.serve_config, "target_capacity"),
            }
        case "PUT", "api", "serve", "applications":
            deploy(sim, head, freeze(body))
            return 200, ""
        case "POST", "api", "jobs":
            return _take_job(sim, head, body)
        case "POST", "api", "jobs", job_id, "stop" if job_id in known.jobs:
            return 200, {"stopped": stop(sim, head, job_id)}
        case "GET", "api", "jobs", job_id if run := known.jobs.get(job_id):
            start, end = (moment and int(moment.timestamp() * 1000) for moment in (run.started, run.ended))
            return 200, {"status": run.status.value, "start_time": start, "end_time": end}
        case _, "api", "jobs", job_id, *_:
            return (
                (501, "This is not simulated")
                if job_id in known.jobs
                else (404, f"Job {job_id} does not exist")
            )
    return 404, "404: Not Found"


def _take_job(sim: Context, head: Tree, body: Any) -> Reply:
    job_id = dig(body, "submission_id") or f"raysubmit_{sim.digest((sim.now, memory_of(sim, head)))[:16]}"
    if not (isinstance(job_id, str) and isinstance(dig(body, "entrypoint"), str)):
        return 400, "entrypoint and submission_id must be strings"
    if job_id in memory_of(sim, head).jobs:
        return 500, "Please use a different submission_id."
    submit(sim, head, job_id)
    return 200, {"job_id": job_id, "submission_id": job_id}


DASHBOARD: Actor[None] = Actor("Ray's dashboard", answers=_answer)
