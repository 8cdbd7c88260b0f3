"""Plans as HTTP requests, and replies as observations and memory. The only effect is your `send`."""

from ..engine.results import remember
from ..model._requests import Reply, Request, Result
from ._loop.lease import Election
from ._loop.loop import Loop
from ._loop.messages import Cancel, Output, Passed, Send
from ._loop.setup import Pacing
from ._pass import Outcome
from ._reconcile import exchanges, reconcile, reconcile_async
from ._replies import read_answer
from ._watching import WATCHES, Watch, apply_event, apply_list, apply_outcome, roots_of, watches

__all__ = [
    "WATCHES",
    "Cancel",
    "Election",
    "Loop",
    "Outcome",
    "Output",
    "Pacing",
    "Passed",
    "Reply",
    "Request",
    "Result",
    "Send",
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
