"""A row of the table as a value. Each module in `subjects` has a list of them, named `ROWS`."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable

import attrs

from . import subjects
from .timing import in_turns

SUBJECTS = [module.name for module in pkgutil.iter_modules(subjects.__path__)]


@attrs.frozen
class Row:
    """`samples` gives a cost and its unit for each round. The figure is the least cost over the least unit.

    With `at_least` it is the other way up. Nothing is built or measured until `samples` is called.
    """

    what: str
    samples: Callable[[], Iterable[tuple[float, float]]]
    at_most: float | None = None
    at_least: float | None = None
    in_bytes: bool = False  # otherwise the cost is in seconds
    slow: bool = False  # --quick leaves it out

    def figure(self, cost, unit):
        return unit / cost if self.at_least else cost / unit

    def misses(self, figure):
        return figure < self.at_least if self.at_least else bool(self.at_most) and figure > self.at_most


def tenfold(what, job_of_size, size, rounds=3):
    """Ten times the size may cost twelve times as much."""
    return Row(
        f"Ten times the {what}",
        lambda: in_turns(job_of_size(10 * size), job_of_size(size), rounds=rounds),
        at_most=12,
    )


def rows_of(subject):
    return importlib.import_module(f"{subjects.__name__}.{subject}").ROWS
