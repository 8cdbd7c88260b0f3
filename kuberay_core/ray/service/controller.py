"""The RayService controller as a value."""

from ..._codec.kubernetes import ENDPOINT_SLICE, SERVICE
from ...engine.controller import Controller, Reads
from ...model import RayService
from ...model.ray import keys
from .. import dashboard, roots
from ..kinds import RAY_CLUSTER, RAY_POD, RAY_SECRET, RAY_SERVICE
from .planner import plan_service
from .serve import service_questions
from .sides import stable_names


def _clusters(service: RayService) -> list[str]:
    sides = service.status.active_service_status, service.status.pending_service_status
    return [side.ray_cluster_name for side in sides]


def _head_services(service: RayService) -> list[str]:
    return [f"{name}-head-svc" for name in _clusters(service) if name]


def _named_secret(service: RayService) -> list[str]:
    auth = service.spec.ray_cluster_config.auth_options
    return [auth.secret_name] if auth else []


SERVICES = Controller(
    RAY_SERVICE,
    plan_service,
    owns=(RAY_CLUSTER, SERVICE),
    reads=(
        Reads(RAY_CLUSTER, _clusters),
        *(Reads(kind, _clusters, label=keys.CLUSTER) for kind in (RAY_POD, SERVICE, RAY_SECRET)),
        Reads(SERVICE, stable_names),
        Reads(SERVICE, _head_services),
        Reads(RAY_SECRET, _named_secret),
        Reads(ENDPOINT_SLICE, stable_names, label=keys.SLICE_OF),
    ),
    patches=(RAY_POD,),
    finalizer="ray.io/rayservice-finalizer",
    remote=dashboard.remote(service_questions),
    declines=roots.declines,
    secrets=roots.secrets,
)
