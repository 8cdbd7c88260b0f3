"""KubeRay's feature gates."""

from collections.abc import Mapping

from .._errors import InputError
from .._frozen import FrozenMap

# Turning one of these off would only bring back older behaviour, which the library does not have.
_LOCKED = ("RayClusterStatusConditions", "RayJobDeletionPolicy", "RayMultiHostIndexing")
_STAGES = {
    "AllBeta": (*_LOCKED, "RayServiceIncrementalUpgrade"),
    "AllAlpha": (
        "GCSFaultToleranceEmbeddedStorage",
        "KubernetesWAS",
        "RayClusterHistoryServer",
        "RayClusterMTLS",
        "RayClusterNetworkPolicy",
        "RayCronJob",
        "SidecarSubmitterRestart",
    ),
}


def every_gate(given: Mapping[str, bool]) -> FrozenMap[str, bool]:
    """The given gates, and KubeRay's default for the others: on if beta, off if alpha."""
    if not isinstance(given, Mapping):
        raise InputError('feature_gates: expected a mapping, such as {"RayCronJob": True}')
    gates = {name: given.get(stage, stage == "AllBeta") for stage, names in _STAGES.items() for name in names}
    for name, on in given.items():
        if name not in gates and name not in _STAGES:
            raise InputError(f"feature_gates: {name} is not a gate; use one of {', '.join(sorted(gates))}")
        if not isinstance(on, bool):
            raise InputError(f"feature_gates: {name} must be true or false")
    gates = {name: given.get(name, on) for name, on in sorted(gates.items())}
    for name in _LOCKED:
        if not gates[name]:
            raise InputError(f"feature_gates: {name} cannot be off: the older behaviour does not exist here")
    return FrozenMap(gates)
