"""The actors that play Kubernetes' own parts. They know nothing of Ray."""

from .collector import GARBAGE_COLLECTOR
from .drains import DRAINS
from .jobs import JOB_CONTROLLER
from .kubelet import KUBELET
from .quota import QUOTA_CONTROLLER

__all__ = ["ACTORS", "DRAINS", "GARBAGE_COLLECTOR", "JOB_CONTROLLER", "KUBELET", "QUOTA_CONTROLLER"]

ACTORS = (GARBAGE_COLLECTOR, QUOTA_CONTROLLER, JOB_CONTROLLER, KUBELET, DRAINS)
