"""Idle termination: Ray's autoscaler suspends or deletes a cluster that has had no driver for a while."""

from collections.abc import Iterator
from typing import Any

from ...engine.draft import Draft
from ...model import ClusterSpec, Problem
from ...model._frozen import Json
from ...model.ray.cluster import IdlePolicy

_OPTIONS, _SUSPEND = "idleTerminationOptions", "idleSuspend"


def without_idle_termination(spec: Json) -> Json:
    return {key: value for key, value in spec.items() if key not in (_OPTIONS, _SUSPEND)}


def report_idle_termination(draft: Draft[Any], spec: ClusterSpec, path: str) -> None:
    """For a RayJob or RayService, whose cluster gets its spec `without_idle_termination`."""
    for field, given in ((_OPTIONS, spec.idle_termination_options), (_SUSPEND, spec.idle_suspend)):
        if given:
            message = f"is not passed on: nothing would resume the idle cluster of a {draft.root.kind}"
            draft.report("warning", "IdleTerminationIgnored", message, f"{path}.{field}")


def idle_advisories(spec: ClusterSpec) -> Iterator[Problem]:
    if options := spec.idle_termination_options:
        if options.policy not in list(IdlePolicy):
            yield Problem(
                f"spec.{_OPTIONS}.policy",
                "is neither Suspend nor Delete, so Ray does nothing",
                level="warning",
            )
        if not spec.enable_in_tree_autoscaling:
            yield Problem(
                f"spec.{_OPTIONS}", "has no effect without enableInTreeAutoscaling", level="warning"
            )
