"""The user's own planner, pod-set function and operator, named on the command line."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from .options import load_object, load_operator

F = TypeVar("F", bound=Callable[..., Any])


def subject_options(command: F) -> F:
    """Gives the command `planner`, `pod_sets`, `actors` and `operator`, each a name or None."""
    for option, metavar, words in (
        ("--actors", "MODULE:NAME", "Add these Actors, which handle events of your own."),
        ("--operator", "MODULE:NAME", "Use this Operator in place of KubeRay's."),
        ("--pod-sets", "MODULE:FUNCTION", "Use this function in place of `pod_sets`."),
        ("--planner", "MODULE:FUNCTION", "Use this function in place of `plan`."),
    ):
        command = click.option(option, metavar=metavar, help=words)(command)
    return command


def as_option(argument: str) -> str:
    return f"--{argument.replace('_', '-')}"


def imported(**names: str | None) -> dict[str, Any]:
    """The keyword arguments that pass on what was named."""
    return {key: _loaded(key, name) for key, name in names.items() if name is not None}


def _loaded(key: str, name: str) -> Any:
    found = load_operator(name) if key == "operator" else load_object(as_option(key), name)
    is_one_of_several = key in ("actors", "suites", "waits") and not isinstance(found, list | tuple)
    return [found] if is_one_of_several else found
