"""What an edit of a RayService does to the cluster and the Services that exist."""

import pytest

from tests import builders as b
from tests.ray.network.server import Server

from .serving import ACTIVE, codes, pending, serving, start_pending, taken_over

FRONT = "Service", "s-serve-svc"
SPOT = {"key": "spot", "operator": "Exists"}


def sizes(server, key=ACTIVE):
    groups = server.get(*key)["spec"]["workerGroupSpecs"]
    return [(g["replicas"], g.get("minReplicas"), g.get("maxReplicas")) for g in groups]


def with_groups(server, *groups, **config):
    return server.edit(rayClusterConfig={"workerGroupSpecs": list(groups), **config}).restart().run()


def scaled_by_another(server, group):
    return server.patch(*ACTIVE, {"spec": {"workerGroupSpecs": [group]}})


@pytest.mark.parametrize(("autoscaling", "replicas"), [(False, 3), (True, 4)])
def test_sizes_reach_the_cluster_but_for_an_autoscalers_replicas(autoscaling, replicas):
    server = serving(b.group("g", 1), config={"enableInTreeAutoscaling": autoscaling})
    scaled_by_another(server, b.group("g", 4, scaleStrategy={"workersToDelete": ["w"]}))
    with_groups(server, b.group("g", 3, minReplicas=2, maxReplicas=9))
    assert (sizes(server), pending(server)) == ([(replicas, 2, 9)], "")
    assert server.get(*ACTIVE)["spec"]["workerGroupSpecs"][0]["scaleStrategy"] == {"workersToDelete": ["w"]}
    assert server.run().writes == []


def test_only_the_edited_field_is_written():
    server = scaled_by_another(serving(b.group("g", 1)), b.group("g", 4))
    assert sizes(with_groups(server, b.group("g", 1, maxReplicas=9))) == [(4, None, 9)]


def test_a_bound_does_not_cross_one_that_another_has_moved():
    server = scaled_by_another(serving(b.group("g", 1, maxReplicas=9)), b.group("g", 1, maxReplicas=2))
    assert sizes(with_groups(server, b.group("g", 1, minReplicas=5, maxReplicas=9))) == [(1, 5, 9)]


def test_a_takeover_scales_nothing_says_so_and_follows_the_next_edit():
    server = scaled_by_another(taken_over(b.group("g", 0)), b.group("g", 4)).run()
    assert (sizes(server), codes(server)) == ([(4, None, None)], {"ChangeNotApplied"})
    assert sizes(with_groups(server, b.group("g", 2))) == [(2, None, None)]


def test_an_edit_and_a_new_group_arrive_together():
    server = with_groups(serving(b.group("g", 1)), b.group("g", 2), b.group("h", 3))
    assert (sizes(server), pending(server)) == ([(2, None, None), (3, None, None)], "")


def test_an_upgrade_scales_only_the_new_cluster():
    server = with_groups(serving(b.group("g", 2)), b.group("g", 0), rayVersion="2.56.0")
    with_groups(server, b.group("g", 1))
    assert sizes(server) + sizes(server, ("RayCluster", pending(server))) == [
        (2, None, None),
        (1, None, None),
    ]


def test_tolerations_and_gates_are_added_and_removed_beside_anothers():
    def group(**pod):
        return b.group(template={"spec": b.template()["spec"] | pod})

    server = serving(group(schedulingGates=[{"name": "mine"}]))
    scaled_by_another(server, group(schedulingGates=[{"name": "mine"}], tolerations=[{"key": "kueue"}]))
    with_groups(
        server, group(tolerations=[SPOT]), headGroupSpec={"template": {"spec": {"tolerations": [SPOT]}}}
    )
    spec = server.get(*ACTIVE)["spec"]
    assert spec["workerGroupSpecs"] == [group(tolerations=[SPOT, {"key": "kueue"}])]
    assert (spec["headGroupSpec"]["template"]["spec"]["tolerations"], pending(server)) == ([SPOT], "")


def test_with_no_active_cluster_an_edit_replaces_the_pending_one_even_without_upgrades():
    server = Server(b.ray_service(upgradeStrategy={"type": "None"})).run()
    first = pending(server)
    second = pending(server.edit(rayClusterConfig={"rayVersion": "2.56.0"}).run())
    assert second != first
    assert server.get("RayCluster", second)["spec"]["rayVersion"] == "2.56.0"


@pytest.mark.parametrize("resumed", [False, None])
def test_a_pending_cluster_is_resumed(resumed):
    server = Server(b.ray_service(rayClusterConfig=b.cluster_spec(suspend=True))).run()
    server.edit(rayClusterConfig={"suspend": resumed}).restart().run()
    assert [server.get("RayCluster", name)["spec"]["suspend"] for name in server.names("RayCluster")] == [
        False
    ]


def test_an_abandoned_pending_cluster_is_not_resumed():
    server = Server(b.ray_service(rayClusterConfig=b.cluster_spec(suspend=True))).run()
    first = pending(server)
    server.edit(rayClusterConfig={"suspend": False, "rayVersion": "2.56.0"}).run()
    assert [server.get("RayCluster", name)["spec"]["suspend"] for name in (first, pending(server))] == [
        True,
        False,
    ]


@pytest.mark.parametrize("upgrade", [{}, {"rayVersion": "2.56.0"}])
@pytest.mark.parametrize("before", [True, None])
def test_the_active_cluster_is_resumed_whoever_suspended_it(before, upgrade):
    server = (
        serving().edit(rayClusterConfig={"suspend": before}).patch(*ACTIVE, {"spec": {"suspend": True}}).run()
    )
    assert server.get(*ACTIVE)["spec"]["suspend"] is True
    server.edit(rayClusterConfig={"suspend": False, **upgrade}).restart().run()
    assert server.get(*ACTIVE)["spec"]["suspend"] is False


def test_a_cluster_that_another_suspends_is_left_so_and_reported():
    server = serving(b.group("g", 1)).patch(*ACTIVE, {"spec": {"suspend": True}})
    with_groups(server, b.group("g", 2))
    assert (server.get(*ACTIVE)["spec"]["suspend"], codes(server)) == (True, {"SuspendedByAnother"})


def test_idle_termination_is_reported_and_not_passed_on():
    idle = {"idleTerminationOptions": {"timeoutSeconds": 60}, "idleSuspend": True}
    server = Server(b.ray_service(rayClusterConfig=b.cluster_spec(**idle))).run()
    assert server.get("RayCluster", pending(server))["spec"] == b.cluster_spec()
    assert {report.path for report in server.reports} == {f"spec.rayClusterConfig.{field}" for field in idle}


def test_the_serve_service_takes_an_edit_and_keeps_what_others_added_through_a_switch():
    server = serving().patch(*FRONT, {"metadata": {"annotations": {"theirs": "x"}}})
    server.edit(
        serveService={"metadata": {"annotations": {"mine": "1"}}, "spec": {"type": "LoadBalancer"}}
    ).run()
    server.patch(*FRONT, {"spec": {"loadBalancerClass": "lb"}})
    template = b.template(ports=[{"name": "serve", "containerPort": 9000}])
    new = start_pending(server.edit(rayClusterConfig={"headGroupSpec": {"template": template}}).run())
    assert server.run().annotations(*FRONT) == {"mine": "1", "theirs": "x"}
    assert server.get(*FRONT)["spec"] == {
        "type": "LoadBalancer",
        "loadBalancerClass": "lb",
        "selector": {"ray.io/cluster": new, "ray.io/serve": "true"},
        "ports": [{"name": "serve", "port": 9000}],
    }


def test_a_refused_edit_of_the_serve_service_does_not_hold_the_switch_back():
    server = serving()
    new = start_pending(server.edit(rayClusterConfig={"rayVersion": "2.56.0"}).run())
    server.edit(serveService={"spec": {"loadBalancerClass": "refused"}})
    send = server.send
    server.send = lambda request: (422, {}) if "'refused'" in str(request.body) else send(request)
    assert server.run().get(*FRONT)["spec"]["selector"]["ray.io/cluster"] == new


def test_a_renamed_serve_service_goes_on_following_the_traffic():
    server = serving().edit(serveService={"metadata": {"name": "front"}}).run()
    new = start_pending(server.edit(rayClusterConfig={"rayVersion": "2.56.0"}).run())
    server.run()
    for name in "front", "s-serve-svc":
        assert server.get("Service", name)["spec"]["selector"] == {
            "ray.io/cluster": new,
            "ray.io/serve": "true",
        }


@pytest.mark.parametrize("name", ["../pods/x", "s-head-svc"])
def test_a_serve_service_needs_a_name_of_its_own(name):
    server = taken_over(serveService={"metadata": {"name": name}}).run(1)
    assert [(r.level, r.path) for r in server.reports] == [("invalid", "spec.serveService.metadata.name")]


def test_an_invalid_service_is_still_suspended():
    server = serving().edit(upgradeStrategy={"type": "Sideways"}, suspend=True).run()
    conditions = server.get("RayService", "s")["status"]["conditions"]
    assert [c["type"] for c in conditions if c["status"] == "True"] == ["Suspended"]
    assert (server.names("RayCluster"), codes(server)) == ([], {"InvalidRayServiceSpec"})


@pytest.mark.parametrize(("others", "left"), [(["orphan"], ["s-a"]), ([], [])])
def test_only_an_orphaning_delete_keeps_the_clusters(others, left):
    deleted = {"deletionTimestamp": b.at(0), "finalizers": ["ray.io/rayservice-finalizer", *others]}
    server = serving().patch("RayService", "s", {"metadata": deleted}).run()
    assert (server.names("RayCluster"), server.get("RayService", "s")["metadata"]["finalizers"]) == (
        left,
        others,
    )


def test_the_deletion_delay_does_not_grow_when_the_clock_goes_back():
    server = serving()
    start_pending(server.edit(rayClusterConfig={"rayVersion": "2.56.0"}).run())
    server.run(5).run(1, after=-86_400)
    assert "s-a" in server.run(1, after=59).names("RayCluster")
    assert "s-a" not in server.run(1).names("RayCluster")


def test_the_initializing_timeout_does_not_grow_when_the_clock_goes_back():
    server = Server(b.ray_service(meta={"annotations": {"ray.io/initializing-timeout": "60"}})).run()
    assert pending(server.run(1, after=-86_400).run(1, after=59))
    assert not pending(server.run(1))


def test_the_deletion_delay_counts_from_the_pass_that_set_it_however_late_the_next_one_is():
    server = serving()
    start_pending(server.edit(rayClusterConfig={"rayVersion": "2.56.0"}).run())
    while "kuberay-core/delete-after" not in server.get("RayCluster", "s-a")["metadata"]["annotations"]:
        assert server.run(1).clock < 30
    assert "s-a" in server.run(1, after=59).names("RayCluster")
    assert "s-a" not in server.run(1).names("RayCluster")
