import random
from datetime import timedelta

import pytest
from attrs import evolve

from kuberay_core import Settings, plan
from kuberay_core.ray.operator import KUBERAY
from kuberay_core.sim import Actor, Environment, Scenario, World, events, simulate
from kuberay_core.sim.ray import DASHBOARD
from kuberay_core.testing._histories import Histories
from kuberay_core.testing.ray import SUITES
from kuberay_core.testing.ray.manifests import plain_cluster_spec, resource

JOB = resource("RayJob", {"entrypoint": "python a.py", "rayClusterSpec": plain_cluster_spec(1)})
HALF_HOUR = Environment(job_run=timedelta(minutes=30))


def unskipped(snapshot):
    return plan(snapshot)


def counting(asked):
    """Ray's dashboard, which keeps a list of what it is asked."""
    return evolve(
        DASHBOARD, answers=lambda sim, request: asked.append(sim.now) or DASHBOARD.answers(sim, request)
    )


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.kind.name)
@pytest.mark.parametrize("reaction", [0.01, 1], ids=["apart", "ties"])
def test_a_trace_is_the_same_with_and_without(suite, reaction):
    """With whole seconds everywhere, changes fall on the very instants of polls."""
    settings = Settings(job_poll=timedelta(seconds=5), service_poll=timedelta(seconds=6))
    histories = Histories(suite=suite, operator=KUBERAY, settings=settings)
    for seed in range(4):
        scenario = histories.draw(random.Random(seed).choice)
        scenario = evolve(
            scenario, environment=evolve(scenario.environment, reaction=timedelta(seconds=reaction))
        )
        assert simulate(scenario) == simulate(scenario, planner=unskipped), seed


def test_a_long_job_is_asked_about_only_when_the_answer_changes():
    asked = []
    trace = simulate(
        Scenario(objects=[JOB], environment=HALF_HOUR, until=timedelta(hours=1)), actors=[counting(asked)]
    )
    assert [span.state for span in trace.spans if span.kind == "RayJob"][-1] == "complete"
    assert len(asked) < 15


def test_no_pass_of_another_planner_is_skipped():
    asked = []
    scenario = Scenario(objects=[JOB], environment=HALF_HOUR, until=timedelta(minutes=5))
    simulate(scenario, planner=unskipped, actors=[counting(asked)])
    assert len(asked) > 90


def test_an_answer_that_names_no_topic_is_polled():
    asked = []
    own = Actor("Ray of my own", answers=lambda sim, _: asked.append(sim.now) or (200, {"status": "RUNNING"}))
    simulate(Scenario(objects=[JOB], environment=HALF_HOUR), actors=[own])
    assert len(asked) > 90


def test_a_deadline_is_met_to_the_instant():
    job = {**JOB, "spec": {**JOB["spec"], "activeDeadlineSeconds": 200}}
    scenario = Scenario(objects=[job], environment=HALF_HOUR)
    trace = simulate(scenario)
    assert [s.since for s in trace.spans if (s.kind, s.state) == ("RayJob", "failed")] == [
        timedelta(seconds=200)
    ]
    assert trace == simulate(scenario, planner=unskipped)


def test_a_parked_poll_is_still_among_the_tasks():
    worlds = [World.start([JOB], environment=HALF_HOUR, planner=planner) for planner in (plan, unskipped)]
    skipping, plodding = (world.advance(world.now + timedelta(seconds=100)) for world in worlds)
    assert skipping.tasks == plodding.tasks
    assert skipping.step().now == plodding.next_time
    assert skipping.apply(events.FailJob()).step().tasks == plodding.apply(events.FailJob()).step().tasks
