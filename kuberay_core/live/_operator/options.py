"""Everything that the command line decides about a process."""

from datetime import timedelta
from typing import NamedTuple

import attrs

from ...engine.operator import Operator
from ...model import InputError
from ...ray.configuration import Configuration
from ...wire import Election, Pacing

_ELECTION = Election(namespace="any", identity="any")


class Address(NamedTuple):
    host: str  # empty for every interface
    port: int

    @classmethod
    def of(cls, text: str, flag: str) -> "Address | None":
        """None for a server that is off."""
        host, colon, port = text.rpartition(":")
        if text in ("0", ""):
            return None
        if not (colon and port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536):
            raise InputError(f"{flag}: expected HOST:PORT, :PORT or 0")
        return cls(host.strip("[]"), int(port))


@attrs.frozen(kw_only=True)
class Options:
    operator: Operator
    configuration: Configuration
    kubeconfig: str = ""
    dry_run: bool = False
    openshift: bool | None = None  # None: ask the server
    debug: bool = False
    quiet: bool = False
    lease_name: str = _ELECTION.name
    lease_duration: timedelta = _ELECTION.duration
    renew_deadline: timedelta = _ELECTION.renew_deadline
    retry_period: timedelta = _ELECTION.retry_period
    webhook_addr: str = ":9443"
    webhook_cert_dir: str = "/tmp/k8s-webhook-server/serving-certs"

    @property
    def elects(self) -> bool:
        return self.configuration.fields.enable_leader_election and not self.dry_run

    def election(self, own_namespace: str, identity: str) -> Election | None:
        if not self.elects:
            return None
        if not (namespace := self.configuration.fields.leader_election_namespace or own_namespace):
            raise InputError(
                "outside a pod, give --leader-election-namespace or --enable-leader-election=false"
            )
        return Election(
            namespace=namespace,
            identity=identity,
            name=self.lease_name,
            duration=self.lease_duration,
            renew_deadline=self.renew_deadline,
            retry_period=self.retry_period,
        )

    @property
    def pacing(self) -> Pacing:
        """KubeRay's one worker is too few to take literally. Its zeros stand for client-go's defaults."""
        fields, usual = self.configuration.fields, Pacing()
        return Pacing(
            concurrency=max(fields.reconcile_concurrency, usual.concurrency),
            qps=max(fields.qps or 5, 0),
            burst=fields.burst if fields.burst > 0 else 10,
        )

    @property
    def metrics(self) -> Address | None:
        return Address.of(self.configuration.fields.metrics_addr, "--metrics-addr")

    @property
    def probes(self) -> Address | None:
        return Address.of(self.configuration.fields.probe_addr, "--health-probe-bind-address")

    @property
    def webhook(self) -> Address | None:
        return Address.of(self.webhook_addr, "--webhook-addr") if self.configuration.webhooks else None
