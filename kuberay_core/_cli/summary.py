"""Runs' summaries, side by side as a table, and their jobs as a CSV."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta

from ..engine.wording import duration
from ..sim import Summary, Trace
from ..sim.capacity.needs import is_in_bytes
from .terminal import printable, say, say_table

_MOST_NAMED = _MOST_COLUMNS = 5


def is_about_capacity(trace: Trace) -> bool:
    summary = trace.summary
    return len(summary.jobs) > 1 or (summary.node_hours, summary.task_hours_waited) != (None, None)


def unit_of(resource: str) -> str:
    in_bytes = is_in_bytes(resource)
    return (
        "core" if resource == "cpu" else "GiB" if in_bytes else "GPU" if resource.endswith("gpu") else "unit"
    )


def _rows(trace: Trace) -> Iterator[tuple[str, str]]:
    summary, jobs = trace.summary, trace.summary.jobs
    yield "Length of the run", duration(trace.length)
    if jobs:
        yield "Arrived", f"{len(jobs):,}"
        yield "  started", f"{sum(job.started is not None for job in jobs):,}"
    for state, count in sorted(Counter(job.state for job in jobs if job.ended is not None).items()):
        yield f"  {state}", f"{count:,}"
    if waits := summary.waits:
        yield "Wait, mean", duration(waits.mean)
        yield "  median", duration(waits.median)
        yield "  95th percentile", duration(waits.p95)
        yield "  worst", duration(waits.worst)
    unstarted = [job for job in jobs if job.started is None]
    if so_far := [(trace.length if job.ended is None else job.ended) - job.arrived for job in unstarted]:
        yield "Longest wait with no start", duration(max(so_far))
    if summary.task_hours_waited is not None:
        yield "Task-hours of waiting", f"{summary.task_hours_waited:,.1f}"
    if summary.node_hours is not None:
        yield "Node-hours", f"{summary.node_hours:,.1f}"
    for usage in summary.usage:
        hours = f"{usage.resource}, {unit_of(usage.resource)}-hours"
        if usage.utilisation is not None:
            yield f"{usage.resource}, utilisation", f"{usage.utilisation:.1%}"
        if usage.utilisation is None or "/" in usage.resource:
            yield f"{hours} used", f"{usage.used_hours:,.1f}"
        if usage.utilisation is not None and "/" in usage.resource:
            yield f"{hours} idle", f"{usage.idle_hours:,.1f}"
        if usage.stuck_hours or "/" in usage.resource:
            yield f"{hours} held by stuck pods", f"{usage.stuck_hours:,.1f}"


def print_summaries(traces: Mapping[str, Trace]) -> None:
    runs = list(traces.items())
    for first in range(0, len(runs), _MOST_COLUMNS):
        if first:
            say()
        _print_table(dict(runs[first : first + _MOST_COLUMNS]), headed=len(runs) > 1)
    for name, trace in runs:
        _print_blocked(trace.summary, f"{name}: " if len(runs) > 1 else "")


def _print_table(traces: Mapping[str, Trace], *, headed: bool) -> None:
    columns = [dict(_rows(trace)) for trace in traces.values()]
    labels: list[str] = []
    for column in columns:  # a row that only a later run has goes after the one that it follows there
        at = 0
        for label in column:
            labels[at:at] = [label] * (label not in labels)
            at = labels.index(label) + 1
    rows = [[label, *(column.get(label, "-") for column in columns)] for label in labels]
    say_table([["", *traces], *rows] if headed else rows, headed=headed, figures=True)


def _print_blocked(summary: Summary, prefix: str) -> None:
    ranked = sorted(summary.blocked, key=lambda each: not each.never_fits)
    if ranked:
        say()
    for each in ranked[:_MOST_NAMED]:
        verdict, colour = ("can never fit", "red") if each.never_fits else ("still waits", "yellow")
        say(f"{prefix}{each.kind} {each.name} {verdict}: {each.why}", fg=colour)
    if rest := ranked[_MOST_NAMED:]:
        say(f"{prefix}{len(rest):,} more wait, of which {sum(e.never_fits for e in rest):,} can never fit.")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _seconds(length: timedelta | None) -> str:
    return "" if length is None else f"{length.total_seconds():.2f}"


def jobs_as_csv(traces: Mapping[str, Trace]) -> bytes:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["run", "kind", "namespace", "name", "state", "arrived", "started", "ended", "wait"])
    for name, trace in traces.items():
        for job in trace.summary.jobs:
            words = map(_as_text, (name, job.kind, job.namespace, job.name, job.state))
            writer.writerow([*words, *map(_seconds, (job.arrived, job.started, job.ended, job.wait))])
    return text.getvalue().encode()
