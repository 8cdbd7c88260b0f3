"""A deterministic model of Kubernetes and Ray, with faults, around any planner."""

from . import events
from ._scenario import Scenario, scenario_from_json, scenario_to_json
from ._state import Effect, Environment
from ._trace import Line, Span, Trace, simulate, sweep, trace_from_json, trace_to_json
from ._world import World

__all__ = [
    "Effect",
    "Environment",
    "Line",
    "Scenario",
    "Span",
    "Trace",
    "World",
    "events",
    "scenario_from_json",
    "scenario_to_json",
    "simulate",
    "sweep",
    "trace_from_json",
    "trace_to_json",
]
