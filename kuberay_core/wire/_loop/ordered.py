"""A sorted set as a value. A change copies one short run and the list of runs, never all of the items."""

from bisect import bisect_left
from operator import itemgetter
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T", bound=tuple[Any, ...])
Ordered: TypeAlias = tuple[tuple[T, ...], ...]  # no run is empty, so the least item is at [0][0]

_LONGEST_RUN = 128
_last = itemgetter(-1)


def added(runs: Ordered[T], item: T) -> Ordered[T]:
    if not runs:
        return ((item,),)
    number = min(bisect_left(runs, item, key=_last), len(runs) - 1)
    position = bisect_left(run := runs[number], item)
    run = (*run[:position], item, *run[position:])
    half = _LONGEST_RUN // 2
    parts = (run,) if len(run) <= _LONGEST_RUN else (run[:half], run[half:])
    return runs[:number] + parts + runs[number + 1 :]


def removed(runs: Ordered[T], item: T) -> Ordered[T]:
    if len(runs) == 1 == len(runs[0]):
        return ()
    number = bisect_left(runs, item, key=_last)
    position = bisect_left(run := runs[number], item)
    run = run[:position] + run[position + 1 :]
    return runs[:number] + ((run,) if run else ()) + runs[number + 1 :]
