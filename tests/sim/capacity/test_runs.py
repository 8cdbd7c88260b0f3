import copy
import heapq
import json
import pickle
from datetime import timedelta

import pytest
from attrs import evolve

from kuberay_core import InputError, plan
from kuberay_core.sim import (
    Environment,
    Queue,
    Scenario,
    World,
    scenario_from_json,
    scenario_to_json,
    simulate,
    trace_from_json,
    trace_to_json,
)
from kuberay_core.sim import events as e
from kuberay_core.sim.ray import workload
from kuberay_core.testing import check_scenario
from kuberay_core.testing.ray import capacity

from ..test_bad_input import ROUNDS, damaged, runs
from ..test_scenarios import bundled
from ..test_world import cluster, job, play
from .support import GPU, gpu_nodes, node, pod, run, starts, submit

MINUTE = timedelta(minutes=1)


def test_waits_are_those_of_a_queue_with_two_servers():
    """Job by job, by Kiefer and Wolfowitz's recursion. The benchmarks hold the mean to Erlang's formula."""
    stream = e.Arrivals(
        jobs=25, over=400 * MINUTE, length=30 * MINUTE, lengths="exponential", workers=2, gpus=8
    )
    world = World.start(environment=Environment(pools=gpu_nodes(4), scheduler="gang")).apply(stream)
    jobs = play(world, 86400).list("RayJob")
    lengths = {
        j["metadata"]["name"]: float(j["metadata"]["annotations"]["kuberay-core/sim-run"][:-1]) for j in jobs
    }
    summary = run((0, stream), pools=gpu_nodes(4), scheduler="gang").summary
    free, expected = [0.0, 0.0], []
    for record in summary.jobs:
        begins = max(record.arrived.total_seconds(), heapq.heappop(free))
        heapq.heappush(free, begins + 15 + lengths[record.name] + 2)  # three starts, and one stop
        expected.append(begins + 15 - record.arrived.total_seconds())
    assert max(expected) > 600
    assert [record.wait.total_seconds() for record in summary.jobs] == pytest.approx(expected, abs=10)


def test_a_stream_gives_erlangs_mean_wait(monkeypatch):
    """By the same recursion, on more jobs than can be run. Two servers at half load wait a third of a job."""
    jobs = []
    monkeypatch.setattr(workload, "_create", lambda sim, _, __, length, fails: jobs.append((sim.now, length)))
    world = World.start()
    stream = e.Arrivals(jobs=20_000, over=20_000 * MINUTE, length=MINUTE, lengths="exponential")
    world.apply(stream).advance(world.now + 2 * stream.over)
    free, waits = [world.now] * 2, []
    for arrived, length in jobs:
        begins = max(arrived, heapq.heappop(free))
        heapq.heappush(free, begins + length)
        waits.append((begins - arrived) / MINUTE)
    assert len(waits) == stream.jobs
    assert sum(waits) / len(waits) == pytest.approx(1 / 3, rel=0.1)


def test_an_event_with_nothing_to_act_on_is_warned_of():
    events = (60, e.LoseNode(node="gpu-7")), (61, e.LoseNode(node="gpu-0")), (62, e.Heal()), (63, e.Heal())
    warnings = run(*events, pools=gpu_nodes(1)).summary.warnings
    assert warnings == ('"node gpu-7 is lost" at 1m had nothing to act on',)


def test_a_cluster_whose_head_has_no_node_is_told_the_heads_reason():
    stranded = cluster(1)
    stranded["spec"]["headGroupSpec"]["template"]["spec"]["nodeSelector"] = {"role": "system"}
    worker = stranded["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]
    worker["resources"] = {"requests": {GPU: 1}}
    (waiting,) = simulate(Scenario(objects=[node("a"), stranded])).summary.blocked
    assert waiting.why == "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."


def test_each_job_has_its_own_length_and_outcome_and_the_run_lasts_until_they_end():
    trace = run(submit(0, "long", length=7200), submit(0, "bad", length=90, fails=True))
    ran = {j.name: (round((j.ended - j.started).total_seconds()), j.state) for j in trace.summary.jobs}
    assert ran == {"long": (7200, "complete"), "bad": (90, "failed")}
    assert trace.length == timedelta(minutes=125)


def test_the_summary_adds_up():
    jobs = submit(0, "a", length=1783), submit(0, "b", length=1783)
    summary = run(*jobs, pools=gpu_nodes(1), scheduler="gang", until=7200).summary
    gpus, waits = summary.of(GPU), summary.waits
    assert (gpus.offered_hours, gpus.used_hours, gpus.idle_hours) == pytest.approx((16, 8, 8), abs=0.01)
    assert (summary.node_hours, gpus.utilisation) == pytest.approx((2, 0.5), abs=0.001)
    assert (gpus.used[15], gpus.used[90], summary.waiting[15], summary.waiting[45]) == (8, 0, 1, 0)
    figures = [each.total_seconds() for each in (waits.mean, waits.median, waits.p95, waits.worst)]
    assert figures == pytest.approx([915, 915, 1815, 1815], abs=1)


def test_a_job_that_can_never_fit_names_what_it_lacks_and_the_run_ends():
    trace = run(submit(0, "huge", gpus=9), submit(1, "fine"), pools=gpu_nodes(2), scheduler="gang")
    (blocked,) = trace.summary.blocked
    assert (blocked.name, blocked.never_fits) == ("huge", True)
    assert blocked.why == f"0/2 nodes are available: 2 Insufficient {GPU}."
    assert (list(starts(trace)), trace.length < 15 * MINUTE) == (["fine"], True)


def test_a_stuck_pod_costs_its_gpus_from_the_end_of_eviction_grace_and_threshold():
    hours = 24 - 2 - (300 + 30 + 120) / 3600
    assert simulate(bundled("stuck-gpus")).summary.of(GPU).stuck_hours == pytest.approx(8 * hours, abs=0.01)


def test_the_bundled_deadlock_ends_with_gangs():
    scenario = bundled("gang-deadlock")
    with_gangs = evolve(scenario, environment=evolve(scenario.environment, scheduler="gang"))
    assert [len(starts(simulate(each))) for each in (scenario, with_gangs)] == [1, 3]


def test_a_dumps_running_job_keeps_its_room():
    world = play(World.start(environment=Environment(pools=gpu_nodes(1))), submit(0, "old")[1], 30)
    dump = json.loads(json.dumps(list(world.objects)))
    for obj in dump:
        obj["metadata"].get("annotations", {}).pop("kuberay-core/sim-run", None)
    summary = simulate(Scenario(objects=dump, events=[submit(0, "new")])).summary
    assert [(each.name, each.never_fits) for each in summary.blocked] == [("new", False)]
    assert "1 running job will never end here" in summary.warnings[0]


def test_what_is_not_modelled_is_told_once():
    spread = {"topologySpreadConstraints": [{"maxSkew": 1}]}
    others = {"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "ClusterQueue", "metadata": {"name": "q"}}
    scenario = Scenario(objects=[node("a"), pod("p", **spread), pod("q", **spread), others])
    assert simulate(scenario).summary.warnings == (
        "a ClusterQueue is not modelled: give environment.queues",
        "the scheduler does not model topologySpreadConstraints",
    )


def full():
    stream = e.Arrivals(jobs=2, over=timedelta(seconds=5), length=MINUTE, gpus=8, cpus="500m", queue="q")
    scaled = cluster(1, {"rayStartParams": {"num-cpus": "1"}}, enableInTreeAutoscaling=True)
    scaled["spec"]["headGroupSpec"]["rayStartParams"] = {"num-cpus": "0"}
    repels = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "z"}]}}
    return Scenario(
        objects=[
            scaled,
            node("a", spec={"taints": [{"key": "k", "effect": "NoSchedule"}]}),
            pod("p", affinity=repels),
        ],
        events=[
            (timedelta(0), stream),
            (timedelta(seconds=6), e.Demand(name="demo", tasks=2)),
            submit(7, "one"),
        ],
        environment=Environment(
            pools=gpu_nodes(1, max_nodes=2),
            queues=[Queue(name="q", quota={GPU: 8})],
            scheduler="gang",
            job_template=job("HTTPMode", shutdownAfterJobFinishes=True),
        ),
    )


def test_a_scenario_and_its_trace_survive_json_and_skipping_changes_nothing():
    scenario, trace = full(), simulate(full())
    assert scenario_from_json(json.loads(json.dumps(scenario_to_json(scenario)))) == scenario
    assert trace_from_json(json.loads(json.dumps(trace_to_json(trace)))) == trace
    assert simulate(scenario, planner=lambda snapshot: plan(snapshot)) == trace
    assert len(starts(trace)) == 4


def test_a_damaged_scenario_of_capacity_runs_or_is_refused():
    saved = scenario_to_json(full())
    assert {runs(damaged(saved, seed)) for seed in range(ROUNDS)} == {True, False}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"environment": {"pools": [{"name": "a", "node": 2}]}}, "environment.pools[0].node: is not a field"),
        ({"environment": {"pools": [{"name": "a", "nodes": 10**6}]}}, "nodes: expected from 0 to 20,000"),
        (
            {"environment": {"queues": [{"name": "a", "quota": {"cpu": "x"}}]}},
            "quota.cpu: expected a quantity",
        ),
        ({"objects": [node("a", cpu="lots")]}, "status.allocatable.cpu: expected a quantity"),
        (
            {"objects": [pod("p", metadata={"annotations": {"kuberay-core/sim-run": "soon"}})]},
            "sim-run: expected",
        ),
    ],
)
def test_a_bad_field_is_named(fields, message):
    with pytest.raises(InputError) as caught:
        scenario_from_json({"version": 2, **fields})
    assert message in str(caught.value)


def test_a_branch_takes_another_seed_or_planner_and_a_copy_is_the_world_itself():
    stream = e.Arrivals(jobs=3, over=3 * MINUTE)
    world = play(World.start([cluster()], environment=Environment(pools=gpu_nodes(1))), 30)
    assert copy.deepcopy(world) is world
    one, same, other = (play(world.branch(seed=seed), stream, 1).tasks for seed in (1, 1, 2))
    assert one == same != other
    idle = world.branch(planner=lambda snapshot: evolve(plan(snapshot), actions=()))
    assert [len(play(each, e.Scale(replicas=3), 9).list("Pod")) for each in (world, idle)] == [4, 3]
    assert pickle.loads(pickle.dumps(world)) == world


def test_the_histories_catch_a_planner_that_waits_for_a_stuck_pod():
    def waits(snapshot):
        result = plan(snapshot)
        stuck = any(each.terminating for each in snapshot.objects.pods("default", "demo"))
        return evolve(
            result, actions=[a for a in result.actions if not stuck or type(a).__name__ != "CreatePod"]
        )

    *others, under_demand = capacity.ASPECT.openings()
    for opening in (*others, under_demand):
        check_scenario(opening)
    with pytest.raises(AssertionError, match="group g1 stays at"):
        check_scenario(under_demand, waits)
