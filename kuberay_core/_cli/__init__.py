"""The `kuberay-core` command. It reads files, calls the library and prints; nothing is decided here."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from .garbage import lasting
from .terminal import printable

# Each is a function of that name in a module of that name, which is imported only if it is run.
COMMANDS = ("lint", "diff", "plan", "podsets", "simulate", "check", "run", "manifests")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        with lasting():
            return getattr(import_module(f"{__name__}.{name}"), name) if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        with lasting():
            from ..model import InputError

        if isinstance(sys.stdout, io.TextIOWrapper):  # what the locale cannot spell is escaped, as on stderr
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (InputError, MemoryError) as error:
            click.echo(f"Error: {printable(str(error) or 'the input does not fit in memory')}", err=True)
            ctx.exit(2)
        except BrokenPipeError:  # as from `| head`; click would exit 1, which here means an invalid resource
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(128 + 13)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="kuberay-core")
def main() -> None:
    """KubeRay's decisions, without a cluster."""
