"""Checks that find wedges in any planner. `kuberay_core.testing.strategies` has the Hypothesis side."""

from ._check import CheckFailed, Summary, check, check_scenario
from ._explore import Exploration, explore
from ._invariants import INVARIANTS, Invariant, Step
from ._story import Failure
from ._worlds import SMALL_WORLDS, SmallWorld

__all__ = [
    "INVARIANTS",
    "SMALL_WORLDS",
    "CheckFailed",
    "Exploration",
    "Failure",
    "Invariant",
    "SmallWorld",
    "Step",
    "Summary",
    "check",
    "check_scenario",
    "explore",
]
