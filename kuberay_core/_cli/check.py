"""`kuberay-core check`."""

import shlex
from typing import Any

import attrs
import click
import yaml

from .. import sim, testing
from ..testing._check import HISTORIES
from .files import write_file
from .inputs import read_objects
from .planners import as_option, imported, subject_options
from .terminal import progress_bars, say


@click.command(short_help="Look for wedges and other faults in a planner.")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@subject_options
@click.option(
    "--histories", type=click.IntRange(1), default=HISTORIES, show_default=True, help="Random ones to run."
)
@click.option("--seed", type=int, default=0, show_default=True, help="Which random histories to run.")
@click.option("--save", metavar="FILE", help="Write a failing history here, for `simulate` to replay.")
def check(files: tuple[str, ...], histories: int, seed: int, save: str | None, **names: str | None) -> None:
    """Run a planner through random faults and small exhaustive worlds, under the invariants.

    The histories start from the manifests in FILE, or else from drawn ones of Ray's kinds.
    Exits 0 if nothing is found, and 1 with the story of a failure.
    """
    subject = imported(**names)
    manifests: Any = [one.fields for one in read_objects(files)] if files else None
    try:
        with progress_bars() as bars:
            task = bars.add_task("Checking")
            summary = testing.check(
                **subject,
                manifests=manifests,
                histories=histories,
                seed=seed,
                on_start=lambda total: bars.update(task, total=total),
                on_progress=lambda: bars.advance(task),
            )
    except testing.CheckFailed as error:
        _print_failure(error.failure, names, save)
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


def _print_failure(failure: testing.Failure, names: dict[str, str | None], save: str | None) -> None:
    headline, *rest = failure.story.split("\n")
    say(headline, fg="red", bold=True)
    for line in [*rest, ""]:
        say(line)
    if failure.scenario is None:
        say("No timed history leads to this, so there is no scenario to save.")
    elif save:
        scenario = attrs.evolve(failure.scenario, operator=names["operator"] or "")
        write_file(save, yaml.safe_dump(sim.scenario_to_json(scenario), sort_keys=False).encode())
        options = [word for key, name in names.items() if name for word in (as_option(key), name)]
        command = ["kuberay-core", "simulate", save, *options]
        say(f"Replay it: {shlex.join(command)}")
    else:
        say("Add --save FILE to keep this as a scenario that `simulate` replays.")
