"""The actors that decide where and when pods may run."""

from .._kernel.actor import Gang
from .kueue import KUEUE
from .limit import MAX_PODS, POD_LIMIT
from .pools import POOLS
from .scheduler import SCHEDULER

__all__ = ["ACTORS", "KUEUE", "MAX_PODS", "POD_LIMIT", "POOLS", "SCHEDULER", "Gang"]

ACTORS = (SCHEDULER, POOLS, KUEUE, POD_LIMIT)
