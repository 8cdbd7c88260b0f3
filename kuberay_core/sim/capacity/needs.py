"""What a pod asks of a node. Amounts are whole numbers: millicores for `cpu`, and units for the rest."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import attrs

from ..._codec.scalars import describe
from ..._codec.strict import read
from ...model import InputError, Quantity, Ref
from ...model._template import PodSpec
from ...ray.pods.requests import pod_requests
from .._kernel.objects import Objects
from .._kernel.shapes import TEXTS, whole
from ..stored import EMPTY, Tree, dig

Amounts: TypeAlias = tuple[tuple[str, int], ...]  # by name, with none that is zero
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def amounts(quantities: Mapping[str, Any]) -> Amounts:
    parsed = ((name, q if isinstance(q, Quantity) else Quantity.parse(q)) for name, q in quantities.items())
    return tuple(sorted((name, q.millis if name == "cpu" else q.units) for name, q in parsed if q.nanos > 0))


def added(one: Amounts, other: Iterable[tuple[str, int]], times: int = 1) -> Amounts:
    total = dict(one)
    for name, amount in other:
        total[name] = total.get(name, 0) + amount * times
    return tuple(sorted([entry for entry in total.items() if entry[1]]))


def is_in_bytes(name: str) -> bool:
    return name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")


def spelt(name: str, amount: int) -> str:
    if name == "cpu":
        return str(Quantity(amount * 10**6))
    return str(Quantity(amount * 10**9, "binary")) if is_in_bytes(name) else str(amount)


@attrs.frozen(cache_hash=True)
class Needs:
    """Pods with equal needs fit the same nodes, unless other pods repel them."""

    requests: Amounts  # `pods: 1` among them
    selector: Tree
    terms: tuple[Tree, ...] | None  # of its required node affinity
    tolerations: tuple[Tree, ...]
    repels: tuple[Tree, ...]  # the terms of its required pod anti-affinity
    picks_by_name: bool

    @property
    def size(self) -> tuple[int, ...]:
        """For placing the largest first. Whatever is not CPU or storage is taken to be the scarcest."""
        asked = dict(self.requests)
        scarce = sum(amount for name, amount in self.requests if "/" in name)
        return scarce, asked.get("cpu", 0), asked.get("memory", 0)


def needs_of(spec: Tree) -> Needs:
    """`spec` is a pod's. Only the parts that count are kept, so the cache holds nobody's `env`."""
    return _needs(
        tuple([each.get("resources") for each in spec.get("containers", ())]),
        tuple(
            [(each.get("resources"), each.get("restartPolicy")) for each in spec.get("initContainers", ())]
        ),
        *map(spec.get, ("overhead", "resources", "nodeSelector", "affinity", "tolerations")),
    )


@lru_cache(maxsize=1024)
def _needs(containers: Any, inits: Any, overhead: Any, whole_pod: Any, *placement: Any) -> Needs:
    selector, affinity, tolerations = placement
    spec: dict[str, Any] = {
        "containers": [{"name": "", "resources": each} for each in containers],
        "initContainers": [{"name": "", "resources": each, "restartPolicy": when} for each, when in inits],
    }
    if limits := dig(whole_pod, "limits"):
        # The API server takes a missing request from the containers, and only failing that from the limit.
        asked = pod_requests(read(spec, PodSpec)).keys() & {"cpu", "memory"}
        whole_pod = {**whole_pod, "limits": {name: limits[name] for name in limits.keys() - asked}}
    spec |= {"overhead": overhead, "resources": whole_pod}
    required = dig(affinity, "nodeAffinity", REQUIRED)
    terms = None if required is None else required.get("nodeSelectorTerms", ())
    keys = [
        *(selector or ()),
        *(e.get("key") for term in terms or () for e in term.get("matchExpressions", ())),
    ]
    return Needs(
        requests=amounts({**pod_requests(read(spec, PodSpec)), "pods": 1}),
        selector=selector or EMPTY,
        terms=terms,
        tolerations=tolerations or (),
        repels=dig(affinity, "podAntiAffinity", REQUIRED, default=()),
        picks_by_name=HOSTNAME in keys or any(term.get("matchFields") for term in terms or ()),
    )


def priority_of(objects: Objects, spec: Tree) -> int:
    """Of several classes that are the global default, the lowest counts."""
    if name := spec.get("priorityClassName"):
        named = objects.get(Ref("PriorityClass", "", name))
        usual = dig(named, "value", default=SYSTEM_PRIORITIES.get(name, 0))
    else:
        defaults = (each for each in objects.of_kind("PriorityClass") if each.get("globalDefault"))
        usual = min((each.get("value", 0) for each in defaults), default=0)
    priority: int = spec.get("priority", usual)
    return priority


def quantity(value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"expected a quantity such as 2, 500m or 4Gi, got {describe(value)}")
    Quantity.parse(value)


QUANTITIES = {"*": quantity}
_RESOURCES = {"requests": QUANTITIES, "limits": QUANTITIES}
_CONTAINERS = ({"resources": _RESOURCES, "restartPolicy": str},)
_EXPRESSIONS = ({"key": str, "operator": str, "values": (str,)},)
_SELECTOR = {"matchLabels": TEXTS, "matchExpressions": _EXPRESSIONS}
_POD_TERM = {
    "labelSelector": _SELECTOR,
    "namespaceSelector": _SELECTOR,
    **dict.fromkeys(("namespaces", "matchLabelKeys", "mismatchLabelKeys"), (str,)),
    "topologyKey": str,
}
_NODE_TERM = {"matchExpressions": _EXPRESSIONS, "matchFields": _EXPRESSIONS}
POD_SPEC = {
    "containers": _CONTAINERS,
    "initContainers": _CONTAINERS,
    "overhead": QUANTITIES,
    "resources": _RESOURCES,
    "nodeSelector": TEXTS,
    "tolerations": (dict.fromkeys(("key", "operator", "value", "effect"), str),),
    "affinity": {
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": (_NODE_TERM,)}},
        "podAntiAffinity": {REQUIRED: (_POD_TERM,)},
    },
    "priority": whole,
    "priorityClassName": str,
}
