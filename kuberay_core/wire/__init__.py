"""Plans as HTTP requests, and replies as observations and memory. The only effect is your `send`."""

from ..engine.results import remember
from ..model._requests import Reply, Request, Result
from ._reconcile import Outcome, exchanges, reconcile, reconcile_async
from ._replies import read_answer
from ._watching import WATCHES, Watch, apply_event, apply_list, apply_outcome, roots_of, watches

__all__ = [
    "WATCHES",
    "Outcome",
    "Reply",
    "Request",
    "Result",
    "Watch",
    "apply_event",
    "apply_list",
    "apply_outcome",
    "exchanges",
    "read_answer",
    "reconcile",
    "reconcile_async",
    "remember",
    "roots_of",
    "watches",
]
