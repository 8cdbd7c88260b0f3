"""`kuberay-core simulate`."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

import attrs
import click

from .. import sim
from .._codec.durations import read_duration
from .._codec.kinds import near_miss
from .._codec.lists import unpacked
from .._codec.spelling import suggestion
from .._codec.yaml_text import Aliased
from ..engine.operator import Operator
from ..engine.wording import counted, duration, listed
from ..model import InputError, Settings
from ..ray import defaults
from ..ray.defaults import load
from ..sim import events
from ..sim._scenario import VERSION
from ..sim.stored import dig
from .files import blaming, read_file, read_text, write_file
from .options import output_option, settings_options
from .planners import imported, subject_options
from .plot import drawn, picture_format
from .plot_summary import drawn_summaries
from .summary import is_about_capacity, jobs_as_csv, print_summaries
from .terminal import progress_bars, say, say_json

_BUNDLED = {path.stem: path for path in sorted(Path(__file__).with_name("scenarios").glob("*.yaml"))}
_COLOURS = {"scenario": "magenta", "controller": "cyan"}
_MOST_LINES, _MOST_ROOTS = 60, 10


@click.command(short_help="Run a scenario in the simulator, and print its timeline or its summary.")
@click.argument("sources", nargs=-1, metavar="[SCENARIO]...")
@click.option("--list", "list_", is_flag=True, help="Name the bundled scenarios.")
@click.option("--show", is_flag=True, help="Print a bundled scenario's file, as a start for your own.")
@click.option("--jobs", metavar="FILE", help="Submit the jobs of this CSV.")
@click.option("--lose-node", multiple=True, metavar="NAME", help="This node goes silent at the start.")
@click.option("--drain-node", multiple=True, metavar="NAME", help="This node is drained at the start.")
@click.option("--until", metavar="LENGTH", help="When the run ends, such as 2h.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), help="Replace the scenario's seed.")
@click.option("--seeds", type=click.IntRange(1, 1000), default=1, help="Compare so many seeds.")
@click.option(
    "--versus", multiple=True, metavar="SCENARIO", help="Compare with this, under the same options."
)
@click.option("--timeline", is_flag=True, help="Print the timeline, however long it is.")
@click.option("--plot", metavar="FILE", help="Draw the run (.png, .svg or .pdf).")
@click.option("--csv", "table", metavar="FILE", help="Write each job's times to this file.")
@subject_options
@settings_options
@output_option
def simulate(sources: tuple[str, ...], list_: bool, show: bool, **options: Any) -> None:
    """Run SCENARIO: a bundled name, or files of manifests, dumped objects and timed events."""
    sources = sources or ("stuck-terminating",)
    if list_:
        for name, path in _BUNDLED.items():
            say(f"{name:<19}{read_scenario(str(path)).description}")
    elif show:
        click.echo(Path(_located(sources[0], only_bundled=True)).read_text(encoding="utf-8"), nl=False)
    else:
        _simulate(sources, **options)


def _simulate(
    sources: tuple[str, ...],
    *,
    jobs: str | None,
    lose_node: tuple[str, ...],
    drain_node: tuple[str, ...],
    until: str | None,
    seed: int | None,
    seeds: int,
    versus: tuple[str, ...],
    timeline: bool,
    plot: str | None,
    table: str | None,
    output: str,
    settings: Settings | None,
    **names: Any,
) -> None:
    subject, format_ = imported(**names), picture_format(plot) if plot else ""
    with blaming(jobs or ""):
        submissions = sim.jobs_from_csv(read_text(jobs)) if jobs else []
    with blaming("--until"):
        end: dict[str, Any] = {} if until is None else {"until": read_duration(until)}
    runs: dict[str, sim.Scenario] = {}
    for files in (sources, *((other,) for other in versus)):
        chosen = read_scenario([*map(_located, files)], subject.get("operator"), subject.get("actors", ()))
        if chosen.operator and "operator" not in subject:
            subject |= imported(operator=chosen.operator)
        chosen = attrs.evolve(chosen, events=[*chosen.events, *submissions], **end)
        chosen = _without_nodes(chosen, lose_node, drain_node)
        if settings is not None:
            if chosen.settings != Settings():
                raise InputError(f"{files[0]}: it has settings of its own; put the operator's there")
            chosen = attrs.evolve(chosen, settings=settings)
        for warning in _warnings(chosen, subject.get("operator", defaults.KUBERAY)):
            say(warning, err=True, fg="yellow")
        name = files[0] if Path(files[0]).stem in runs else Path(files[0]).stem
        first = chosen.seed if seed is None else seed
        for number in range(first, first + seeds):
            label = name if seeds == 1 else f"{name} seed {number}" if versus else f"seed {number}"
            while label in runs:
                label += "'"
            runs[label] = attrs.evolve(chosen, seed=number)
    traces = dict(zip(runs, _run([*runs.values()], subject), strict=True))
    (scenario, *_), (trace, *others) = runs.values(), traces.values()
    for warning in dict.fromkeys(w for each in traces.values() for w in each.summary.warnings):
        say(f"warning: {warning}", err=True, fg="yellow")
    summed = bool(others) or is_about_capacity(trace)
    if output == "json":
        written = {label: sim.trace_to_json(each) for label, each in traces.items()}
        say_json(written if others else next(iter(written.values())))
    else:
        _print(scenario.description, traces, summed=summed, timeline=timeline)
    if table:
        write_file(table, jobs_as_csv(traces))
    if plot:
        title = scenario.description
        write_file(plot, drawn_summaries(traces, title, format_) if summed else drawn(trace, title, format_))


def _run(scenarios: list[sim.Scenario], subject: dict[str, Any]) -> list[sim.Trace]:
    """If the user's planner raises, they need its traceback."""
    with progress_bars() as bars:
        if len(scenarios) == 1:
            task = bars.add_task("Simulating", total=1)
            return [sim.simulate(scenarios[0], **subject, progress=lambda s: bars.update(task, completed=s))]
    with ProcessPoolExecutor(min(len(scenarios), os.cpu_count() or 1)) as pool:
        traces = pool.map(partial(sim.simulate, **subject), scenarios)  # before the bar starts its thread
        with progress_bars() as bars:
            return list(bars.track(traces, len(scenarios), description="Simulating"))


def _located(name: str, *, only_bundled: bool = False) -> str:
    if name not in _BUNDLED and (only_bundled or not (name == "-" or Path(name).exists())):
        hint = f"did you mean {meant}?" if (meant := suggestion(name, list(_BUNDLED))) else "see --list"
        raise InputError(
            f"{name}: is {'not' if only_bundled else 'neither a file nor'} a bundled scenario; {hint}"
        )
    return str(_BUNDLED.get(name, name))


def _without_nodes(scenario: sim.Scenario, lost: Sequence[str], drained: Sequence[str]) -> sim.Scenario:
    if not lost and not drained:
        return scenario
    objects = [fields for _, fields in unpacked([obj.thaw() for obj in scenario.objects], {})]
    known = [dig(obj, "metadata", "name") for obj in objects if obj.get("kind") == "Node"]
    known += [f"{pool.name}-{number}" for pool in scenario.environment.pools for number in range(pool.nodes)]
    for option, name in [*(("--lose-node", n) for n in lost), *(("--drain-node", n) for n in drained)]:
        if name not in known:
            hint = f"there are {listed(sorted(known))}" if known else "add `nodes` to the dump"
            raise InputError(f"{option}: there is no Node {name}; {hint}")
    outages = [*(events.LoseNode(node=name) for name in lost), *(events.DrainNode(node=n) for n in drained)]
    return attrs.evolve(scenario, events=[*((timedelta(0), e) for e in outages), *scenario.events])


def read_scenario(
    paths: str | Sequence[str], operator: Operator | None = None, actors: Any = ()
) -> sim.Scenario:
    """The document that has no `kind` is the scenario. The others are more of its objects."""
    paths, found, aliased = [paths] if isinstance(paths, str) else paths, [], Aliased()
    for path in paths:
        with blaming(path):
            found += [value for _, value in read_file(path, aliased).documents]
    manifests, headers = list(filter(_is_manifest, found)), list(filterfalse(_is_manifest, found))
    with blaming(*paths):
        if len(headers) > 1 or not found:
            raise InputError("expected manifests, and at most one document with `version` and `events`")
        header: Any = headers[0] if headers else {"version": VERSION}
        if isinstance(header, dict) and isinstance(header.get("objects") or [], list):
            header["objects"] = [*(header.get("objects") or []), *manifests]
        return sim.scenario_from_json(header, operator=operator, actors=actors)


def _is_manifest(value: object) -> bool:
    return isinstance(value, Mapping) and ("kind" in value or "apiVersion" in value)


def _warnings(scenario: sim.Scenario, operator: Operator) -> Iterator[str]:
    objects = [obj.thaw() for obj in scenario.objects]
    for kind, fields in unpacked(objects, operator.by_name):
        if kind is None and (hint := near_miss(fields, [c.kind for c in operator.controllers])):
            yield f"warning: {hint}"
    if scenario.until is not None and (
        late := [event for at, event in scenario.events if at > scenario.until]
    ):
        more = f", and before {counted(len(late) - 1, 'other event')}" if late[1:] else ""
        yield f"warning: the run ends at {duration(scenario.until)}, before {late[0]}{more}"
    snapshot = load(objects, now=scenario.start, settings=scenario.settings, operator=operator)
    if not (snapshot.roots or scenario.events):
        yield "warning: the input holds nothing that the operator plans; is --operator missing?"
    for report in defaults.plan(snapshot).reports:
        if report.level != "info":
            yield f"{report.level}: {report.root}: {report}"


def _print(title: str, traces: Mapping[str, sim.Trace], *, summed: bool, timeline: bool) -> None:
    if title:
        say(title, bold=True)
        say()
    for trace in traces.values():
        if timeline or not summed or (len(traces) == 1 and len(trace.lines) <= _MOST_LINES):
            _print_timeline(trace)
            if summed:
                say()
    if summed:
        print_summaries(traces)


def _print_timeline(trace: sim.Trace) -> None:
    previous: timedelta | None = None
    for line in trace.lines:
        when, previous = duration(line.at) if line.at != previous else "", line.at
        say(f"{when:>6}  {line.actor:<10}  {line.text}", fg=_COLOURS.get(line.actor))
    last = {(s.kind, s.namespace, s.name): s.state for s in trace.spans if s.until == trace.length}
    roots = [f"{kind} {name} is {state}" for (kind, _, name), state in last.items() if kind != "Pod"]
    roots[_MOST_ROOTS:] = [f"{len(roots) - _MOST_ROOTS} more resources"] * (len(roots) > _MOST_ROOTS)
    pods = Counter(state for (kind, _, _), state in last.items() if kind == "Pod")
    tally = ", ".join(counted(count, f"{state} pod") for state, count in sorted(pods.items())) or "no pods"
    say()
    say(f"After {duration(trace.length)}: {'; '.join([*roots, tally])}.", bold=True)
