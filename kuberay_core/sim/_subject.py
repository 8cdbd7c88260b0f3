"""The user's function under test: a planner, or a pod-set function."""

from typing import Any

from ..model import InputError, Plan
from ..ray.defaults import load
from ..ray.kueue.values import Workload
from ._world import START

_HEAD = {"template": {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}}
_SAMPLE = {"kind": "RayCluster", "metadata": {"name": "sample"}, "spec": {"headGroupSpec": _HEAD}}


def as_arguments(function: Any) -> dict[str, Any]:
    """`{"planner": function}` or `{"pod_sets": function}`, by what it gives for one plain cluster."""
    if not callable(function):
        raise InputError("expected a function that takes a Snapshot")
    try:
        result = function(load([_SAMPLE], now=START))
    except Exception:  # if it raises in the run too, that is reported with a story
        return {"planner": function}
    if isinstance(result, Plan):
        return {"planner": function}
    if isinstance(result, tuple | list) and all(isinstance(item, Workload) for item in result):
        return {"pod_sets": function}
    raise InputError(
        f"expected a function that returns a Plan or pod sets, not {type(result).__name__}; "
        "to change a plan's actions, return attrs.evolve(plan(snapshot), actions=...)"
    )
