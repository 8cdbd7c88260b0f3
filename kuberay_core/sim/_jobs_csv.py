"""A table of jobs, as a spreadsheet saves it. Whatever could mean two things is refused."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from .._codec.durations import read_duration
from .._codec.spelling import suggestion
from ..model import InputError, Quantity
from ._kernel.typed import checked
from ._scenario import LONGEST
from .events import _MOST, Submit

_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars"}
_OUTCOMES = {"succeeded": False, "failed": True}


def _length(cell: str) -> timedelta:
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,3})?", cell):  # more decimals may be a count of days
        return timedelta(seconds=float(cell))
    if clock := re.fullmatch(r"([0-9]{1,4}):([0-5][0-9]):([0-5][0-9])", cell):
        return read_duration("{}h{}m{}s".format(*clock.groups()))
    with suppress(InputError):
        return read_duration(cell)
    raise InputError("expected seconds, or a length such as 90s, 1h30m or 1:30:00")


def _arrival(cell: str) -> timedelta | datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(cell) if re.match(r"\d{4}-", cell) else _length(cell)
    raise InputError(
        "expected seconds, a length such as 1h30m or 1:30:00, or a time such as 2030-01-31 14:00:00"
    )


def _count(cell: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}(\.00?)?", cell):
        raise InputError("expected a whole number, with no separator of thousands")
    return int(float(cell))


def _memory(cell: str) -> Quantity:
    if not cell[-1].isalpha():
        raise InputError("expected an amount with its unit, such as 64Gi")
    return Quantity.parse(cell)


def _fails(cell: str) -> bool:
    if cell.lower() not in _OUTCOMES:
        raise InputError("expected succeeded or failed")
    return _OUTCOMES[cell.lower()]


_COLUMNS: dict[str, Callable[[str], Any]] = {
    "arrival": _arrival,
    "length": _length,
    "name": str,
    "namespace": str,
    "workers": _count,
    "gpus": _count,
    "cpus": Quantity.parse,
    "memory": _memory,
    "priority": _count,
    "queue": str,
    "outcome": _fails,
}
_REQUIRED = ("arrival", "length")


def jobs_from_csv(text: str) -> list[tuple[timedelta, Submit]]:
    """The events of a `Scenario`, one for each row. Dates count from the earliest. Raises `InputError`."""
    rows = list(islice(_rows(checked(text, str, "text")), _MOST + 2))
    if len(rows) > _MOST + 1:
        raise InputError(f"has more than {_MOST:,} jobs")
    header = _header(rows)
    jobs: dict[tuple[str, str], tuple[int, Any, Submit]] = {}
    for number, (line, row) in enumerate(rows[1:], 1):
        try:
            fields = {"name": f"job-{number}", **dict(_fields(header, row))}
            arrival, fails = fields.pop("arrival"), fields.pop("outcome", False)
            job = Submit(**fields, fails=fails)
            if namesake := jobs.get((job.namespace, job.name)):
                raise InputError(f"name: {job.name} is on line {namesake[0]} too")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
        jobs[job.namespace, job.name] = line, arrival, job
    return list(_timed(list(jobs.values())))


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text.removeprefix("\ufeff"), newline=""), skipinitialspace=True, strict=True
    )
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: is not a row of values between commas: {error}") from None


def _header(rows: list[tuple[int, list[str]]]) -> list[str]:
    if not rows:
        raise InputError("is empty; expected a header such as arrival,length,workers,gpus")
    line, header = rows[0][0], [cell.lower() for cell in rows[0][1]]
    if not any(name in _COLUMNS for name in header):
        for later, row in rows[:20]:
            for sign, signs in _SEPARATORS.items():
                if "arrival" in map(str.strip, ",".join(row).lower().replace('"', "").split(sign)):
                    raise InputError(
                        f"line {later}: its columns are separated by {signs}; save it with commas"
                    )
            if "arrival" in map(str.lower, row):
                raise InputError(f"line {line}: is a title above the header on line {later}; remove it")
        raise InputError(f"line {line}: expected a header such as arrival,length,workers,gpus")
    for name in filter(None, header):
        if name not in _COLUMNS:
            meant = suggestion(name, list(_COLUMNS))
            hint = f"did you mean {meant}?" if meant else f"remove it, or use one of {', '.join(_COLUMNS)}"
            raise InputError(f'line {line}: "{name[:40]}" is not a column; {hint}')
        if header.count(name) > 1:
            raise InputError(f"line {line}: two columns are called {name}")
    for name in _REQUIRED:
        if name not in header:
            raise InputError(f"line {line}: the column {name} is required")
    if len(rows) == 1:
        raise InputError("has a header, and no job")
    return header


def _fields(header: list[str], row: list[str]) -> Iterator[tuple[str, Any]]:
    if any(cell and (at >= len(header) or not header[at]) for at, cell in enumerate(row)):
        raise InputError("has a value under no header; is there a comma inside a number?")
    if len(row) < len(header) and any(header[len(row) :]):
        raise InputError(f"has {len(row)} values, and the header has {len(header)}; was it cut off?")
    for name, cell in zip(header, row, strict=False):
        try:
            if cell:
                yield name, _COLUMNS[name](cell)
            elif name in _REQUIRED:
                raise InputError("is required")
        except InputError as error:
            raise InputError(f'{name}: {error}, got "{cell[:40]}"' if cell else f"{name}: {error}") from None


def _timed(jobs: list[tuple[int, Any, Submit]]) -> Iterator[tuple[timedelta, Submit]]:
    def form(arrival: Any) -> str:
        if isinstance(arrival, timedelta):
            return "a length of time"
        return "a time with a zone" if arrival.tzinfo else "a time with no zone"

    first_line, first, _ = jobs[0]
    for line, arrival, _ in jobs:
        if form(arrival) != form(first):
            raise InputError(
                f"line {line}: arrival: is {form(arrival)}, and on line {first_line} {form(first)}"
            )
    origin = timedelta(0) if isinstance(first, timedelta) else min(arrival for _, arrival, _ in jobs)
    for line, arrival, job in jobs:
        if arrival - origin > LONGEST:
            raise InputError(f"line {line}: arrival: is more than {LONGEST.days} days after the start")
        yield arrival - origin, job
