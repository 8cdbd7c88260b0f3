"""The record of what happened in a run. A trace holds no manifest, so no secret."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import attrs

from .._codec.memory import check_version
from .._codec.strict import read, strict_converter
from ..engine.operator import Operator
from ..model import Ref
from ..model._frozen import Json
from ._kernel.values import Effect
from ._narration import place, state_of
from ._summary import Summary

VERSION = 1


@attrs.frozen(kw_only=True)
class Line:
    """One line of a timeline."""

    at: timedelta
    actor: str
    text: str


@attrs.frozen(kw_only=True)
class Span:
    """A stretch of time that a pod or a root spent in one state."""

    kind: str
    namespace: str
    name: str
    place: str = ""  # a pod's replica index, in words
    state: str
    since: timedelta
    until: timedelta


@attrs.frozen(kw_only=True)
class Trace:
    """Times count from the scenario's start."""

    seed: int
    length: timedelta
    lines: tuple[Line, ...] = ()
    spans: tuple[Span, ...] = ()
    summary: Summary = Summary()  # empty in a trace that release 0.1.0 stored


class _Stage(NamedTuple):
    since: timedelta
    state: str
    place: str
    stuck_at: timedelta = timedelta.max


class Lives:
    """The states that each pod and root goes through."""

    def __init__(self, start: datetime, stuck_threshold: timedelta, operator: Operator) -> None:
        self._start, self._threshold, self._places = start, stuck_threshold, operator.places
        self._kinds = {"Pod", *operator.by_root}
        self._lives: dict[tuple[Ref, str], list[_Stage]] = {}

    def see(self, effect: Effect) -> None:
        if effect.before is effect.after or effect.target.kind not in self._kinds:
            return
        metadata, state = effect.latest["metadata"], state_of(effect.after)
        life = self._lives.setdefault((effect.target, metadata["uid"]), [])
        if not life or life[-1].state != state:
            stage = _Stage(effect.at - self._start, state, place(effect.after, self._places))
            if state == "terminating" and effect.target.kind == "Pod":
                deadline = datetime.fromisoformat(metadata["deletionTimestamp"]) - self._start
                stage = stage._replace(stuck_at=deadline + self._threshold)
            life.append(stage)

    def spans(self, length: timedelta) -> tuple[Span, ...]:
        return tuple(span for (ref, _), life in self._lives.items() for span in _spans(ref, life, length))


def _spans(ref: Ref, life: list[_Stage], length: timedelta) -> Iterator[Span]:
    for stage, until in zip(life, [*(later.since for later in life[1:]), length], strict=True):
        if stage.state != "gone":
            span = partial(Span, kind=ref.kind, namespace=ref.namespace, name=ref.name, place=stage.place)
            stuck = max(min(stage.stuck_at, until), stage.since)
            yield span(state=stage.state, since=stage.since, until=stuck)
            yield from [span(state="stuck", since=stuck, until=until)] if stuck < until else []


_CONVERTER = strict_converter()


def trace_to_json(trace: Trace) -> Json:
    """Plain JSON values, with a format version."""
    return {"version": VERSION, **_CONVERTER.unstructure(trace)}


def trace_from_json(saved: Mapping[str, Any]) -> Trace:
    """The inverse of `trace_to_json`. Raises `InputError` on anything else."""
    return read(check_version(saved, "a trace", VERSION), Trace, converter=_CONVERTER)
