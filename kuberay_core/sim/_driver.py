"""Drives a `Loop` inside a world. Every request is answered at once, so a pass takes no time.

The world's agenda keeps the loop's timers, as one task for each root, which lets a checker choose their
order. A healthy watch never ends here: renewing it would change nothing, and no world would come to rest.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import attrs
from rpds import HashTrieMap, Queue

from ..model import Create, CreatePod, Document, FrozenMap, Plan, Planner, Ref, Requeue, Snapshot
from ..model._evolve import evolve
from ..ray.defaults import plan as _own_planner
from ..wire import Cancel, Loop, Pacing, Passed, Reply, Request, Send
from ..wire._loop import election, inputs
from ..wire._loop.loop import loop_of
from ..wire._loop.messages import Ticket
from ..wire._loop.step import Step
from ..wire._watching import uid_of
from . import events
from ._connection import Connection, means
from ._kernel.actor import Actor
from ._kernel.context import Context
from ._kernel.selectors import selects
from ._kernel.values import NOWHERE, Effect, MisuseError, Task, Verb
from .stored import EMPTY, Tree, freeze

WHO = "controller"
_NOT_A_PLAN = (
    "planner: expected a function that returns a Plan, not {}. Pass a pod-set function as pod_sets= (or "
    "--pod-sets); to change a plan's actions, return attrs.evolve(plan(snapshot), actions=...)"
)
_THROTTLED = 429, "Too many requests, please try again later.", {"Retry-After": "5"}
_WHOLE_LIST = 10**9


@attrs.frozen
class Backlog:
    """The changes to one kind that are on their way to the cache, each with the time when it arrives."""

    queue: "Queue[tuple[datetime, Effect]]"

    def __iter__(self) -> Iterator[tuple[datetime, Effect]]:
        return iter(self.queue)

    def __reduce__(self) -> tuple[Any, ...]:
        return _backlog_of, (list(self.queue),)


def _backlog_of(entries: list[tuple[datetime, Effect]]) -> Backlog:
    return Backlog(Queue(entries))


class Stream(NamedTuple):
    ticket: Ticket
    selector: str
    silent: bool = False


@attrs.frozen
class Streams:
    """The open watches, by kind, and by namespace and name if they are of one object."""

    of: "HashTrieMap[Ref, Stream]" = attrs.field(default=HashTrieMap(), eq=False)  # the loop knows as much


class Contest(NamedTuple):
    """While two instances run: the one that is not being served its watches, and the Lease."""

    rival: Loop
    paused: bool  # what ails the first instance; or else it is cut off from the Lease
    overtaken: bool = False  # the first instance is now the rival
    lease: Document | None = None


class ControllerState(NamedTuple):
    loop: Loop | None = None  # None until it has started
    streams: Streams = Streams()
    feeds: FrozenMap[str, Backlog] = FrozenMap()
    contest: Contest | None = None


_STORE = Actor(WHO, ControllerState())  # a state is kept under its actor's name


class Reconcile(Task):
    routine = True

    def run(self, sim: Context) -> None:
        with sim.working(Driver) as driver:
            driver.run(self.target)


class Deliver(Task):
    """The cache gets the oldest change of one kind, and any others that are as late."""

    def run(self, sim: Context) -> None:
        with sim.working(Driver) as driver:
            driver.deliver(self.target.kind)


class Tick(Task):
    """A pause or a time-out of the loop's own is over."""

    def run(self, sim: Context) -> None:
        with sim.working(Driver) as driver:
            driver.tick()


@attrs.frozen
class _Planner:
    planner: Planner
    together: bool

    def __call__(self, snapshot: Snapshot) -> Plan:
        plan = self.planner(evolve(snapshot, focus=None) if self.together else snapshot)
        if not isinstance(plan, Plan):
            raise MisuseError(_NOT_A_PLAN.format(type(plan).__name__))
        return _part_for(snapshot.roots[0], plan, snapshot) if self.together else plan


def _part_for(root: Ref, plan: Plan, snapshot: Snapshot) -> Plan:
    meta, memory = getattr(snapshot.objects.peek(root), "meta", None), snapshot.memory
    memory = memory.updated(meta.uid, plan.memory.of(meta.uid)) if meta else memory
    return evolve(
        plan,
        actions=[action for action in plan.actions if action.root == root],
        waits=tuple(wait for wait in plan.waits if wait.root == root),
        memory=evolve(memory, custom=plan.memory.custom),
    )


def new_loop(sim: Context, **options: Any) -> Loop:
    rules = sim.rules
    pacing = Pacing(
        gather=sim.environment.reaction, settle=timedelta(0), qps=0, page_size=_WHOLE_LIST, watch_timeout=None
    )
    planner = _Planner(rules.planner, sim.environment.plans_together)
    return Loop.of(rules.operator, rules.settings, pacing=pacing, planner=planner, new_token=str, **options)


def adopt_planner(sim: Context) -> None:
    """The running instances go on with the world's planner, and keep their cache and memory."""
    planner = _Planner(sim.rules.planner, sim.environment.plans_together)
    with sim.working(Driver) as driver:
        driver.adjust(setup=attrs.evolve(driver.step.setup, planner=planner))


@cache
def whole(kind: str) -> Ref:
    return Ref(kind, "", "")


@lru_cache(maxsize=256)  # every world begins with the same lists and watches
def _query(spelt: str) -> Mapping[str, str]:
    return dict(parse_qsl(spelt))


def _matches(selector: str, obj: Tree | None) -> bool:
    return obj is not None and (not selector or selects(selector, obj["metadata"].get("labels", EMPTY)))


class Driver:
    """A working copy of the controller's state. Leaving a `with` block puts its timers on the agenda."""

    def __init__(self, sim: Context) -> None:
        self.sim = sim
        loop, self.streams, self.feeds, self.contest = sim.state(_STORE)
        self._connection: Connection | None = None
        self._spec: tuple[object, object] = None, None  # of the last pod, as sent and as frozen
        self._reason, self._crashed, self._parked, self._empty = "", False, False, loop is None
        self.step = Step((loop or new_loop(sim))._state, sim.now)
        if self._empty:  # it was running before anything existed
            self.start(self.step)
            self._empty = False

    def store(self) -> None:
        self.sim.set_state(
            _STORE, ControllerState(loop_of(self.step), self.streams, self.feeds, self.contest)
        )

    def __enter__(self) -> "Driver":
        self.step.now = self.sim.now
        return self

    def __exit__(self, *_: object) -> None:
        self._set_timers(self.step, self.is_awake(False))
        if self.contest:
            self._set_timers(rival := self.rival(), self.is_awake(True))
            self.contest = self.contest._replace(rival=loop_of(rival))

    def _set_timers(self, step: Step, awake: bool) -> None:
        sim = self.sim
        if order := step.queue.order:
            step.queue = step.queue.without_due()
            for run in order:
                for time, root in run:
                    sim.later(Reconcile(root), time - sim.now)
        if awake and step.tickets.order:
            sim.later(Tick(), step.tickets.order[0][0].until - sim.now)

    # Instances

    def rival(self) -> Step:
        """`take` stores it again."""
        assert self.contest is not None
        return Step(self.contest.rival._state, self.sim.now)

    def adjust(self, **changes: Any) -> None:
        """Change the state of every instance alike."""
        self.step.reset(self.step.state()._replace(**changes))
        if self.contest:
            self.contest = self.contest._replace(rival=Loop(self.contest.rival._state._replace(**changes)))

    def is_afflicted(self, rival: bool) -> bool:
        return self.contest is not None and self.contest.overtaken == rival

    def is_awake(self, rival: bool) -> bool:
        return not (self.contest and self.contest.paused and self.is_afflicted(rival))

    def start(self, step: Step) -> None:
        election.begin(step)
        self.take(step)

    def tick(self) -> None:
        """Of every instance that is not paused."""
        if self.is_awake(False):
            inputs.tick(self.step)
            self.take(self.step)
        if self.contest and self.is_awake(True):
            inputs.tick(rival := self.rival())
            self.take(rival)

    def restart(self) -> None:
        sim = self.sim
        sim.announce()  # the fresh list shows these changes, so they must not arrive after it
        for task in sim.tasks():
            if isinstance(task, Reconcile | Deliver | Tick):
                sim.cancel(task)
        self.streams, self.feeds, self.contest = Streams(), FrozenMap(), None
        self.step = Step(new_loop(sim)._state._replace(skew=self.step.skew), sim.now)
        self.start(self.step)

    # What the loop asks for

    def take(self, step: Step) -> None:
        """Carry out an instance's outputs, and those that follow from the replies."""
        while step.outputs and not self._crashed:
            output, rival = step.outputs.pop(0), step is not self.step
            if type(output) is Send:
                self._send(step, output, rival)
            elif type(output) is Passed:
                self._passed(output)
            elif type(output) is Cancel:
                if not rival:
                    self.streams = Streams(self.streams.of.discard(Ref(*output.ticket.channel[:3])))
            elif self.contest and getattr(output, "code", "") in ("Leading", "LeaseLost"):
                which = "the first" if self.is_afflicted(rival) else "the second"
                self.sim.note(WHO, f"({which} instance) {'takes' if step.working else 'has lost'} the Lease")
        if step is not self.step and self.contest:
            self.contest = self.contest._replace(rival=loop_of(step))

    def _send(self, step: Step, send: Send, rival: bool) -> None:
        channel = send.ticket.channel
        if type(channel) is Ref:
            reply = self._write(send)
        elif channel == election.LEASE:
            cut = self.is_afflicted(rival) and self.sim.fault(events.LoseLease)
            reply = None if cut else self._lease(send.request)
        elif channel == election.LEASE_WATCH:
            reply = None  # so the stand-by polls
        else:
            if rival and self.contest:  # whichever lists is served its watches
                self.contest = self.contest._replace(
                    rival=loop_of(self.step), overtaken=not self.contest.overtaken
                )
                self.step, self.streams = step, Streams()
            if (reply := self._read(send)) is None:
                inputs.opened(step, send.ticket, None)
                return
        if not self._crashed:
            inputs.replied(step, send.ticket, reply)

    def _lease(self, request: Request) -> Reply:
        assert self.contest is not None
        stored = self.contest.lease and self.contest.lease.thaw()
        if request.method == "GET":
            return (200, stored) if stored else (404, {"reason": "NotFound"})
        version = stored["metadata"]["resourceVersion"] if stored else None
        if request.body["metadata"].get("resourceVersion") != version:
            return 409, {"reason": "Conflict"}
        written = {**request.body, "metadata": {"resourceVersion": str(int(version or 0) + 1)}}
        self.contest = self.contest._replace(lease=Document.of(written))
        return 200, written

    # Passes

    def run(self, root: Ref, *, only_rival: bool = False) -> None:
        sim, self._parked = self.sim, False
        self._connection = Connection(sim, WHO, root, self._its_reason)
        self._began, self._memory = len(sim.effects), self.step.cache.memory
        if not only_rival and self.is_awake(False):
            inputs.run(self.step, root)
            self.take(self.step)
        elif only_rival and self.contest:
            inputs.run(rival := self.rival(), root)
            self.take(rival)
        self._connection = None  # which refers back
        if self._crashed:
            sim.note(WHO, "crashes, and lists afresh")
            self._crashed = False
            self.step.outputs.clear()
            self.restart()
        elif self._parked and self.step.queue.order:
            self.step.queue = self.step.queue.without_due()

    def _its_reason(self, *_: object) -> str:
        return self._reason

    def _write(self, send: Send) -> Reply:
        sim, action, connection = self.sim, send.action, self._connection
        assert connection is not None
        self._reason = action.reason if action else ""
        if type(action) is Create and action.token_key:
            send.request.body["stringData"][action.token_key] = sim.digest(sim.serial)
        elif type(action) is CreatePod and "spec" in (body := send.request.body):
            # A group's requests share their spec, and so then do its pods.
            if body["spec"] is not self._spec[0]:
                self._spec = body["spec"], freeze(body["spec"])
            body["spec"] = self._spec[1]
        reply = connection.send(send.request)
        if sim.faults:
            self._crashed = sim.spend(events.CrashController, lambda one: 0 < one.after == connection.writes)
        return reply

    def _passed(self, passed: Passed) -> None:
        """One that changes nothing and gives only a poll is parked. A user's planner may read the clock."""
        if passed.error:
            raise passed.error
        sim, plan, connection = self.sim, passed.outcome.plan, self._connection
        assert connection is not None
        if plan.waits:
            skew = self.step.skew
            sim.effects[self._began : self._began] = [
                Effect(sim.now, WHO, Verb.WAIT, wait.target, note=wait.reason, until=wait.until - skew)
                for wait in plan.waits
                if wait.until and wait.awaiting in ("delete", "deadline")
            ]
        if connection.topics is not None and sim.rules.planner is _own_planner and not self.contest:
            match plan.actions:
                case [Requeue(poll=True) as poll] if self._learnt_nothing(passed):
                    sim.park(Reconcile(passed.root), poll.after, connection.topics or (), poll.deadline)
                    self._parked = True

    def _learnt_nothing(self, passed: Passed) -> bool:
        """But that its writes have shown, after which it plans as it will with no memory of them."""
        if passed.outcome.memory is self._memory:
            return True
        uid = uid_of(self.step.cache.objects, passed.root)
        return evolve(self._memory.of(uid), expectations=()) == passed.outcome.memory.of(uid)

    # Lists and watches

    def _read(self, send: Send) -> Reply:
        """None if it is a watch, and has been accepted."""
        sim, (path, _, spelt) = self.sim, send.request.url.partition("?")
        found, query = sim.rules.wiring.routes.parse(path), _query(spelt)
        if found is None:  # its roots will wait for ever, so the trace has to say why
            sim.effects.append(Effect(sim.now, WHO, Verb.MALFORMED, NOWHERE, code=404, note=f"GET {path}"))
            return 404, EMPTY
        name, selector = query.get("fieldSelector", "").partition("=")[2], query.get("labelSelector", "")
        scope = found[1]._replace(name=name)
        if sim.faults and sim.fault(events.ThrottleWatch, lambda one: means(sim, one.kind, scope.kind)):
            return _THROTTLED
        if send.stream:
            self.streams = Streams(self.streams.of.insert(scope, Stream(send.ticket, selector)))
            if not name and scope.kind in self.feeds:
                sim.later(Deliver(scope), timedelta(0))
            return None
        candidates = (
            () if self._empty else [sim.objects.get(scope)] if name else sim.objects.of_kind(scope.kind)
        )
        items = [obj for obj in candidates if _matches(selector, obj)]
        metadata = {"resourceVersion": str(sim.serial)}
        if sim.faults and not name and sim.fault(events.BreakList, lambda f: means(sim, f.kind, scope.kind)):
            if "continue" not in query:
                return 200, {"metadata": {**metadata, "continue": "half"}, "items": items[: len(items) // 2]}
            sim.spend(events.BreakList, lambda fault: means(sim, fault.kind, scope.kind))
            return 410, {"reason": "Expired"}
        if not name and scope.kind in self.feeds:  # the list shows them, so only a named watch is owed any
            owed = [entry for entry in self.feeds[scope.kind] if entry[1].target in self.streams.of]
            self._set_backlog(scope.kind, Queue(owed))
        return 200, {"metadata": metadata, "items": items}

    def observe(self, change: Effect) -> None:
        """Changes to one kind arrive in order."""
        sim, kind = self.sim, change.target.kind
        fault = sim.fault(events.LagCache, lambda lag: means(sim, lag.kind, kind)) if sim.faults else None
        lag = fault.by if fault else sim.environment.cache_lag
        if kind in self.feeds:
            self._set_backlog(kind, self.feeds[kind].queue.enqueue((sim.now + lag, change)))
        elif not lag and (stream := self._flowing(kind)):
            self._stream(change, stream)
        else:
            sim.later(Deliver(whole(kind)), lag)
            self._set_backlog(kind, Queue([(sim.now + lag, change)]))

    def deliver(self, kind: str, *, everything: bool = False) -> None:
        if kind not in self.feeds or not self._flowing(kind):
            return
        queue, latest = self.feeds[kind].queue, None
        for due, change in queue:
            latest = latest or due
            if due > latest and not everything:
                self.sim.later(Deliver(whole(kind)), due - self.sim.now)
                break
            self._stream(change, self.streams.of.get(whole(kind)))
            queue = queue.dequeue()  # type: ignore[call-arg]  # its stub is wrong
        self._set_backlog(kind, queue)

    def _flowing(self, kind: str) -> Stream | None:
        stream = self.streams.of.get(whole(kind))
        return stream if stream and not stream.silent and self.is_awake(False) else None

    def _set_backlog(self, kind: str, queue: "Queue[tuple[datetime, Effect]]") -> None:
        feeds = {**self.feeds, kind: Backlog(queue)}
        if not len(queue):
            del feeds[kind]
        self.feeds = FrozenMap(feeds)

    def _stream(self, change: Effect, of_its_kind: Stream | None) -> None:
        if of_its_kind:
            self._tell(of_its_kind, change)
        if named := self.streams.of.get(change.target):
            self._tell(named, change)

    def _tell(self, stream: Stream, change: Effect) -> None:
        """To a watch, an object that leaves its selector is deleted."""
        if _matches(stream.selector, change.after):
            self.send_lines(stream, [{"type": "MODIFIED", "object": change.after}])
        elif _matches(stream.selector, change.before):
            self.send_lines(stream, [{"type": "DELETED", "object": change.before}])

    def send_lines(self, stream: Stream, lines: Iterable[object]) -> None:
        inputs.streamed(self.step, stream.ticket, lines)
        if self.step.outputs:
            self.take(self.step)
