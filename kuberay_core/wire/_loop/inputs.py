"""What each input does to a step. It goes to whichever part of the loop its ticket is of.

A process that was paused learns that its term is over before it learns anything else.
"""

from collections.abc import Iterable
from typing import Any

from ...model import Ref
from ...model._requests import Reply
from . import election, feeds, passes
from .messages import Cancel, Ticket
from .queue import Cause
from .step import Step
from .watcher import Feed


def tick(step: Step) -> None:
    election.check_term(step)
    if (order := step.tickets.order) and (ticket := order[0][0]).until <= step.now:
        if isinstance(ticket.channel, Feed):
            feeds.expired(step, ticket.channel)
        elif isinstance(ticket.channel, Ref):
            passes.expired(step, ticket.channel)
        else:
            election.expired(step, ticket)
    elif (first := passes.next_due(step)) and first[0] <= step.now:
        passes.start(step, first[1])


def replied(step: Step, ticket: Ticket, reply: Reply) -> None:
    election.check_term(step)
    if step.tickets.of.get(channel := ticket.channel) != ticket:
        if Cancel(ticket) in step.outputs:  # the term has just ended, but this request is over already
            step.outputs.remove(Cancel(ticket))
    elif isinstance(channel, Ref):  # its `Date` may be Ray's, which is not to be trusted
        passes.replied(step, channel, reply)
    else:
        step.close(channel)
        if reply and len(reply) > 2:
            step.read_clock(ticket, reply[2])
        if isinstance(channel, Feed):
            feeds.replied(step, channel, ticket, reply)
        else:
            election.replied(step, ticket, reply)


def opened(step: Step, ticket: Ticket, headers: Any) -> None:
    election.check_term(step)
    if step.tickets.of.get(channel := ticket.channel) == ticket and isinstance(channel, Feed):
        step.read_clock(ticket, headers)
        feeds.opened(step, channel)


def streamed(step: Step, ticket: Ticket, events: Iterable[object]) -> None:
    election.check_term(step)
    if step.tickets.of.get(channel := ticket.channel) == ticket:
        if isinstance(channel, Feed):
            feeds.streamed(step, channel, events)
        else:
            election.streamed(step, events)


def run(step: Step, root: Ref) -> None:
    """Begin a root's pass out of turn, unless it has one or waits for a list."""
    election.check_term(step)
    if root.kind in step.setup.needs and step.cache.objects.peek(root) is not None and not step.stopping:
        step.queue = step.queue.woken(root, step.now, Cause.CALLER)
        if root not in step.passes:
            passes.start(step, root)
