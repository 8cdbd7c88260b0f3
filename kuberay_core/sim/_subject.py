"""Telling a planner from a pod-set function."""

from typing import Any

from ..model import InputError, Plan, Snapshot
from ._world import START


def as_arguments(function: Any) -> dict[str, Any]:
    """`{"planner": function}` or `{"pod_sets": function}`, by what it gives for an empty snapshot."""
    if not callable(function):
        raise InputError("expected a function that takes a Snapshot")
    try:
        result = function(Snapshot(now=START))
    except Exception:  # it may count on a root; if it always raises, the run reports that with a story
        return {"planner": function}
    if not isinstance(result, Plan | tuple | list):
        raise InputError(f"expected a function that returns a Plan or pod sets, not {type(result).__name__}")
    return {"planner" if isinstance(result, Plan) else "pod_sets": function}
