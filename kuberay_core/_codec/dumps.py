"""When a dump was taken, as far as its objects tell."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from ..model import InputError
from .fields import Fields
from .scalars import LISTS, MAPPINGS, moment

# Only times that were past when they were written: a deadline or a certificate's end is not.
_PAST = {
    *("creationTimestamp", "time", "lastTimestamp", "eventTime", "lastObservedTime", "startedAt"),
    *("finishedAt", "startTime", "endTime", "completionTime", "lastScheduleTime"),
    *("lastTransitionTime", "lastUpdateTime", "lastHeartbeatTime"),
}
_DEEPEST_TIME = 5  # status.containerStatuses[].state.running.startedAt


def last_moment(objects: Iterable[Fields]) -> datetime | None:
    """The last that these objects record, and so the earliest at which they can have been dumped."""
    times = []
    for obj in objects:
        for value in set(_times({key: item for key, item in obj.items() if key != "spec"})):
            with suppress(InputError):
                times.append(moment(value))
        metadata = obj.get("metadata")
        if isinstance(metadata, MAPPINGS) and "deletionTimestamp" in metadata:
            grace = metadata.get("deletionGracePeriodSeconds")
            with suppress(InputError, OverflowError):  # it is when the grace period ends
                end = moment(metadata["deletionTimestamp"])
                times.append(end - timedelta(seconds=grace if isinstance(grace, int) else 0))
    return max(times, default=None)


def _times(value: object, depth: int = _DEEPEST_TIME) -> Iterator[str | datetime]:
    for key, item in value.items() if depth and isinstance(value, MAPPINGS) else ():
        if isinstance(item, str | datetime):
            yield from [item] * (key in _PAST)
        else:
            for each in item if isinstance(item, LISTS) else [item]:
                yield from _times(each, depth - 1)
