"""Sparing Python's collector the objects that last as long as the command does."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def search_less(threshold: int = 50_000) -> None:
    """Never in what exists now, and only after so many new objects: values have no cycles to find."""
    gc.freeze()
    gc.set_threshold(threshold)


@contextmanager
def lasting() -> Iterator[None]:
    """For modules and parsed files. Searching them for cycles, now or at exit, would only take time."""
    gc.disable()
    try:
        yield
    finally:
        search_less()
        gc.enable()
