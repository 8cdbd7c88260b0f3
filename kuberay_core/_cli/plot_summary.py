"""Runs' summaries as a picture: who waits, what is used, and how long the waits are."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from ..sim import Trace
from .summary import unit_of
from .terminal import printable

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#000000")  # Okabe and Ito's
_STUCK = "#D55E00"


def drawn_summaries(traces: Mapping[str, Trace], title: str, format_: str) -> bytes:
    from matplotlib import rc_context  # imported late: it is an extra
    from matplotlib.figure import Figure

    resources = [usage.resource for trace in traces.values() for usage in trace.summary.usage]
    resource = min(resources, key=lambda name: ("/" not in name, name != "cpu"), default="")
    queued = not resource or any(len(trace.summary.jobs) > 1 for trace in traces.values())
    panels = [[name] for name in ("use", "waiting", "waits") if (resource if name == "use" else queued)]
    longest = max(trace.length.total_seconds() for trace in traces.values())
    unit = _unit_for(longest / 3)
    with rc_context({"text.parse_math": False, "font.size": 9}):  # users' names are text, never TeX
        figure = Figure(figsize=(10, 1.2 + 2.2 * len(panels)), layout="constrained")
        figure.suptitle(textwrap.fill(printable(title), 120))
        axes: dict[Any, Any] = figure.subplot_mosaic(panels)  # type: ignore[arg-type]
        for (name, trace), colour in zip(traces.items(), cycle(_COLOURS)):
            end, label = trace.length.total_seconds() / unit[0], f"{printable(name)}: " * (len(traces) > 1)
            if usage := trace.summary.of(resource):
                _steps(axes["use"], usage.used, end, color=colour, label=f"{label}used")
                _steps(
                    axes["use"], usage.offered, end, color=colour, linestyle="--", label=f"{label}on nodes"
                )
                _steps(
                    axes["use"], usage.stuck, end, color=_STUCK, fill=True, alpha=0.5, label=f"{label}stuck"
                )
            if queued:
                _steps(axes["waiting"], trace.summary.waiting, end, color=colour)
        for name, label in (
            ("use", f"{printable(resource)}, {unit_of(resource)}s"),
            ("waiting", "jobs waiting"),
        ):
            if name in axes:
                axes[name].set(ylabel=label, xlabel=unit[1], xlim=(0, max(longest, 1) / unit[0]))
        if queued:
            _draw_waits(axes["waits"], traces)
        for each in axes.values():
            each.set_ylim(bottom=0)
            each.spines[["top", "right"]].set_visible(False)
            each.set_axisbelow(True)
            each.grid(axis="y", color="#EEEEEE")
        if resource:
            figure.legend(
                *axes["use"].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
            )
        picture = io.BytesIO()
        figure.savefig(picture, format=format_, dpi=110)
    return picture.getvalue()


def _unit_for(seconds: float) -> tuple[int, str]:
    units = ((86400, "days"), (3600, "hours"), (60, "minutes"))
    return next((unit for unit in units if seconds >= unit[0]), (1, "seconds"))


def _steps(axes: Any, means: Sequence[float], end: float, **style: Any) -> None:
    if any(means):
        edges = [end * step / len(means) for step in range(len(means) + 1)]
        axes.stairs(means, edges, baseline=0 if style.get("fill") else None, **style)


def _draw_waits(axes: Any, traces: Mapping[str, Trace]) -> None:
    runs = [
        sorted(j.wait.total_seconds() for j in t.summary.jobs if j.wait is not None) for t in traces.values()
    ]
    seconds, unit = _unit_for(max((waits[-1] for waits in runs if waits), default=0) / 3)
    for waits, trace, colour in zip(runs, traces.values(), cycle(_COLOURS)):
        shares = [100 * count / max(len(trace.summary.jobs), 1) for count in range(len(waits) + 1)]
        axes.step([0, *(wait / seconds for wait in waits)], shares, where="post", color=colour)
    axes.set(xlabel=f"{unit} after arrival", ylabel="jobs started, %", ylim=(0, 102))
    axes.set_xlim(left=0)
