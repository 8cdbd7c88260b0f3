"""Incremental upgrades in the simulator: each of KubeRay's defects, and what is done instead."""

from datetime import timedelta
from functools import cache

import attrs
import pytest

from kuberay_core import KUBERAY, CallRay, Create, Delete, Patch, Settings, load, plan, wire
from kuberay_core.kinds import GATEWAY, HTTP_ROUTE
from kuberay_core.model.ray import keys
from kuberay_core.sim import World, ray
from kuberay_core.sim import events as e
from kuberay_core.sim.ray.gateway import applied_weights, weights_of
from kuberay_core.sim.stored import dig, name_of, ref_of
from kuberay_core.testing.ray.incremental import service, strategy
from kuberay_core.testing.ray.manifests import serve_config
from kuberay_core.wire import Request
from tests import builders as b
from tests.ray.features.gated import ON, thawed
from tests.support import codes, merged, new_status, of_type, planned, snapshot

ROUTES = "/apis/gateway.networking.k8s.io/v1/namespaces/default/httproutes/demo-httproute"
SERVICE = "/apis/ray.io/v1/namespaces/default/rayservices/demo"
CLUSTERS = "/apis/ray.io/v1/namespaces/default/rayclusters"
UPGRADE, REVERT = e.SetImage(image="ray:2"), e.SetImage(image="ray:1")


def edit(**spec):
    return e.Edit(patch={"spec": spec})


def after(world, seconds, *happenings):
    for event in happenings:
        world = world.apply(event)
    return world.advance(world.now + timedelta(seconds=seconds))


def send(world, method, url, body=None):
    world, (code, _) = world.request(Request(method=method, url=url, body=body))
    assert code == 200
    return world


def root(world):
    return world.get("RayService", "demo")


def route(world):
    return world.get("HTTPRoute", "demo-httproute")


def cluster(world, image):
    (found,) = [c for c in world.list("RayCluster") if f"'ray:{image}'" in repr(c["spec"])]
    return name_of(found)


def config(world, image):
    (head,) = ray.heads(world.objects, "default", cluster(world, image))
    return ray.memory_of(world, head).serve_config


def share(world, image):
    """The capacity that Ray has, and the traffic that the Gateway sends."""
    weights = applied_weights(world, ref_of(route(world)))
    return dig(config(world, image), "target_capacity"), weights.get(cluster(world, image), 0)


def said(world, type_):
    return next((c for c in root(world)["status"]["conditions"] if c["type"] == type_), None)


def until(world, reached):
    for _ in range(2000):
        if reached(world):
            return world
        world = world.step()
    pytest.fail("it never got there")


@cache
def serving():
    return after(World.start([service(50, 25, 30)]), 30)


@cache
def at_25():
    """The new cluster, which has a new config too, has just been given its first traffic."""
    world = after(serving(), 40, UPGRADE, edit(serveConfigV2=serve_config(2)))
    assert (share(world, 1), share(world, 2)) == ((100, 75), (50, 25))
    return world


@cache
def at_50():
    world = after(at_25(), 40)
    assert (share(world, 1), share(world, 2)) == ((50, 50), (100, 50))
    return world


def ends_on(world, image):
    world = after(world, 400)
    assert (len(world.list("RayCluster")), share(world, image)) == (1, (100, 100))
    assert (said(world, "UpgradeInProgress")["status"], said(world, "RollbackInProgress")) == ("False", None)
    return world


def test_a_settled_service_is_not_written_to():
    assert not [
        c for c in after(serving(), 600, e.RestartController()).effects if c.verb in ("status", "update")
    ]


def test_a_lost_status_loses_neither_cluster_nor_progress():
    world = after(send(at_50(), "PATCH", f"{SERVICE}/status", {"status": None}), 3, e.RestartController())
    pending = root(world)["status"]["pendingServiceStatus"]
    assert (pending["rayClusterName"], pending["trafficRoutedPercent"]) == (cluster(world, 2), 50)
    assert (share(world, 1), share(world, 2)) == ((50, 50), (100, 50))
    ends_on(world, 2)


def test_a_refused_status_repeats_no_step():
    world = after(at_25(), 60, e.RefuseRequests(kind="RayService", lasting=timedelta(seconds=60)))
    assert share(world, 2) == (100, 75)


def test_each_cluster_keeps_its_own_config_through_a_restart_and_a_third_spec():
    world = after(at_25(), 40, e.RestartController())
    assert (config(world, 1)["applications"][0]["import_path"], share(world, 1)) == ("app:v1", (50, 50))
    world = after(world, 5, e.SetImage(image="ray:3"), edit(serveConfigV2=serve_config(3)))
    assert [config(world, n)["applications"][0]["import_path"] for n in (1, 2)] == ["app:v1", "app:v2"]
    assert (share(world, 1), said(world, "RollbackInProgress")["status"]) == ((100, 50), "True")
    assert config(ends_on(world, 3), 3)["applications"][0]["import_path"] == "app:v3"


def test_nothing_is_cut_until_a_slow_gateway_has_applied_the_weights():
    world = after(at_25(), 100, e.StallGateway(lasting=timedelta(seconds=101)))
    assert (list(weights_of(route(world)).values()), share(world, 1)) == ([50, 50], (100, 75))
    ends_on(world, 2)


def test_a_raised_surge_cuts_nothing_below_its_traffic():
    world = after(at_25(), 40, edit(upgradeStrategy=strategy(100, 25, 30)))
    assert share(world, 1) == (50, 50)


def test_a_new_cluster_that_stops_serving_loses_its_traffic():
    (head,) = ray.heads(at_50().objects, "default", cluster(at_50(), 2))
    world = after(at_50(), 10, e.StallPods(heads=True), e.EvictPod(pod=name_of(head)))
    assert share(world, 1) == (100, 100)
    ends_on(world, 2)


def test_a_deleted_new_cluster_starts_again_from_nothing():
    world = send(at_50(), "DELETE", f"{CLUSTERS}/{cluster(at_50(), 2)}")
    world = until(after(world, 0.001), lambda w: len(w.list("RayCluster")) == 2)
    assert list(weights_of(route(world)).values()) == [100]
    assert world.get("RayCluster", cluster(world, 2))["metadata"]["annotations"][keys.CAPACITY] == "0"
    ends_on(world, 2)


@pytest.mark.parametrize("start", [at_25, lambda: after(serving(), 1, UPGRADE)], ids=["at 25", "at 0"])
def test_the_new_cluster_replaces_a_deleted_active_one_at_full_capacity(start):
    assert share(after(start(), 30, e.Remove(cluster=True)), 2) == (100, 100)


def test_a_rollback_is_not_held_up_by_a_dead_pending_head():
    (head,) = ray.heads(at_50().objects, "default", cluster(at_50(), 2))
    world = after(at_50(), 20, REVERT, e.LoseNode(pod=name_of(head)))
    assert (share(after(world, 60), 1), said(after(world, 60), "RollbackInProgress")) == ((100, 100), None)


def test_leaving_incremental_upgrades_restores_capacity_before_the_switch():
    world = after(at_25(), 1, REVERT)
    world = after(world, 0, UPGRADE, edit(upgradeStrategy={"type": "NewCluster"}))
    new = cluster(world, 2)
    world = until(world, lambda w: ray.served_cluster(w.get("Service", "demo-serve-svc")) == new)
    assert config(world, 2)["target_capacity"] == 100
    world = after(world, 60)
    assert (weights_of(route(world)), len(world.list("RayCluster"))) == ({"demo": 100}, 1)
    assert said(world, "RollbackInProgress") is None
    assert (
        root(world)["status"]["activeServiceStatus"]
        .keys()
        .isdisjoint({"targetCapacity", "trafficRoutedPercent"})
    )
    world = after(world, 30, e.Suspend())
    assert (world.list("HTTPRoute"), world.list("Gateway")) == ((), ())


def test_the_former_serve_service_follows_an_incremental_upgrade():
    plain = merged(service(), {"spec": {"upgradeStrategy": None}})
    world = after(after(World.start([plain]), 30), 10, edit(upgradeStrategy=strategy(100, 100)))
    world = ends_on(world.apply(UPGRADE), 2)
    assert ray.served_cluster(world.get("Service", "demo-serve-svc")) == cluster(world, 2)


def test_the_users_edits_of_the_route_and_the_gateway_stay_but_not_of_the_weights():
    (rule,) = route(at_25())["spec"]["rules"]
    backends = [{**ref, "weight": 1} for ref in rule["backendRefs"]]
    other = {"backendRefs": [{"name": "docs", "port": 80}]}
    rules = [{**rule, "backendRefs": backends, "timeouts": {"request": "9s"}}, rule]
    world = send(
        at_25(), "PATCH", ROUTES, {"spec": {"hostnames": ["chat.example.com"], "rules": [*rules, other]}}
    )
    listeners = [{"name": "https", "protocol": "HTTPS", "port": 443}]
    gateways = ROUTES.replace("httproute", "gateway")
    world = after(send(world, "PATCH", gateways, {"spec": {"listeners": listeners}}), 30)
    spec = route(world)["spec"]
    weights = [[ref.get("weight") for ref in rule["backendRefs"]] for rule in spec["rules"]]
    assert weights == [[50, 50], [50, 50], [None]]
    assert (spec["hostnames"], spec["rules"][0]["timeouts"]) == (("chat.example.com",), {"request": "9s"})
    assert list(world.get("Gateway", "demo-gateway")["spec"]["listeners"]) == listeners


def test_anothers_route_is_left_alone_and_reported():
    theirs = {
        "apiVersion": HTTP_ROUTE.api_version,
        "kind": "HTTPRoute",
        "metadata": {"name": "demo-httproute"},
    }
    world = after(World.start([service(), theirs | {"spec": {"rules": []}}]), 30)
    assert route(world)["spec"] == {"rules": ()}
    assert (said(world, "Ready")["status"], said(world, "Ready")["reason"]) == ("False", "NameTaken")
    assert said(after(send(world, "DELETE", ROUTES), 5), "Ready")["reason"] == "NonZeroServeEndpoints"


def test_a_refused_route_shows_in_the_status():
    world = after(World.start([service()]), 30, e.RefuseRequests(kind="HTTPRoute"))
    assert said(world, "Ready")["reason"] == "FailedToCreateHTTPRoute"


def test_the_configs_own_capacity_is_scaled():
    own = edit(serveConfigV2=f"{serve_config(1)}\ntarget_capacity: 40")
    world = after(serving(), 5, own)
    assert share(world, 1) == (40, 100)
    assert share(after(world, 15, UPGRADE), 2) == (20, 0)


def test_a_gateway_that_nobody_accepts_is_named_in_the_status():
    world = after(World.start([service()]), 30, e.StallGateway(lasting=timedelta(hours=1)))
    world = after(world, 60, UPGRADE)
    assert (
        "Gateway demo-gateway: no controller has accepted it" in said(world, "UpgradeInProgress")["message"]
    )
    assert config(world, 2)["target_capacity"] == 0


def test_only_clusters_with_traffic_count_as_ready():
    world = after(serving(), 20, UPGRADE)
    assert (share(world, 2), root(world)["status"]["numServeEndpoints"]) == ((50, 0), 1)


def taken_over(world):
    """As KubeRay would have left it: with none of our records. Ray runs on."""
    for obj in world.objects:
        annotations = dig(obj, "metadata", "annotations", default={})
        if ours := [key for key in annotations if key.startswith(keys.OWN_PREFIX)]:
            url = KUBERAY.kind(obj["kind"]).path("default") + f"/{name_of(obj)}"
            world = send(world, "PATCH", url, {"metadata": {"annotations": dict.fromkeys(ours)}})
    return world.apply(e.RestartController())


def test_an_upgrade_that_is_taken_over_keeps_its_interval_its_surge_and_each_config():
    world = after(taken_over(after(at_25(), 5)), 3)
    assert (share(world, 1), share(world, 2)) == ((100, 75), (50, 25))
    world = until(world, lambda w: share(w, 2)[0] == 100)
    assert (config(world, 1)["applications"][0]["import_path"], share(world, 1)) == ("app:v1", (50, 50))
    ends_on(world, 2)


def test_an_old_cluster_whose_config_cannot_be_read_back_is_not_sent_anothers():
    world = after(World.start(taken_over(at_50()).objects, now=at_50().now), 3)  # Ray has lost it
    pending = root(world)["status"]["pendingServiceStatus"]
    assert (pending["targetCapacity"], pending["trafficRoutedPercent"], config(world, 1)) == (100, 50, None)
    ends_on(world, 2)


@pytest.mark.parametrize("image", [1, 3])
def test_a_rollback_that_is_taken_over_goes_on(image):
    world = after(at_50(), 2, e.SetImage(image=f"ray:{image}"))
    world = after(taken_over(world), 5)
    assert said(world, "RollbackInProgress")["status"] == "True"
    ends_on(after(world, 100), image)


@pytest.mark.parametrize("later", [at_50, lambda: after(at_50(), 300)], ids=["midway", "finished"])
def test_records_from_before_a_hand_back_take_nothing_back(later):
    world = later()
    expected = share(world, 2)
    for old in (route(at_25()), *at_25().list("RayCluster")):
        if world.get(old["kind"], name_of(old)):
            url = KUBERAY.kind(old["kind"]).path("default") + f"/{name_of(old)}"
            kept = {key: old["metadata"]["annotations"].get(key) for key in (keys.TRAFFIC, keys.CAPACITY)}
            world = send(world, "PATCH", url, {"metadata": {"annotations": kept}})
    world, end = world.apply(e.RestartController()), world.now + timedelta(seconds=8)
    while world.now < end:
        assert share(world, 2) == expected
        world = world.step()
    ends_on(world, 2)


def test_a_takeover_does_not_scale_to_a_capacity_that_kuberay_overrode():
    own = f"{serve_config(1)}\ntarget_capacity: 40"
    world = after(taken_over(serving().apply(edit(serveConfigV2=own))), 60)
    assert share(world, 1) == (100, 100)
    assert share(after(world, 60, e.RestartController()), 1) == (100, 100)
    assert share(after(world, 10, edit(serveConfigV2=own.replace("40", "60"))), 1) == (60, 100)


def test_leaving_incremental_upgrades_moves_no_traffic_to_an_old_cluster_that_cannot_serve():
    (head,) = ray.heads(at_25().objects, "default", cluster(at_25(), 1))
    stall = e.StallPods(heads=True, lasting=timedelta(seconds=90))
    world = after(
        at_25(),
        60,
        stall,
        e.EvictPod(pod=name_of(head)),
        REVERT,
        edit(upgradeStrategy={"type": "NewCluster"}),
    )
    assert weights_of(route(world)).get(cluster(world, 2)) == 25
    world = after(world, 400)
    assert (weights_of(route(world)), len(world.list("RayCluster"))) == ({"demo": 100}, 1)


def stored_in(claim):
    return {"gcsFaultToleranceOptions": {"backend": "rocksdb", "storage": {"claimName": claim}}}


def serving_from_a_claim(upgrades):
    spec = {"rayClusterConfig": stored_in("first"), "upgradeStrategy": upgrades}
    claims = [
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": {}}
        for name in ("first", "second")
    ]
    return after(World.start([merged(service(), {"spec": spec}), *claims], settings=ON), 30)


def sharing_the_claim(upgrades):
    """An upgrade that KubeRay began, whose new head never starts."""
    stall = e.StallPods(heads=True, lasting=timedelta(hours=1))
    world = after(
        serving_from_a_claim(upgrades), 20, stall, UPGRADE, edit(rayClusterConfig=stored_in("second"))
    )
    world = send(world, "PATCH", f"{CLUSTERS}/{cluster(world, 2)}", {"spec": stored_in("first")})
    world = world.apply(edit(rayClusterConfig=stored_in("first")))
    seen = {"status": {"observedGeneration": root(world)["metadata"]["generation"]}}
    return taken_over(send(world, "PATCH", f"{SERVICE}/status", seen))


STRATEGIES = pytest.mark.parametrize(
    "upgrades", [strategy(50, 25), {"type": "NewCluster"}], ids=["incremental", "ordinary"]
)


@STRATEGIES
def test_an_upgrade_that_is_taken_over_is_refused_if_it_shares_the_claim(upgrades):
    world = after(sharing_the_claim(upgrades), 60)
    assert [name_of(found) for found in world.list("RayCluster")] == [cluster(world, 1)]
    assert codes(plan(world.snapshot)).count("UpgradeSharesClaim") == 1
    assert (said(world, "Ready")["status"], said(world, "UpgradeInProgress")["status"]) == ("True", "False")


@STRATEGIES
def test_a_new_cluster_may_have_the_claim_that_a_dead_old_head_has_let_go_of(upgrades):
    world = sharing_the_claim(upgrades)
    dead = {"status": {"conditions": [b.condition("HeadPodReady") | {"status": "False"}]}}
    objects = [merged(thawed(o), dead) if name_of(o) == cluster(world, 1) else o for o in world.objects]
    assert "UpgradeSharesClaim" not in codes(plan(load(objects, now=world.now, settings=ON)))


@STRATEGIES
def test_the_config_of_a_refused_upgrade_is_not_sent_to_the_old_cluster(upgrades):
    world = after(serving_from_a_claim(upgrades), 60, UPGRADE, edit(serveConfigV2=serve_config(2)))
    assert config(world, 1)["applications"][0]["import_path"] == "app:v1"
    assert config(after(world, 10, REVERT), 1)["applications"][0]["import_path"] == "app:v2"


# One pass


def incremental(*sides, **spec):
    found = b.ray_service(*sides, upgradeStrategy=strategy(50, 25))
    found["spec"]["rayClusterConfig"]["enableInTreeAutoscaling"] = True
    return merged(found, {"spec": spec})


def without_the_api(objects, why="not served"):
    return snapshot(objects).without(GATEWAY.key, why).without(HTTP_ROUTE.key, why)


def test_a_missing_api_shows_in_ready_and_holds_up_neither_the_cluster_nor_a_suspension():
    result = plan(without_the_api([incremental("", "s-new")]))
    (ready,) = [c for c in new_status(result).conditions if c.type == "Ready"]
    assert (ready.status, ready.reason, set(codes(result))) == (
        "False",
        "KindUnavailable",
        {"KindUnavailable"},
    )
    assert [create.target.kind for create in of_type(result, Create)] == ["RayCluster"]
    suspending = merged(incremental(suspend=True), {"status": {"conditions": [b.condition("Suspending")]}})
    conditions = new_status(plan(without_the_api([suspending]))).conditions
    assert [c.type for c in conditions if c.status == "True"] == ["Suspended"]


@pytest.mark.parametrize("why", ["not listed yet", "not served"])
def test_an_ordinary_service_does_not_need_the_api(why):
    objects = [b.ray_service("", "s-new")]
    assert plan(without_the_api(objects, why)) == planned(objects)
    assert {GATEWAY.key, HTTP_ROUTE.key}.isdisjoint(watch.kind for watch in wire.WATCHES)


def test_with_the_gate_off_nothing_is_watched_and_the_service_is_left_alone():
    off = Settings(feature_gates={"RayServiceIncrementalUpgrade": False})
    result = plan(load([incremental()], now=b.NOW, settings=off))
    assert (codes(result), result.actions) == (["FeatureGateOff"], ())
    assert "gateway" in str(wire.watches()) and "gateway" not in str(wire.watches(settings=off))  # noqa: PT018


def test_a_cluster_that_the_route_gives_weight_is_never_deleted():
    world = at_25()
    invalid = merged(
        root(world), {"spec": {"rayClusterDeletionDelaySeconds": 0, "upgradeStrategy": {"type": "x"}}}
    )
    objects = [
        merged(invalid, {"status": None}),
        *(obj for obj in world.objects if obj["kind"] != "RayService"),
    ]
    result = plan(load(objects, now=world.now))
    assert not of_type(result, Delete)
    assert "ScheduledRayClusterDeletion" not in str(result.actions)


def test_a_capacity_that_another_has_set_in_ray_is_put_back():
    def reply(request):
        return 200, {"applications": {"app": {"status": "RUNNING"}}, "target_capacity": 30.0}

    outcome = wire.reconcile(attrs.evolve(serving().snapshot, now=serving().now), send=reply)
    assert [call.body.thaw()["target_capacity"] for call in of_type(outcome.plan, CallRay)] == [100]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"maxSurgePercent": 0}, "maxSurgePercent"),
        ({"maxSurgePercent": 101}, "maxSurgePercent"),
        ({"stepSizePercent": 0}, "stepSizePercent"),
        ({"stepSizePercent": 51}, "stepSizePercent"),
        ({"intervalSeconds": 0}, "intervalSeconds"),
        ({"gatewayClassName": None}, "gatewayClassName"),
        (None, "clusterUpgradeOptions"),
    ],
)
def test_options_with_which_no_upgrade_could_end_are_invalid(change, field):
    (report,) = planned([incremental(upgradeStrategy={"clusterUpgradeOptions": change})]).reports
    assert (report.level, report.path.rpartition(".")[2]) == ("invalid", field)


@pytest.mark.parametrize(
    "change",
    [
        {"enableInTreeAutoscaling": False},
        {"headGroupSpec": {"template": b.template(ports=[{"name": "serve-grpc", "containerPort": 9000}])}},
    ],
)
def test_the_cluster_must_autoscale_and_have_a_serve_port(change):
    assert codes(planned([incremental(rayClusterConfig=change)])) == ["InvalidRayServiceSpec"]


def test_the_gateway_and_the_route_are_made_as_kuberay_makes_them():
    (listener,) = at_25().get("Gateway", "demo-gateway")["spec"]["listeners"]
    assert (listener["name"], listener["protocol"], listener["port"]) == ("http", "HTTP", 80)
    (rule,) = route(at_25())["spec"]["rules"]
    assert [dict(match["path"]) for match in rule["matches"]] == [{"type": "PathPrefix", "value": "/"}]
    assert [(ref["name"], ref["port"], ref["weight"]) for ref in rule["backendRefs"]] == [
        (f"{cluster(at_25(), 1)}-serve-svc", 8000, 75),
        (f"{cluster(at_25(), 2)}-serve-svc", 8000, 25),
    ]


def test_a_deleted_route_comes_back_with_the_weights_that_it_had():
    world = after(send(at_25(), "DELETE", ROUTES), 1)
    assert list(weights_of(route(world)).values()) == [75, 25]


@pytest.mark.parametrize(
    ("kind", "status"),
    [(None, {}), ("Gateway", {"conditions": [b.condition("Accepted")]}), ("HTTPRoute", {"parents": []})],
)
def test_the_plan_names_the_gateway_or_route_that_it_waits_for(kind, status):
    objects = [dict(obj, status=status) if obj["kind"] == kind else obj for obj in serving().objects]
    waits = plan(load(objects, now=serving().now)).waits
    # Ray was not asked, so the cluster is waited for too.
    assert {wait.target.kind.partition(".")[0] for wait in waits} == {"RayCluster", kind} - {None}


def test_a_shrinking_cluster_is_reported_only_if_its_config_is_unknown():
    def reports(world):
        objects = [
            merged(thawed(obj), {"metadata": {"annotations": {keys.SERVE_CONFIG_IN_DOUBT: "true"}}})
            if name_of(obj) == cluster(world, 1)
            else obj
            for obj in world.objects
        ]
        return codes(plan(load(objects, now=world.now)))

    assert "SurgeExceeded" not in reports(at_50())
    assert "SurgeExceeded" in reports(taken_over(at_50()))


@pytest.mark.parametrize(("active", "replicas"), [("", 2), ("s-old", None)])
def test_only_a_first_cluster_starts_with_its_replicas(active, replicas):
    config = b.cluster_spec(b.group(), enableInTreeAutoscaling=True)
    root = b.ray_service(active, "s-new", upgradeStrategy=strategy(50, 25), rayClusterConfig=config)
    old = [merged(b.service_cluster(root, active), {"spec": {"rayVersion": "2.54.0"}})] if active else []
    (made,) = (a for a in of_type(planned([root, *old]), Create) if a.target.name == "s-new")
    assert made.manifest.thaw()["spec"]["workerGroupSpecs"][0].get("replicas") == replicas


@pytest.mark.parametrize("selected", [True, False])
def test_a_former_route_keeps_its_weights_until_the_serve_service_selects_the_active_cluster(selected):
    world = at_25()
    plain = merged(thawed(root(world)), {"spec": {"upgradeStrategy": None}})
    spec = {"selector": {"ray.io/cluster": cluster(world, 1) if selected else "gone"}}
    front = b.resource("Service", "demo-serve-svc", owner=plain, meta={"namespace": "default"}, spec=spec)
    others = [obj for obj in world.objects if obj["kind"] != "RayService"]
    patches = of_type(plan(load([plain, front, *others], now=world.now)), Patch)
    assert any(patch.target.name == "demo-httproute" for patch in patches) == selected


def test_an_old_cluster_that_answers_but_refuses_its_lower_capacity_holds_the_new_one_back():
    doubted = {"metadata": {"annotations": {keys.CAPACITY: "50", keys.SERVE_CONFIG_IN_DOUBT: "true"}}}
    world = until(at_25(), lambda w: share(w, 2) == (50, 50))
    old, memory, now = cluster(world, 1), None, world.now
    objects = [merged(thawed(obj), doubted) if name_of(obj) == old else obj for obj in world.objects]

    def answer(request):
        if request.to_ray and request.method == "GET":
            return 200, {"applications": {"app": {"status": "RUNNING"}}}
        return 500, ""

    for seconds in (0, 30, 70):
        outcome = wire.reconcile(objects, now=now + timedelta(seconds=seconds), memory=memory, send=answer)
        memory = outcome.memory
        assert not [p for p in of_type(outcome.plan, Patch) if f'"{keys.CAPACITY}":"100"' in p.patch.text]
