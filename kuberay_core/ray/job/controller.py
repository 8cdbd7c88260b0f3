"""The RayJob controller as a value."""

from ..._codec.kubernetes import JOB, SERVICE
from ...engine.controller import Controller, Owns, Reads
from ...model import RayJob
from ...model.ray import keys
from .. import dashboard, names, roots
from ..kinds import RAY_CLUSTER, RAY_JOB, RAY_POD, RAY_SECRET
from .planner import plan_job
from .polling import job_questions


def _cluster(job: RayJob) -> list[str]:
    return [job.status.ray_cluster_name]


def _services(job: RayJob) -> list[str]:
    return [names.stable_head_service(job)]


JOBS = Controller(
    RAY_JOB,
    plan_job,
    owns=(RAY_CLUSTER, Owns(JOB, ["create", "delete"]), SERVICE),
    deletes_roots=True,
    reads=(
        Reads(RAY_CLUSTER, _cluster),
        *(Reads(kind, _cluster, label=keys.CLUSTER) for kind in (RAY_POD, SERVICE, RAY_SECRET)),
        Reads(JOB, names.own),
        Reads(SERVICE, _services),
    ),
    finalizer="ray.io/rayjob-finalizer",
    remote=dashboard.remote(job_questions),
    declines=roots.declines,
    secrets=roots.secrets,
)
