"""Kueue's pod sets, with the findings that `plan` has about the same manifests."""

from collections.abc import Iterable
from datetime import datetime

import attrs

from .._codec.fields import Fields
from ..model import Settings
from ..ray.defaults import KUBERAY
from ..ray.kueue.derive import pod_sets
from ..ray.kueue.values import Workload
from ._dump import dumps
from ._validate import beside_plan


def workloads_in(
    objects: Iterable[Fields], now: datetime, settings: Settings | None = None
) -> tuple[list[tuple[int, Workload]], list[str]]:
    """Each workload with its root's position in the input; and notes about the input."""
    parts, found = dumps(objects, now, settings, KUBERAY), []
    for dump in parts:
        for workload in pod_sets(dump.snapshot):
            reports = tuple(
                r
                for r in beside_plan(dump, workload.root, workload.reports)
                if r.level != "info" or r in workload.reports
            )
            found.append((dump.position(workload.root), attrs.evolve(workload, reports=reports)))
    return found, list(parts[0].notes())
