"""A RayService's conditions, and what keeps a new cluster from its traffic."""

import pytest

from kuberay_core import Patch
from tests import builders as b
from tests.support import SERVING, codes, deleted, merged, new_status, of_type, planned

from .test_planner import repointed, upgrading

TIMEOUT = {"annotations": {"ray.io/initializing-timeout": "10m"}}


def said(result):
    return {found.type: f"{found.status}/{found.reason}" for found in new_status(result).conditions}


def stored(**conditions):
    return {"conditions": [b.condition(type_, *text.split("/")) for type_, text in conditions.items()]}


def test_a_new_service_is_initializing():
    assert said(planned([b.ray_service()])) == dict.fromkeys(
        ("Ready", "UpgradeInProgress"), "False/Initializing"
    )


@pytest.mark.parametrize(
    ("before", "count", "ready"),
    [
        ("False/Initializing", 0, "False/Initializing"),
        ("False/Initializing", 2, "True/NonZeroServeEndpoints"),
        ("True/NonZeroServeEndpoints", 0, "False/ZeroServeEndpoints"),
        ("False/ZeroServeEndpoints", 0, "False/ZeroServeEndpoints"),
    ],
)
def test_ready_follows_the_endpoints(before, count, ready):
    service = b.ray_service("s-a", meta=TIMEOUT, status=stored(Ready=before))
    objects = [service, *b.with_head(b.service_cluster(service, "s-a")), b.endpoints(service, count)]
    result = planned([*objects, *b.stable_services(service, "s-a")], ray=SERVING)
    assert said(result) == {"Ready": ready, "UpgradeInProgress": "False/NoPendingCluster"}
    status = new_status(result)
    assert (status.num_serve_endpoints, status.service_status) == (count, "Running" if count else "")


def test_upgrade_in_progress_says_which_clusters_there_are():
    assert said(planned(upgrading()))["UpgradeInProgress"] == "True/BothActivePendingClustersExist"
    lost = b.ray_service(status=stored(UpgradeInProgress="False/NoPendingCluster"))
    assert said(planned([lost]))["UpgradeInProgress"] == "Unknown/NoActiveCluster"


@pytest.mark.parametrize(
    ("after", "reason", "name"), [(-1, "Initializing", "s-a"), (0, "InitializingTimeout", "")]
)
def test_the_initializing_timeout_fires_on_the_second(after, reason, name):
    service = b.ray_service("", "s-a", meta=TIMEOUT, status=stored(Ready="False/Initializing"))
    result = planned([service], after)
    assert said(result)["Ready"] == f"False/{reason}"
    assert new_status(result).pending_service_status.ray_cluster_name == name


OTHERS = ("Ready", "UpgradeInProgress", "RollbackInProgress")


def test_a_suspension_is_stored_before_anything_is_deleted():
    result = planned(upgrading(suspend=True))
    assert said(result) == dict.fromkeys(OTHERS, "False/SuspendInProgress") | {
        "Suspending": "True/SuspendRequested"
    }
    assert (deleted(result), new_status(result).active_service_status.ray_cluster_name) == (set(), "")


@pytest.mark.parametrize("suspend", [True, False])
def test_once_begun_a_suspension_ends_when_all_has_gone(suspend):
    service = b.ray_service(suspend=suspend, status=stored(Suspending="True/SuspendRequested"))
    going = merged(b.service_cluster(service, "s-a"), {"metadata": {"deletionTimestamp": b.at(0)}})
    result = planned([service, going, *b.stable_services(service, "s-a")])
    assert (said(result), deleted(result)) == (
        {"Suspending": "True/SuspendInProgress"},
        {"s-head-svc", "s-serve-svc"},
    )
    assert [wait.target.name for wait in result.waits] == ["s-a"]
    done = dict.fromkeys((*OTHERS, "Suspending"), "False/SuspendComplete")
    assert said(planned([service])) == done | {"Suspended": "True/SuspendComplete"}


def test_a_resumed_service_starts_its_timeout_afresh():
    result = planned(
        [b.ray_service(status=stored(Suspended="True/SuspendComplete", Ready="False/SuspendComplete"))]
    )
    anew = dict.fromkeys(OTHERS[:2], "False/Initializing")
    assert said(result) == anew | {"Suspended": "False/RayServiceResumed"}
    assert {found.last_transition_time for found in new_status(result).conditions} == {b.NOW}


def test_anothers_serve_service_is_reported_and_nothing_switches():
    objects = upgrading()
    (front,) = (obj for obj in objects if obj["metadata"]["name"] == "s-serve-svc")
    front["metadata"]["ownerReferences"][0]["uid"] = "another"
    result = planned(objects, ray=SERVING)
    assert (repointed(objects, ray=SERVING), codes(result)) == ([], ["NameTaken"])
    assert new_status(result).active_service_status.ray_cluster_name == "s-old"


def test_a_cluster_with_no_serve_port_is_reported_and_nothing_switches():
    head = {"template": b.template(ports=[{"name": "dashboard", "containerPort": 8265}])}
    objects = upgrading(rayClusterConfig=b.cluster_spec(headGroupSpec=head))
    assert repointed(objects, ray=SERVING) == []
    assert "NoServePort" in codes(planned(objects, ray=SERVING))


def test_the_head_is_labelled_for_serve_only_while_its_proxy_answers_and_it_is_not_excluded():
    def labels(ray, **spec):
        service = b.ray_service("s-a", **spec)
        patches = of_type(planned([service, *b.with_head(b.service_cluster(service, "s-a"))], ray=ray), Patch)
        return [p.patch.thaw()["metadata"]["labels"] for p in patches if p.target.kind == "Pod"]

    assert labels(SERVING) == labels(None) == []
    assert labels(SERVING, excludeHeadPodFromServeSvc=True) == [{"ray.io/serve": "false"}]
