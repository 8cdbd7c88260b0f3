"""Pod sets, and what their pods request."""

import attrs

from ...model import FrozenMap, PodTemplate, Quantity, Ref, Report
from ..pods.requests import pod_requests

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


def _total(resource: str, each: Quantity, count: int) -> Quantity:
    if resource == "cpu":
        return Quantity(min(max(each.millis, 0) * count, _INT64_MAX) * 10**6)
    units = min(max(each.units, 0) * count, _INT64_MAX)
    in_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return Quantity(units * 10**9, "binary" if in_bytes and units % 1024 == 0 else "decimal")
