"""The user's own planner, named on the command line."""

import os
import pkgutil
import sys
from typing import Any

import click

from ..model import InputError
from ..sim._subject import as_arguments

planner_option = click.option(
    "--planner", metavar="MODULE:FUNCTION", help="Use this function in place of `plan` (or of `pod_sets`)."
)


def imported(name: str | None) -> dict[str, Any]:
    """The keyword argument that passes the function on. Modules in the working directory are found."""
    if name is None:
        return {}
    if ":" not in name:
        raise InputError("--planner: expected MODULE:FUNCTION, such as my_planner:plan")
    sys.path.insert(0, os.getcwd())
    module, _, function = name.partition(":")
    try:
        found = pkgutil.resolve_name(f"{module.removesuffix('.py')}:{function}")
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise InputError(f"--planner: cannot load {name}: {type(error).__name__}: {error}") from None
    return as_arguments(found)
