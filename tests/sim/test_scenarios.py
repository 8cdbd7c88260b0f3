import json
import os
import runpy
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from attrs import evolve

from kuberay_core import InputError
from kuberay_core._cli.simulate import read_scenario
from kuberay_core.sim import (
    Environment,
    events,
    scenario_from_json,
    scenario_to_json,
    simulate,
    sweep,
    trace_from_json,
    trace_to_json,
)
from kuberay_core.testing import check_scenario

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests" / "formats"


def bundled(name):
    return read_scenario(str(ROOT / "kuberay_core" / "_cli" / "scenarios" / f"{name}.yaml"))


def spans(trace, kind, state):
    return [span for span in trace.spans if (span.kind, span.state) == (kind, state)]


def seconds(length):
    return round(length.total_seconds())


def test_stuck_terminating_scales_past_the_stuck_pod():
    trace = simulate(bundled("stuck-terminating"))
    (stuck,) = spans(trace, "Pod", "stuck")
    assert (stuck.place, seconds(stuck.since), stuck.until) == (" (index 0)", 60 + 30 + 120, trace.length)
    assert sorted(s.place for s in spans(trace, "Pod", "pending") if s.since > timedelta(minutes=1)) == [
        " (index 2)",
        " (index 3)",
    ]


def test_sidecar_failure_ends_the_attempt_at_once():
    trace = simulate(bundled("sidecar-failure"))
    assert [seconds(span.since) for span in spans(trace, "RayJob", "retrying")] == [20]
    assert spans(trace, "RayJob", "complete")


def test_deletion_delay_is_kept_across_a_restart():
    lines = simulate(bundled("deletion-delay")).lines
    switch = next(line.at for line in lines if line.text.startswith("updates Service"))
    deletion = next(line.at for line in lines if line.text.startswith("deletes RayCluster"))
    assert seconds(deletion - switch) == 120


def test_min_replicas_leaves_no_pod_gated():
    trace = simulate(bundled("min-replicas"))
    assert len([span for span in spans(trace, "Pod", "ready") if span.since < timedelta(minutes=1)]) == 7
    assert max(span.until - span.since for span in spans(trace, "Pod", "gated")) < timedelta(seconds=1)


def test_a_long_grace_period_is_not_being_stuck():
    trace = simulate(bundled("long-grace-period"))
    assert [seconds(span.until - span.since) for span in spans(trace, "Pod", "terminating")] == [540]
    assert not spans(trace, "Pod", "stuck")


@pytest.mark.parametrize("name", ["stuck-terminating", "sidecar-failure", "deletion-delay", "min-replicas"])
def test_bundled_scenarios_keep_the_invariants(name):
    assert check_scenario(bundled(name)).applied["every-wait-ends"]


def test_the_seed_alone_decides_the_trace():
    scenario = evolve(bundled("deletion-delay"), environment=Environment(jitter=0.5))
    one, same, other = sweep(scenario, [1, 1, 2])
    assert one == same
    assert [span.since for span in one.spans] != [span.since for span in other.spans]


def test_another_process_gives_the_same_trace():
    command = [sys.executable, "-m", "kuberay_core", "simulate", "deletion-delay", "-o", "json"]
    output = subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": "7"}, cwd=ROOT)
    assert trace_from_json(json.loads(output)) == simulate(bundled("deletion-delay"))


def test_a_version_1_scenario_opens_whole():
    """The stored file uses every event of the first release."""
    stored = json.loads((FORMATS / "scenario-v1.json").read_text())
    scenario = scenario_from_json(stored)
    assert scenario_to_json(scenario) == {**stored, "version": 2}
    assert {type(event).__name__ for _, event in scenario.events} == {e["do"] for e in stored["events"]}
    assert scenario.events[0] == (timedelta(seconds=20), events.Scale(replicas=3, group="g1", name="demo"))
    assert len([line for line in simulate(scenario).lines if line.actor == "scenario"]) >= len(
        scenario.events
    )


def test_a_version_1_trace_opens_whole():
    stored = json.loads((FORMATS / "trace-v1.json").read_text())
    trace = trace_from_json(stored)
    assert trace_to_json(trace) == stored
    assert (trace.length, trace.lines[0].actor) == (timedelta(minutes=6), "user")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 3}, "up to version 2"),
        ({"event": []}, "event: is not a field; did you mean events?"),
        ({"environment": {"podstart": "5s"}}, "environment.podstart: is not a field; did you mean podStart?"),
        ({"environment": {"jitter": 3}}, "environment.jitter"),
        ({"settings": {"maxCreatesPerGroup": 0}}, "max_creates_per_group"),
        ({"until": "soon"}, "until: expected a length of time"),
        ({"until": "99999h"}, "366 days"),
        ({"events": [{"do": "Heal"}]}, "events[0].at: expected a length of time"),
        ({"events": [{"at": -1, "do": "Heal"}]}, "events[0].at: expected a length of time"),
        ({"events": [{"at": 1, "do": "lose-node"}]}, "events[0].do: is not an event; did you mean LoseNode?"),
        ({"events": [{"at": 1, "do": "Scale"}]}, "events[0].replicas: is required"),
        (
            {"events": [{"at": 1, "do": "Scale", "replicas": "two"}]},
            'events[0].replicas: expected an integer, got "two"',
        ),
        ({"events": [{"at": 1, "do": "LagCache", "kind": "Pods"}]}, "events[0].kind: expected one of"),
        ({"events": [{"at": 1, "do": "RefuseRequests", "code": 200}]}, "code"),
        ({"events": [{"at": 1, "do": "Apply", "manifest": {"kind": "Deployment"}}]}, "events[0].manifest"),
        ({"events": [{"at": 1, "do": "Edit", "patch": []}]}, "events[0].patch"),
        ({"events": ["Heal"]}, "events[0]: expected a mapping"),
        ({"objects": [3]}, "objects[0]: expected a mapping"),
    ],
)
def test_a_bad_scenario_names_the_field(fields, message):
    with pytest.raises(InputError) as caught:
        scenario_from_json({"version": 1, **fields})
    assert message in str(caught.value)


def test_simpy_can_own_the_clock_and_the_scheduling():
    example = runpy.run_path(str(ROOT / "docs" / "examples" / "simpy_scheduler.py"))
    world, ready_at = example["run"]()
    assert {pod["spec"]["nodeName"] for pod in world.list("Pod")} == {"vm-1", "vm-2", "vm-3", "vm-4"}
    assert round(ready_at) == 190  # two rounds of booting, then the head starts, then its workers


def test_a_sweep_runs_on_a_process_pool():
    output = subprocess.check_output([sys.executable, "docs/examples/sweep.py"], cwd=ROOT, text=True)
    example = runpy.run_path(str(ROOT / "docs" / "examples" / "sweep.py"))
    assert output.strip() == example["summary"](sweep(example["SCENARIO"], example["SEEDS"]))
