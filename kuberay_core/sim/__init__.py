"""A deterministic model of Kubernetes and Ray, with faults, around any planner."""

from . import capacity, events, kubernetes, ray, stored
from ._jobs_csv import jobs_from_csv
from ._kernel.actor import Actor
from ._kernel.context import Context
from ._kernel.objects import Index, Objects
from ._kernel.routes import Route
from ._kernel.supply import NodePool, Queue, Taint
from ._kernel.values import Effect, Environment, Task, Verb
from ._record import Line, Span, Trace, trace_from_json, trace_to_json
from ._scenario import Scenario, scenario_from_json, scenario_to_json
from ._summary import Summary
from ._trace import simulate, sweep
from ._world import ACTORS, World

__all__ = [
    "ACTORS",
    "Actor",
    "Context",
    "Effect",
    "Environment",
    "Index",
    "Line",
    "NodePool",
    "Objects",
    "Queue",
    "Route",
    "Scenario",
    "Span",
    "Summary",
    "Taint",
    "Task",
    "Trace",
    "Verb",
    "World",
    "capacity",
    "events",
    "jobs_from_csv",
    "kubernetes",
    "ray",
    "scenario_from_json",
    "scenario_to_json",
    "simulate",
    "stored",
    "sweep",
    "trace_from_json",
    "trace_to_json",
]
