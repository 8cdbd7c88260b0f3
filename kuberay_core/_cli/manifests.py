"""`kuberay-core manifests`: what runs the operator in a cluster."""

import json
from typing import Any

import click
import yaml

from ..live._operator.manifests import CONFIG_PATH, Installation
from ..model import InputError
from ..ray.configuration import VARIABLES
from .operator_flags import GoFlags, check_name, given_flags, operator_flags, options_from

_VARIABLES = (*VARIABLES, "ENABLE_WEBHOOKS", "USE_INGRESS_ON_OPENSHIFT")


@click.command(cls=GoFlags, short_help="Print the RBAC and the Deployment that run the operator.")
@click.option("--image", required=True, help="An image that has kuberay-core[live].")
@click.option("-n", "--namespace", default="default", show_default=True, help="Where the operator runs.")
@click.option("--name", default="kuberay-core", show_default=True, help="Of its Deployment and account.")
@click.option("--replicas", type=click.IntRange(min=0), default=1, help="All but one stand by.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="One of KubeRay's environment variables.")
@operator_flags
def manifests(image: str, namespace: str, name: str, replicas: int, env: list[str], **values: Any) -> None:
    """Print a ServiceAccount, the least RBAC and a Deployment for `run`.

    The flags of `run` are passed on to it, and decide the RBAC.
    """
    check_name(namespace, "--namespace")
    check_name(name, "--name")
    if image.split() != [image]:
        raise InputError("--image: expected a name such as registry.example/kuberay-core:1")
    environ = {variable: value for variable, _, value in (entry.partition("=") for entry in env)}
    for variable, value in environ.items():
        if variable not in _VARIABLES or not value:
            raise InputError(f"--env: expected NAME=VALUE, where NAME is one of {', '.join(_VARIABLES)}")
    flags = given_flags(values)
    options = options_from(flags, environ)
    if replicas > 1 and not (options.elects or options.dry_run):
        raise InputError("--replicas: with leader election off, two would both act")
    if (probes := options.probes) and (probes.host in ("localhost", "::1") or probes.host.startswith("127.")):
        raise InputError(f"--health-probe-bind-address: a kubelet cannot probe loopback; use :{probes.port}")
    if flags.get("config"):
        flags["config"] = CONFIG_PATH
    installation = Installation(
        options=options,
        image=image,
        name=name,
        namespace=namespace,
        replicas=replicas,
        arguments=[f"--{flag}={json.dumps(v) if isinstance(v, bool) else v}" for flag, v in flags.items()],
        environ=environ,
        has_config=bool(flags.get("config")),
    )
    unshared = json.loads(json.dumps(list(installation.objects())))  # or YAML would use anchors
    click.echo(yaml.safe_dump_all(unshared, sort_keys=False), nl=False)
    for note in options.configuration.notes:
        click.echo(f"Note: {note}", err=True)
    if installation.has_config:  # the file can hold `env` values, which are never printed
        words = f"kubectl create configmap {name} -n {namespace} --from-file=config.yaml=FILE"
        click.echo(f"Note: store the config file with: {words}", err=True)
