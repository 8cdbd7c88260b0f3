"""The parts of a cluster's spec that ask for a gated feature."""

import attrs

from .._closed import Closed
from .._frozen import Document
from .._quantity import Quantity
from .._template import EnvVar, Resources


@attrs.frozen(kw_only=True)
class TlsOptions(Closed):
    enabled: bool = False


@attrs.frozen(kw_only=True)
class NetworkRules(Closed):
    ingress_rules: tuple[Document, ...] = ()
    egress_rules: tuple[Document, ...] = ()


@attrs.frozen(kw_only=True)
class GroupNetworkRules(NetworkRules):
    group_name: str


@attrs.frozen(kw_only=True)
class NetworkPolicyOptions(Closed):
    mode: str = "DenyAll"
    head: NetworkRules = NetworkRules()
    worker: NetworkRules = NetworkRules()
    worker_groups: tuple[GroupNetworkRules, ...] = ()

    def rules_of(self, group: str) -> NetworkRules:
        """A worker group's own entry, even an empty one, takes the place of `worker`."""
        return next((entry for entry in self.worker_groups if entry.group_name == group), self.worker)


@attrs.frozen(kw_only=True)
class CollectorVariable(EnvVar):
    value_from: Document | None = None


@attrs.frozen(kw_only=True)
class CollectorOptions(Closed):
    image: str = ""
    image_pull_policy: str = ""
    resources: Resources | None = None
    env: tuple[CollectorVariable, ...] = ()


@attrs.frozen(kw_only=True)
class HistoryServerOptions(Closed):
    collector_options: CollectorOptions | None = None


@attrs.frozen(kw_only=True)
class StorageOptions(Closed):
    claim_name: str = ""
    size: Quantity | None = None
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    sub_path: str = ""
    deletion_policy: str = "DeleteWithCluster"
