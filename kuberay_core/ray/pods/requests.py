"""What Kubernetes reserves for a pod."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import attrs

from ..._codec.kinds import Kind
from ...engine.snapshots import operator_of
from ...model import FrozenMap, Quantity, Resource, Snapshot
from ...model._quantity import ZERO
from ...model._store import UnavailableError
from ...model._template import Container, PodSpec, Resources

Amounts = dict[str, Quantity]


@attrs.frozen(kw_only=True)
class Limit:
    type: str = ""
    default: FrozenMap[str, Quantity] = FrozenMap()
    default_request: FrozenMap[str, Quantity] = FrozenMap()
    max: FrozenMap[str, Quantity] = FrozenMap()
    min: FrozenMap[str, Quantity] = FrozenMap()


@attrs.frozen(kw_only=True)
class LimitRangeSpec:
    limits: tuple[Limit, ...] = ()


@attrs.frozen(kw_only=True)
class LimitRange(Resource):
    spec: LimitRangeSpec = LimitRangeSpec()


LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges", type=LimitRange)
NO_DEFAULTS = Resources()


def namespace_defaults(snapshot: Snapshot, namespace: str) -> Resources:
    """What the namespace's LimitRanges give a container, if they are known. The first to name one wins."""
    ranges: list[LimitRange] = []
    if LIMIT_RANGE.key in operator_of(snapshot).kinds:
        with suppress(UnavailableError):
            ranges = snapshot.objects.all(LIMIT_RANGE, namespace)
    limits: Amounts = {}
    requests: Amounts = {}
    for item in (item for found in ranges for item in found.spec.limits if item.type == "Container"):
        default = {**item.max, **item.default}  # as the API server fills in a manifest
        limits = {**default, **limits}
        requests = {**item.min, **default, **item.default_request, **requests}
    return Resources(limits=FrozenMap(limits), requests=FrozenMap(requests))


def pod_requests(spec: PodSpec, defaults: Resources = NO_DEFAULTS) -> Amounts:
    """Its steady state or an init container's peak, if higher. A container's own limit outranks a default."""

    def requests(container: Container) -> Amounts:
        return defaults.effective | container.resources.effective

    sidecars: Amounts = {}
    peaks: list[Amounts] = []
    for init in spec.init_containers:
        running = total([sidecars, requests(init)])
        if init.restart_policy == "Always":
            sidecars = running
        else:
            peaks.append(running)
    needed = total([sidecars, *map(requests, spec.containers)])
    for peak in peaks:
        needed |= {name: max(needed.get(name, amount), amount) for name, amount in peak.items()}
    whole_pod = {
        name: amount
        for name, amount in spec.resources.effective.items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }
    return total([needed | whole_pod, spec.overhead])


def total(parts: Iterable[Mapping[str, Quantity]]) -> Amounts:
    sums: Amounts = {}
    for part in parts:
        sums |= {name: sums.get(name, ZERO) + amount for name, amount in part.items()}
    return dict(sorted(sums.items()))


def spelt(amounts: Mapping[str, Quantity]) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items()}
