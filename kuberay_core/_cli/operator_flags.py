"""The flags that `run` takes and `manifests` passes on. They are KubeRay's, so they are spelt as Go's are."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import attrs
import click

from .._codec.durations import read_duration
from ..engine.syntax import is_dns_label, is_subdomain
from ..live._operator.options import Options
from ..model import InputError
from ..ray.configuration import FLAGS
from .files import blaming
from .options import configured, load_operator

# By flag: the field of `Options`, its type, and its help.
_OWN: dict[str, tuple[str, type, str]] = {
    "dry-run": ("dry_run", bool, "Take no Lease and write nothing; log what would be done."),
    "openshift": ("openshift", bool, "Use Routes for Ingresses. Default: if the server has them."),
    "leader-election-id": ("lease_name", str, "The Lease's name. Default: ray-operator-leader."),
    "leader-elect-lease-duration": ("lease_duration", timedelta, "How long others wait. Default: 15s."),
    "leader-elect-renew-deadline": ("renew_deadline", timedelta, "How long a term lasts. Default: 10s."),
    "leader-elect-retry-period": ("retry_period", timedelta, "Between renewals. Default: 2s."),
    "webhook-addr": ("webhook_addr", str, "With ENABLE_WEBHOOKS=true. Default: :9443."),
    "webhook-cert-dir": ("webhook_cert_dir", str, "Where tls.crt and tls.key are."),
}
_IDLE = {
    "forced-cluster-upgrade": bool,
    "zap-encoder": str,
    "zap-time-encoding": str,
    "zap-stacktrace-level": str,
}
_ALL: dict[str, tuple[type, str]] = {
    "operator": (str, "MODULE:NAME of an Operator to run in place of KubeRay's."),
    "config": (str, "KubeRay's config file. A flag beside it wins."),
    **{name: (flag.type, flag.help) for name, flag in FLAGS.items()},
    **{name: (type_, words) for name, (_, type_, words) in _OWN.items()},
    "zap-log-level": (str, "debug, info or error. At debug, passes that do nothing are logged too."),
    "zap-devel": (bool, "The same as --zap-log-level=debug."),
    **{name: (type_, "Has no effect.") for name, type_ in _IDLE.items()},
}


class GoFlags(click.Command):
    """One dash or two, a boolean's value only after `=`, and a fault told in one line."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = {name: option for option in self.params for name in option.opts}
        spelt = ["-" + word if "-" + word.partition("=")[0] in known else word for word in args]
        spelt = [f"{w}=true" if w in known and known[w].type is click.BOOL else w for w in spelt]
        try:
            return super().parse_args(ctx, spelt)
        except click.UsageError as error:
            raise InputError(error.format_message()) from None


def operator_flags(command: Callable[..., None]) -> Callable[..., None]:
    for name, (type_, words) in reversed(_ALL.items()):
        kind = str if type_ is timedelta else type_
        metavar = {bool: "[=BOOL]", timedelta: "DURATION"}.get(type_)
        command = click.option(f"--{name}", type=kind, default=None, metavar=metavar, help=words)(command)
    return command


def given_flags(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name in _ALL if (value := values[name.replace("-", "_")]) is not None}


def options_from(flags: Mapping[str, Any], environ: Mapping[str, str]) -> Options:
    kuberays = {name: flags[name] for name in FLAGS if name in flags}
    configuration = configured(flags.get("config"), kuberays, environ)
    for namespace in configuration.namespaces:
        check_name(namespace, "--watch-namespace")
    if namespace := configuration.fields.leader_election_namespace:
        check_name(namespace, "--leader-election-namespace")
    if "leader-election-id" in flags and not is_subdomain(flags["leader-election-id"]):
        raise InputError("--leader-election-id: expected a name made of a-z, 0-9, - and .")
    level = flags.get("zap-log-level", "debug" if flags.get("zap-devel") else "info").lower()
    if level not in ("debug", "info", "error", "panic") and not level.isdecimal():
        raise InputError("--zap-log-level: expected debug, info, error or a number")
    notes = [f"--{name} has no effect" for name in _IDLE if name in flags]
    return Options(
        operator=load_operator(flags.get("operator")),
        configuration=attrs.evolve(configuration, notes=(*configuration.notes, *notes)),
        debug=level == "debug" or level.isdecimal(),
        quiet=level in ("error", "panic"),
        **{field: _typed(name, flags[name]) for name, (field, _, _) in _OWN.items() if name in flags},
    )


def check_name(name: str, flag: str) -> None:
    if not is_dns_label(name):
        raise InputError(f"{flag}: {name[:80]} is not a name: use up to 63 of a-z, 0-9 and -")


def _typed(name: str, value: Any) -> Any:
    with blaming(f"--{name}"):
        return read_duration(value) if _OWN[name][1] is timedelta else value
