"""Effects in plain words, leaving out the bookkeeping that a reader would skip."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from ..engine.wording import duration, listed
from ..model import PlaceLabels, Ref
from ..model.ray import keys
from ._kernel.values import Effect, Verb
from .stored import Tree, condition, container_state, dig, label, phase, ref_of, terminating

_UNTOLD_KINDS = ("EndpointSlice", "ResourceQuota")
_STATE_AGAIN = re.compile(r"^(state \w+, |[A-Z]\w+: )")


class _Words(NamedTuple):
    """What comes before the target's name and after it. With no `after`, the target is not named."""

    before: str
    after: str | None = None


def state_of(obj: Tree | None) -> str:
    """Where a pod or a Ray resource is in its life, in one word."""
    if obj is None or terminating(obj):
        return "terminating" if obj else "gone"
    match ref_of(obj).kind:
        case "Pod" if phase(obj) == "Running":
            return "ready" if condition(obj, "Ready") else "unready"
        case "Pod":
            return "gated" if obj["spec"].get("schedulingGates") else phase(obj).lower()
        case "RayJob":
            return str(dig(obj, "status", "jobDeploymentStatus", default="new")).lower()
        case "RayService" if condition(obj, "UpgradeInProgress"):
            return "upgrading"
    if ref_of(obj).kind not in ("RayCluster", "RayService"):
        return _own_state(obj)
    prefix = "RayCluster" if obj["kind"] == "RayCluster" else ""
    for state in ("Suspending", "Suspended"):
        if condition(obj, prefix + state):
            return state.lower()
    return "ready" if condition(obj, "Ready") or dig(obj, "status", "state") == "ready" else "initializing"


def _own_state(root: Tree) -> str:
    """By the conventions that most kinds follow. Nothing has checked the shape of this status."""
    word, conditions = (
        dig(root, "status", "phase") or dig(root, "status", "state"),
        dig(root, "status", "conditions"),
    )
    if isinstance(word, str):
        return word.lower()
    ready = [c for c in conditions if dig(c, "type") == "Ready"] if isinstance(conditions, tuple) else []
    return "present" if not ready else "ready" if dig(ready[0], "status") == "True" else "initializing"


def place(pod: Tree | None, places: Iterable[PlaceLabels] = ()) -> str:
    index = pod and next(
        filter(None, (label(pod, key) for key in (keys.REPLICA_INDEX, *(p.index for p in places)))), ""
    )
    return f" (index {index})" if index else ""


def narrate(
    effects: Iterable[Effect], start: datetime, places: Sequence[PlaceLabels] = ()
) -> Iterator[tuple[datetime, str, str]]:
    """When, who and what. Like things that happen in one second share a line."""

    def likeness(told: tuple[Effect, _Words]) -> tuple[datetime, str, str, _Words]:
        return told[0].at.replace(microsecond=0), told[0].actor, told[0].target.kind, told[1]

    for (at, actor, kind, (before, after)), alike in groupby(_told(effects, start), likeness):
        targets = sorted(
            {(place(effect.after or effect.before, places), effect.target.name) for effect, _ in alike}
        )
        names, noun = (
            [name + where for where, name in targets],
            "pod" if kind == "Pod" else kind.partition(".")[0],
        )
        if after is None:
            yield at, actor, before
        elif len(names) == 1:
            yield at, actor, f"{before} {noun} {names[0]}{after}".strip()
        else:
            yield at, actor, f"{before} {noun}s {listed(names, 2)}{re.sub('^ is ', ' are ', after)}".strip()


def _told(effects: Iterable[Effect], start: datetime) -> Iterator[tuple[Effect, _Words]]:
    waits: set[tuple[Ref, datetime]] = set()
    for effect in effects:
        if effect.until is None:
            if words := _words(effect):
                yield effect, words
        elif (effect.target, effect.until) not in waits:
            waits.add((effect.target, effect.until))
            yield effect, _Words(f"waits until {duration(effect.until - start)} for", f": {effect.note}")


def _words(effect: Effect) -> _Words | None:
    lost = "" if effect.answered else " (no reply comes)"
    why = f": {effect.note}" if effect.note else ""
    if effect.verb in (Verb.NOTE, Verb.RUN):
        return _Words(effect.note)
    if effect.verb is Verb.CALL:
        return _Words(f"calls Ray{lost}{why}")
    if effect.verb is Verb.MALFORMED:
        return _Words(f"sends a request that the server refuses: {effect.code} {effect.note}")
    if effect.verb is Verb.EVENT or effect.target.kind in _UNTOLD_KINDS:
        return None
    if effect.code >= 300:
        verb = "write the status of" if effect.verb is Verb.STATUS else effect.verb
        return _Words(f"fails to {verb}", f"{lost}: {effect.code} {effect.note}")
    if effect.before is effect.after and effect.actor not in ("controller", "user"):
        return None
    if effect.verb is Verb.STATUS and effect.actor in ("controller", "user"):
        was, now = state_of(effect.before), state_of(effect.after)
        counts = {dig(obj, "status", "readyWorkerReplicas") for obj in (effect.before, effect.after)}
        news = f" as {now}{lost}: {_STATE_AGAIN.sub('', effect.note)}"
        return _Words("reports", news) if was != now or len(counts) > 1 or lost else None
    if effect.actor in ("controller", "node pools") or (effect.actor, effect.verb) in (
        ("kubernetes", "delete"),
        ("user", "create"),
    ):
        return _Words(f"{effect.verb}s", lost + why)
    if effect.actor == "user":  # the event has said it
        return None
    if effect.target.kind == "Pod":
        return _pod_words(effect)
    return _Words(effect.note) if effect.note else None


def _pod_words(effect: Effect) -> _Words | None:
    was, now = state_of(effect.before), state_of(effect.after)
    reason = effect.after and _obstacle(effect.after)
    if reason and effect.before and reason != _obstacle(effect.before):
        return _Words("", f" is {now}: {reason}")
    if was == "gated" and now == "pending":
        return _Words("ungates", "")
    return _Words("", f" is {now}") if was != now else None


def _obstacle(pod: Tree) -> str:
    if phase(pod) == "Running" and (ended := container_state(pod, keys.SUBMITTER).get("terminated")):
        return f"its submitter exited with code {ended.get('exitCode')}"
    unplaced = [entry for entry in pod["status"].get("conditions", ()) if entry.get("type") == "PodScheduled"]
    said = dig(unplaced and unplaced[0], "message") or dig(unplaced and unplaced[0], "reason")
    reason: str = dig(container_state(pod), "waiting", "reason") or said
    return reason or ""
