from datetime import timedelta

import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st

from kuberay_core import InputError, load, plan, pod_sets
from kuberay_core.sim import Scenario, events, scenario_from_json, scenario_to_json, simulate
from kuberay_core.testing import CheckFailed, Invariant, check, check_scenario, strategies
from kuberay_core.testing._histories import SETTINGS
from kuberay_core.testing.ray.manifests import (
    TOKEN,
    plain_cluster_spec,
    plain_job,
    resource,
    serve_config,
    template,
)
from tests.testing.broken import BROKEN, without
from tests.testing.subtle import INPUTS, entering, refusing_workers

CLUSTER = resource("RayCluster", plain_cluster_spec(1))


@pytest.mark.parametrize("name", ["deletion_delay_ignored"])
def test_a_failure_is_shrunk_to_a_short_story_that_replays(name):
    planner, invariants, _ = BROKEN[name]
    subject = {"planner": planner}
    with pytest.raises(CheckFailed) as caught:
        check(**subject, histories=0)
    failure = caught.value.failure
    assert failure.invariant in invariants
    assert failure.message in str(caught.value)
    assert len(failure.scenario.events) <= 3
    assert (failure.scenario.start, failure.scenario.settings) == (Scenario().start, SETTINGS)

    saved = scenario_from_json(scenario_to_json(failure.scenario))
    with pytest.raises(CheckFailed) as again:
        check_scenario(saved, **subject)
    assert again.value.failure.message == failure.message
    check_scenario(saved)  # the fault is the planner's, not the history's


def test_a_story_keeps_the_time_of_day_that_it_needs():
    with pytest.raises(CheckFailed, match=r"It is Tuesday 2030-01-01, (09|1\d):"):
        check(refusing_workers(INPUTS["in office hours"]), manifests=[CLUSTER], histories=0)


def test_a_users_invariant_is_judged_and_its_failure_shrunk():
    def at_most_three(step):
        yield "there are over 3 pods" if len(step.after.list("Pod")) > 3 else None

    mine = Invariant(name="small", statement="At most 3 pods.", judge=at_most_three)
    with pytest.raises(CheckFailed, match="over 3 pods") as caught:
        check(invariants=[mine], histories=0)
    assert len(caught.value.failure.scenario.events) <= 2  # one edit, and the end of the faults


def test_an_invariant_is_not_judged_where_its_assumption_fails():
    lag = [(timedelta(0), events.LagCache(by=timedelta(seconds=70)))]
    scenario = Scenario(objects=[CLUSTER], events=lag)
    assert check_scenario(scenario).applied["indices-never-reused"] == 0
    assert check_scenario(evolve(scenario, events=())).applied["indices-never-reused"] == 1


def test_an_impure_planner_is_called_so():
    calls = []

    def fails_once(snapshot):
        calls.append(1)
        assert len(calls) != 5
        return plan(snapshot)

    with pytest.raises(CheckFailed, match="not a pure function"):
        check(fails_once, manifests=[CLUSTER], histories=0)


@pytest.mark.parametrize("subject", [lambda snapshot: None, "plan"])
def test_what_is_no_planner_is_refused(subject):
    with pytest.raises(InputError, match="expected a function"):
        check(subject, manifests=[CLUSTER], histories=0)


def test_a_pod_set_function_in_the_planners_place_is_told_where_to_go():
    with pytest.raises(InputError, match="pod_sets="):
        check(pod_sets, manifests=[CLUSTER], histories=0)


def at(seconds, event):
    return timedelta(seconds=seconds), event


NO_DELAY = resource(
    "RayService",
    {
        "serveConfigV2": serve_config(1),
        "rayClusterConfig": plain_cluster_spec(1),
        "rayClusterDeletionDelaySeconds": 0,
    },
)
SIDECAR = resource(
    "RayJob", {"submissionMode": "SidecarMode", "entrypoint": "x", "rayClusterSpec": plain_cluster_spec(1)}
)

PATIENT = plain_job(
    shutdownAfterJobFinishes=True,
    rayClusterSpec=plain_cluster_spec(1, template=template(terminationGracePeriodSeconds=900)),
)
SUSPENDED_WITH_A_LOST_NODE = [at(20, events.LoseNode()), at(55, events.Suspend())]


@pytest.mark.parametrize(
    ("root", "timed", "invariant"),
    [
        pytest.param(
            PATIENT,
            SUSPENDED_WITH_A_LOST_NODE,
            "every-wait-ends",
            id="an attempt's pod is awaited for longer than the checker's patience",
        ),
        pytest.param(
            plain_job(submissionMode="SidecarMode", rayClusterSpec=plain_cluster_spec(1) | TOKEN),
            [at(32, events.LagCache(kind="RayJob", by=timedelta(seconds=4))), at(32, events.Recreate())],
            "made-as-specified",
            id="the stop for a cluster that has gone needs no token",
        ),
        pytest.param(
            NO_DELAY,
            [
                at(60, events.SetImage(image="ray:2")),
                at(61, events.RefuseRequests(kind="RayCluster", verb="update")),
                at(62, events.SetImage(image="ray:3")),
            ],
            "settled-world-is-silent",
            id="a refused retirement does not requeue without end",
        ),
        pytest.param(
            NO_DELAY,
            [
                at(60, events.SetImage(image="ray:2")),
                at(61, events.LagCache(kind="RayCluster")),
                at(66, events.SetImage(image="ray:3")),
            ],
            "settled-world-is-silent",
            id="a conflict is not retried on the same stale version",
        ),
        pytest.param(
            NO_DELAY,
            [at(30, events.Suspend()), at(90, events.SetImage(image="ray:2"))],
            "status-tells-the-truth",
            id="a suspended service observes an edit",
        ),
        pytest.param(
            SIDECAR,
            [at(0, events.StallPods()), at(30, events.Remove(cluster=True))],
            "one-run-per-attempt",
            id="a deleted cluster does not give a sidecar a second run",
        ),
        pytest.param(
            SIDECAR,
            [at(60, events.LoseNode(group="head")), at(70, events.RestoreNodes())],
            "every-wait-ends",
            id="the simulator ends a job whose time comes while its node is lost",
        ),
    ],
)
def test_faults_that_the_harness_found_stay_fixed(root, timed, invariant):
    assert check_scenario(Scenario(objects=[root], events=timed, settings=SETTINGS)).applied[invariant]


def test_a_long_grace_period_excuses_a_job_only_until_its_pod_is_stuck():
    def never_suspended(snapshot):
        return without(snapshot, entering("Suspended"))

    timed = [*SUSPENDED_WITH_A_LOST_NODE, at(1200, events.Heal())]
    scenario = Scenario(objects=[PATIENT], events=timed, settings=SETTINGS)
    check_scenario(scenario)
    with pytest.raises(CheckFailed, match="stays Suspending"):
        check_scenario(scenario, never_suspended)


def test_a_leftover_head_shows_that_the_sidecar_has_run():
    """The cluster goes before the job has recorded its head, too soon for the invariant to apply."""
    timed = [at(5.055, events.PinPod(group="head")), at(5.055, events.Remove(cluster=True))]
    trace = simulate(Scenario(objects=[SIDECAR], events=timed, settings=SETTINGS))
    assert sum(line.text.startswith("starts the entrypoint") for line in trace.lines) == 1


@settings(max_examples=6)
@given(strategies.scenarios())
def test_drawn_scenarios_survive_saving_and_pass(scenario):
    assert scenario_from_json(scenario_to_json(scenario)) == scenario
    assert check_scenario(scenario).histories == 1


@settings(max_examples=40)
@given(st.data(), strategies.ray_clusters(max_groups=3) | strategies.ray_jobs() | strategies.ray_services())
def test_drawn_resources_are_valid(data, manifest):
    assert not plan(load([manifest], now=Scenario().start)).reports
    assert len(data.draw(strategies.fault_sequences(manifest, max_events=4))) <= 4


@settings(max_examples=40)
@given(strategies.snapshots())
def test_drawn_snapshots_are_readable(snapshot):
    assert len(snapshot.roots) == 1
    assert not snapshot.objects.unreadable()
