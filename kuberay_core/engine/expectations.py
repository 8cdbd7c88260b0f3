"""When a write that the cache has not shown stops holding a planner back.

The cache lags, so after a write the snapshot may still show the world before it. Acting on that
would repeat the write. Each rule here ends the wait as early as is safe, and none waits on a pod
that may never go.
"""

from datetime import datetime, timedelta

from ..model import Expectation, Pod
from ..model._meta import Resource

TIMEOUT = timedelta(seconds=30)


def is_met(expectation: Expectation, seen: Pod | Resource | None) -> bool:
    if expectation.verb == "create":
        return seen is not None
    if seen is None or seen.uid != expectation.uid:
        return True
    if expectation.verb == "update":
        return seen.resource_version not in expectation.stale_versions
    # A pod is given time to go, so that its replacement can take over its replica index.
    return seen.terminating and not isinstance(seen, Pod)


def expiry(expectation: Expectation, seen: Pod | Resource | None) -> datetime | None:
    """When to stop waiting. None means that the cache is certain to show the write in the end."""
    deletion_began = expectation.verb == "delete" and seen is not None and seen.terminating
    # What was created can vanish before the cache shows it, and a write with no reply may not have happened.
    if deletion_began or expectation.verb == "create" or not expectation.confirmed:
        return expectation.since + TIMEOUT
    return None
