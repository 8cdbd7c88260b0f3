"""Running passes side by side: which may start, when each request may go, and what follows from its end."""

from contextlib import suppress
from datetime import datetime, timedelta

import attrs

from ...engine.results import delay_after
from ...model import (
    CallRay,
    Create,
    CreatePod,
    FrozenMap,
    Pod,
    Question,
    RecordEvent,
    Ref,
    Resource,
    Store,
    WriteStatus,
)
from ...model._actions import target_of
from ...model._evolve import maker, packer
from ...model._plan import evolved_snapshot
from ...model._requests import Reply
from ...model._store import NOT_LISTED, UnreadableError
from .._pass import Pass, Stage
from .._replies import as_mapping, retry_after
from .._requests import Encoder
from .._watching import apply_memory, uid_of
from . import feeds, orphans
from .messages import NEVER, Passed, Send
from .queue import Cause, Move
from .step import Running, State, Step

_FIRST_WRITES = 10  # after these a pass stops counting against `concurrency`, so that others can start
_LONGEST_PAUSE = timedelta(minutes=1)
_LONGEST_ECHO = timedelta(seconds=0.5)
_REMOTE = (Question, CallRay)
_CREATES = (Create, CreatePod)
_new_send, _passed, _running = maker(Send), maker(Passed), packer(Running)


def next_due(state: State | Step) -> tuple[datetime, Ref] | None:
    """The first root of the queue, if there is room for its pass."""
    pacing, order = state.setup.pacing, state.queue.order
    room = len(state.writing) < pacing.concurrency and len(state.passes) < pacing.max_passes
    return order[0][0] if order and room and not state.stopping else None


def deadline(state: State | Step) -> datetime | None:
    """When a ticket runs out or a pass can start, whichever is first."""
    order, first = state.tickets.order, next_due(state) if state.queue.order else None
    if not order:
        return first[0] if first else None
    return min(order[0][0].until, first[0]) if first else order[0][0].until


def start(step: Step, root: Ref) -> None:
    if step.orphans and (until := orphans.awaited_until(step, root)):
        step.queue = step.queue.moved(root, Move.DROP).woken(root, until, Cause.REQUEUE)
        return
    cache, cause = step.cache, step.queue.entries[root].cause
    objects = _as_known(step, root) if step.behind else cache.objects
    snapshot = evolved_snapshot(cache, now=step.now + step.skew, objects=objects, focus=(root,))
    if step.behind and _must_wait(step, root):
        step.queue = step.queue.moved(root, Move.HOLD)
        return
    try:
        state = Pass.over(snapshot)
        waits = state.calls and feeds.borrow_tokens(step, root, state.calls) and _must_wait(step, root)
    except Exception as error:
        step.queue = step.queue.moved(root, Move.START)
        _finish(step, root, Running(Pass(Encoder(snapshot), Stage.ASKING, ()), cause, step.now, False), error)
        return
    step.queue = step.queue.moved(root, Move.HOLD if waits else Move.START)
    if not waits:
        _proceed(step, root, _running((state, cause, step.now, False)))


def _as_known(step: Step, root: Ref) -> Store:
    """The objects, with each kind marked whose feed for this root is not current."""
    unavailable = {
        feed.kind: step.watchers[feed].lack or NOT_LISTED
        for feed in step.behind
        if not feed.name and feed.namespace in ("", root.namespace or feed.namespace)
    }
    return attrs.evolve(step.cache.objects, unavailable=FrozenMap(unavailable))


def _must_wait(step: Step, root: Ref) -> bool:
    """With a kind out of date, an object that exists could look absent and be made again."""
    setup, obj, named = step.setup, step.cache.objects.peek(root), None
    for feed in step.behind:
        if feed.name:
            named = named or {*step.tokens.get(root, ()), *(feeds.named_by(step, obj) if obj else ())}
            if feed[:3] in named:
                return True
        elif feed.kind in setup.needs[root.kind]:
            wide = any(reads.everywhere for reads in setup.operator.reads[root.kind])
            if wide or feed.namespace in ("", root.namespace or feed.namespace):
                return True
    return False


def expired(step: Step, root: Ref) -> None:
    running = step.passes[root]
    step.close(root, cancel=running.sent)
    if running.sent:
        replied(step, root, None)
    else:
        _send(step, root, running, step.now)


def replied(step: Step, root: Ref, reply: Reply) -> None:
    """The request's ticket gives way to the next one's, or is closed when the pass ends."""
    running = step.passes[root]
    # A 429 with a Status is about one object, and pauses its root. The server's own limiter sends text.
    if reply and reply[0] == 429 and not as_mapping(reply[1]) and not isinstance(running.state.call, _REMOTE):
        step.paused_until = step.now + min(retry_after(reply), _LONGEST_PAUSE)
    try:
        state = running.state.answered(reply)
    except Exception as error:
        _finish(step, root, running, error)
    else:
        _proceed(step, root, _running((state, running.cause, running.began, False)))


def abandon(step: Step, root: Ref) -> None:
    running = step.passes[root]
    step.close(root, cancel=running.sent)
    _finish(step, root, running)


def _proceed(step: Step, root: Ref, running: Running) -> None:
    setup = step.setup
    if step.stopping:
        _finish(step, root, running)
        return
    try:
        state = running.state.advanced(setup.planner, setup.new_token, act=not setup.dry_run)
    except Exception as error:
        _finish(step, root, running, error)
        return
    running = _running((state, running.cause, running.began, True))
    call = state.calls[state.position] if state.request else None
    if call is None or (isinstance(call, _CREATES) and _is_gone(step, root, state)):
        _finish(step, root, running)
        return
    if type(call) is WriteStatus and len(state.calls) == 1 and (due := _settling_until(step, root)):
        _finish(step, root, running)
        step.queue = step.queue.woken(root, due, Cause.REQUEUE)
        step.settling = step.settling.insert(root, due)
        return
    remote = isinstance(call, _REMOTE)
    if (state.position < _FIRST_WRITES and not remote) != (root in step.writing):
        step.writing ^= {root}
    if remote or not setup.pacing.qps:
        _send(step, root, running, step.now)
    else:
        kind = "Event" if isinstance(call, RecordEvent) else target_of(call).kind
        _send(step, root, running, _book(step, kind))


def _settling_until(step: Step, root: Ref) -> datetime | None:
    """Pods that start together become ready one by one, and each would cost a write."""
    store, due = step.cache.objects, step.settling.get(root, step.now + step.setup.pacing.settle)
    if (
        due > step.now
        and isinstance(owner := store.peek(root), Resource)
        and Pod.kind in step.setup.needs[root.kind]
    ):
        with suppress(UnreadableError):
            if not all(pod.ready or pod.unhealthy or pod.terminating for pod in store.pods_of(owner)):
                return due
    return None


def _is_gone(step: Step, root: Ref, state: Pass) -> bool:
    planned, current = state.encoder.snapshot.objects, step.cache.objects
    return planned is not current and uid_of(planned, root) != uid_of(current, root)


def _book(step: Step, kind: str) -> datetime:
    """A token bucket, served in order of arrival. A pass has one request at a time, so all take turns."""
    interval = timedelta(seconds=1 / step.setup.pacing.qps)
    booked = max(step.booked.get(kind, step.now), step.now) + interval
    step.booked = FrozenMap({**step.booked, kind: booked})
    return booked - interval * step.setup.pacing.burst


def _send(step: Step, root: Ref, running: Running, earliest: datetime) -> None:
    state, pacing = running.state, step.setup.pacing
    call = state.calls[state.position]
    remote = isinstance(call, _REMOTE)
    if step.paused_until and not remote:
        earliest = max(earliest, step.paused_until)
        step.paused_until = step.paused_until if step.paused_until > step.now else None
    sent = earliest <= step.now
    step.passes = step.passes.insert(root, running if running.sent is sent else running._replace(sent=sent))
    if not sent:
        step.wait(root, earliest)
        return
    assert state.request is not None
    ticket = step.wait(root, step.now + (pacing.ray_timeout if remote else pacing.timeout))
    size, term = pacing.max_ray_bytes if remote else pacing.max_bytes, step.lease and step.lease.until
    action = None if isinstance(call, Question) else call
    step.outputs.append(_new_send(ticket, state.request, size, False, term or NEVER, action))


def _finish(step: Step, root: Ref, running: Running, error: Exception | None = None) -> None:
    """Whatever ended the pass, what it wrote is remembered."""
    state, cause, began, _ = running
    outcome = state.outcome(step.now + step.skew)
    step.cache = apply_memory(step.cache, outcome.memory, state.encoder.snapshot)
    if _is_gone(step, root, state):
        orphans.expect(step, root, outcome.memory.of(uid_of(state.encoder.snapshot.objects, root)))
    if root in step.passes:
        step.close(root)
        step.passes = step.passes.remove(root)
    step.queue = step.queue.moved(root, Move.FINISH)
    if step.settling:
        step.settling = step.settling.discard(root)
    if root in step.writing:
        step.writing -= {root}
    if outcome.results and (entry := step.queue.entries.get(root)):
        # What woke it is mostly the echo of these writes, and the busier the server, the more is yet to come.
        due = step.now + min(max(step.now - began, step.setup.pacing.gather), _LONGEST_ECHO)
        step.queue = step.queue.moved(root, Move.DROP).woken(root, due, entry.cause)
    step.outputs.append(_passed(root, cause, step.now - began, outcome, error))
    if step.stopping or step.cache.objects.peek(root) is None:
        return
    if error:
        crashes = step.crashes.get(root, 0) + 1
        step.crashes = step.crashes.insert(root, crashes)
        step.queue = step.queue.woken(root, step.now + delay_after(crashes + 8), Cause.RETRY)  # from 1.3 s
    elif step.crashes:
        step.crashes = step.crashes.discard(root)
    for ref, after in outcome.requeues.items():
        if ref == root or (ref.kind in step.setup.needs and step.cache.objects.peek(ref)):
            step.queue = step.queue.woken(ref, began + after, Cause.REQUEUE)
    missing = state.encoder.snapshot.objects.unavailable
    if missing and any(report.code == "KindUnavailable" for report in outcome.plan.reports):
        step.wanting = step.wanting.insert(root)
        feeds.look_soon(step)
        if _as_known(step, root).unavailable != missing:  # it came during the pass
            step.queue = step.queue.woken(root, step.now, Cause.LIST)
    elif step.wanting:
        step.wanting = step.wanting.discard(root)
