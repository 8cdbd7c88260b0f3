"""Printing. Text from a cluster can hold anything, so all of it passes through `printable`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.progress import Progress


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(text: str = "", indent: int = 0, **style: Any) -> None:
    click.secho("  " * indent + printable(text), **style)


def say_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


@contextmanager
def progress_bars() -> Iterator["Progress"]:
    """Shown on a terminal only, and gone when the work is done."""
    from rich.console import Console  # imported late: most runs of `plan` draw nothing
    from rich.progress import Progress, TextColumn

    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bars:
        yield bars
