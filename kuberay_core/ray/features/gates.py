"""Which field of a cluster's spec needs which feature gate."""

from collections.abc import Iterator

from ...model import ClusterSpec

STORAGE = "GCSFaultToleranceEmbeddedStorage"
HISTORY = "RayClusterHistoryServer"
NETWORK_POLICY = "RayClusterNetworkPolicy"
TLS = "RayClusterMTLS"
SUBMITTER_RESTART = "SidecarSubmitterRestart"


def gates_needed(spec: ClusterSpec) -> Iterator[tuple[str, str]]:
    """Each gate with the field that asks for it, by its path inside the spec."""
    if spec.embedded_storage is not None:
        yield STORAGE, "gcsFaultToleranceOptions.backend"
    if spec.history_server_options is not None:
        yield HISTORY, "historyServerOptions"
    if spec.network_policy is not None:
        yield NETWORK_POLICY, "networkPolicy"
    if spec.tls_options is not None:
        yield TLS, "tlsOptions"
