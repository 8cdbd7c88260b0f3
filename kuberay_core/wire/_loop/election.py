"""When a loop works: from winning the Lease, with fresh lists, until its term ends or it is told to stop."""

import attrs

from ...model import Memory, Problem, Question, Store
from ...model._requests import Reply
from . import feeds, passes
from .lease import Doing, Lease, Sign
from .messages import Send, Ticket
from .step import State, Step

LEASE, TERM = ("the Lease",), ("the term",)
_IN_FLIGHT = (Doing.READING, Doing.WRITING, Doing.RELEASING)
_MAX_BYTES = 1 << 20


def begin(step: Step) -> None:
    if step.lease is None:
        _start_work(step)
    else:
        _enter(step, step.lease.after(Sign.TIMER))


def expired(step: Step, ticket: Ticket) -> None:
    assert step.lease is not None
    if step.lease.doing in _IN_FLIGHT:
        step.close(LEASE, cancel=True)
        replied(step, ticket, None)
    else:
        _enter(step, step.lease.after(Sign.TIMER))


def replied(step: Step, ticket: Ticket, reply: Reply) -> None:
    old = step.lease
    assert old is not None
    step.lease = lease = old.answered(reply, ticket.since, step.now)
    if lease.problem and lease.problem != old.problem:
        step.outputs.append(lease.problem)
    if lease.holder != old.holder and lease.holder and not lease.is_ours:
        step.outputs.append(
            Problem("", f"{lease.holder} leads; standing by", code="StandingBy", level="info")
        )
    if not (step.stopping and lease.doing is Doing.WRITING and not lease.is_ours):
        _enter(step, lease)
    else:
        step.lease = lease.after(Sign.FAILED)
    if lease.until is None or lease.until <= step.now:
        end_term(step)
    elif not step.stopping or step.working:
        step.wait(TERM, lease.until)
        if not step.working:
            step.outputs.append(Problem("", f"leading as {lease.holder}", code="Leading", level="info"))
            _start_work(step)


def end_term(step: Step) -> None:
    """Forget everything: another instance may write now, and only a fresh list will show what it did."""
    step.lease = step.lease and step.lease._replace(until=None)
    step.close(TERM)
    if step.working:
        message = "the Lease is lost, so nothing more is written; standing by"
        step.outputs.append(Problem("", message, code="LeaseLost", level="warning"))
        for root in sorted(step.passes):
            passes.abandon(step, root)
        _stop_work(step)


def stop(step: Step) -> None:
    """Only the writes that are in flight are waited for."""
    step.stopping = True
    for root, running in sorted(step.passes.items()):
        if not running.sent or isinstance(running.state.call, Question):
            passes.abandon(step, root)
    for feed in sorted(step.watchers):
        feeds.end(step, feed)


def wind_down(step: Step) -> None:
    """The Lease is given up only after the last write has ended, so that the next leader's lists show it."""
    if step.passes:
        return
    _stop_work(step)
    step.close(TERM)
    lease = step.lease
    if lease is None or lease.doing is Doing.RELEASED:
        return
    if lease.doing is Doing.READING and not lease.is_ours:
        step.close(LEASE, cancel=True)
    elif lease.doing in _IN_FLIGHT:
        return
    elif lease.is_ours:
        _enter(step, lease.after(Sign.RESIGN))
    else:
        step.close(LEASE)


def _start_work(step: Step) -> None:
    step.working = True
    for feed in step.setup.feeds:
        feeds.begin(step, feed)


def _stop_work(step: Step) -> None:
    for feed in sorted(step.watchers):
        feeds.end(step, feed)
    empty = attrs.evolve(step.cache, objects=Store.of({}, step.setup.operator), memory=Memory())
    step.reset(State(step.setup, empty, step.lease, step.skew, stopping=step.stopping, tickets=step.tickets))


def _enter(step: Step, lease: Lease) -> None:
    step.lease, election = lease, lease.election
    if lease.doing in _IN_FLIGHT:
        ticket = step.wait(LEASE, step.now + election.renew_deadline / 2)
        step.outputs.append(Send(ticket, lease.request(step.now + step.skew), _MAX_BYTES))
    elif lease.doing is not Doing.RELEASED:
        # Reading twice as often as a leader renews, a stand-by soon sees a Lease that was given up.
        step.wait(LEASE, step.now + election.retry_period / (1 if lease.doing is Doing.TO_RENEW else 2))
