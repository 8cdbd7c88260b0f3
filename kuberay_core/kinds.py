"""The kinds that the library declares, for a controller of your own to own or read."""

from ._codec.kubernetes import (
    CERTIFICATE,
    CLAIM,
    ENDPOINT_SLICE,
    INGRESS,
    ISSUER,
    JOB,
    NETWORK_POLICY,
    POD,
    ROLE,
    ROLE_BINDING,
    ROUTE,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
)
from .ray.kinds import RAY_CLUSTER, RAY_CRON_JOB, RAY_JOB, RAY_SERVICE
from .ray.service.gateway import GATEWAY, HTTP_ROUTE

__all__ = [
    "CERTIFICATE",
    "CLAIM",
    "ENDPOINT_SLICE",
    "GATEWAY",
    "HTTP_ROUTE",
    "INGRESS",
    "ISSUER",
    "JOB",
    "NETWORK_POLICY",
    "POD",
    "RAY_CLUSTER",
    "RAY_CRON_JOB",
    "RAY_JOB",
    "RAY_SERVICE",
    "ROLE",
    "ROLE_BINDING",
    "ROUTE",
    "SECRET",
    "SERVICE",
    "SERVICE_ACCOUNT",
]
