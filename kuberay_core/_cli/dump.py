"""The objects that a command was given, and where each came from."""

import gc
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import click

from .._codec.fields import Fields
from .._codec.kinds import Kind, near_miss
from .._codec.lists import unpacked
from .._codec.objects import read_object
from .._codec.strict import describe, moment
from ..engine.wording import counted
from ..model import InputError, Pod, Ref, Report
from ..ray.defaults import KUBERAY, load
from .files import display_name, documents

files_argument = click.argument("files", nargs=-1, required=True, metavar="FILE...")


def clock(given: str | None) -> datetime:
    try:
        return datetime.now(UTC) if given is None else moment(given)
    except InputError as error:
        raise InputError(f"--now: {error}") from None


class Dump:
    def __init__(self, paths: Sequence[str], now: datetime) -> None:
        self.unrelated: Counter[str] = Counter()
        self._hints: set[str | None] = set()
        self._any_document = self.paged = False
        self._found: list[tuple[str, str, Fields]] = []
        gc.disable()  # parsed values hold no cycles, and looking for some would double the time
        try:
            for path in dict.fromkeys(paths):
                self._read(path)
            self.snapshot = load([{**fields, "kind": kind} for _, kind, fields in self._found], now=now)
        finally:
            gc.freeze()
            gc.enable()
        if not self._any_document:
            raise InputError(f"{', '.join(map(display_name, paths))}: is empty, so it holds no Ray resource")
        self.kinds = {kind for _, kind, _ in self._found}

    def _read(self, path: str) -> None:
        name = display_name(path)
        for line, value in documents(path):
            self._any_document = True
            metadata = value.get("metadata") if isinstance(value, dict) else None
            self.paged |= isinstance(metadata, dict) and bool(metadata.get("continue"))
            try:
                for kind, fields in _objects(value):
                    if kind is None:
                        self.unrelated[str(fields["kind"])] += 1
                        self._hints.add(near_miss(fields, [c.kind for c in KUBERAY.controllers]))
                    else:
                        self._found.append((name, kind.key, fields))
            except InputError as error:
                raise InputError(
                    f"{name}: line {line}: {str(error).removeprefix('[0]').lstrip(':. ')}"
                ) from None

    @cached_property
    def _sources(self) -> dict[Ref, str]:
        return {read_object(fields, KUBERAY.kinds[kind]).ref: source for source, kind, fields in self._found}

    @cached_property
    def other_pods(self) -> dict[str, list[Pod]]:
        """The pods of no cluster, such as submitters', by their owner's UID."""
        found: dict[str, list[Pod]] = {}
        for pod in map(self.snapshot.objects.peek, self.snapshot.objects.refs()):
            if isinstance(pod, Pod) and not pod.node_type:
                found.setdefault(pod.owner_uid, []).append(pod)
        return found

    def located(self, report: Report) -> str:
        """A report as text. One about a field says which file the field is in."""
        return f"{self._sources[report.root]}: {report}" if report.path else str(report)

    def notes(self) -> Iterator[str]:
        if not self.snapshot.roots:
            yield "The input holds no RayCluster, RayJob or RayService."
        if self.unrelated:
            kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(self.unrelated.items()))
            yield f"Ignored {counted(self.unrelated.total(), 'unrelated object')}: {kinds}."
        yield from sorted(filter(None, self._hints))


def _objects(value: object) -> Iterator[tuple[Kind[Any] | None, Fields]]:
    if not isinstance(value, list | Mapping):
        raise InputError(f"expected a Kubernetes object, got {describe(value)}")
    return unpacked([{"items": value} if isinstance(value, list) else value], KUBERAY.by_name, "")
