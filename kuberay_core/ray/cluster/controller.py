"""The RayCluster controller as a value."""

from ..._codec.kubernetes import INGRESS, JOB, ROLE, ROLE_BINDING, SECRET, SERVICE, SERVICE_ACCOUNT
from ..._codec.pods import RAY_PLACE
from ...engine.controller import Controller, Owns, Permission, Reads
from ...model import RayCluster
from ...model.ray import keys
from .. import names, roots
from ..kinds import RAY_CLUSTER, RAY_POD
from .planner import plan_cluster
from .workers import workers_to_delete


def _own_name(cluster: RayCluster) -> list[str]:
    return [cluster.name]


def _short_name(cluster: RayCluster) -> list[str]:
    return [names.short(cluster.name)]


def _accounts(cluster: RayCluster) -> list[str]:
    return [*_short_name(cluster), cluster.spec.head_group_spec.template.spec.service_account_name]


def _services(cluster: RayCluster) -> list[str]:
    return [names.head_service(cluster), f"{cluster.name}-headless", f"{cluster.name}-serve-svc"]


def _pod_names(cluster: RayCluster) -> list[str]:
    """Those that a head may be given, and those that `workersToDelete` names."""
    chosen = cluster.spec.head_group_spec.template.metadata.name
    return [chosen, names.head_pod_stem(cluster.name), *workers_to_delete(cluster)]


CLUSTERS = Controller(
    RAY_CLUSTER,
    plan_cluster,
    owns=(
        RAY_POD,
        SERVICE,
        *(Owns(kind, ["create"]) for kind in (SECRET, SERVICE_ACCOUNT)),
        *(Owns(kind, ["create", "patch"]) for kind in (ROLE, ROLE_BINDING)),
        Owns(JOB, ["create"]),
        INGRESS,
    ),
    # Kubernetes lets an account grant only what it holds, and the autoscaler's Role has these.
    permissions=(
        Permission("", "pods", ["get"]),
        Permission("", "pods/resize", ["patch"]),
        Permission("ray.io", "rayclusters", ["get", "delete"]),
    ),
    # Objects with no owner count too, and so does whatever holds a name that the cluster needs.
    reads=(
        Reads(RAY_POD, _own_name, label=keys.CLUSTER),
        Reads(RAY_POD, _pod_names),
        Reads(JOB, _own_name, label=keys.CLUSTER),
        Reads(SERVICE, _own_name, label=keys.CLUSTER),
        Reads(SERVICE, _own_name, label=keys.HEADLESS_FOR),
        Reads(SERVICE, _services),
        Reads(SERVICE_ACCOUNT, _accounts),
        *(Reads(kind, _short_name) for kind in (SECRET, ROLE, ROLE_BINDING)),
    ),
    finalizer="ray.io/gcs-ft-redis-cleanup-finalizer",
    places=RAY_PLACE,
    declines=roots.declines,
    secrets=roots.secrets,
)
