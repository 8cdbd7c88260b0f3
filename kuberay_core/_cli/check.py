"""`kuberay-core check`."""

import shlex
from typing import Any

import attrs
import click
import yaml

from .. import sim, testing
from ..model import Settings
from ..testing._check import HISTORIES
from .check_process import check_process, process_options
from .files import write_file
from .forks import forked_map
from .inputs import read_objects
from .options import clock, now_option, settings_options
from .planners import as_option, imported, subject_options
from .simulate import read_scenario
from .terminal import progress_bars, say


@click.command(short_help="Look for wedges and other faults in a planner or a process.")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@subject_options
@click.option("--suites", metavar="MODULE:NAME", help="Add these Suites, or replace those of their kinds.")
@click.option("--waits", metavar="MODULE:NAME", help="Respect these DeliberateWaits.")
@click.option("--scenario", metavar="FILE", help="Check only this history, such as a saved one.")
@settings_options
@now_option
@process_options
@click.option("--invariant", "invariants", metavar="NAME", multiple=True, help="Judge only those named.")
@click.option(
    "--histories",
    type=click.IntRange(1),
    help=f"Random ones to run.  [default: {HISTORIES}; with --command, none]",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Which random histories to run.")
@click.option("--save", metavar="FILE", help="Write a failing history here, for `simulate` to replay.")
def check(
    files: tuple[str, ...],
    command: str | None,
    crds: tuple[str, ...],
    patience: int | None,
    invariants: tuple[str, ...],
    histories: int | None,
    seed: int,
    save: str | None,
    scenario: str | None,
    settings: Settings | None,
    now: str | None,
    **names: str | None,
) -> None:
    """Run a planner through random faults and small exhaustive worlds, under the invariants.

    The histories start from the manifests or dump in FILE, or else from drawn ones of Ray's kinds.
    With --command, any controller is run through faults as a process, on a real etcd and kube-apiserver.
    Exits 0 if nothing is found, and 1 with the story of a failure.
    """
    if command is None and (crds or patience):
        raise click.UsageError("--crds and --patience need --command")
    for_planners = {**names, "operator": None, "save": save, "scenario": scenario, "now": now}
    if command is not None and (misplaced := next((key for key in for_planners if for_planners[key]), None)):
        raise click.UsageError(f"{as_option(misplaced)} is for a planner, not for --command")
    if command is not None and settings:
        raise click.UsageError("give the operator's settings to the command itself")
    if scenario and (files or histories or settings or now):
        raise click.UsageError("--scenario has its own objects, events, settings and clock")
    manifests: Any = [one.fields for one in read_objects(files)] if files else None
    shared: dict[str, Any] = {"manifests": manifests, "seed": seed}
    try:
        if command is not None:
            shared |= {"invariants": invariants or None, "histories": histories or 0}
            summary = check_process(command, crds, patience, names["operator"], **shared)
        elif scenario:
            subject = imported(**names)
            chosen = read_scenario(scenario, subject.get("operator"), subject.get("actors", ()))
            if chosen.operator and "operator" not in subject:
                subject |= imported(operator=chosen.operator)
            summary = testing.check_scenario(chosen, **subject, invariants=invariants or None)
        else:
            with progress_bars() as bars:
                task = bars.add_task("Checking")
                summary = testing.check(
                    **imported(**names),
                    **shared,
                    invariants=invariants or None,
                    settings=settings,
                    start=clock(now) if now else None,
                    map=forked_map,
                    histories=histories or HISTORIES,
                    on_start=lambda total: bars.update(task, total=total),
                    on_progress=lambda: bars.advance(task),
                )
    except testing.CheckFailed as error:
        _print_story(error.failure)
        if command is None:
            _offer_replay(error.failure, names, save)
        raise SystemExit(1) from None
    say(f"{summary.histories} histories, and how often each invariant applied:", bold=True)
    for name, count in summary.applied.items():
        say(f"{count:>7}  {name}")
    if summary.explorations:
        say("Every interleaving of small worlds (a bounded check):", bold=True)
    for found in summary.explorations:
        ending = "no new states left" if found.exhausted else "stopped at the bound"
        say(f"{found.states:>7}  states of the {found.world} world, {ending}")
    say("No failure found.", fg="green", bold=True)


def _print_story(failure: testing.Failure) -> None:
    headline, *rest = failure.story.split("\n")
    say(headline, fg="red", bold=True)
    for line in [*rest, ""]:
        say(line)


def _offer_replay(failure: testing.Failure, names: dict[str, str | None], save: str | None) -> None:
    if failure.scenario is None:
        if save:
            say("No timed history leads to this, so there is no scenario to save.")
    elif save:
        scenario = attrs.evolve(failure.scenario, operator=names["operator"] or "")
        write_file(save, yaml.safe_dump(sim.scenario_to_json(scenario), sort_keys=False).encode())
        played = {key: name for key, name in names.items() if key not in ("suites", "waits")}
        options = [word for key, name in played.items() if name for word in (as_option(key), name)]
        command = ["kuberay-core", "simulate", save, *options]
        say(f"Replay it: {shlex.join(command)}")
    else:
        say("Add --save FILE to keep this as a scenario that `simulate` replays.")
