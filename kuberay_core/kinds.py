"""The kinds that the library declares, for a controller of your own to own or read."""

from ._codec.kubernetes import (
    ENDPOINT_SLICE,
    ROUTE,
    NETWORK_POLICY,
    ISSUER,
    CLAIM,
    CERTIFICATE,
    INGRESS,
    JOB,
    POD,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
)
from .ray.kinds import RAY_CLUSTER, RAY_CRON_JOB, RAY_JOB, RAY_SERVICE

__all__ = [
    "ENDPOINT_SLICE",
    "INGRESS",
    "JOB",
    "ROUTE",
    "NETWORK_POLICY",
    "ISSUER",
    "CLAIM",
    "CERTIFICATE",
    "POD",
    "RAY_CLUSTER",
    "RAY_CRON_JOB",
    "RAY_JOB",
    "RAY_SERVICE",
    "ROLE",
    "ROLE_BINDING",
    "SECRET",
    "SERVICE",
    "SERVICE_ACCOUNT",
]
