"""The actors that decide where and when pods may run."""

from .kueue import KUEUE
from .limit import MAX_PODS, POD_LIMIT
from .scheduler import SCHEDULER

__all__ = ["ACTORS", "KUEUE", "MAX_PODS", "POD_LIMIT", "SCHEDULER"]

ACTORS = (SCHEDULER, KUEUE, POD_LIMIT)
