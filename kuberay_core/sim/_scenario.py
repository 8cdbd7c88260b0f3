"""Manifests and timed events, and their file format."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, get_args

import attrs

from .._codec.durations import read_duration, write_duration
from .._codec.lists import unpacked
from .._codec.memory import check_version
from .._codec.scalars import ShapeError, describe
from .._codec.spelling import suggestion
from .._codec.strict import read, strict_converter
from ..engine.operator import Operator
from ..model import Document, InputError, Problem, Settings
from ..model._frozen import Json
from ..model._whole import camel
from ..ray.defaults import KUBERAY
from . import events
from ._kernel.actor import Actor
from ._kernel.rules import wiring_of
from ._kernel.supply import NodePool, Queue, Taint
from ._kernel.typed import Offset, as_mapping, check_fields, checked, refuse
from ._kernel.values import Environment
from ._user import check_event, manifests
from ._world import START, as_objects, cast_with, start_of
from .events import Event

VERSION = 2  # in version 1, a scenario with no `start` begins in 2030 whatever its objects say
LONGEST = timedelta(days=366)
EVENTS: dict[str, type[Event]] = {
    name: cls
    for name, cls in vars(events).items()
    if name[0] != "_" and cls not in (Event, events.OnResource, events.OnPod, events.OnWatch, events.JobShape)
}


def _in_order(timed: Iterable[tuple[timedelta, Event]]) -> tuple[tuple[timedelta, Event], ...]:
    entries = []
    for position, entry in enumerate(timed if isinstance(timed, Iterable) else [None]):
        path = f"events[{position}]"
        if not (isinstance(entry, tuple | list) and len(entry) == 2):
            refuse(path, "expected a pair of a timedelta and an event")
        entries.append((checked(entry[0], timedelta, f"{path}[0]"), checked(entry[1], Event, f"{path}[1]")))
    return tuple(sorted(entries, key=lambda entry: entry[0]))


def _documents(objects: Iterable[Document | Mapping[str, object]]) -> tuple[Document, ...]:
    return tuple(as_mapping(obj, f"objects[{position}]") for position, obj in enumerate(as_objects(objects)))


def _latest(scenario: "Scenario") -> datetime:
    return start_of(obj.thaw() for obj in scenario.objects)


@attrs.frozen(kw_only=True)
class Scenario:
    """`events` pairs each with its time since the start. Without `until`, it runs on past the last."""

    objects: tuple[Document, ...] = attrs.field(default=(), converter=_documents)
    events: tuple[tuple[timedelta, Event], ...] = attrs.field(default=(), converter=_in_order)
    description: str = ""
    until: timedelta | None = None
    start: datetime = attrs.field(default=attrs.Factory(_latest, takes_self=True))
    seed: int = 0
    environment: Environment = Environment()
    settings: Settings = Settings()
    operator: str = ""  # as MODULE:NAME, if it is for one operator only

    def __attrs_post_init__(self) -> None:
        check_fields(self)
        if max([self.until or timedelta(0), *(at for at, _ in self.events[-1:])]) > LONGEST:
            refuse("until", f"a scenario may last {LONGEST.days} days at most")
        if self.operator and not re.fullmatch(r"[\w./-]+:[\w.]+", self.operator):
            refuse("operator", "expected MODULE:NAME, such as my_controller:operator")


def operator_for(scenario: Scenario, given: Operator | None) -> Operator:
    """Nothing is imported here, so a scenario's operator is recognised by the kinds that it plans."""
    operator: Operator = checked(given or KUBERAY, Operator, "operator")
    if not scenario.operator or (operator == KUBERAY and scenario.operator.endswith(":KUBERAY")):
        return operator
    if given is None:
        refuse("operator", f"this scenario is for {scenario.operator}; import that, and pass it as operator=")
    applied = [event.manifest for _, event in scenario.events if isinstance(event, events.Apply)]
    kinds = {
        kind for kind, _ in unpacked([obj.thaw() for obj in (*scenario.objects, *applied)], operator.by_name)
    }
    if operator == KUBERAY or (None in kinds and not any(k and k.key in operator.by_root for k in kinds)):
        refuse("operator", f"this scenario is for {scenario.operator}, and cannot run under {operator!r}")
    return operator


def _read_offset(value: object, _: object) -> timedelta:
    back = str(value).startswith("-")
    return -read_duration(str(value)[1:]) if back else read_duration(value)


_CONVERTER = strict_converter()
_CONVERTER.register_structure_hook_func(lambda kind: kind == Offset, _read_offset)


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
        **({} if scenario.start == _latest(scenario) == START else {"start": scenario.start.isoformat()}),
        **written,
        "events": timed,
        "objects": [obj.thaw() for obj in scenario.objects],
    }


def scenario_from_json(
    saved: Mapping[str, Any], *, operator: Operator | None = None, actors: Iterable[Actor[Any]] = ()
) -> Scenario:
    """The inverse of `scenario_to_json`. Raises `InputError`, with the field's path, on anything else.

    It knows the events that `actors` handle. If the scenario names an operator, its objects and kinds are
    checked only when that is given, here or to `simulate`.
    """
    fields = {
        key: value for key, value in check_version(saved, "a scenario", VERSION).items() if key != "version"
    }
    entries = read(fields.pop("events", None) or (), tuple[Document, ...], "events")
    objects = [obj.thaw() for obj in read(fields.pop("objects", None) or (), tuple[Document, ...], "objects")]
    header: Scenario = _strictly(fields, Scenario, "")
    own = tuple(actors)
    known = EVENTS | {cls.__name__: cls for actor in own for cls in actor.handles}
    timed = [_event(entry.thaw(), f"events[{position}]", known) for position, entry in enumerate(entries)]
    scenario = attrs.evolve(header, objects=objects, events=timed)
    if saved["version"] > 1 and fields.get("start") is None:
        scenario = attrs.evolve(scenario, start=_latest(scenario))
    if operator or not scenario.operator:
        wiring = wiring_of(operator_for(scenario, operator), cast_with(own))
        list(manifests(objects, wiring))
        for position, (_, event) in enumerate(timed):
            check_event(event, wiring, f"events[{position}].")
    return scenario


def _event(fields: object, path: str, known: Mapping[str, type[Event]]) -> tuple[timedelta, Event]:
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected a mapping with `at` and `do`, got {describe(fields)}")
    at = read(fields.pop("at", None), timedelta, f"{path}.at", _CONVERTER)
    name = read(fields.pop("do", ""), str, f"{path}.do")
    if name not in known:
        raise InputError(f"{path}.do: {_unknown(name, 'an event', list(known))}")
    return at, _strictly(fields, known[name], path)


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
        elif (item := next(iter(get_args(known[key])), None)) in (NodePool, Queue, Taint) and isinstance(
            value, list
        ):
            for at, each in enumerate(value):
                if isinstance(each, Mapping):
                    _strictly(each, item, f"{inner}[{at}]")
    try:
        return read(fields, cls, path, _CONVERTER)
    except ValueError as error:  # from a validator, which names the field itself
        raise (error if isinstance(error, InputError) else InputError(f"{path}: {error.args[0]}")) from None
