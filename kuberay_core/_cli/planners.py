"""The user's own planner, pod-set function and operator, named on the command line."""

import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from ..engine.operator import Operator
from ..model import InputError

F = TypeVar("F", bound=Callable[..., Any])


def subject_options(command: F) -> F:
    """Gives the command `planner`, `pod_sets` and `operator`, each a name or None."""
    for option, metavar, words in (
        ("--operator", "MODULE:NAME", "Use this Operator in place of KubeRay's."),
        ("--pod-sets", "MODULE:FUNCTION", "Use this function in place of `pod_sets`."),
        ("--planner", "MODULE:FUNCTION", "Use this function in place of `plan`."),
    ):
        command = click.option(option, metavar=metavar, help=words)(command)
    return command


def as_option(argument: str) -> str:
    return f"--{argument.replace('_', '-')}"


def load_object(option: str, name: str) -> Any:
    """Modules in the working directory are found."""
    if ":" not in name:
        raise InputError(f"{option}: expected a module and a name in it, such as my_module:my_name")
    sys.path.insert(0, os.getcwd())
    module, _, attribute = name.partition(":")
    try:
        return pkgutil.resolve_name(f"{module.removesuffix('.py')}:{attribute}")
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise InputError(f"{option}: cannot load {name}: {type(error).__name__}: {error}") from None


def imported(**names: str | None) -> dict[str, Any]:
    """The keyword arguments that pass on what was named."""
    found = {key: load_object(as_option(key), name) for key, name in names.items() if name is not None}
    if "operator" in found and not isinstance(found["operator"], Operator):
        raise InputError(f"--operator: {names['operator']} is not an Operator")
    return found
