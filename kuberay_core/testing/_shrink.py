"""Making a failing history as small as it can be while it fails in the same way."""

from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import attrs

from ..model import Settings
from ..sim import Environment, Scenario
from ..sim._world import START
from ._surroundings import HOME, moved, namespace_of


def shrunk(
    scenario: Scenario, still_fails: Callable[[Scenario], bool], usual: Scenario, optional: Collection[str]
) -> Scenario:
    """`usual` has the settings and the start to come back to. `optional` fields may be left out."""
    for simpler in (
        _fewer_objects,
        _fewer_events,
        partial(_plainer_surroundings, usual),
        partial(_plainer_objects, optional),
        _fewer_events,
    ):
        while (found := next(filter(still_fails, simpler(scenario)), None)) is not None:
            scenario = found
    return scenario


def _fewer_objects(scenario: Scenario) -> Iterator[Scenario]:
    objects = scenario.objects
    if len(objects) > 1:
        yield attrs.evolve(scenario, objects=objects[:1])
        for position in reversed(range(1, len(objects))):
            yield attrs.evolve(scenario, objects=objects[:position] + objects[position + 1 :])


def _fewer_events(scenario: Scenario) -> Iterator[Scenario]:
    events = scenario.events
    for size in dict.fromkeys((len(events), len(events) // 2, 1)):
        for start in range(0, len(events), size) if size else ():
            yield attrs.evolve(scenario, events=events[:start] + events[start + size :])


def _plainer_surroundings(usual: Scenario, scenario: Scenario) -> Iterator[Scenario]:
    if scenario.start != usual.start:
        yield attrs.evolve(scenario, start=usual.start)
        if usual.start == START and scenario.start.date() != START.date():
            yield attrs.evolve(scenario, start=scenario.start - timedelta((scenario.start - START).days))
    namespaces = {namespace_of(obj.thaw()) for obj in scenario.objects}
    if len(namespaces) == 1 and HOME not in namespaces and not usual.objects:
        yield moved(scenario, namespaces.pop(), HOME)
    for field in attrs.fields(Settings):
        change: dict[str, Any] = {field.name: getattr(usual.settings, field.name)}
        if getattr(scenario.settings, field.name) != change[field.name]:
            yield attrs.evolve(scenario, settings=attrs.evolve(scenario.settings, **change))
    for field in attrs.fields(Environment):
        change = {field.name: field.default}
        if getattr(scenario.environment, field.name) != field.default and field.name != "eviction":
            yield attrs.evolve(scenario, environment=attrs.evolve(scenario.environment, **change))


def _plainer_objects(optional: Collection[str], scenario: Scenario) -> Iterator[Scenario]:
    for plainer in _with_one_part_less([obj.thaw() for obj in scenario.objects], optional):
        yield attrs.evolve(scenario, objects=plainer)


def _with_one_part_less(value: Any, optional: Collection[str]) -> Iterator[Any]:
    """A name that ends in `[]` is that of a list which may lose all entries but its first."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key in optional:
                yield {other: kept for other, kept in value.items() if other != key}
            elif f"{key}[]" in optional and len(item) > 1:
                yield {**value, key: item[:-1]}
            yield from ({**value, key: less} for less in _with_one_part_less(item, optional))
    elif isinstance(value, list):
        for position, item in enumerate(value):
            for less in _with_one_part_less(item, optional):
                yield [*value[:position], less, *value[position + 1 :]]
