"""What a loop asks of its driver, and what it tells it."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeAlias

import attrs

from ...model import Action, Problem, Ref
from ...model._requests import Request
from .._pass import Outcome
from .queue import Cause

NEVER = datetime.max.replace(tzinfo=UTC)
Channel: TypeAlias = tuple[str, ...]


class Ticket(NamedTuple):
    """Names one request or pause of a channel. At `until` the loop stops waiting for it."""

    until: datetime
    channel: Channel
    since: datetime


@attrs.frozen
class Send:
    """Make this request, once, and give `Loop.replied` the ticket and what came of it.

    If `stream` is set and the status is 200, first call `Loop.opened`, and `Loop.streamed` with each line.
    """

    ticket: Ticket
    request: Request
    max_bytes: int  # of the reply, or of one line of a stream; a longer one counts as none
    stream: bool = False
    start_by: datetime = NEVER  # later than this, another instance may lead: do not begin it
    action: Action | None = None  # which it carries out

    @property
    def timeout(self) -> timedelta:
        return self.ticket.until - self.ticket.since


@attrs.frozen
class Cancel:
    """The loop has stopped waiting for this request, and will ignore what comes of it."""

    ticket: Ticket


@attrs.frozen
class Passed:
    """A pass has ended. `cause` is the object whose change woke it, or why else it ran."""

    root: Ref
    cause: Ref | Cause
    took: timedelta
    outcome: Outcome
    error: Exception | None = attrs.field(default=None, repr=False)  # from the planner; it is tried again


Output: TypeAlias = Send | Cancel | Passed | Problem
