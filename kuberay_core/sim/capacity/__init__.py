"""The actors that decide where and when pods may run."""

from .._kernel.actor import Gang
from .gangs import BATCH_SCHEDULERS
from .kueue import KUEUE
from .limit import MAX_PODS, POD_LIMIT
from .pools import POOLS
from .scheduler import SCHEDULER

__all__ = ["ACTORS", "BATCH_SCHEDULERS", "KUEUE", "MAX_PODS", "POD_LIMIT", "POOLS", "SCHEDULER", "Gang"]

ACTORS = (SCHEDULER, BATCH_SCHEDULERS, POOLS, KUEUE, POD_LIMIT)
