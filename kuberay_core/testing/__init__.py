"""Checks that find wedges in any planner. `kuberay_core.testing.strategies` has the Hypothesis side."""

from ._check import CheckFailed, Summary, check, check_scenario
from ._explore import Exploration, explore
from ._invariant import Invariant, Step
from ._story import Failure
from ._subject import every_invariant
from ._suite import Aspect, SmallWorld, Suite
from .ray import SUITES

INVARIANTS = every_invariant(SUITES)
SMALL_WORLDS = tuple(world for suite in SUITES for world in suite.worlds)

__all__ = [
    "INVARIANTS",
    "SMALL_WORLDS",
    "SUITES",
    "Aspect",
    "CheckFailed",
    "Exploration",
    "Failure",
    "Invariant",
    "SmallWorld",
    "Step",
    "Suite",
    "Summary",
    "check",
    "check_scenario",
    "explore",
]
