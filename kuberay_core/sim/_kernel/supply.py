"""What a platform offers its users: pools of nodes, and queues with quotas."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal

import attrs

from ..._codec.strict import read
from ...model import FrozenMap, Quantity
from .typed import check_fields, refuse

MAX_NODES = 20_000
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,50}[a-z0-9])?")


def check_name(name: str, path: str = "name") -> None:
    if not _NAME.fullmatch(name):
        refuse(path, "expected up to 52 lower-case letters, digits, dots and dashes")


def _amounts(given: Mapping[str, Any], path: str) -> FrozenMap[str, Quantity]:
    if isinstance(given, Mapping):
        given = {name: str(each) if isinstance(each, Quantity) else each for name, each in given.items()}
    amounts = read(given, FrozenMap[str, Quantity], path)
    for name, amount in amounts.items():
        if amount.nanos < 0:
            refuse(f"{path}.{name}", "expected an amount that is not negative")
    return amounts


def as_resources(given: Mapping[str, Any]) -> FrozenMap[str, Quantity]:
    return _amounts(given, "resources")


def _quota(given: Mapping[str, Any]) -> FrozenMap[str, Quantity]:
    return _amounts(given, "quota")


def _labels(given: Mapping[str, str]) -> FrozenMap[str, str]:
    return read(given, FrozenMap[str, str], "labels")


@attrs.frozen(kw_only=True)
class Taint:
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"

    def __attrs_post_init__(self) -> None:
        check_fields(self)


@attrs.frozen(kw_only=True)
class NodePool:
    """Equal nodes, named `NAME-0` and so on. With `max_nodes`, it grows and shrinks with need."""

    name: str
    nodes: int = 0  # at the start, and at least
    max_nodes: int | None = None
    resources: FrozenMap[str, Quantity] = attrs.field(default=FrozenMap(), converter=as_resources)  # of each
    labels: FrozenMap[str, str] = attrs.field(default=FrozenMap(), converter=_labels)
    taints: tuple[Taint, ...] = ()
    start_up: timedelta = timedelta(minutes=2)
    idle_timeout: timedelta = timedelta(minutes=10)

    def __attrs_post_init__(self) -> None:
        check_fields(self)
        check_name(self.name)
        if not 0 <= self.nodes <= MAX_NODES:
            refuse("nodes", f"expected from 0 to {MAX_NODES:,}")
        if not self.nodes <= self.most <= MAX_NODES:
            refuse("maxNodes", f"expected from {self.nodes} (its `nodes`) to {MAX_NODES:,}")

    @property
    def most(self) -> int:
        return self.nodes if self.max_nodes is None else self.max_nodes


@attrs.frozen(kw_only=True)
class Queue:
    """One of Kueue's. A resource that its quota does not name is not limited."""

    name: str  # as in the label kueue.x-k8s.io/queue-name
    quota: FrozenMap[str, Quantity] = attrs.field(default=FrozenMap(), converter=_quota)
    strict: bool = False  # StrictFIFO: a workload that does not fit holds up those behind it
    preempts: bool = False  # workloads of lower priority are evicted to make room

    def __attrs_post_init__(self) -> None:
        check_fields(self)
        check_name(self.name)
