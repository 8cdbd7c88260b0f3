"""The arguments and options that several commands share."""

import os
import pkgutil
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from typing import Any

import click

from .._codec.strict import moment
from ..engine.operator import Operator
from ..model import InputError, Settings
from ..ray.operator import KUBERAY

paths_argument = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
now_option = click.option("--now", metavar="TIME", help="Fix the clock, as in 2030-01-01T12:00:00Z.")
output_option = click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="How to print the result."
)


def clock(given: str | None) -> datetime:
    try:
        return datetime.now(UTC) if given is None else moment(given)
    except InputError as error:
        raise InputError(f"--now: {error}") from None


def load_object(option: str, name: str) -> Any:
    """The user's own value, as MODULE:NAME. Modules in the working directory are found."""
    module, colon, attribute = name.partition(":")
    if not colon:
        raise InputError(f"{option}: expected a module and a name in it, such as my_module:my_name")
    sys.path.insert(0, os.getcwd())
    try:
        return pkgutil.resolve_name(f"{module.removesuffix('.py')}:{attribute}")
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise InputError(f"{option}: cannot load {name}: {type(error).__name__}: {error}") from None


def load_operator(name: str | None) -> Operator:
    found = KUBERAY if name is None else load_object("--operator", name)
    if not isinstance(found, Operator):
        raise InputError(f"--operator: {name} is not an Operator; make one with KUBERAY.extended(controller)")
    return found


operator_option = click.option(
    "--operator",
    metavar="MODULE:NAME",
    callback=lambda _, __, name: load_operator(name),
    help="Use this Operator in place of KubeRay's.",
)


def _gates(text: str) -> dict[str, bool]:
    gates = {}
    for entry in filter(str.strip, text.split(",")):
        name, _, word = map(str.strip, entry.partition("="))
        if word.lower() not in ("true", "false"):
            raise InputError(f"--feature-gates: expected {name}=true or {name}=false")
        gates[name] = word.lower() == "true"
    return gates


def settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `settings`, which is None unless the user has said what they are."""

    @click.option("--feature-gates", metavar="NAME=BOOL,...", help="The operator's feature gates.")
    @wraps(command)
    def with_settings(feature_gates: str | None, **others: Any) -> None:
        command(
            settings=None if feature_gates is None else Settings(feature_gates=_gates(feature_gates)),
            **others,
        )

    return with_settings
