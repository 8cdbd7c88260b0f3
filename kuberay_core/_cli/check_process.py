"""`kuberay-core check --command`."""

import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import click

from ..engine.operator import Operator
from ..model import InputError
from ..ray.operator import KUBERAY
from ..testing import Summary
from .inputs import read_objects
from .options import load_object
from .terminal import printable

F = TypeVar("F", bound=Callable[..., Any])


def process_options(command: F) -> F:
    """Gives the command `command`, `crds` and `patience`."""
    for option in (
        click.option(
            "--patience",
            type=click.IntRange(1, 86_400),
            metavar="SECONDS",
            help="With --command: how long it has to settle once the faults stop.  [default: 75]",
        ),
        click.option(
            "--crds",
            metavar="PATH",
            multiple=True,
            help="With --command: a file or folder of CRDs. By default, stand-ins with no schema.",
        ),
        click.option("--command", metavar="CMD", help="Check this process against a real API server."),
    ):
        command = option(command)
    return command


def check_process(
    command: str, crds: Sequence[str], patience: int | None, operator: str | None, **more: Any
) -> Summary:
    try:
        from ..live import Declaration, NotStarted, check_command
    except ModuleNotFoundError as error:
        raise InputError(f"--command needs {error.name}: pip install 'kuberay-core[live]'") from None
    subject = KUBERAY if operator is None else load_object("--operator", operator)
    if not isinstance(subject, Operator | Declaration):
        raise InputError(f"--operator: {operator} is neither an Operator nor a kuberay_core.live.Declaration")
    if patience:
        more["patience"] = timedelta(seconds=patience)
    began = time.monotonic()

    def progress(text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - began), 60)
        click.secho(f"{minutes}:{seconds:02}  {printable(text)}", err=True, dim=True)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # exit 1 would say that something is broken
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        return check_command(
            command, crds=_read_crds(crds) if crds else None, operator=subject, on_progress=progress, **more
        )
    except NotStarted as error:  # its message has several lines
        click.echo("\n".join(map(printable, f"Error: {error}".split("\n"))), err=True)
        raise SystemExit(2) from None


def _read_crds(paths: Sequence[str]) -> Iterator[Any]:
    """Only when they are asked for, by when the servers are starting."""
    from ..live._check.crds import HOW_TO_GET

    try:
        yield from (found.fields for found in read_objects(paths))
    except InputError as error:
        raise InputError(f"--crds: {str(error).partition(', so it holds no')[0]}. {HOW_TO_GET}") from None
