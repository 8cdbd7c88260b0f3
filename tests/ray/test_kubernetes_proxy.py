"""Calls to Ray through the API server."""

from datetime import timedelta

import pytest

from kuberay_core import KUBERAY, Settings
from kuberay_core.sim import World, events, stored
from kuberay_core.testing.ray.manifests import plain_cluster_spec, resource, serve_config
from kuberay_core.wire import Request, reconcile
from tests import builders as b
from tests.ray.job.cases import on_own_cluster

PROXIED = Settings(kubernetes_proxy=True)
SERVICE = resource(
    "RayService", {"serveConfigV2": serve_config(1), "rayClusterConfig": plain_cluster_spec(0)}
)
JOB = resource(
    "RayJob", {"entrypoint": "true", "submissionMode": "HTTPMode", "rayClusterSpec": plain_cluster_spec(0)}
)


def after(seconds, world):
    return world.advance(world.now + timedelta(seconds=seconds))


def requests_for(objects, now):
    sent = []
    reconcile(objects, now=now, settings=PROXIED, send=sent.append)
    return sent


def test_a_job_is_polled_at_its_services_proxy_path():
    poll = requests_for(on_own_cluster("Running"), b.NOW)[0]
    assert poll.url == "/api/v1/namespaces/ml/services/j-c-head-svc:dashboard/proxy/api/jobs/j-id"
    assert (poll.to_ray, poll.proxied) == (False, True)


@pytest.mark.parametrize("address", ["other.kube-system.svc:8265", "other:8265"])
def test_a_written_address_cannot_lead_out_of_the_jobs_namespace(address):
    objects = on_own_cluster("Running")
    objects[0]["status"]["dashboardURL"] = address
    assert requests_for(objects, b.NOW)[0].url.startswith("/api/v1/namespaces/ml/services/other:dashboard/")


def test_a_service_asks_serve_through_its_service_and_the_health_check_through_its_head():
    world = after(60, World.start([SERVICE], settings=PROXIED))
    assert stored.condition(world.get("RayService", "demo"), "Ready")
    (cluster,), (head,) = (map(stored.name_of, world.list(kind)) for kind in ("RayCluster", "Pod"))
    assert [r.url for r in requests_for(list(world.objects), world.now) if r.method == "GET"] == [
        f"/api/v1/namespaces/default/services/{cluster}-head-svc:dashboard/proxy"
        "/api/serve/applications/?api_type=declarative",
        f"/api/v1/namespaces/default/pods/{head}:8000/proxy/-/healthz",
    ]


def test_a_job_is_submitted_and_followed_to_its_end():
    world = after(120, World.start([JOB], settings=PROXIED))
    assert world.get("RayJob", "demo")["status"]["jobDeploymentStatus"] == "Complete"


def test_the_simulated_server_answers_for_itself_when_it_cannot_reach_ray():
    world = after(30, World.start([resource("RayCluster", plain_cluster_spec(0))]))

    def code(world, target):
        url = f"/api/v1/namespaces/default/{target}/proxy/api/serve/applications/"
        return world.request(Request(method="GET", url=url))[1][0]

    assert code(world, "services/demo-head-svc:dashboard") == 200
    assert code(world, "services/absent:dashboard") == 404
    assert code(world, "services/demo-head-svc:nameless") == 503
    assert code(world.apply(events.CutDashboard()), "services/demo-head-svc:dashboard") == 503


def test_only_the_setting_asks_for_the_proxys_rbac():
    def verbs(settings):
        rules = KUBERAY.rules(settings)
        return {name: r["verbs"] for r in rules for name in r["resources"] if name.endswith("/proxy")}

    assert verbs(Settings()) == {}
    assert verbs(PROXIED) == {"services/proxy": ["get", "create", "update"], "pods/proxy": ["get"]}
