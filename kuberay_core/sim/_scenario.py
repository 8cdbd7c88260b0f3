"""Manifests and timed events, and their file format."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

import attrs

from .._codec.durations import read_duration, write_duration
from .._codec.memory import check_version
from .._codec.spelling import suggestion
from .._codec.strict import ShapeError, describe, read, strict_converter
from ..model import Document, InputError, Problem, Settings
from ..model._frozen import Json, as_documents
from ..model._whole import camel
from . import events
from ._state import Environment
from ._world import START, checked
from .events import Event

VERSION = 1
LONGEST = timedelta(days=366)
EVENTS: dict[str, type[Event]] = {
    name: cls for name, cls in vars(events).items() if name[0] != "_" and cls is not Event
}


def _in_order(timed: Iterable[tuple[timedelta, Event]]) -> tuple[tuple[timedelta, Event], ...]:
    return tuple(sorted(timed, key=lambda entry: entry[0]))


@attrs.frozen(kw_only=True)
class Scenario:
    """`events` pairs each with its time since the start. Without `until`, it runs 5 minutes past the last."""

    objects: tuple[Document, ...] = attrs.field(default=(), converter=as_documents)
    events: tuple[tuple[timedelta, Event], ...] = attrs.field(default=(), converter=_in_order)
    description: str = ""
    until: timedelta | None = None
    start: datetime = START
    seed: int = 0
    environment: Environment = Environment()
    settings: Settings = Settings()


_CONVERTER = strict_converter()
_CONVERTER.register_structure_hook(timedelta, read_duration)
_CONVERTER.register_unstructure_hook(timedelta, write_duration)


def scenario_to_json(scenario: Scenario) -> Json:
    """Plain JSON values, with a format version. They hold the manifests whole."""
    settings = attrs.evolve(scenario.settings, idle_requeue=scenario.settings.idle_requeue or timedelta(0))
    written = _CONVERTER.unstructure(attrs.evolve(scenario, events=(), objects=(), settings=settings))
    timed = [
        {"at": write_duration(at), "do": type(event).__name__, **_CONVERTER.unstructure(event)}
        for at, event in scenario.events
    ]
    return {
        "version": VERSION,
        **written,
        "events": timed,
        "objects": [obj.thaw() for obj in scenario.objects],
    }


def scenario_from_json(saved: Mapping[str, Any]) -> Scenario:
    """The inverse of `scenario_to_json`. Raises `InputError`, with the field's path, on anything else."""
    fields = {
        key: value for key, value in check_version(saved, "a scenario", VERSION).items() if key != "version"
    }
    entries = read(fields.pop("events", None) or (), tuple[Document, ...], "events")
    scenario: Scenario = _strictly(fields, Scenario, "")
    checked(obj.thaw() for obj in scenario.objects)
    timed = [_event(entry.thaw(), f"events[{position}]") for position, entry in enumerate(entries)]
    if not 0 <= scenario.environment.jitter <= 1:
        raise InputError("environment.jitter: expected a share from 0 to 1")
    if max([scenario.until or timedelta(0), *(at for at, _ in timed)]) > LONGEST:
        raise InputError(f"until: a scenario may last {LONGEST.days} days at most")
    return attrs.evolve(scenario, events=timed)


def _event(fields: object, path: str) -> tuple[timedelta, Event]:
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected a mapping with `at` and `do`, got {describe(fields)}")
    at = read(fields.pop("at", None), timedelta, f"{path}.at", _CONVERTER)
    name = read(fields.pop("do", ""), str, f"{path}.do")
    if name not in EVENTS:
        raise InputError(f"{path}.do: {_unknown(name, 'an event', list(EVENTS))}")
    event = _strictly(fields, EVENTS[name], path)
    if isinstance(event, events.Apply) and len(checked([event.manifest.thaw()], f"{path}.manifest")) != 1:
        raise InputError(f"{path}.manifest: expected one object of a kind that the simulator keeps")
    if isinstance(event, events.Edit) and not isinstance(event.patch.thaw(), dict):
        raise InputError(f"{path}.patch: expected a mapping")
    return at, event


def _unknown(word: str, what: str, choices: list[str]) -> str:
    meant = suggestion(word, choices)
    return (
        f"is not {what}; did you mean {meant}?"
        if meant
        else f"is not {what}; use one of {', '.join(choices)}"
    )


def _strictly(fields: Mapping[str, Any], cls: type[Any], path: str) -> Any:
    """The format is ours, so a field that it does not have is a mistake."""
    known = {camel(field.name): field.type for field in attrs.fields(cls)}
    for key, value in fields.items():
        inner = f"{path}.{key}".lstrip(".")
        if key not in known:
            raise ShapeError(Problem(inner, _unknown(str(key), "a field", list(known) or ["at", "do"])))
        if known[key] in (Environment, Settings) and isinstance(value, Mapping):
            _strictly(value, known[key], inner)
    try:
        return read(fields, cls, path, _CONVERTER)
    except ValueError as error:  # from a validator, which names the field itself
        raise (error if isinstance(error, InputError) else InputError(f"{path}: {error.args[0]}")) from None
