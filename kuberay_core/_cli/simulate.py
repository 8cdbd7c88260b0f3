"""`kuberay-core simulate`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import filterfalse
from pathlib import Path
from typing import Any

import attrs
import click

from .. import sim
from .._codec.kinds import near_miss
from .._codec.lists import unpacked
from .._codec.spelling import suggestion
from .._codec.yaml_text import Aliased, TextError
from ..engine.operator import Operator
from ..engine.wording import counted, duration
from ..model import InputError
from ..ray import defaults
from ..ray.defaults import load
from ..sim._scenario import VERSION
from .files import display_name, read_file, write_file
from .options import output_option
from .planners import imported, subject_options
from .plot import drawn, picture_format
from .terminal import say, say_json

_BUNDLED = Path(__file__).with_name("scenarios")
_COLOURS = {"scenario": "magenta", "controller": "cyan"}


@click.command(short_help="Run a scenario in the simulator, and print its timeline.")
@click.argument("scenario", default="stuck-terminating")
@click.option("--list", "list_", is_flag=True, help="Name the bundled scenarios.")
@click.option("--show", is_flag=True, help="Print a bundled scenario's file, as a start for your own.")
@click.option("--plot", metavar="FILE", help="Draw pods and states over time (.png, .svg or .pdf).")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), help="Replace the scenario's seed.")
@subject_options
@output_option
def simulate(
    scenario: str,
    list_: bool,
    show: bool,
    plot: str | None,
    seed: int | None,
    output: str,
    **names: str | None,
) -> None:
    """Run SCENARIO, a bundled name or a YAML file of manifests and timed events, and print its timeline."""
    bundled = {path.stem: path for path in sorted(_BUNDLED.glob("*.yaml"))}
    if list_:
        for name, path in bundled.items():
            say(f"{name:<19}{read_scenario(str(path)).description}")
        return
    if scenario not in bundled and (show or not (scenario == "-" or Path(scenario).exists())):
        hint = f"did you mean {meant}?" if (meant := suggestion(scenario, list(bundled))) else "see --list"
        raise InputError(
            f"{scenario}: is {'not' if show else 'neither a file nor'} a bundled scenario; {hint}"
        )
    if show:
        click.echo(bundled[scenario].read_text(encoding="utf-8"), nl=False)
        return
    subject = imported(**names)
    chosen = read_scenario(
        str(bundled.get(scenario, scenario)), subject.get("operator"), subject.get("actors", ())
    )
    if chosen.operator and "operator" not in subject:
        subject |= imported(operator=chosen.operator)
    chosen = chosen if seed is None else attrs.evolve(chosen, seed=seed)
    for warning in _warnings(chosen, subject.get("operator", defaults.KUBERAY)):
        say(warning, err=True, fg="yellow")
    format_ = picture_format(plot) if plot else ""
    trace = sim.simulate(chosen, **subject)  # if the user's planner raises, they need its traceback
    if output == "json":
        say_json(sim.trace_to_json(trace))
    else:
        _print(chosen, trace)
    if plot:
        write_file(plot, drawn(trace, chosen.description, format_))


def read_scenario(path: str, operator: Operator | None = None, actors: Any = ()) -> sim.Scenario:
    """The document that has no `kind` is the scenario. The others are more of its objects."""
    try:
        found = [value for _, value in read_file(path, Aliased()).documents]
    except TextError as error:
        raise InputError(f"{display_name(path)}: {error}") from None
    manifests, headers = list(filter(_is_manifest, found)), list(filterfalse(_is_manifest, found))
    try:
        if len(headers) > 1 or not found:
            raise InputError("expected manifests, and at most one document with `version` and `events`")
        header: Any = headers[0] if headers else {"version": VERSION}
        if isinstance(header, dict) and isinstance(header.get("objects") or [], list):
            header["objects"] = [*(header.get("objects") or []), *manifests]
        return sim.scenario_from_json(header, operator=operator, actors=actors)
    except InputError as error:
        raise InputError(f"{display_name(path)}: {error}") from None


def _is_manifest(value: object) -> bool:
    return isinstance(value, Mapping) and ("kind" in value or "apiVersion" in value)


def _warnings(scenario: sim.Scenario, operator: Operator) -> Iterator[str]:
    objects = [obj.thaw() for obj in scenario.objects]
    for kind, fields in unpacked(objects, operator.by_name):
        if kind is None and (hint := near_miss(fields, [c.kind for c in operator.controllers])):
            yield f"warning: {hint}"
    for at, event in scenario.events:
        if scenario.until is not None and at > scenario.until:
            yield f"warning: the run ends at {duration(scenario.until)}, before {event}"
    for report in defaults.plan(
        load(objects, now=scenario.start, settings=scenario.settings, operator=operator)
    ).reports:
        if report.level != "info":
            yield f"{report.level}: {report.root}: {report}"


def _print(scenario: sim.Scenario, trace: sim.Trace) -> None:
    if scenario.description:
        say(scenario.description, bold=True)
        say()
    previous: timedelta | None = None
    for line in trace.lines:
        when, previous = duration(line.at) if line.at != previous else "", line.at
        say(f"{when:>6}  {line.actor:<10}  {line.text}", fg=_COLOURS.get(line.actor))
    last = {(s.kind, s.namespace, s.name): s.state for s in trace.spans if s.until == trace.length}
    roots = [f"{kind} {name} is {state}" for (kind, _, name), state in last.items() if kind != "Pod"]
    pods = Counter(state for (kind, _, _), state in last.items() if kind == "Pod")
    tally = ", ".join(counted(count, f"{state} pod") for state, count in sorted(pods.items())) or "no pods"
    say()
    say(f"After {duration(trace.length)}: {'; '.join([*roots, tally])}.", bold=True)
