"""A trace as a picture: one bar for each resource and pod, coloured by its state."""

import io
import textwrap
from collections import Counter
from datetime import timedelta
from importlib.util import find_spec
from typing import Any

from ..engine.wording import duration
from ..model import InputError
from ..sim import Span, Trace
from .terminal import printable

_MOST_ROWS = 40
_MOST_MARKS = 8
# Okabe and Ito's palette, which stays distinct with any kind of colour blindness.
_PALETTE = {
    "#BBBBBB": ("pending", "new", "initializing", "waiting"),
    "#009E73": ("ready", "running"),
    "#0072B2": ("complete", "succeeded"),
    "#56B4E9": ("upgrading", "gated", "suspending", "suspended"),
    "#F0E442": ("unready", "retrying"),
    "#E69F00": ("terminating",),
    "#D55E00": ("stuck",),
    "#CC79A7": ("failed", "validationfailed"),
}
_COLOURS = {state: colour for colour, states in _PALETTE.items() for state in states}


def picture_format(path: str) -> str:
    """Refuses what cannot be drawn, so that a long run is not wasted."""
    if find_spec("matplotlib") is None:
        raise InputError("--plot: needs matplotlib; install kuberay-core with its extra [plot]")
    if (format_ := path.rpartition(".")[2].lower()) not in ("png", "svg", "pdf"):
        raise InputError("--plot: the file's name must end in .png, .svg or .pdf")
    return format_


def drawn(trace: Trace, title: str, format_: str) -> bytes:
    from matplotlib import rc_context  # imported late: it is an extra
    from matplotlib.figure import Figure

    rows: dict[tuple[str, str, str], list[Span]] = {}
    for span in sorted(trace.spans, key=lambda span: span.kind == "Pod"):
        rows.setdefault((span.kind, span.namespace, span.name), []).append(span)
    shown = list(rows.values())[:_MOST_ROWS]
    with rc_context({"text.parse_math": False, "font.size": 9}):  # users' names are text, never TeX
        figure = Figure(figsize=(11, 3 + 0.3 * len(shown)), layout="constrained")
        bars, counts = figure.subplots(2, sharex=True, height_ratios=[max(len(shown), 3), 4])
        omitted = f" (first {len(shown)} of {len(rows)} rows)" if len(rows) > len(shown) else ""
        figure.suptitle(textwrap.fill(printable(title) + omitted, 130))
        _draw_bars(bars, shown)
        _draw_counts(counts, trace)
        _mark_events(bars, trace)
        figure.legend(loc="outside lower center", ncols=8, frameon=False)
        picture = io.BytesIO()
        figure.savefig(picture, format=format_, dpi=130)
    return picture.getvalue()


def _draw_bars(axes: Any, rows: list[list[Span]]) -> None:
    named: dict[str, list[str]] = {}
    for position, spans in enumerate(rows):
        for span in spans:
            colour = _COLOURS.get(span.state, "#000000")
            since, length = span.since.total_seconds(), (span.until - span.since).total_seconds()
            axes.barh(position, length, left=since, height=0.62, color=colour)
            if length >= 1 and span.state not in named.setdefault(colour, []):
                named[colour].append(span.state)
    for colour, states in named.items():
        axes.fill([], [], color=colour, label=" / ".join(states))
    labels = [f"{first.kind} {first.name}{first.place}".removeprefix("Pod ") for first, *_ in rows]
    axes.set_yticks(range(len(rows)), map(printable, labels))
    axes.set_ylim(len(rows) - 0.5, -2.2)  # room above the bars for the events
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)


def _draw_counts(axes: Any, trace: Trace) -> None:
    changes: Counter[timedelta] = Counter({timedelta(0): 0, trace.length: 0})
    for span in trace.spans:
        if span.kind == "Pod" and span.state == "ready":
            changes[span.since] += 1
            changes[span.until] -= span.until < trace.length
    times, ready = sorted(changes), [0]
    for time in times:
        ready.append(ready[-1] + changes[time])
    axes.fill_between(
        [time.total_seconds() for time in times], ready[1:], step="post", color=_COLOURS["ready"], alpha=0.6
    )
    axes.set(ylabel="ready pods", xlim=(0, max(trace.length.total_seconds(), 1)), ylim=(0, max(ready) + 0.5))
    axes.yaxis.get_major_locator().set_params(integer=True, nbins=4)
    step = next(
        (s for s in (10, 30, 60, 120, 300, 900, 3600, 10800) if trace.length.total_seconds() <= 12 * s), 86400
    )
    ticks = range(0, int(trace.length.total_seconds()) + 1, step)
    axes.set_xticks(ticks, [duration(timedelta(seconds=tick)) for tick in ticks])
    axes.spines[["top", "right"]].set_visible(False)


def _mark_events(axes: Any, trace: Trace) -> None:
    events = [line for line in trace.lines if line.actor == "scenario"][:_MOST_MARKS]
    for number, line in enumerate(events):
        x, y = line.at.total_seconds(), -1.7 + 0.75 * (number % 2)
        axes.plot([x, x], [y, axes.get_ylim()[0]], color="#333333", linestyle=":", linewidth=1)
        side = "right" if line.at > trace.length * 0.75 else "left"
        axes.text(x, y, f" {printable(line.text)} ", ha=side, va="center", fontsize=8.5, clip_on=True)
