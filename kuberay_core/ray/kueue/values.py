"""Pod sets, and what their pods request."""

import attrs

from ...model import FrozenMap, PodTemplate, Quantity, Ref, Report
from ...model._quantity import ZERO
from ...model._template import PodSpec

_INT64_MAX = 2**63 - 1


@attrs.frozen(kw_only=True)
class PodSet:
    name: str
    count: int
    template: PodTemplate

    @property
    def requests(self) -> FrozenMap[str, Quantity]:
        """The total for all of the set's pods, rounded and spelt as Kueue does."""
        return FrozenMap(
            (name, _total(name, each, self.count)) for name, each in pod_requests(self.template.spec).items()
        )


@attrs.frozen(kw_only=True)
class Workload:
    """The pod sets of one root. There are none if Kueue would skip it or could not derive them."""

    root: Ref
    pod_sets: tuple[PodSet, ...] = ()
    reports: tuple[Report, ...] = ()


def pod_requests(spec: PodSpec) -> dict[str, Quantity]:
    """What the scheduler reserves for one pod: its steady state or an init container's peak, if higher."""
    sidecars: dict[str, Quantity] = {}
    peaks: list[dict[str, Quantity]] = []
    for init in spec.init_containers:
        running = _added(sidecars, init.resources.effective)
        if init.restart_policy == "Always":
            sidecars = running
        else:
            peaks.append(running)
    needed = sidecars
    for container in spec.containers:
        needed = _added(needed, container.resources.effective)
    for peak in peaks:
        needed = needed | {name: max(amount, needed.get(name, amount)) for name, amount in peak.items()}
    whole_pod = {
        n: q
        for n, q in spec.resources.effective.items()
        if n in ("cpu", "memory") or n.startswith("hugepages-")
    }
    return dict(sorted(_added(needed | whole_pod, spec.overhead).items()))


def _added(left: dict[str, Quantity], right: dict[str, Quantity]) -> dict[str, Quantity]:
    return left | {name: left.get(name, ZERO) + amount for name, amount in right.items()}


def _total(resource: str, each: Quantity, count: int) -> Quantity:
    if resource == "cpu":
        return Quantity(min(max(each.millis, 0) * count, _INT64_MAX) * 10**6)
    units = min(max(each.units, 0) * count, _INT64_MAX)
    in_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return Quantity(units * 10**9, "binary" if in_bytes and units % 1024 == 0 else "decimal")
