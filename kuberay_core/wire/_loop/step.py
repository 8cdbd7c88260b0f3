"""A loop's state, and the working copy of it that inputs change."""

from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from operator import attrgetter
from typing import Any, NamedTuple

import attrs
from rpds import HashTrieMap, HashTrieSet

from ...model import FrozenMap, Ref, Snapshot
from ...model._evolve import maker, packer
from .._pass import Pass
from .._replies import header
from .lease import Lease
from .messages import NEVER, Cancel, Channel, Output, Ticket
from .ordered import Ordered, added, removed
from .queue import Cause, Queue
from .setup import Setup
from .watcher import Feed, Watcher

_DATE_PRECISION = timedelta(seconds=1)


class Running(NamedTuple):
    state: Pass
    cause: Ref | Cause
    began: datetime
    sent: bool  # false while its request waits for the rate limit


@attrs.frozen
class Tickets:
    of: "HashTrieMap[Channel, Ticket]" = HashTrieMap()
    order: Ordered[Ticket] = attrs.field(default=(), eq=False, repr=False)  # of those that have an end

    def changed(self, channel: Channel, new: Ticket | None) -> "Tickets":
        old, order = self.of.get(channel), self.order
        if old and old.until != NEVER:
            order = removed(order, old)
        if new and new.until != NEVER:
            order = added(order, new)
        return _tickets(self.of.insert(channel, new) if new else self.of.discard(channel), order)


class State(NamedTuple):
    setup: Setup
    cache: Snapshot
    lease: Lease | None
    skew: timedelta = timedelta(0)  # how far the server's clock is ahead of the driver's
    working: bool = False  # it has started, and leads or needs not
    stopping: bool = False
    tickets: Tickets = Tickets()
    watchers: "HashTrieMap[Feed, Watcher]" = HashTrieMap()
    behind: "HashTrieSet[Feed]" = HashTrieSet()  # the feeds that are not current
    queue: Queue = Queue()
    passes: "HashTrieMap[Ref, Running]" = HashTrieMap()
    writing: frozenset[Ref] = frozenset()  # the passes that count against `concurrency`
    crashes: "HashTrieMap[Ref, int]" = HashTrieMap()  # exceptions in a row
    wanting: "HashTrieSet[Ref]" = HashTrieSet()  # the roots whose last pass missed a feature's kind
    tokens: "HashTrieMap[Ref, frozenset[Ref]]" = HashTrieMap()  # by root: others' Secrets that it sends
    booked: FrozenMap[str, datetime] = FrozenMap()  # by kind: how far ahead the rate limit is spent
    paused_until: datetime | None = None  # all writes, at the request of the server's own limiter
    settling: "HashTrieMap[Ref, datetime]" = HashTrieMap()  # by root: how long its status may yet wait
    orphans: "HashTrieMap[Ref, tuple[Ref, datetime]]" = HashTrieMap()  # unshown: whose it was, until when


_tickets, _ticket, _state, _packed = maker(Tickets), packer(Ticket), packer(State), attrgetter(*State._fields)


class Step:
    __slots__ = ("now", "outputs", *State._fields)

    def __init__(self, state: State, now: datetime, outputs: list[Output] | None = None) -> None:
        self.now = now
        self.outputs: list[Output] = outputs or []
        (
            self.setup, self.cache, self.lease, self.skew, self.working, self.stopping,
            self.tickets, self.watchers, self.behind, self.queue, self.passes, self.writing,
            self.crashes, self.wanting, self.tokens, self.booked, self.paused_until, self.settling,
            self.orphans,
        ) = state  # fmt: skip

    def reset(self, state: State) -> None:
        Step.__init__(self, state, self.now, self.outputs)

    def state(self) -> State:
        return _state(_packed(self))

    def wait(self, channel: Channel, until: datetime) -> Ticket:
        """A channel has one ticket, so this takes the place of any other."""
        ticket = _ticket((until, channel, self.now))
        self.tickets = self.tickets.changed(channel, ticket)
        return ticket

    def close(self, channel: Channel, *, cancel: bool = False) -> None:
        """With `cancel`, its request is in flight."""
        if ticket := self.tickets.of.get(channel):
            self.tickets = self.tickets.changed(channel, None)
            if cancel:
                self.outputs.append(Cancel(ticket))

    def read_clock(self, ticket: Ticket, headers: Any) -> None:
        """The server stamped `Date` between our request and now. Move `skew` only as far as fits that."""
        if text := header(headers, "date"):
            try:
                date = parsedate_to_datetime(text)
                self.skew = min(max(self.skew, date - self.now), date + _DATE_PRECISION - ticket.since)
            except (ValueError, TypeError, OverflowError):
                return
