import gc
import pickle
from datetime import timedelta

import pytest
from attrs import evolve, frozen
from hypothesis import given, settings

from kuberay_core import CreatePod, InputError, plan
from kuberay_core.model import Quantity
from kuberay_core.sim import Environment, World
from kuberay_core.sim import events as e
from kuberay_core.sim._narration import state_of
from kuberay_core.testing import strategies
from kuberay_core.testing.ray.manifests import plain_cluster_spec, resource, serve_config


def cluster(workers=2, group=None, **spec):
    return resource("RayCluster", {**plain_cluster_spec(workers, **(group or {})), **spec})


def job(mode, **spec):
    return resource(
        "RayJob", {"submissionMode": mode, "entrypoint": "x", "rayClusterSpec": plain_cluster_spec(1), **spec}
    )


def play(world, *script):
    """A number is seconds to let pass."""
    for step in script:
        world = (
            world.apply(step)
            if isinstance(step, e.Event)
            else world.advance(world.now + timedelta(seconds=step))
        )
    return world


def states(world):
    return sorted(map(state_of, world.list("Pod")))


def started(*objects, **environment):
    return play(World.start(objects, environment=Environment(**environment)), 30)


@settings(max_examples=15)
@given(strategies.scenarios())
def test_stepping_never_changes_a_world(scenario):
    world = World.start([obj.thaw() for obj in scenario.objects], environment=scenario.environment)
    for _, event in scenario.events:
        world = play(world, 7)
        copy, digest = pickle.loads(pickle.dumps(world)), hash(world)
        after = play(world.apply(event).step(), 3)
        assert (world, hash(world)) == (copy, digest)
        assert after == play(copy.apply(event).step(), 3)
        world = after


def test_stored_objects_cannot_be_changed_through_the_input_or_the_output():
    manifest = cluster()
    world = World.start([manifest])
    manifest["spec"]["workerGroupSpecs"][0]["replicas"] = 9
    group = world.get("RayCluster", "demo")["spec"]["workerGroupSpecs"][0]
    assert group["replicas"] == 2
    with pytest.raises(TypeError):
        group["replicas"] = 9


def test_steps_and_advance_agree_and_the_clock_jumps():
    world = stepped = started(cluster())
    end = world.now + timedelta(hours=1)
    for _ in range(12):  # one routine pass every 5 minutes
        stepped = stepped.step()
    assert stepped.next_time > end
    assert stepped.advance(end) == world.advance(end)


def test_only_the_planners_actions_count():
    def no_workers(snapshot):
        result = plan(snapshot)
        return evolve(
            result, actions=[a for a in result.actions if not isinstance(a, CreatePod) or a.index is None]
        )

    assert states(play(World.start([cluster()], planner=no_workers), 60)) == ["ready"]


def test_a_lost_node_leaves_its_pod_stuck_until_it_returns():
    world = play(started(cluster()), e.LoseNode(), 3600)
    assert states(world) == ["ready", "ready", "ready", "terminating"]
    assert states(play(world, e.RestoreNodes(), 10)) == ["ready"] * 3


@pytest.mark.parametrize(("policy", "same_pods"), [("Always", True), ("Never", False)])
def test_a_crashed_container_restarts_only_if_its_policy_allows(policy, same_pods):
    manifest = cluster(1)
    manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["restartPolicy"] = policy
    before = started(manifest)
    after = play(before, e.FailContainer(), 60)
    assert states(after) == ["ready", "ready"]
    assert (after.snapshot.objects.refs() == before.snapshot.objects.refs()) is same_pods


def test_garbage_collection_follows_a_deleted_owner():
    world = play(started(job("K8sJobMode")), e.Remove(), 10)
    assert not any(world.list(kind) for kind in ("RayJob", "RayCluster", "Pod", "Service", "Job"))


def test_a_name_comes_back_under_a_new_uid():
    before = started(job("HTTPMode"))
    after = play(before, e.Recreate(), 30)
    assert after.get("RayJob", "demo")["metadata"]["uid"] != before.get("RayJob", "demo")["metadata"]["uid"]
    assert len(after.list("RayCluster")) == 1


def test_a_quota_refuses_pods_until_it_is_lifted():
    world = play(started(cluster()), e.SetQuota(pods=4), 1, e.Scale(replicas=5), 30)
    assert len(world.list("Pod")) == 4
    assert "exceeded quota" in str(world.get("RayCluster", "demo")["status"]["conditions"])
    assert len(play(world, e.SetQuota(), 120).list("Pod")) == 6


@pytest.mark.parametrize(
    ("scheduler", "expected"), [("default", ["pending", "ready", "ready"]), ("gang", ["pending"] * 3)]
)
def test_a_gang_starts_whole_or_not_at_all(scheduler, expected):
    world = started(cluster(), scheduler=scheduler, capacity=2)
    assert states(world) == expected
    assert states(play(world, e.Scale(replicas=1), 30)) == ["ready", "ready"]


def test_kueue_gates_what_its_quota_does_not_admit():
    manifest = cluster()
    manifest["metadata"]["annotations"] = {"kueue.x-k8s.io/elastic-job": "true"}
    world = play(started(manifest, kueue_quota=4), e.Scale(replicas=4), 30)
    assert states(world) == ["gated", "gated", "ready", "ready", "ready"]
    assert states(play(world, e.Scale(replicas=3), 30)) == ["ready"] * 4


def test_a_lagging_cache_shows_one_kind_late_and_a_restart_lists_afresh():
    world = play(started(cluster()), e.LagCache(kind="RayCluster"), e.Scale(replicas=3), 10)
    assert len(world.list("Pod")) == 3
    assert len(play(world, e.RestartController(), 1).list("Pod")) == 4
    assert len(play(world, 11).list("Pod")) == 4


@pytest.mark.parametrize("after", [1, 2, 3])
def test_a_crash_cuts_a_plan_short_and_the_restart_finishes_it(after):
    world = play(started(cluster(1)), e.CrashController(after=after), e.Scale(replicas=5)).step()
    assert len(world.list("Pod")) == 2 + after
    assert not world.snapshot.memory.roots
    assert len(play(world, 30).list("Pod")) == 6


def test_a_write_whose_reply_is_lost_is_made_all_the_same():
    world = play(started(cluster(1)), e.LoseReply(kind="Pod"), e.Scale(replicas=2)).step()
    (create,) = (effect for effect in world.effects if effect.verb == "create")
    assert (create.answered, create.code, len(world.list("Pod"))) == (False, 201, 3)


@pytest.mark.parametrize("mode", ["K8sJobMode", "HTTPMode", "SidecarMode"])
@pytest.mark.parametrize(
    ("fault", "ending"),
    [
        (e.Heal(), ("Complete", None)),
        (e.FailJob(), ("Failed", "AppFailed")),
        (e.Remove(cluster=True), ("Failed", "AppFailed")),
    ],
    ids=["success", "failure", "cluster deleted"],
)
def test_a_job_ends_as_its_entrypoint_does(mode, fault, ending):
    status = play(started(job(mode)), fault, 120).get("RayJob", "demo")["status"]
    assert (status["jobDeploymentStatus"], status.get("reason")) == ending


def test_the_controller_learns_nothing_while_the_dashboard_is_cut():
    world = play(started(job("HTTPMode")), e.CutDashboard(lasting=timedelta(seconds=200)), 190)
    assert world.get("RayJob", "demo")["status"]["jobStatus"] == "RUNNING"
    assert play(world, 60).get("RayJob", "demo")["status"]["jobStatus"] == "SUCCEEDED"


def test_a_head_that_forgets_gets_its_serve_config_again():
    service = resource(
        "RayService", {"serveConfigV2": serve_config(1), "rayClusterConfig": plain_cluster_spec(1)}
    )
    world = play(started(service), e.ForgetJobs(), 30)
    assert [effect.verb for effect in world.effects].count("call") == 1
    assert world.get("RayService", "demo")["status"]["numServeEndpoints"] == 2


def test_an_event_with_nothing_to_act_on_says_so():
    assert "nothing" in started(cluster()).apply(e.LoseNode(index=7)).effects[-1].note


def test_an_object_that_a_server_would_refuse_is_an_input_error():
    with pytest.raises(InputError, match=r"workerGroupSpecs\[0\].replicas"):
        World.start([cluster(group={"replicas": "two"})])


def test_of_an_object_that_is_given_twice_the_later_version_stands():
    """As when a dump is followed by an edited copy of one of its clusters."""
    metadata = {**cluster()["metadata"], "uid": "dumped", "generation": 3}
    world = started(*({**cluster(workers), "metadata": metadata} for workers in (2, 5)))
    assert len(world.list("Pod")) == 1 + 5


def test_the_default_of_an_events_field_is_converted_as_a_given_value_is():
    @frozen(kw_only=True)
    class Leak(e.Event):
        amount: Quantity = "1Gi"

    assert Leak() == Leak(amount="1024Mi")


def test_a_move_leaves_nothing_for_the_collector_of_cycles():
    """A search or a soak makes millions of moves, often with the collector off."""
    world = World.start([resource("RayCluster", plain_cluster_spec(2))])
    world.advance(world.now + timedelta(minutes=1))  # what is built once for each class has cycles
    gc.collect()
    gc.disable()
    try:
        assert world.step().advance(world.now + timedelta(minutes=1)).snapshot.roots
        assert gc.collect() == 0
    finally:
        gc.enable()
