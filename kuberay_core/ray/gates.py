"""The feature gates that switch something on, and which field of a cluster's spec needs which."""

from collections.abc import Iterator

import attrs

from ..model import ClusterSpec, Problem, Settings


@attrs.frozen
class Gate:
    """Called with settings, it says whether it is on. So it serves as an `enabled`."""

    name: str

    def __call__(self, settings: Settings) -> bool:
        return settings.feature_gates[self.name]

    def needed_by(self, path: str, *others: "Gate") -> Problem:
        """`others` are off and needed too. One remedy names all, since each try restarts the operator."""
        message = f"needs the feature gate {self.name}, which is off"
        remedy = "set --feature-gates=" + ",".join(f"{gate.name}=true" for gate in (self, *others))
        return Problem(path, message, code="FeatureGateOff", level="unsupported", remedy=remedy)


CRON_JOBS = Gate("RayCronJob")
HISTORY = Gate("RayClusterHistoryServer")
INCREMENTAL = Gate("RayServiceIncrementalUpgrade")
NETWORK_POLICY = Gate("RayClusterNetworkPolicy")
STORAGE = Gate("GCSFaultToleranceEmbeddedStorage")
SUBMITTER_RESTART = Gate("SidecarSubmitterRestart")
TLS = Gate("RayClusterMTLS")
WORKLOADS = Gate("KubernetesWAS")


def asked_for(spec: ClusterSpec) -> Iterator[tuple[Gate, str]]:
    """Each gate with the field that asks for it, by its path inside the spec."""
    if spec.embedded_storage is not None:
        yield STORAGE, "gcsFaultToleranceOptions.backend"
    if spec.history_server_options is not None:
        yield HISTORY, "historyServerOptions"
    if spec.network_policy is not None:
        yield NETWORK_POLICY, "networkPolicy"
    if spec.tls_options is not None:
        yield TLS, "tlsOptions"
