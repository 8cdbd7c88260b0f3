"""Making a failing history as small as it can be while it fails in the same way."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs

from ..sim import Environment, Scenario

# A valid resource stays valid without any of these.
_OPTIONAL = (
    "annotations",
    "enableInTreeAutoscaling",
    "upgradeStrategy",
    "gcsFaultToleranceOptions",
    "authOptions",
    "rayVersion",
    "numOfHosts",
    "minReplicas",
    "maxReplicas",
    "terminationGracePeriodSeconds",
    "restartPolicy",
    "backoffLimit",
    "activeDeadlineSeconds",
    "preRunningDeadlineSeconds",
    "ttlSecondsAfterFinished",
    "rayClusterDeletionDelaySeconds",
)


def shrunk(scenario: Scenario, still_fails: Callable[[Scenario], bool]) -> Scenario:
    for simpler in (_fewer_events, _plainer_environment, _plainer_objects, _fewer_events):
        while (found := next(filter(still_fails, simpler(scenario)), None)) is not None:
            scenario = found
    return scenario


def _fewer_events(scenario: Scenario) -> Iterator[Scenario]:
    events = scenario.events
    for size in dict.fromkeys((len(events), len(events) // 2, 1)):
        for start in range(0, len(events), size) if size else ():
            yield attrs.evolve(scenario, events=events[:start] + events[start + size :])


def _plainer_environment(scenario: Scenario) -> Iterator[Scenario]:
    for field in attrs.fields(Environment):
        if getattr(scenario.environment, field.name) != field.default and field.name != "eviction":
            default: dict[str, Any] = {field.name: field.default}
            plainer = attrs.evolve(scenario.environment, **default)
            yield attrs.evolve(scenario, environment=plainer)


def _plainer_objects(scenario: Scenario) -> Iterator[Scenario]:
    objects = [obj.thaw() for obj in scenario.objects]
    if len(objects) > 1:
        yield attrs.evolve(scenario, objects=objects[:-1])
    for plainer in _with_one_part_less(objects):
        yield attrs.evolve(scenario, objects=plainer)


def _with_one_part_less(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key in _OPTIONAL:
                yield {other: kept for other, kept in value.items() if other != key}
            elif key == "workerGroupSpecs" and len(item) > 1:
                yield {**value, key: item[:-1]}
            yield from ({**value, key: less} for less in _with_one_part_less(item))
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from (
                [*value[:position], less, *value[position + 1 :]] for less in _with_one_part_less(item)
            )
