"""The Serve config, and what Ray says of it."""

import hashlib
import json

import pytest

from kuberay_core import CreatePod, questions
from tests import builders as b
from tests.ray.network.server import Server
from tests.support import of_type, planned, snapshot

from .serving import ACTIVE, codes, pending, serving, start_pending, taken_over

ON_CLUSTER, ON_SERVICE = "kuberay-core/serve-config", "kuberay-core/serve-configs"
V2 = b.SERVE_CONFIG + "  route_prefix: /v2\n"


def digest(text):
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def on_cluster(server):
    return server.get(*ACTIVE)["metadata"]["annotations"][ON_CLUSTER]


def on_service(server):
    annotations = server.get("RayService", "s")["metadata"].get("annotations", {})
    return sorted(json.loads(annotations.get(ON_SERVICE, "{}")).values())


def test_a_stored_text_moves_to_the_service_before_it_leaves_the_cluster():
    server = taken_over()
    server.refused = {"PATCH s"}
    assert on_cluster(server.run()) == b.SERVE_CONFIG
    server.refused = set()
    assert (on_cluster(server.run()), on_service(server)) == (digest(b.SERVE_CONFIG), [b.SERVE_CONFIG])
    assert server.deployed == []


def test_an_edit_made_before_the_text_has_moved_is_sent():
    server = taken_over().edit(serveConfigV2=V2).run()
    assert [body["applications"][0]["route_prefix"] for _, body in server.deployed] == ["/v2"]
    assert (on_cluster(server), on_service(server)) == (digest(V2), [V2])


def test_an_outgoing_cluster_gets_its_own_config_again_and_its_text_goes_with_it():
    server = serving().edit(serveConfigV2=V2, rayClusterConfig={"rayVersion": "2.56.0"}).run()
    server.applications, running = {}, server.applications
    assert server.restart().run(1).deployed == [
        ("s-a", {"applications": [{"name": "app", "import_path": "main:app"}]})
    ]
    server.applications = running
    start_pending(server)
    assert on_service(server.run()) == [V2]
    assert on_service(server.edit(suspend=True).run()) == []


def test_a_config_too_large_to_record_holds_nothing_up():
    large = b.SERVE_CONFIG + "#" * 300_000
    server = serving().edit(serveConfigV2=large).run()
    assert (len(server.deployed), on_cluster(server), on_service(server)) == (1, digest(large), [])
    assert server.run().writes == []


@pytest.mark.parametrize("text", ["a: [", "- a", "#" * 3_000_000], ids=["not YAML", "a list", "too large"])
def test_a_config_that_cannot_be_read_is_reported_before_any_cluster_exists(text):
    reports = planned([b.ray_service(serveConfigV2=text)]).reports
    assert [(report.level, report.path) for report in reports] == [("warning", "spec.serveConfigV2")]


@pytest.mark.parametrize(
    ("location", "proxy"), [("HeadOnly", False), ("Disabled", False), ("EveryNode", True)]
)
@pytest.mark.parametrize("edited", [False, True])
def test_a_worker_without_a_proxy_is_not_probed_for_one_and_gets_no_requests(location, proxy, edited):
    config, goal = f"proxy_location: {location}\n{b.SERVE_CONFIG}", b.cluster_spec(b.group("g", 1))
    if edited:
        cluster = serving(b.group("g", 1)).edit(serveConfigV2=config).run().get(*ACTIVE)
    else:
        server = Server(b.ray_service(serveConfigV2=config, rayClusterConfig=goal)).run()
        cluster = server.get("RayCluster", pending(server))
    (worker,) = [action.manifest.thaw() for action in of_type(planned(b.with_head(cluster)), CreatePod)]
    assert worker["metadata"]["labels"]["ray.io/serve"] == str(proxy).lower()
    assert ("-/healthz" in json.dumps(worker["spec"]["containers"][0]["readinessProbe"])) == proxy


def test_an_upgrade_without_proxies_ends():
    server = serving(
        serveConfigV2=f"proxy_location: Disabled\n{b.SERVE_CONFIG}", excludeHeadPodFromServeSvc=True
    )
    new = start_pending(server.edit(rayClusterConfig={"rayVersion": "2.56.0"}).run())
    assert server.run().get("RayService", "s")["status"]["activeServiceStatus"]["rayClusterName"] == new


def stored_applications(applications, **spec):
    server = serving(**spec)
    server.applications = applications
    status = server.run(1).get("RayService", "s")["status"]
    assert len(json.dumps(status).replace("<", "\\u003c")) < 210_000
    return server, status["activeServiceStatus"]["applicationStatuses"]


@pytest.mark.parametrize("filler", ["x", "<", "\U0001f600"])
def test_long_messages_are_cut_in_the_middle(filler):
    failing = {"status": "UNHEALTHY", "message": f"It failed: {filler * 40_000} ValueError"}
    _, stored = stored_applications(
        {"app": failing | {"deployments": dict.fromkeys(map(str, range(40)), failing)}}
    )
    messages = [found["message"] for found in stored["app"]["serveDeploymentStatuses"].values()]
    assert [(message[:10], message[-10:]) for message in messages] == [("It failed:", "ValueError")] * 40


def test_of_thousands_of_deployments_the_failing_ones_are_kept():
    deployments = {f"deployment-{n}": {"status": "HEALTHY"} for n in range(5000)}
    deployments["z"] = {"status": "UNHEALTHY", "message": "it broke"}
    server, stored = stored_applications({"app": {"status": "UNHEALTHY", "deployments": deployments}})
    assert stored["app"]["serveDeploymentStatuses"]["z"] == {"status": "UNHEALTHY", "message": "it broke"}
    assert codes(server) == {"StatusShortened"}


def test_an_outgoing_clusters_secret_is_hidden_before_the_cut():
    secret = "Zq" + "s" * 995
    server = serving(serveConfigV2=f"{b.SERVE_CONFIG}  runtime_env: {{env_vars: {{KEY: {secret}}}}}")
    server.edit(serveConfigV2=V2, rayClusterConfig={"rayVersion": "2.56.0"}).run()
    server.applications = {"app": {"status": "UNHEALTHY", "message": f"{secret} {'.' * 500} " * 100}}
    stored = json.dumps(server.run(1).get("RayService", "s")["status"])
    assert ("<hidden>" in stored, "Zq" in stored, "sss" in stored) == (True, False, False)


@pytest.mark.parametrize(
    ("ip", "urls"),
    [("2001:db8::1", ["http://[2001:db8::1]:8000/-/healthz"]), ("", []), ("192.0.2.1/other?", [])],
)
def test_only_an_address_goes_into_the_proxys_url(ip, urls):
    server = taken_over().patch("Pod", "s-a-head", {"status": {"podIP": ip}})
    assert [q.url for q in questions(snapshot(server.objects.values())) if q.topic == "proxy"] == urls


def test_each_cluster_has_100_kb_for_names_and_states_as_the_server_writes_them():
    deployments = {f"{'<' * 100}{n}": {"status": "HEALTHY"} for n in range(200)}
    _, stored = stored_applications({"app": {"status": "RUNNING", "deployments": deployments}})
    assert 90_000 < len(json.dumps(stored, separators=(",", ":")).replace("<", "\\u003c")) <= 100_000


def test_a_config_whose_reply_was_lost_is_undone_when_the_spec_is_reverted():
    server, send = serving(), Server.send
    server.send = lambda request: None if request.method == "PUT" else send(server, request)
    server.edit(serveConfigV2=b.SERVE_CONFIG.replace("main:", "other:")).run(1)
    del server.send
    server.restart().edit(serveConfigV2=b.SERVE_CONFIG).run()
    assert [body["applications"][0]["import_path"] for _, body in server.deployed] == ["main:app"]
