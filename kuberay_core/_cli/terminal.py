"""Printing. Text from a cluster can hold anything, so all of it passes through `printable`."""

import json
import sys
from collections.abc import Iterator, Sequence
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


def say_table(rows: Sequence[Sequence[str]], *, headed: bool = True, figures: bool = False) -> None:
    """With `figures`, every column but the first is set to the right."""
    from rich.console import Console
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    for position in range(len(rows[0])):
        table.add_column(justify="right" if figures and position else "left")
    for row in rows:
        table.add_row(*map(printable, row))
    # Wide enough never to cut a name, which people copy.
    console = Console(markup=False, emoji=False, highlight=False, color_system=None, width=10_000)
    with console.capture() as drawn:
        console.print(table)
    for number, line in enumerate(drawn.get().splitlines()):
        say(line.rstrip(), bold=(headed and not number) or None)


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
