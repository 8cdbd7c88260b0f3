"""`kuberay-core diff`."""

import click

from .. import explain
from ..engine.operator import Operator
from ..explain import Change, Effect
from ..model import InputError, Settings
from ..model._frozen import Json
from .inputs import read_objects
from .options import clock, now_option, operator_option, output_option, settings_options
from .terminal import say, say_json

_COLOURS = {Effect.IGNORED: "yellow", Effect.RESTART: "red", Effect.ROLLOUT: "yellow", Effect.INVALID: "red"}


@click.command(short_help="Say what applying manifests will do to running pods.")
@click.argument("live")
@click.argument("new")
@now_option
@click.option(
    "--fail-on",
    multiple=True,
    type=click.Choice([effect.value for effect in Effect]),
    help="Exit 1 if any part of a change has this effect. It can be repeated.",
)
@settings_options
@operator_option
@output_option
def diff(
    live: str,
    new: str,
    now: str | None,
    fail_on: tuple[str, ...],
    settings: Settings | None,
    operator: Operator,
    output: str,
) -> None:
    """Apply the manifests in NEW to the dump in LIVE as kubectl would, and follow what happens.

    Each is a file or directory, and one may be - for standard input. LIVE may also be older manifests.
    Exits 0, 1 if a change is invalid, 2 if the input cannot be read.
    """
    if live == new == "-":
        raise InputError("only one of LIVE and NEW can be standard input")
    before, after = ([one.fields for one in read_objects([path])] for path in (live, new))
    changes = explain.diff(before, after, now=clock(now), settings=settings, operator=operator)
    if output == "json":
        say_json({"changes": [_as_json(change) for change in changes]})
    else:
        for change in changes:
            _print(change)
    if not changes:
        say("NEW holds nothing that the operator plans.", err=output == "json")
    effects = {part.effect for change in changes for part in change.parts} | {c.effect for c in changes}
    if effects & {Effect.INVALID, *fail_on}:
        raise SystemExit(1)


def _details(change: Change) -> list[str]:
    return [*(f"{part.effect}: {part.message}" for part in change.parts), *change.notes]


def _print(change: Change) -> None:
    moved = change.pods_created or change.pods_deleted
    pods = f" (pods: {change.pods_created} created, {change.pods_deleted} deleted)" if moved else ""
    say(f"{change.root}: {change.effect}{pods}", bold=True, fg=_COLOURS.get(change.effect))
    for detail in _details(change):
        say(detail, 1)


def _as_json(change: Change) -> Json:
    return {
        "root": change.root._asdict(),
        "effect": change.effect,
        "podsCreated": change.pods_created,
        "podsDeleted": change.pods_deleted,
        "details": _details(change),
    }
