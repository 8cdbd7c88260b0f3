"""Sparing Python's collector the objects that last as long as the command does."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting() -> Iterator[None]:
    """For modules and parsed files. Searching them for cycles, now or at exit, would only take time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(50_000)  # values have no cycles, so a search for some finds little
        gc.enable()
