"""The `kuberay-core` command: the only layer that touches files, the clock or the terminal."""

import os
import sys
from typing import Any

import click

from ..model import InputError
from .check import check
from .plan import plan
from .podsets import podsets
from .simulate import simulate
from .terminal import printable


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, MemoryError) as error:
            click.echo(f"Error: {printable(str(error) or 'the input does not fit in memory')}", err=True)
            ctx.exit(2)
        except BrokenPipeError:  # as from `| head`; click would exit 1, which here means an invalid resource
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(128 + 13)


@click.group(
    cls=_Commands,
    commands=[plan, podsets, simulate, check],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="kuberay-core")
def main() -> None:
    """KubeRay's decisions, without a cluster."""
