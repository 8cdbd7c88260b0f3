"""`kuberay-core run`: the operator."""

import os
import sys
from typing import Any

import attrs
import click

from ..model import InputError
from .garbage import lasting, search_less
from .operator_flags import GoFlags, given_flags, operator_flags, options_from


@click.command(cls=GoFlags)
@click.option("--kubeconfig", default="", help="Default: $KUBECONFIG, the pod's account, or ~/.kube/config.")
@operator_flags
def run(kubeconfig: str, **values: Any) -> None:
    """Run the operator on a cluster, in place of KubeRay's.

    It takes KubeRay's flags, config file and environment variables, and shares its Lease.
    """
    options = attrs.evolve(options_from(given_flags(values), os.environ), kubeconfig=kubeconfig)
    try:
        with lasting():
            from ..live._operator import process
    except ModuleNotFoundError as error:
        raise InputError(f"run needs {error.name}: pip install 'kuberay-core[live]'") from None
    search_less(10_000)  # connections do leave cycles, and this process lasts
    sys.exit(process.run(options, os.environ))
