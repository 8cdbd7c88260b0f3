"""What a user is told, in Events and in a status, without having to ask."""

from collections.abc import Iterable
from datetime import timedelta

from ...model.ray import keys
from ...sim import Effect, Verb
from ...sim import events as e
from ...sim.stored import Tree, condition, dig, name_of, owner_of, ref_of, terminating
from .._invariant import Due, Step, Verdicts
from . import truth
from .owners import state

_LONG_ENOUGH = timedelta(seconds=5)


def _events(effects: Iterable[Effect], root: Tree) -> list[Effect]:
    return [effect for effect in effects if effect.verb == Verb.EVENT and effect.target == ref_of(root)]


def warnings_about(effects: Iterable[Effect], root: Tree) -> list[Effect]:
    return [
        event for event in _events(effects, root) if dig(event.sent, "type", default="Warning") == "Warning"
    ]


def writes_are_told(step: Step) -> Verdicts:
    for verb in ("create", "delete") if step.unhindered else ():
        for effect in step.done(verb, "Pod")[:1]:
            pod, word = effect.before or effect.latest, f"{verb.capitalize()}d"
            for cluster in () if terminating(pod) else truth.owner_versions(step.before, pod)[-1:]:
                notes = (event.note.partition(":")[0] for event in _events(step.effects, cluster))
                told = any(word in note and "Pod" in note for note in notes)
                yield None if told else f"pod {name_of(pod)} is {word.lower()} with no Event"
    for effect in step.effects:
        if effect.code == 403 and effect.actor == "controller" and effect.target.kind == "Pod":
            yield from _refusal_shows(step, effect)


def _refusal_shows(step: Step, refusal: Effect) -> Verdicts:
    """Only a quota leaves the controller free to say so."""
    uid = dig((dig(refusal.sent, "metadata", "ownerReferences") or [None])[0], "uid")
    clusters = [one for one in step.after.list("RayCluster") if one["metadata"]["uid"] == uid]
    if clusters and step.events and all(isinstance(event, e.SetQuota) for event in step.events):
        refusals = [
            one.at for one in warnings_about(step.history, clusters[0]) if "FailedToCreate" in one.note
        ]
        lasting = refusals and refusal.at - refusals[0] >= _LONG_ENOUGH and len(step.roots) == 1
        shown = refusals and (not lasting or condition(clusters[0], "ReplicaFailure"))
        yield None if shown else f"cluster {name_of(clusters[0])} does not show that its pods are refused"


def trouble_is_told(step: Step) -> Verdicts:
    for root in step.roots:
        selected = dig(root, "spec", "clusterSelector", keys.CLUSTER)
        missing = selected and not step.after.get("RayCluster", selected, ref_of(root).namespace)
        which = f"{root['kind']} {name_of(root)}"
        if terminating(root) or owner_of(root):
            continue
        if truth.invalid(root):
            yield (
                None
                if warnings_about(step.history, root)
                else Due(f"{which} is invalid, and has no Warning Event")
            )
            yield None if _says_why(root) else Due(f"{which} is invalid, and its status does not say so")
        elif missing and state(root) == "Initializing":
            yield (
                None
                if warnings_about(step.history, root)
                else Due(f"{which} lacks its cluster, with no Warning Event")
            )


def _says_why(root: Tree) -> bool:
    reasons = [entry.get("reason") for entry in dig(root, "status", "conditions", default=())]
    return bool(dig(root, "status", "reason")) or "ValidationFailed" in reasons
