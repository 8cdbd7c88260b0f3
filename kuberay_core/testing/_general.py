"""The invariants that hold for any kind. They read the world's true state, never a plan's own account."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import dropwhile

from ..model import PlaceLabels
from ..sim import Effect, Verb, World
from ..sim.stored import Tree, dig, finished, freeze, label, name_of, owner_of, ref_of, terminating, uid_of
from ._invariant import Due, Invariant, Step, Verdicts
from ._judge import is_refusal, is_waited_out

_LONG_REFUSAL = timedelta(seconds=20)
_QUICK_TRIES = 12  # the first ones, which a late cache may have put off
_WATCHED_SPELL, _MOST_RETRIES = timedelta(seconds=10), 5


def _creates(step: Step) -> list[Effect]:
    return [e for e in step.effects if e.before is None and e.after and e.actor == "controller"]


def _places(world: World, obj: Tree) -> PlaceLabels | None:
    """Those of the controller that the object's owner has."""
    owner = world.objects.owner_ref(obj, owner_of(obj)) if owner_of(obj) else None
    controller = world.operator.by_root.get(owner.kind) if owner else None
    return controller.places if controller else None


def _pods(world: World, owner_uid: str) -> list[Tree]:
    return [obj for obj in world.objects.owned_by(owner_uid) if ref_of(obj).kind == "Pod"]


def _replica(pod: Tree, places: PlaceLabels) -> str:
    return label(pod, places.replica) or name_of(pod)


def indices_are_not_shared(step: Step) -> Verdicts:
    holders: dict[str, dict[tuple[str, str], list[Tree]]] = {}  # by owner, then by group and index
    for pod in (effect.latest for effect in _creates(step)):
        places = _places(step.after, pod) if ref_of(pod).kind == "Pod" else None
        if places and (index := label(pod, places.index)):
            if (owner := owner_of(pod)["uid"]) not in holders:
                holders[owner] = {}
                for other in _pods(step.after, owner):
                    place = label(other, places.group), label(other, places.index)
                    holders[owner].setdefault(place, []).append(other)
            clashes = (
                f"pod {name_of(pod)} is created with index {index}, which "
                f"{'terminating ' if terminating(other) else ''}pod {name_of(other)} still holds"
                for other in holders[owner].get((label(pod, places.group), index), ())
                if _replica(other, places) != _replica(pod, places)
            )
            yield next(clashes, None)


def _content(creation: Effect) -> object:
    """What an object was made as, whatever it was named and whatever the server gave it."""
    obj = creation.latest if creation.sent is None else freeze(creation.sent)
    metadata = [obj["metadata"].get(field) for field in ("labels", "annotations")]
    body = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
    return creation.target[:2], body, metadata, owner_of(obj).get("uid")


def nothing_is_created_twice(step: Step) -> Verdicts:
    created = _creates(step)
    unseen = [e for e in step.before.undelivered if e.after and e.before is None] if created else []
    for new in created:
        twins = (
            f"{new.target} is created, though its twin {twin.target.name} was just made"
            for twin in unseen
            if twin.target.kind == new.target.kind
            if _content(twin) == _content(new) and _is_live(step.after, twin.latest)
        )
        yield next(twins, None)


def _is_live(world: World, obj: Tree) -> bool:
    found = world.objects.get(ref_of(obj), uid_of(obj))
    return found is not None and not terminating(found) and not finished(found)


def _attempt(effect: Effect) -> object:
    """What makes two writes tries of one thing. What is created may have a new name each time."""
    if effect.verb != Verb.CREATE:
        return effect.verb, effect.target
    owners = dig(effect.sent, "metadata", "ownerReferences") or ()
    labels = dig(effect.sent, "metadata", "labels") or {}
    name = dig(effect.sent, "metadata", "generateName") or (
        effect.target.kind != "Pod" and effect.target.name
    )
    return effect.target[:2], [dig(owner, "uid") for owner in owners], name or sorted(labels)


def _has_failed(effect: Effect) -> bool:
    return is_refusal(effect) or (effect.verb == Verb.CALL and effect.code == 0)


def _floods(step: Step) -> Iterator[str]:
    """A group's pods are alike, so what refuses one of them refuses the rest."""
    refused = Counter[tuple[object, ...]]()
    for effect in step.effects:
        if effect.verb == Verb.CREATE and effect.target.kind == "Pod" and is_refusal(effect):
            labels = dig(effect.sent, "metadata", "labels") or {}
            owners = (dig(one, "uid") for one in dig(effect.sent, "metadata", "ownerReferences") or ())
            groups = [labels.get(c.places.group) for c in step.after.operator.controllers if c.places]
            if any(groups):
                refused[effect.at, *owners, *groups] += 1
    if (most := max(refused.values(), default=0)) > _QUICK_TRIES:
        yield f"one pass goes on creating a group's pods until {most} have been refused"


def _is_settled_repeat(step: Step, tried: Effect) -> bool:
    """Whether a refused create was of an object that existed, and that the cache has shown by now."""
    if tried.verb != Verb.CREATE:
        return False
    earlier = (e for e in reversed(step.history) if e.at < tried.at and e.target == tried.target)
    existed = next((e.after is not None for e in earlier if e.before is not e.after), False)
    return existed and not any(e.target == tried.target and e.before is None for e in step.before.undelivered)


def _is_hasty(tries: list[Effect], now: datetime) -> bool:
    """`tries` are oldest first."""
    instants = {tried.at for tried in tries}
    many = len(instants) > _QUICK_TRIES and _recent(tries, now) > _MOST_RETRIES
    return many and now - tries[0].at >= _LONG_REFUSAL


def _recent(tries: list[Effect], now: datetime) -> int:
    return len({tried.at for tried in tries if now - tried.at < _WATCHED_SPELL})


def retries_slow_down(step: Step) -> Verdicts:
    """A pass is one instant, so the instants at which a write is refused are its tries."""
    yield from _floods(step)
    for failed in {(e.verb, e.target.kind): e for e in step.effects if _has_failed(e)}.values():
        now, tries, attempt = step.after.now, [], _attempt(failed)
        for effect in reversed(step.history):
            ours = effect.actor == "controller"
            if effect.actor in ("scenario", "user") or (ours and effect.verb == Verb.NOTE):
                break  # an edit or a restart earns a fresh start
            if failed.verb == Verb.STATUS and not ours:
                break  # after this the status may have been true for a while, and then is news again
            if ours and effect.verb == failed.verb and _attempt(effect) == attempt:
                if not _has_failed(effect):
                    break
                tries.append(effect)
        tries.reverse()
        if tries and now - tries[0].at >= _LONG_REFUSAL:
            if _is_hasty(tries, now):
                # A create that was repeated for a late cache has succeeded once the cache shows it.
                tries = list(dropwhile(partial(_is_settled_repeat, step), tries)) or tries
            what = f"a refused {failed.verb} of a {failed.target.kind}"
            yield f"{what} is tried {_recent(tries, now)} times in 10 s" if _is_hasty(tries, now) else None


def writes_are_guarded(step: Step) -> Verdicts:
    for effect in step.effects:
        if effect.actor == "controller" and effect.before and effect.sent is not None:
            if effect.verb == Verb.DELETE:
                uid = dig(effect.sent, "preconditions", "uid")
                yield None if uid else f"{effect.target} is deleted with no precondition on its UID"
            elif effect.verb != Verb.CREATE:
                version = dig(effect.sent, "metadata", "resourceVersion")
                yield None if version else f"{effect.target} is written with no resource version"


def grace_is_kept(step: Step) -> Verdicts:
    for effect in step.done("delete", "Pod"):
        pod, asked = effect.before or effect.latest, dig(effect.sent, "gracePeriodSeconds")
        end = pod["metadata"].get("deletionTimestamp")
        overdue = end and datetime.fromisoformat(end) <= effect.at + step.drift
        short = asked is not None and asked < pod["spec"].get("terminationGracePeriodSeconds", 0)
        cut = short and not (overdue or finished(pod))
        yield f"pod {name_of(pod)} is given {asked}s to stop, less than its grace period" if cut else None


def silence(step: Step) -> Verdicts:
    writes = step.writes
    told = [write for write in writes if write.verb != Verb.EVENT] or writes
    kinds = dict.fromkeys(f"{write.verb} {write.target.kind}" for write in told)
    yield f"the controller never stops writing: {', '.join(kinds)}" if writes else None


def nothing_leaks(step: Step) -> Verdicts:
    """What has an owner goes with it. What has none must have a root left that may still want it."""
    oldest_root = min((dig(root, "metadata", "creationTimestamp") for root in step.roots), default=None)
    for effect in step.history:
        obj = effect.after if effect.actor == "controller" and effect.before is None else None
        if obj is not None:
            outlived = oldest_root is None or oldest_root > obj["metadata"]["creationTimestamp"]
            leaked = outlived and not obj["metadata"].get("ownerReferences") and _is_live(step.after, obj)
            leaked = leaked and not _is_meant_to_stay(step, obj)
            yield f"{obj['kind']} {name_of(obj)} has no owner, and outlives its root" if leaked else None


def _is_meant_to_stay(step: Step, obj: Tree) -> bool:
    aspects = (aspect for suite in step.suites.values() for aspect in suite.aspects)
    return any(aspect.outlasts(step, obj) for aspect in aspects if aspect.outlasts)


def _shortfalls(step: Step, root: Tree) -> Iterator[str]:
    kind = ref_of(root).kind
    suite, places = step.suites.get(kind), step.after.operator.by_root[kind].places
    aspects = suite.aspects if suite else ()
    if any(aspect.excuses(step.after, root) for aspect in aspects if aspect.excuses):
        return
    if step.waits_on_purpose(root):
        return
    for aspect in aspects:
        yield from aspect.shortfalls(step.after, root) if aspect.shortfalls else ()
    if suite and suite.shortfalls:
        yield from suite.shortfalls(step.after, root)
    elif places and not terminating(root):
        count = dig(root, "spec", "replicas")
        wanted = suite.replicas(root) if suite and suite.replicas else {} if count is None else {"": count}
        live = [p for p in _pods(step.after, uid_of(root)) if label(p, places.index) and not terminating(p)]
        yield from (f"dead pod {name_of(pod)} is not replaced" for pod in live if finished(pod))
        for group, want in wanted.items():
            have = len({_replica(pod, places) for pod in live if label(pod, places.group) == group})
            if have != want:
                yield f"{f'group {group}' if group else 'it'} stays at {have} of {want} replicas"


def _lasting_shortfall(step: Step, root: Tree) -> str | None:
    return next(filter(is_waited_out, _shortfalls(step, root)), None)


def stuck_pods_freeze_nothing(step: Step) -> Verdicts:
    for root in step.roots:
        if stuck := [name_of(pod) for pod in _pods(step.after, uid_of(root)) if terminating(pod)]:
            fault = _lasting_shortfall(step, root)
            yield fault and f"pod {stuck[0]} is stuck terminating, and {fault}"


def every_wait_ends(step: Step) -> Verdicts:
    for root in step.roots:
        lingers = terminating(root) and not step.waits_on_purpose(root)
        fault = "it is still being deleted" if lingers else _lasting_shortfall(step, root)
        yield fault and f"{root['kind']} {name_of(root)} never gets there: {fault}"


def nothing_is_late(step: Step) -> Verdicts:
    for root in step.roots:
        late = [fault for fault in _shortfalls(step, root) if isinstance(fault, Due)]
        which = f"{root['kind']} {name_of(root)} ({uid_of(root)[:8]})"
        yield None
        yield from (Due(f"{which} is kept waiting: {fault}", fault.within, fault.after) for fault in late)


_ON_PURPOSE = "a root for which a `DeliberateWait` holds, and its owner"
_CAN_SETTLE = "specs are valid, and there is room for their pods"

GENERAL_INVARIANTS = (
    Invariant(
        name="indices-never-reused",
        statement="No pod is created with an index that another replica holds, live or terminating.",
        judge=indices_are_not_shared,
    ),
    Invariant(
        name="nothing-created-twice",
        statement="No object is made again under another name because the cache has yet to show it.",
        judge=nothing_is_created_twice,
    ),
    Invariant(
        name="retries-slow-down",
        own_choice=True,
        statement="A write that has been refused for 20 s is tried at most 5 times in 10 s, "
        "and a pass stops creating a group's pods once 12 have been refused.",
        judge=retries_slow_down,
        lag_under=None,
        exemptions=(
            "an edit or a restart earns a fresh start, and for a status so does whatever another does",
            "repeats of a create that had landed do not count against the next, once the cache shows it",
            "the first 12 tries may be quick",
        ),
    ),
    Invariant(
        name="writes-are-guarded",
        own_choice=True,
        statement="A delete names the UID that was read, and any other change the resource version.",
        judge=writes_are_guarded,
        lag_under=None,
    ),
    Invariant(
        name="grace-is-kept",
        own_choice=True,
        statement="A pod that may be running is not forced out before its grace period has ended.",
        judge=grace_is_kept,
        lag_under=None,
    ),
    Invariant(
        name="nothing-is-late",
        own_choice=True,
        statement="What only the controller can do is done within 15 s of being due, or of its next poll.",
        judge=nothing_is_late,
        when="resting",
        exemptions=(_ON_PURPOSE,),
    ),
    Invariant(
        name="settled-world-is-silent",
        own_choice=True,
        statement="A settled world gets no writes, not even from one more pass.",
        judge=silence,
        when="settled",
        assumes=(_CAN_SETTLE,),
    ),
    Invariant(
        name="stuck-pod-never-freezes-scaling",
        statement="A root with a pod stuck terminating still reaches the replicas that it wants.",
        judge=stuck_pods_freeze_nothing,
        when="settled",
        assumes=(_CAN_SETTLE,),
    ),
    Invariant(
        name="every-wait-ends",
        statement="Each root reaches its spec, as its suite sees it, and one that is deleted goes.",
        judge=every_wait_ends,
        when="settled",
        assumes=(_CAN_SETTLE, "jobs take under 10 minutes, and grace periods are under 2 hours"),
        exemptions=(_ON_PURPOSE, "a TTL or other delay of over 2 hours. Shorter ones are waited out"),
    ),
    Invariant(
        name="nothing-leaks",
        statement="Nothing that was created without an owner outlives every root that could want it.",
        judge=nothing_leaks,
        exemptions=("what a spec asks to retain",),
        when="settled",
    ),
)
