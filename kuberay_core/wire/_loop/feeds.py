"""Keeping the cache current: the watchers' requests and replies, and whom each change wakes."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any

from ..._codec.kinds import is_custom
from ..._codec.kubernetes import SECRET
from ..._codec.objects import read_object
from ..._codec.scalars import MAPPINGS
from ...model import Problem, Question, Ref, Resource, Unreadable
from ...model._evolve import maker, packer
from ...model._requests import Reply
from ...model._store import BY_NAME, Stored
from .._replies import as_mapping, retry_after
from .._watching import apply_changes, uid_of
from . import orphans
from .messages import NEVER, Send, Ticket
from .queue import Cause, Move
from .step import Step
from .watcher import Doing, Feed, Sign, Watcher, has_label

_SHORTEST_WATCH = timedelta(seconds=1)
# A watch from a version that the server has not reached, as after a restore, is accepted and says nothing.
_LONGEST_QUIET = timedelta(minutes=5)
# A resumed watch does not say when it has caught up. After this long, created pods are no longer expected.
_LONGEST_GAP = timedelta(seconds=25)
_UNUSED_KIND = timedelta(minutes=5)  # between looks for a kind that is not there, while no root wants it
_NAMED_WATCHES = 20  # times as long: there can be many, and an object with a fixed name is never made twice
_IN_FLIGHT = (Doing.LISTING, Doing.WATCHING, Doing.RESUMING)
_send, _watcher = maker(Send), packer(Watcher)


def begin(step: Step, feed: Feed) -> None:
    _enter(step, feed, Watcher(step.now).after(Sign.TIMER))


def end(step: Step, feed: Feed) -> None:
    step.close(feed, cancel=step.watchers[feed].doing in _IN_FLIGHT)
    step.watchers, step.behind = step.watchers.remove(feed), step.behind.discard(feed)


def expired(step: Step, feed: Feed) -> None:
    watcher = step.watchers[feed]
    if watcher.doing in _IN_FLIGHT:
        _credit(step, feed, step.tickets.of[feed])
        step.close(feed, cancel=True)
        _fail(step, feed, Sign.BROKEN, None)
    elif watcher.doing is Doing.TO_RESUME and step.now - watcher.heard > _LONGEST_GAP:
        _enter(step, feed, watcher.after(Sign.BROKEN).after(Sign.TIMER))
    else:
        _enter(step, feed, watcher.after(Sign.TIMER))


def look_soon(step: Step) -> None:
    """A root wants a kind that was missing when we last looked."""
    for feed in step.behind:
        watcher = step.watchers[feed]
        if watcher.doing is Doing.TO_LIST:
            step.wait(feed, min(step.tickets.of[feed].until, step.now + watcher.delay(step.now)))


def replied(step: Step, feed: Feed, ticket: Ticket, reply: Reply) -> None:
    _credit(step, feed, ticket)
    watcher = step.watchers[feed]
    if reply is None or reply[0] != 200:
        _fail(step, feed, Sign.CUT if reply is None else _sign_of(reply[0]), reply)
    elif watcher.doing is Doing.LISTING:
        _page(step, feed, watcher, as_mapping(reply[1]))
    elif step.now - ticket.since < _SHORTEST_WATCH and watcher.failures:
        _fail(step, feed, Sign.CUT, None)
    elif step.now - watcher.heard > _LONGEST_QUIET:
        _enter(step, feed, watcher.after(Sign.BROKEN).after(Sign.TIMER))
    else:  # one early end is let pass, and counted
        _enter(step, feed, watcher.after(Sign.ENDED, failures=int(step.now - ticket.since < _SHORTEST_WATCH)))


def opened(step: Step, feed: Feed) -> None:
    watcher = step.watchers[feed]
    if watcher.problem:
        step.outputs.append(
            Problem("", f"watching {_named(step, feed)} again", code="Watching", level="info")
        )
    if watcher.problem or watcher.doing is Doing.RESUMING:
        _record(step, feed, watcher.after(Sign.OPENED, problem=None))


def streamed(step: Step, feed: Feed, events: Iterable[object]) -> None:
    watcher, operator = step.watchers[feed], step.setup.operator
    kind, position, error = operator.kinds[feed.kind], watcher.position, None
    # Only a custom resource's generation is sure to count edits. A LimitRange keeps any that it was given.
    counts_edits = feed.kind in operator.by_root and is_custom(kind.api_version)
    for event in map(as_mapping, events):
        what, obj = event.get("type"), as_mapping(event.get("object"))
        version = as_mapping(obj.get("metadata")).get("resourceVersion")
        if what not in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK") or not isinstance(version, str):
            error = obj
            break
        position = version
        if what != "BOOKMARK":
            new = read_object(obj, kind, operator.places, step.cache.objects if counts_edits else None)
            # An object whose labels changed may have reached us through its new feed first.
            if what != "DELETED" or not feed.label or feed.covers(step.cache.objects.peek(new.ref) or new):
                _apply(step, feed, [(new, what != "DELETED")], new.ref)
    if feed in step.watchers:
        step.watchers = step.watchers.insert(
            feed, _watcher((step.now, watcher.doing, position, *watcher[3:]))
        )
        if error is not None:
            code = error["code"] if isinstance(error.get("code"), int) else 200
            _credit(step, feed, step.tickets.of[feed])
            step.close(feed, cancel=True)
            _fail(step, feed, _sign_of(code), (code, error))


def _credit(step: Step, feed: Feed, ticket: Ticket) -> None:
    """A watch that has lasted wipes out the failures before it."""
    watcher = step.watchers[feed]
    if watcher.failures and watcher.doing is Doing.WATCHING and not watcher.problem:
        lasted = step.now - ticket.since >= _SHORTEST_WATCH
        step.watchers = step.watchers.insert(feed, watcher._replace(failures=0) if lasted else watcher)


def _sign_of(code: int) -> Sign:
    return Sign.THROTTLED if code == 429 else Sign.BROKEN


def _page(step: Step, feed: Feed, watcher: Watcher, body: Mapping[str, Any]) -> None:
    metadata, items = as_mapping(body.get("metadata")), body.get("items", "missing") or []
    version, token = metadata.get("resourceVersion"), metadata.get("continue") or ""
    whole = isinstance(items, list) and all(isinstance(item, MAPPINGS) for item in items)
    if not (whole and version and isinstance(version, str) and isinstance(token, str)):
        _fail(step, feed, Sign.BROKEN, (200, None))
        return
    operator = step.setup.operator
    kind = operator.kinds[feed.kind]
    pages = (*watcher.pages, tuple([read_object(item, kind, operator.places) for item in items]))
    if token:
        _enter(step, feed, watcher.after(Sign.PAGE, position=token, pages=pages))
        return
    _enter(step, feed, watcher.after(Sign.LISTED, position=version, pages=(), listed=True, heard=step.now))
    fresh, store = {obj.ref: obj for page in pages for obj in page}, step.cache.objects
    known = [store.peek(Ref(*feed[:3]))] if feed.name else store.of_kind(feed.kind)
    changes = [(old, False) for old in known if old and old.ref not in fresh and feed.covers(old)]
    changes += [(new, True) for ref, new in fresh.items() if new != store.peek(ref)]
    if changes:
        _apply(step, feed, changes, Cause.LIST)


def _apply(step: Step, feed: Feed, changes: list[tuple[Stored, bool]], cause: Ref | Cause) -> None:
    setup, before, memory = step.setup, step.cache.objects, step.cache.memory
    try:
        step.cache, roots = apply_changes(step.cache, changes)
    except Exception:
        changes = [(_unless_it_raises(step, new), exists) for new, exists in changes]
        step.cache, roots = apply_changes(step.cache, changes)
    store, due = step.cache.objects, step.now + setup.pacing.gather
    if step.orphans:
        roots.update(orphans.shown(step, (new.ref for new, _ in changes)))
    for root in roots:
        if memory is not step.cache.memory and (uid := uid_of(before, root)) != uid_of(store, root):
            orphans.expect(step, root, memory.of(uid))
        if store.peek(root) is None:
            step.queue, step.crashes = step.queue.moved(root, Move.DROP), step.crashes.discard(root)
            step.wanting, step.settling = step.wanting.discard(root), step.settling.discard(root)
            _set_tokens(step, root, frozenset())
        elif root.kind in setup.needs:
            step.queue = step.queue.woken(root, due, cause)
    if feed.label or (store.readers is not before.readers and setup.naming.get(feed.kind)):
        versions = [old for new, _ in changes if (old := before.peek(new.ref))]
        versions += [new for new, exists in changes if exists]
        for ref in sorted({ref for version in versions for ref in named_by(step, version)}):
            _follow_name(step, ref)


def _unless_it_raises(step: Step, obj: Stored) -> Stored:
    """A controller's `names` is its own code, and one root that trips it must not stop the others."""
    if not isinstance(obj, Resource):
        return obj
    try:
        for reads in step.setup.operator.reads.get(obj.ref.kind, ()):
            list(reads.named_by(obj))
    except Exception as error:
        problem = Problem("spec", f"the names that it reads cannot be worked out: {type(error).__name__}")
        return Unreadable(ref=obj.ref, problems=(problem,), meta=obj.meta)
    return obj


def named_by(step: Step, obj: Stored) -> Iterator[Ref]:
    """The objects of sparse kinds that this one is, or reads."""
    ref = obj.ref
    if ref.kind in step.setup.sparse:
        yield ref
    if not isinstance(obj, Resource):
        return
    for reads in step.setup.naming.get(ref.kind, ()):
        namespace = ref.namespace if reads.kind.namespaced else ""
        yield from (Ref(reads.kind.key, namespace, name) for name in reads.named_by(obj) if name)


def borrow_tokens(step: Step, root: Ref, questions: Iterable[Question]) -> bool:
    """Follow the Secrets that these questions send, which no spec need name. Returns whether any is new."""
    label, store = step.setup.sparse.get(SECRET.key), step.cache.objects
    if not (label and questions):
        return False
    sent = {Ref(SECRET.key, root.namespace, one.token_secret) for one in questions if one.token_secret}
    others = [ref for ref in sent if not ((found := store.peek(ref)) and has_label(found, label))]
    return _set_tokens(step, root, frozenset(others))


def _set_tokens(step: Step, root: Ref, secrets: frozenset[Ref]) -> bool:
    if changed := secrets ^ step.tokens.get(root, frozenset()):
        step.tokens = step.tokens.insert(root, secrets) if secrets else step.tokens.remove(root)
        for ref in sorted(changed):
            _follow_name(step, ref)
    return bool(changed)


def _is_named(step: Step, ref: Ref) -> bool:
    readers = step.cache.objects.readers
    read = readers is not None and any(readers.of_lookup((*ref[:2], BY_NAME, ref.name)))
    return read or any(ref in secrets for secrets in step.tokens.values())


def _follow_name(step: Step, ref: Ref) -> None:
    """An object that a root names has a feed of its own, unless the feed of our own objects has it."""
    store, feed = step.cache.objects, Feed(*ref, step.setup.sparse[ref.kind])
    obj = store.peek(ref)
    ours = obj is not None and has_label(obj, feed.label)
    if not ours and _is_named(step, ref):
        if feed not in step.watchers:
            begin(step, feed)
    elif feed in step.watchers:
        end(step, feed)
        _release_held(step)
        if obj is not None and not ours:
            step.cache, _ = apply_changes(step.cache, [(obj, False)])


def _enter(step: Step, feed: Feed, watcher: Watcher) -> None:
    """Send the request of this state."""
    _record(step, feed, watcher)
    kind, pacing = step.setup.operator.kinds[feed.kind], step.setup.pacing
    if watcher.doing is Doing.LISTING:
        request = feed.request(kind, limit=pacing.page_size, **{"continue": watcher.position})
        step.outputs.append(_send(step.wait(feed, step.now + 2 * pacing.timeout), request, pacing.max_bytes))
        return
    length = pacing.watch_timeout and pacing.watch_timeout * (_NAMED_WATCHES if feed.name else 1)
    request = feed.request(
        kind,
        watch="true",
        resourceVersion=watcher.position,
        allowWatchBookmarks="true",
        timeoutSeconds=length and max(round(length.total_seconds()), 1),
    )
    ticket = step.wait(feed, step.now + length * 5 / 3 if length else NEVER)
    step.outputs.append(_send(ticket, request, pacing.max_bytes, stream=True))


def _record(step: Step, feed: Feed, watcher: Watcher) -> None:
    old, step.watchers = step.watchers.get(feed), step.watchers.insert(feed, watcher)
    if old and old.lack != watcher.lack and not feed.name:
        # A planner can decide by what the server lacks without saying so. Until then none could.
        _wake(step, step.cache.objects.roots() if old.listed else step.wanting)
    if watcher.doing is not Doing.WATCHING:
        step.behind = step.behind.insert(feed)
    elif feed in step.behind:
        step.behind = step.behind.remove(feed)
        _release_held(step)
        _wake(step, step.wanting)


def _wake(step: Step, roots: Iterable[Ref]) -> None:
    for root in roots:
        if root.kind in step.setup.needs:
            step.queue = step.queue.woken(root, step.now + step.setup.pacing.gather, Cause.LIST)


def _release_held(step: Step) -> None:
    for root in step.queue.held:
        entry = step.queue.entries[root]
        step.queue = step.queue.woken(root, min(entry.due, step.now), entry.cause)


def _fail(step: Step, feed: Feed, sign: Sign, reply: Reply) -> None:
    old, code = step.watchers[feed], reply[0] if reply else 0
    # Watches expire and connections drop all the time. That is news only if it goes on.
    routine = old.listed and not old.failures and code in (0, 410, 429)
    problem = None if routine else _problem(step, feed, code)
    watcher = old.after(sign, failures=old.failures + 1, problem=problem)
    _record(step, feed, watcher)
    if problem and problem != old.problem:
        step.outputs.append(problem)
    lacking = bool(watcher.lack) and feed.kind not in step.setup.required
    if lacking and (known := [obj for obj in step.cache.objects.of_kind(feed.kind) if feed.covers(obj)]):
        _apply(step, feed, [(obj, False) for obj in known], Cause.LIST)
    unused = lacking and not step.wanting
    delay = _UNUSED_KIND if unused else timedelta(0) if routine and code == 410 else watcher.delay(step.now)
    step.wait(feed, step.now + max(delay, min(retry_after(reply), _UNUSED_KIND)))


def _named(step: Step, feed: Feed) -> str:
    kind = step.setup.operator.kinds[feed.kind]
    where = f" in {feed.namespace}" if feed.namespace else ""
    return f"{kind.plural}.{kind.group}".removesuffix(".") + (feed.name and f" named {feed.name}") + where


def _problem(step: Step, feed: Feed, code: int) -> Problem:
    kind = step.setup.operator.kinds[feed.kind]
    rule = f'{{apiGroups: ["{kind.group}"], resources: [{kind.plural}], verbs: [list, watch]}}'
    where = f"a Role in {feed.namespace}" if feed.namespace else "its ClusterRole, or watch named namespaces"
    name, why, remedy = {
        0: ("Unreachable", "no reply", ""),
        200: ("WatchFailed", "a reply of the wrong shape", ""),
        401: ("Unauthorized", "the server does not accept the credentials", ""),
        403: ("Forbidden", "forbidden", f"add the rule {rule} to {where}"),
        404: ("NotServed", f"the server does not serve {kind.api_version} {kind.name}", "install its CRD"),
    }.get(code, ("WatchFailed", f"status {code}", ""))
    message = f"cannot list and watch {_named(step, feed)}: {why}"
    optional = feed.kind not in step.setup.required and code == 404
    return Problem("", message, code=name, level="info" if optional else "warning", remedy=remedy)
