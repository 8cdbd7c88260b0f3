"""When a loop works: from winning the Lease, with fresh lists, until its term ends or it is told to stop."""

from collections.abc import Iterable

import attrs

from ...model import Memory, Problem, Question, Store
from ...model._requests import Reply
from .._replies import as_mapping
from . import feeds, passes
from .lease import Doing, Lease, Sign
from .messages import NEVER, Send, Ticket
from .step import State, Step

LEASE, LEASE_WATCH, TERM = ("the Lease",), ("the watch of the Lease",), ("the term",)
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
    if ticket.channel == LEASE_WATCH:
        step.lease = old._replace(may_watch=not reply or reply[0] != 403)
        _poll(step)
        return
    step.lease = lease = old.answered(reply, ticket.since, step.now)
    if lease.problem and lease.problem != old.problem:
        step.outputs.append(lease.problem)
    _name_new_leader(step, old, lease)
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


def streamed(step: Step, events: Iterable[object]) -> None:
    """The watch only puts off the next read. Whether the Lease is free is always decided by a read."""
    for event in map(as_mapping, events):
        old = step.lease
        assert old is not None
        record = as_mapping(event.get("object"))
        if event.get("type") != "MODIFIED" or not as_mapping(record.get("metadata")).get("resourceVersion"):
            step.close(LEASE_WATCH, cancel=True)
            _poll(step)
            return
        step.lease = lease = old.having_seen(record, step.now)
        _name_new_leader(step, old, lease)
        _await_news(step, lease)


def _await_news(step: Step, lease: Lease) -> None:
    """A watch that misses two renewals may be dead."""
    step.wait(LEASE, min(lease.anothers_until or step.now, step.now + 2 * lease.election.retry_period))


def _poll(step: Step) -> None:
    """Reading twice as often as a leader renews, a stand-by with no watch soon sees a Lease given up."""
    assert step.lease is not None
    due, timer = step.now + step.lease.election.retry_period / 2, step.tickets.of.get(LEASE)
    step.wait(LEASE, min(due, timer.until) if timer else due)


def _name_new_leader(step: Step, old: Lease, new: Lease) -> None:
    if new.holder != old.holder and new.holder and not new.is_ours:
        step.outputs.append(Problem("", f"{new.holder} leads; standing by", code="StandingBy", level="info"))


def check_term(step: Step) -> None:
    if step.lease and step.lease.until and step.lease.until <= step.now:
        end_term(step)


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
    step.close(LEASE_WATCH, cancel=True)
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
    step.close(LEASE_WATCH, cancel=True)
    if lease.doing in _IN_FLIGHT:
        ticket = step.wait(LEASE, step.now + election.renew_deadline / 2)
        step.outputs.append(Send(ticket, lease.request(step.now + step.skew), _MAX_BYTES))
    elif lease.doing is Doing.TO_RENEW:
        step.wait(LEASE, step.now + election.retry_period)
    elif lease.doing is Doing.TO_READ:
        if lease.is_anothers(step.now) and lease.may_watch and not (lease.problem or step.stopping):
            step.outputs.append(Send(step.wait(LEASE_WATCH, NEVER), lease.watch(), _MAX_BYTES, stream=True))
            _await_news(step, lease)
        else:
            _poll(step)
