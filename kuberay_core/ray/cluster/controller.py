"""The RayCluster controller as a value."""

from ..._codec.kubernetes import INGRESS, JOB, ROLE, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT
from ..._codec.pods import RAY_PLACE
from ...engine.controller import Controller, Owns, Reads
from ...model import RayCluster
from ...model.ray import keys
from .. import names, roots
from ..kinds import RAY_CLUSTER, RAY_POD, RAY_SECRET
from .planner import plan_cluster
from .workers import workers_to_delete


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
        # Features write these. Every server has them, so they are among the watches that a program waits for.
        *(Owns(kind, ()) for kind in (RAY_SECRET, SERVICE_ACCOUNT, ROLE, ROLE_BINDING, JOB)),
        INGRESS,
    ),
    # Objects with no owner count too, and so does whatever holds a name that the cluster needs.
    reads=(
        Reads(RAY_POD, names.own, label=keys.CLUSTER),
        Reads(RAY_POD, _pod_names),
        Reads(SERVICE, names.own, label=keys.CLUSTER),
        Reads(SERVICE, names.own, label=keys.HEADLESS_FOR),
        Reads(SERVICE, _services),
    ),
    runs_features=True,
    releases=(keys.IDLE_FINALIZER,),  # the autoscaler adds it before it deletes an idle cluster
    places=RAY_PLACE,
    declines=roots.declines,
    secrets=roots.secrets,
)
