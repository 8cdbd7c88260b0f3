"""The Route that takes the Ingress's place on OpenShift."""

import re
from datetime import timedelta

import pytest

from kuberay_core import CreatePod, Settings, plan
from kuberay_core.sim import events
from tests import builders as b
from tests.support import codes, of_type, planned, snapshot

from .gated import Run, thawed
from .support import created

OPENSHIFT, ROUTE = Settings(openshift=True), "Route.route.openshift.io"


def exposed(name="c", meta=None, **options):
    cluster = b.ray_cluster(name=name, meta=meta)
    cluster["spec"]["headGroupSpec"] |= {"enableIngress": True, "ingressOptions": options}
    return cluster


@pytest.mark.parametrize("length", [2, 43, 45, 50, 51, 56, 57])
def test_its_name_and_its_generated_host_are_valid_in_any_namespace(length):
    result = planned([exposed("train-a", {"namespace": "n" * length})], settings=OPENSHIFT)
    name = created(result, ROUTE)["metadata"]["name"]
    assert re.fullmatch(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", name)
    assert (len(name) + 1 + length <= 63, created(result, "Ingress")) == (True, None)


def test_two_clusters_whose_names_are_cut_alike_get_a_route_each():
    run = Run(exposed("a" * 50 + "-1"), exposed("a" * 50 + "-2"), settings=OPENSHIFT).wait()
    assert sorted(route["spec"]["to"]["name"][-11:] for route in run.world.list("Route")) == [
        "-1-head-svc",
        "-2-head-svc",
    ]


def test_one_that_the_cache_has_yet_to_show_is_not_made_again_when_its_usual_name_comes_free():
    run = Run(exposed(), settings=OPENSHIFT).wait().do(events.LagCache(kind="Route"), events.Remove())
    run.wait(5).do(events.Apply(manifest=exposed()))
    assert len(run.wait(100).names("Route")) == 1


@pytest.mark.parametrize("lag", [20, 50])
def test_a_predecessors_route_that_the_cache_shows_late_does_not_bring_a_second(lag):
    run = Run(exposed(), settings=OPENSHIFT).do(events.LagCache(kind="Route", by=timedelta(seconds=lag)))
    run.wait(3).do(events.Remove()).wait(3).do(events.Apply(manifest=exposed()))
    assert run.wait(200).names("Route") == ["c-head-route"]


def test_no_pod_waits_for_it():
    assert Run(exposed(), settings=OPENSHIFT).do(events.RefuseRequests(kind="Route")).wait(30).running() == 1
    result = plan(snapshot([exposed()], settings=OPENSHIFT).without(ROUTE, "not served"))
    assert (codes(result), len(of_type(result, CreatePod))) == (["KindUnavailable"], 1)


def test_it_takes_the_host_and_path_and_is_not_plain_when_tls_is_asked_for():
    annotations = {"team": "a", "kubectl.kubernetes.io/last-applied-configuration": "{}"}
    cluster = exposed(
        "c", {"annotations": annotations}, host="ray.example.com", path="/c", tls=[{"secretName": "s"}]
    )
    result = planned([cluster], settings=OPENSHIFT)
    route = created(result, ROUTE)
    assert (route["spec"]["host"], route["spec"]["path"]) == ("ray.example.com", "/c")
    assert (route["spec"]["tls"]["termination"], codes(result)) == ("edge", ["RouteTLS"])
    assert [key for key in route["metadata"]["annotations"] if "kuberay-core" not in key] == ["team"]


def test_it_follows_an_edit_keeps_what_others_set_and_goes_when_turned_off():
    run = Run(exposed(), settings=OPENSHIFT).wait()
    route = thawed(run.get("Route", "c-head-route"))
    route["spec"] |= {"host": "generated.example.com", "tls": {"termination": "reencrypt"}}
    run.do(events.Apply(manifest=route)).edit(headGroupSpec={"ingressOptions": {"path": "/ray"}}).wait()
    assert thawed(run.get("Route", "c-head-route"))["spec"] == route["spec"] | {"path": "/ray"}
    assert run.edit(headGroupSpec={"enableIngress": False}).wait().names("Route") == []


def test_a_route_of_the_users_own_is_enough():
    own = b.resource("Route", "mine", meta={"labels": {"ray.io/cluster": "c"}})
    result = planned([exposed(), own | {"apiVersion": "route.openshift.io/v1"}], settings=OPENSHIFT)
    assert created(result, ROUTE) is None
