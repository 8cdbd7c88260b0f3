"""The arguments and options that several commands share."""

import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import wraps
from typing import TYPE_CHECKING, Any

import attrs
import click

from .._codec.scalars import moment
from .._codec.yaml_text import Aliased
from ..engine.operator import Operator
from ..model import InputError
from ..ray.operator import KUBERAY
from .files import blaming, read_file

if TYPE_CHECKING:
    from ..ray.configuration import Configuration

Command = Callable[..., None]

paths_argument = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
now_option = click.option("--now", metavar="TIME", help="Fix the clock, as in 2030-01-01T12:00:00Z.")
output_option = click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="How to print the result."
)


def clock(given: str | None) -> datetime:
    with blaming("--now"):
        return datetime.now(UTC) if given is None else moment(given)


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


def settings_with(gates: Mapping[str, bool]) -> Callable[[Command], Command]:
    """Gives the command `settings`, which is None unless the user has said what they are.

    They are read as `run` reads them. `gates` stand unless the user names some.
    """

    def decorator(command: Command) -> Command:
        @click.option("--feature-gates", metavar="NAME=BOOL,...", help="The operator's feature gates.")
        @click.option("--batch-scheduler", metavar="NAME", help="The operator's batch scheduler.")
        @click.option("--config", metavar="FILE", help="The operator's configuration file.")
        @click.option("--openshift", is_flag=True, help="The operator makes Routes for Ingresses.")
        @wraps(command)
        def with_settings(
            feature_gates: str | None,
            batch_scheduler: str | None,
            config: str | None,
            openshift: bool,
            **others: Any,
        ) -> None:
            given = {"feature-gates": feature_gates, "batch-scheduler": batch_scheduler}
            flags = {flag: value for flag, value in given.items() if value is not None}
            settings = configured(config, flags, {}).settings if flags or config or openshift else None
            if settings and openshift:
                settings = attrs.evolve(settings, openshift=True)
            if settings and feature_gates is None:
                settings = attrs.evolve(settings, feature_gates=gates)
            command(settings=settings, **others)

        return with_settings

    return decorator


settings_options = settings_with({})


def configured(path: str | None, flags: Mapping[str, Any], environ: Mapping[str, str]) -> "Configuration":
    """From KubeRay's config file, if there is one, and its flags and variables."""
    from ..ray.configuration import configure, read_fields  # imported late: most runs have no need of it

    if not path:
        return configure(None, flags, environ)
    with blaming(path):
        found = [value for _, value in read_file(path, Aliased()).documents if value is not None]
        if len(found) != 1:
            raise InputError(f"expected one Configuration, found {len(found)} documents")
        read_fields(found[0])
    return configure(found[0], flags, environ)
