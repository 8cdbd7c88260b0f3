"""The simulated API server. tests/integration/test_simulator.py holds it to a real one."""

import json
import pickle

import pytest

from kuberay_core import Controller, Kind, Operator
from kuberay_core.sim import World
from kuberay_core.sim import events as e
from kuberay_core.wire import Request

from .test_world import cluster, job, play, started

PODS = "/api/v1/namespaces/default/pods"
NEW = {"metadata": {"name": "q"}, "spec": {}}


def send(world, method, url, body=None):
    world, (code, _) = world.request(Request(method=method, url=url, body=body))
    return world, code


def with_pod(**spec):
    pod = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c"}], **spec}}
    return send(World.start(), "POST", PODS, pod)[0]


def test_deletion_is_graceful_only_for_a_bound_pod():
    assert send(with_pod(), "DELETE", f"{PODS}/p")[0].get("Pod", "p") is None
    world, _ = send(with_pod(nodeName="n"), "DELETE", f"{PODS}/p")
    assert world.get("Pod", "p")["metadata"]["deletionTimestamp"] == "2030-01-01T00:00:30Z"
    assert send(world, "DELETE", f"{PODS}/p")[0].list("Pod") == world.list("Pod")
    assert send(world, "DELETE", f"{PODS}/p", {"gracePeriodSeconds": 0})[0].get("Pod", "p") is None


@pytest.mark.parametrize(
    ("method", "path", "body", "code"),
    [
        ("POST", "", {"metadata": {"name": "p"}, "spec": {}}, 409),
        ("DELETE", "/p", {"preconditions": {"uid": "another"}}, 409),
        ("DELETE", "/q", None, 404),
        ("PATCH", "/p/status", {"metadata": {"resourceVersion": "1"}}, 409),
        ("PATCH", "/p", {"metadata": {"uid": "another"}}, 422),
        ("PATCH", "/p", {"status": {"phase": "Failed"}}, 200),
        ("PUT", "/p", {}, 405),
        ("DELETE", "", None, 405),
        ("GET", "/p/log", None, 404),
        ("GET", "?watch=true", None, 400),
        ("GET", "?fieldSelector=spec.nodeName%3Dn", None, 400),
        ("GET", "?labelSelector=a%3D%3D%3Db", None, 400),
        ("POST", "?dryRun=All", NEW, 201),
        ("POST", "?dryRun=Some", NEW, 400),
        ("PATCH", "/p?dryRun=All", {"metadata": {"labels": {"a": "b"}}}, 200),
        ("DELETE", "/p?dryRun=All", None, 200),
        ("DELETE", "/p", {"dryRun": ["All"]}, 200),
        ("DELETE", "/p", {"propagationPolicy": "Sideways"}, 422),
        ("DELETE", "/p", {"gracePeriodSeconds": "0"}, 400),
        ("POST", "", {**NEW, "kind": "Service"}, 400),
        ("POST", "", {"metadata": {"name": "q", "namespace": "other"}}, 400),
        ("POST", "", {**NEW, "spec": {"terminationGracePeriodSeconds": "30"}}, 422),
        ("PATCH", "/p/status", {"status": {"conditions": "none"}}, 422),
    ],
)
def test_these_requests_change_nothing(method, path, body, code):
    world = with_pod()
    after, answer = send(world, method, PODS + path, body)
    assert (answer, after.list("Pod")) == (code, world.list("Pod"))


def test_delete_options_may_come_in_the_query():
    world, _ = send(with_pod(nodeName="n"), "DELETE", f"{PODS}/p?gracePeriodSeconds=0")
    assert world.get("Pod", "p") is None


@pytest.mark.parametrize(
    "path",
    [
        "/apis/v1/namespaces/default/pods",
        "/apis/ray.io/v2/rayclusters",
        "/api/v1/pods/p",
        "/api/v1/rayclusters",
        "/",
    ],
)
def test_a_path_must_have_the_kinds_own_group_version_and_scope(path):
    assert send(with_pod(), "GET", path)[1] == 404


@pytest.mark.parametrize("content", ["application/json", "application/strategic-merge-patch+json"])
def test_only_a_merge_patch_is_taken(content):
    request = Request(method="PATCH", url=f"{PODS}/p", headers={"content-type": content}, body={})
    assert with_pod().request(request)[1][0] == 415


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("", "abc"),
        ("x", "ab"),
        ("!x", "c"),
        ("x%3D1", "a"),
        ("x!%3D1", "bc"),
        ("x+in+(1,+2),y", "b"),
        ("x+notin+(2)", "ac"),
    ],
)
def test_a_list_across_namespaces_honours_its_selector(selector, names):
    labels = {"a": {"x": "1"}, "b": {"x": "2", "y": ""}, "c": {}}
    pods = [{"kind": "Pod", "metadata": {"name": n, "namespace": n, "labels": labels[n]}} for n in labels]
    _, (_, body) = World.start(pods).request(
        Request(method="GET", url=f"/api/v1/pods?labelSelector={selector}")
    )
    assert "".join(pod["metadata"]["name"] for pod in body["items"]) == names


def test_a_request_meets_the_faults_in_force():
    assert send(World.start().apply(e.RefuseRequests(kind="Pod", code=429)), "POST", PODS, NEW)[1] == 429
    world, reply = World.start().apply(e.LoseReply()).request(Request(method="POST", url=PODS, body=NEW))
    assert (reply, len(world.list("Pod"))) == (None, 1)
    ask, world = Request(method="GET", url="http://demo-head-svc.default:8265/api/jobs/x"), started(cluster())
    assert world.request(ask)[1] == (404, "Job x does not exist")
    assert world.apply(e.CutDashboard()).request(ask)[1] is None


def test_an_operator_with_a_wrong_plural_for_a_built_in_kind_is_refused():
    secret = Kind("v1", "Secret", "secretes")
    owner = Kind("example.com/v1", "Owner", "owners")
    operator = Operator(
        [Controller(owner, lambda draft: draft.keep(secret, "s", {}, "it is needed"), owns=[secret])]
    )
    world = World.start([{"kind": "Owner", "metadata": {"name": "o"}}], operator=operator)
    assert play(world, 1).list("Secret") == ()
    assert 404 in {effect.code for effect in world.effects}


def test_the_official_client_reads_what_is_served():
    client = pytest.importorskip("kubernetes.client")
    world = play(started(job("K8sJobMode")), e.FailContainer(), 1)
    for path, model in [("/api/v1/pods", "V1PodList"), ("/apis/batch/v1/jobs", "V1JobList")]:
        _, (_, body) = world.request(Request(method="GET", url=path))
        assert client.ApiClient()._ApiClient__deserialize(json.loads(json.dumps(body)), model).items


def test_a_pickled_world_still_takes_events():
    world = pickle.loads(pickle.dumps(World.start()))
    url = "/apis/events.k8s.io/v1/namespaces/default/events"
    assert world.request(Request(method="POST", url=url, body={"reason": "Seen"}))[1][0] == 201


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [("POST", "", {"metadata": {"name": "bare"}}), ("PATCH", "/demo", {"spec": None})],
)
def test_a_cluster_is_never_stored_without_a_spec(method, path, body):
    url = f"/apis/ray.io/v1/namespaces/default/rayclusters{path}"
    assert send(started(cluster()), method, url, body)[1] == 422
