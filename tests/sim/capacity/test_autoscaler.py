"""The figures are those that Ray's real Autoscaler gave, with stand-ins for its API client and its clock."""

from datetime import timedelta

from kuberay_core.sim import World, ray
from kuberay_core.sim import events as e
from kuberay_core.testing.ray.manifests import plain_cluster, worker_group

from ..test_world import play, states


def group(name="g", replicas=0, cpus="1", **fields):
    return worker_group(
        name, replicas, rayStartParams={"num-cpus": cpus, **fields.pop("params", {})}, **fields
    )


def started(*groups, **options):
    manifest = plain_cluster(enableInTreeAutoscaling=True, autoscalerOptions=options)
    manifest["spec"]["headGroupSpec"]["rayStartParams"] = {"num-cpus": "0"}
    manifest["spec"]["workerGroupSpecs"] = list(groups or [group()])
    return play(World.start([manifest]), 20)


def patches(world, seconds):
    """When the autoscaler wrote, and each group's replicas and number of named workers."""
    return [
        (round((effect.at - world.now).total_seconds()), *sizes(effect.after))
        for effect in play(world, seconds).effects
        if effect.actor == "autoscaler" and effect.before is not effect.after
    ]


def sizes(cluster):
    groups = cluster["spec"]["workerGroupSpecs"]
    return [(g["replicas"], len(g.get("scaleStrategy", {}).get("workersToDelete", ()))) for g in groups]


def busy(tasks, *groups, **options):
    return play(started(*groups, **options), e.Demand(tasks=tasks), 60)


def test_thirteen_tasks_give_ten_replicas_and_thirteen_five_seconds_later():
    assert patches(started().apply(e.Demand(tasks=13)), 600) == [(5, (10, 0)), (10, (13, 0))]


def test_conservative_upscaling_at_most_doubles_what_runs_in_a_loop():
    world = started(upscalingMode="Conservative").apply(e.Demand(tasks=6))
    assert [size for _, (size, _) in patches(world, 600)][:3] == [1, 2, 3]


def test_the_patch_comes_65_to_70_seconds_after_the_last_work_and_its_names_stay():
    for offset in (0, 1, 4):
        ((at, size),) = patches(play(busy(2), offset, e.Demand(tasks=0)), 900)
        assert (65 <= at <= 70, size) == (True, (0, 2))


def test_the_next_patch_empties_a_finished_list():
    world = play(busy(2), e.Demand(tasks=0), 900, e.Demand(tasks=1))
    assert patches(world, 60) == [(5, (1, 0))]


def test_version_1_empties_it_in_the_next_loop():
    assert patches(play(busy(2, version="v1"), e.Demand(tasks=0)), 900) == [(70, (0, 2)), (75, (0, 0))]


def test_a_pod_that_vanishes_causes_no_patch():
    assert patches(busy(2).apply(e.EvictPod()), 900) == []


def test_a_lost_nodes_pod_is_named_and_replaced_long_before_its_eviction():
    world = busy(2).apply(e.LoseNode())
    assert patches(world, 900) == [(5, (1, 1)), (10, (2, 0))]
    assert states(play(world, 60)) == ["ready"] * 3 + ["terminating"]
    assert play(world, 60).state(ray.SCALING).waiting == 0


def test_replicas_that_a_user_lowered_are_raised_at_the_next_patch_and_not_before():
    world = busy(3).apply(e.Scale(replicas=1))
    assert patches(world, 600) == []
    assert patches(play(world, 600, e.Demand(tasks=4)), 60) == [(5, (4, 0))]


def test_nothing_is_patched_while_a_named_pod_lives_and_the_launch_is_planned_again():
    refusal = e.RefuseRequests(verb="delete", lasting=timedelta(seconds=200))
    world = play(busy(2), refusal, e.Demand(tasks=1), 75, e.Demand(tasks=3))
    ((at, size),) = patches(world, 900)
    assert (at > 125, size) == (True, (3, 0))


def test_seven_tasks_on_replicas_of_four_hosts_end_with_three_waiting():
    world = play(busy(7, group(numOfHosts=4, maxReplicas=2)), 3 * 3600)
    assert (sizes(world.list("RayCluster")[0]), world.state(ray.SCALING).waiting) == ([(1, 0)], 3)


def test_a_running_node_of_a_removed_group_fails_each_loop_until_its_pod_is_terminating():
    world = play(busy(1, group("a"), group("b", params={"num-gpus": "1"})), e.RefuseRequests(verb="delete"))
    rest = world.list("RayCluster")[0]["spec"]["workerGroupSpecs"][1:]
    world = world.apply(e.Edit(patch={"spec": {"workerGroupSpecs": rest}}))
    assert "fails in every loop: group a runs, and is not in the spec" in [
        x.note for x in play(world, 9).effects
    ]
    ((at, size),) = patches(world, 900)
    assert (at > 60, size) == (True, (1, 0))


def test_work_without_gpus_avoids_a_gpu_group_and_takes_the_fullest_node():
    world = started(
        group("gpu", params={"num-gpus": "1"}), group("large", cpus="16"), group("small", cpus="2")
    )
    assert patches(world.apply(e.Demand(tasks=2)), 60) == [(5, (0, 0), (0, 0), (1, 0))]
    assert patches(world.apply(e.Demand(tasks=1, resources={"GPU": 1})), 60) == [(5, (1, 0), (0, 0), (0, 0))]
    assert patches(world.apply(e.Demand(tasks=1, resources={"CPU": 17})), 60) == []


def test_a_pod_that_never_joins_is_named_after_an_hour_and_not_for_lack_of_demand():
    world = play(started(), e.StallPods(lasting=timedelta(hours=2)), e.Demand(tasks=1), 10, e.Demand(tasks=0))
    assert patches(world, 7000) == [(3600, (0, 1))]


def test_a_group_keeps_its_minimum_and_its_maximum():
    world = busy(9, group(replicas=1, minReplicas=1, maxReplicas=3))
    assert sizes(world.list("RayCluster")[0]) == [(3, 0)]
    assert patches(world.apply(e.Demand(tasks=0)), 900) == [(70, (1, 2))]


def test_a_group_with_no_cpu_figure_stops_it():
    world = play(started(worker_group("g", 0)), e.Demand(tasks=1), 60)
    assert [x.note for x in world.effects if x.actor == "autoscaler"] == [
        "fails in every loop: group g does not say how many CPUs it has"
    ]


def test_an_enormous_demand_costs_no_more_than_the_pods_that_it_gets():
    assert patches(started().apply(e.Demand(tasks=2**31 - 1)), 11) == [(5, (10, 0)), (10, (20, 0))]
