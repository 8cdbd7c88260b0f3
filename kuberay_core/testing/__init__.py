"""Checks that find wedges in any planner. Its modules `strategies` and `stateful` are for Hypothesis."""

from ._check import Summary, check, check_scenario
from ._explore import Exploration, explore
from ._invariant import DeliberateWait, Due, Invariant, Step
from ._judged import JudgedWorld
from ._story import CheckFailed, Failure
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
    "DeliberateWait",
    "Due",
    "Exploration",
    "Failure",
    "Invariant",
    "JudgedWorld",
    "SmallWorld",
    "Step",
    "Suite",
    "Summary",
    "check",
    "check_scenario",
    "explore",
]
