"""Where and when a history happens. Neither should change what a planner does."""

from datetime import UTC, datetime, timedelta
from typing import Any

import attrs

from ..model import Document
from ..model._frozen import Json
from ..sim import Scenario
from ..sim.events import Event
from ._suite import Choose

HOME = "default"
_NAMESPACES = (HOME, "ml", "prod", "team-a", "kube-system", "ray-system", "0-" + "n" * 61)
_EPOCH = datetime(2024, 1, 1, tzinfo=UTC)
# A history that starts at one of these runs over the edge of a day, a month, a year or 32 bits of seconds.
_EDGES = (
    "2028-02-28T23:59",
    "2028-02-29T23:59",
    "2029-12-31T23:59",
    "2031-03-30T00:59",
    "2031-11-02T08:59",
    "2030-09-12T23:59",
    "2030-12-24T23:59",
    "2038-01-19T03:13",
)


def any_minute(choose: Choose) -> datetime:
    if choose([False] * 7 + [True]):
        return datetime.fromisoformat(choose(_EDGES)).replace(tzinfo=UTC)
    return _EPOCH + timedelta(days=choose(range(16 * 365)), minutes=choose(range(24 * 60)))


def elsewhere(choose: Choose, scenario: Scenario) -> Scenario:
    return moved(scenario, HOME, choose(_NAMESPACES))


def namespace_of(manifest: Json) -> str:
    return str(manifest["metadata"].get("namespace") or HOME)


def placed(manifest: Json, namespace: str) -> Json:
    metadata = {key: value for key, value in manifest["metadata"].items() if key != "namespace"}
    return {**manifest, "metadata": metadata if namespace == HOME else {**metadata, "namespace": namespace}}


def moved(scenario: Scenario, old: str, new: str) -> Scenario:
    """With all that is in one namespace, or is aimed at it, in another."""

    def manifest(document: Document) -> Json:
        fields = document.thaw()
        return placed(fields, new) if namespace_of(fields) == old else fields

    def event(one: Event) -> Event:
        changes: dict[str, Any] = {"namespace": new} if getattr(one, "namespace", None) == old else {}
        if isinstance(document := getattr(one, "manifest", None), Document):
            changes["manifest"] = manifest(document)
        return attrs.evolve(one, **changes)

    if old == new:
        return scenario
    return attrs.evolve(
        scenario,
        objects=list(map(manifest, scenario.objects)),
        events=[(at, event(one)) for at, one in scenario.events],
    )
