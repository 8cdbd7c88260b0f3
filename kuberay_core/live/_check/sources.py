"""From the user's manifests to histories, each with the time that it has to settle in."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any

import attrs

from ..._codec.kinds import kind_of
from ..._codec.lists import unpacked
from ...model import Document, InputError, Settings
from ...model._frozen import Json
from ...sim import Scenario, events
from ...sim._trace import begin
from ...sim._world import as_objects
from ...sim.stored import dig
from ...testing._histories import Histories, plainest
from ...testing._subject import Subject
from .histories import drawn, scripted, shared

_WRITTEN_BY_USERS = ("name", "labels", "annotations")
_REHEARSAL = timedelta(hours=2)


def sources(subject: Subject, manifests: Iterable[Mapping[str, Any]] | None) -> list[Histories]:
    """One for each root, which is the first of its objects. By default, the plainest of the first kind."""
    operator = subject.operator
    if manifests is None:
        suite = next(iter(subject.suites.values()))
        if suite.manifests is None:
            raise InputError(f"nothing would check {suite.kind.name}: give a manifest of one")
        manifests = suite.manifests(plainest)
    found = [
        Document.of(obj).thaw() for _, obj in unpacked(as_objects(manifests), operator.by_name, "manifests")
    ]
    objects = [as_manifest(obj) for obj in found if not dig(obj, "metadata", "ownerReferences")]
    kinds = [kind_of(obj, operator.by_name) for obj in objects]
    roots = [
        (obj, kind) for obj, kind in zip(objects, kinds, strict=True) if kind and kind.key in operator.by_root
    ]
    if not roots:
        held = ", ".join(sorted({str(obj.get("kind")) for obj in objects})) or "nothing"
        planned = ", ".join(controller.kind.name for controller in operator.controllers)
        raise InputError(f"the manifests hold only {held}, and none of {planned}; is --operator missing?")
    if wide := [kind.name for _, kind in roots if not kind.namespaced]:
        raise InputError(f"{wide[0]} is not namespaced, and each history needs a namespace of its own")

    def beside(root: Json) -> Iterator[Json]:
        """All that is not a root, and the roots that this one names."""
        spec, others = json.dumps(root.get("spec")), [obj for obj, _ in roots]
        named = (
            o for o in others if o["kind"] != root["kind"] and json.dumps(o["metadata"].get("name")) in spec
        )
        return iter([*named, *(obj for obj in objects if obj not in others)])

    return [
        Histories(suite=subject.suites[kind.key], operator=operator, given=(root, *beside(root)))
        for root, kind in roots
    ]


def as_manifest(obj: Json) -> Json:
    """An object from a dump starts afresh."""
    metadata = {key: value for key in _WRITTEN_BY_USERS if (value := dig(obj, "metadata", key))}
    return {**{key: value for key, value in obj.items() if key != "status"}, "metadata": metadata}


def every_history(
    some: list[Histories], random_ones: int, seed: int, *, long_refusal: bool
) -> list[Scenario]:
    found = [s for source in some for s in scripted(source, source.given[0], long_refusal=long_refusal)]
    companions = list({shared(scenario): scenario for scenario in found}.values())
    for number in range(random_ones):
        source, beside = some[number % len(some)], companions[number // len(some) % len(companions)]
        found.append(drawn(source, source.given[0], f"{seed}/{number}", beside))
    return found


def rehearsed(scenario: Scenario, subject: Subject) -> float:
    """The seconds that the operator's own planner needs to settle, as for a delay that a spec asks for."""
    calm = scenario.start + max((at for at, _ in scenario.events), default=timedelta(0))
    world = begin(attrs.evolve(scenario, settings=Settings(idle_requeue=None)), **subject.arguments)
    for at, event in scenario.events:
        world = world.advance(scenario.start + at).apply(event)
    world = world.advance(calm + timedelta(seconds=4)).apply(events.Heal())
    changes = (
        effect.at for effect in world.advance(calm + _REHEARSAL).effects if effect.before is not effect.after
    )
    return (max(changes, default=world.now) - world.now).total_seconds()
