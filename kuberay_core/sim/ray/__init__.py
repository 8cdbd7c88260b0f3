"""The actors that play Ray, and what an invariant can know of them."""

from .autoscaler import AUTOSCALER
from .certificates import CERT_MANAGER
from .claims import CLAIMS
from .dashboard import DASHBOARD
from .endpoints import ENDPOINTS, deselected_at, served_cluster
from .gateway import GATEWAYS
from .lookups import cluster_spec, heads, pod_sets_of, pods
from .runtime import HEADS, Attempt, Head, attempt_of, memory_of
from .scaling import SCALING
from .submitters import SUBMITTERS
from .user import RAY_USER
from .workload import WORKLOAD

__all__ = [
    "ACTORS",
    "AUTOSCALER",
    "CERT_MANAGER",
    "CLAIMS",
    "DASHBOARD",
    "ENDPOINTS",
    "GATEWAYS",
    "HEADS",
    "RAY_USER",
    "SCALING",
    "SUBMITTERS",
    "WORKLOAD",
    "Attempt",
    "Head",
    "attempt_of",
    "cluster_spec",
    "deselected_at",
    "heads",
    "memory_of",
    "pod_sets_of",
    "pods",
    "served_cluster",
]

ACTORS = (
    RAY_USER,
    HEADS,
    DASHBOARD,
    SUBMITTERS,
    ENDPOINTS,
    AUTOSCALER,
    SCALING,
    WORKLOAD,
    CERT_MANAGER,
    CLAIMS,
    GATEWAYS,
)
