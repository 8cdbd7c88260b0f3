"""A `map` over every core, for work that need not pickle."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

_MOST_PROCESSES = 8
_work: list[Callable[[], Any]] = []  # the children inherit it


def _do(position: int) -> tuple[bool, Any]:
    try:
        return True, _work[position]()
    except Exception:  # the parent does it again, and so gets the error with its traceback
        return False, None


def forked_map(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """In order. Only on Linux is a fork safe, so elsewhere it is `map`."""
    count = min(len(os.sched_getaffinity(0)), len(items), _MOST_PROCESSES) if sys.platform == "linux" else 1
    if count < 2:
        yield from map(function, items)
        return
    _work[:] = [partial(function, item) for item in items]
    deaf = signal.SIGINT, signal.SIG_IGN  # the parent ends them
    with multiprocessing.get_context("fork").Pool(count, signal.signal, deaf) as pool:
        for item, (done, result) in zip(items, pool.imap(_do, range(len(items))), strict=True):
            yield result if done else function(item)
