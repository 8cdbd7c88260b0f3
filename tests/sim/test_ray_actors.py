"""Ray's actors do as the real Ray was seen to."""

from datetime import timedelta

from kuberay_core import plan
from kuberay_core.sim import World
from kuberay_core.sim import events as e
from kuberay_core.wire import Request

from .test_world import cluster, job, play, started, states

JOBS = "http://demo-head-svc.default.svc.cluster.local:8265/api/jobs"


def autoscaled(**spec):
    return started(cluster(3, enableInTreeAutoscaling=True, **spec))


def groups(world):
    found = world.get("RayCluster", "demo")["spec"]["workerGroupSpecs"]
    return [(g["replicas"], len(g.get("scaleStrategy", {}).get("workersToDelete", ()))) for g in found]


def test_finished_names_stay_until_the_next_patch_replaces_them():
    world = play(autoscaled(), e.Autoscale(replicas=1), 900)
    assert (groups(world), states(world)) == ([(1, 2)], ["ready", "ready"])
    assert groups(world.apply(e.Autoscale(replicas=0))) == [(0, 1)]
    assert groups(world.apply(e.Autoscale(replicas=2))) == [(2, 0)]


def test_version_1_empties_a_finished_list():
    world = autoscaled(autoscalerOptions={"version": "v1"}).apply(e.Autoscale(replicas=1))
    assert (groups(world), groups(play(world, 1))) == ([(1, 2)], [(1, 0)])


def test_nothing_is_patched_while_a_named_pod_lives():
    refused = e.RefuseRequests(verb="delete", lasting=timedelta(seconds=20))
    world = play(autoscaled(), refused, e.Autoscale(replicas=2), e.Autoscale(replicas=5), 15)
    assert groups(world) == [(2, 1)]
    assert groups(play(world, 120)) == [(5, 0)]


def test_a_patch_raises_what_a_user_has_lowered_in_another_group():
    manifest = cluster(2, enableInTreeAutoscaling=True)
    first = manifest["spec"]["workerGroupSpecs"][0]
    manifest["spec"]["workerGroupSpecs"].append({**first, "groupName": "other"})
    world = play(started(manifest), e.Scale(group="other", replicas=0), 60)
    assert groups(world) == [(2, 0), (0, 0)]
    assert groups(world.apply(e.Autoscale(replicas=3))) == [(3, 0), (2, 0)]


def test_a_sidecar_submits_only_once_its_workers_have_joined():
    world = play(World.start([job("SidecarMode")]), e.StallPods(lasting=timedelta(seconds=100)), 99)
    assert "ready" in states(world)
    assert "run" not in {effect.verb for effect in world.effects}
    assert "run" in {effect.verb for effect in play(world, 10).effects}


def call(world, method, path, body=None):
    return world.request(Request(method=method, url=JOBS + path, body=body))


def test_a_stopped_job_takes_a_moment_to_exit():
    world, _ = call(started(cluster()), "POST", "/", {"submission_id": "j", "entrypoint": "x"})
    world, reply = call(world, "POST", "/j/stop")
    assert (reply, call(world, "GET", "/j")[1][1]["status"]) == ((200, {"stopped": True}), "RUNNING")
    world = play(world, 3)
    assert call(world, "GET", "/j")[1][1]["status"] == "STOPPED"
    assert call(world, "POST", "/j/stop")[1] == (200, {"stopped": False})
    assert call(world, "POST", "/k/stop")[1] == (404, "Job k does not exist")
    assert call(world, "POST", "/", {"submission_id": "k"})[1][0] == 400


def test_the_planner_sees_the_shifted_clock_until_the_faults_stop():
    seen = []

    def watching(snapshot):
        seen.append(snapshot.now)
        return plan(snapshot)

    start = World.start([cluster()], planner=watching)
    world = play(start, e.ShiftClock(by=timedelta(days=-1)), e.ShiftClock(by=timedelta(hours=1))).step()
    assert seen == [world.now - timedelta(hours=23)] == [world.snapshot.now]
    assert world.list("Pod")[0]["metadata"]["creationTimestamp"] == "2030-01-01T00:00:00Z"
    assert world.apply(e.Heal()).snapshot.now == world.now
