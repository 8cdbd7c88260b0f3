"""Every kind of request, held to a literal expectation."""

import base64
from datetime import timedelta

import attrs
import pytest

from kuberay_core import MarkFailed, Ref, Requeue
from kuberay_core.model import Document, JobStatus
from kuberay_core.wire import WATCHES
from tests import builders as b

from .exchange import (
    CREATE,
    CREATE_POD,
    DELETE,
    DELETE_POD,
    JSON,
    MERGE_PATCH,
    PATCH,
    ROOT,
    STATUS,
    WHY,
    carry_out,
    exchange,
    whole,
)

COLLECTIONS = {
    "Pod": "/api/v1/namespaces/ml/pods",
    "Service": "/api/v1/namespaces/ml/services",
    "Secret": "/api/v1/namespaces/ml/secrets",
    "ServiceAccount": "/api/v1/namespaces/ml/serviceaccounts",
    "Role": "/apis/rbac.authorization.k8s.io/v1/namespaces/ml/roles",
    "RoleBinding": "/apis/rbac.authorization.k8s.io/v1/namespaces/ml/rolebindings",
    "Job": "/apis/batch/v1/namespaces/ml/jobs",
    "Ingress": "/apis/networking.k8s.io/v1/namespaces/ml/ingresses",
    "EndpointSlice": "/apis/discovery.k8s.io/v1/namespaces/ml/endpointslices",
    "RayCluster": "/apis/ray.io/v1/namespaces/ml/rayclusters",
    "RayJob": "/apis/ray.io/v1/namespaces/ml/rayjobs",
    "RayService": "/apis/ray.io/v1/namespaces/ml/rayservices",
}
DELETE_OPTIONS = {
    "apiVersion": "v1",
    "kind": "DeleteOptions",
    "preconditions": {"uid": "u"},
    "propagationPolicy": "Background",
}


def sent(*actions, **options):
    return [whole(request) for request in carry_out(*actions, **options)[1]]


def test_what_is_watched():
    assert sorted((w.kind, w.path, w.label_selector) for w in WATCHES) == [
        ("EndpointSlice", "/apis/discovery.k8s.io/v1/endpointslices", ""),
        ("Ingress", "/apis/networking.k8s.io/v1/ingresses", ""),
        ("Job", "/apis/batch/v1/jobs", ""),
        ("Pod", "/api/v1/pods", "ray.io/node-type"),
        ("RayCluster", "/apis/ray.io/v1/rayclusters", ""),
        ("RayJob", "/apis/ray.io/v1/rayjobs", ""),
        ("RayService", "/apis/ray.io/v1/rayservices", ""),
        ("Role", "/apis/rbac.authorization.k8s.io/v1/roles", ""),
        ("RoleBinding", "/apis/rbac.authorization.k8s.io/v1/rolebindings", ""),
        ("Secret", "/api/v1/secrets", ""),
        ("Service", "/api/v1/services", ""),
        ("ServiceAccount", "/api/v1/serviceaccounts", ""),
    ]


@pytest.mark.parametrize(("kind", "collection"), COLLECTIONS.items())
def test_each_kind_is_created_patched_and_deleted_at_its_own_path(kind, collection):
    target, manifest = Ref(kind, "ml", "x"), {"kind": kind, "metadata": {"name": "x"}}
    assert sent(
        attrs.evolve(CREATE, target=target, manifest=Document.of(manifest)),
        attrs.evolve(PATCH, target=target),
        attrs.evolve(DELETE, target=target),
    ) == [
        ("POST", collection, JSON, manifest),
        (
            "PATCH",
            f"{collection}/x",
            MERGE_PATCH,
            {"metadata": {"resourceVersion": "7"}, "spec": {"a": None}},
        ),
        ("DELETE", f"{collection}/x", JSON, DELETE_OPTIONS),
    ]


def test_pods_that_share_a_manifest_each_get_their_own_name_and_place():
    shared = {"kind": "Pod", "metadata": {"labels": {"a": "b"}}, "spec": {"containers": []}}
    plain = attrs.evolve(CREATE_POD, manifest=Document.of(shared))
    placed = attrs.evolve(plain, name="q", index=0, replica="g-abc", host=0)
    place = {
        "ray.io/worker-group-replica-index": "0",
        "ray.io/worker-group-replica-name": "g-abc",
        "ray.io/replica-host-index": "0",
    }
    assert sent(placed, plain) == [
        (
            "POST",
            COLLECTIONS["Pod"],
            JSON,
            shared | {"metadata": {"name": "q", "labels": {"a": "b"} | place}},
        ),
        ("POST", COLLECTIONS["Pod"], JSON, shared | {"metadata": {"name": "p", "labels": {"a": "b"}}}),
    ]


def test_a_pod_keeps_its_grace_period_unless_another_is_given():
    assert sent(DELETE_POD, attrs.evolve(DELETE_POD, grace_seconds=0)) == [
        ("DELETE", "/api/v1/namespaces/ml/pods/p", JSON, DELETE_OPTIONS),
        ("DELETE", "/api/v1/namespaces/ml/pods/p", JSON, DELETE_OPTIONS | {"gracePeriodSeconds": 0}),
    ]


def test_a_status_write_names_each_field_that_it_drops():
    body = {"metadata": {"resourceVersion": "7"}, "status": {"state": None, "reason": "new"}}
    assert sent(STATUS) == [
        ("PATCH", "/apis/ray.io/v1/namespaces/ml/rayclusters/c/status", MERGE_PATCH, body)
    ]


def test_failing_a_job_is_a_status_write():
    action = MarkFailed(
        root=Ref("RayJob", "ml", "j"),
        reason="it failed",
        cause="AppFailed",
        resource_version="7",
        status=JobStatus(job_deployment_status="Failed"),
        previous=JobStatus(job_deployment_status="Running"),
    )
    body = {"metadata": {"resourceVersion": "7"}, "status": {"jobDeploymentStatus": "Failed"}}
    assert sent(action, objects=[b.ray_job()]) == [
        ("PATCH", "/apis/ray.io/v1/namespaces/ml/rayjobs/j/status", MERGE_PATCH, body)
    ]


def test_a_write_carries_the_version_that_the_last_write_to_that_object_returned():
    own = attrs.evolve(PATCH, target=ROOT)
    requests = sent(own, PATCH, STATUS, reply=(200, {"metadata": {"resourceVersion": "8"}}))
    assert [body["metadata"]["resourceVersion"] for *_, body in requests] == ["7", "7", "8"]


def test_a_token_enters_only_the_secret_that_asks_for_one():
    plain = attrs.evolve(CREATE, target=Ref("Secret", "ml", "x"), manifest=Document.of({"kind": "Secret"}))
    asking = attrs.evolve(plain, token_key="auth_token")
    assert [body for *_, body in sent(asking, plain, new_token=lambda: "made")] == [
        {"kind": "Secret", "stringData": {"auth_token": "made"}},
        {"kind": "Secret"},
    ]
    tokens = {base64.b64decode(body["stringData"]["auth_token"]) for *_, body in sent(asking, asking)}
    assert [len(token) for token in tokens] == [32, 32]


def test_a_name_never_leads_to_another_path():
    odd, dots = (attrs.evolve(DELETE_POD, name=name) for name in ("a/../b?c", ".."))
    outcome, requests = carry_out(odd, dots)
    assert [r.url for r in requests if r.method == "DELETE"] == ["/api/v1/namespaces/ml/pods/a%2F..%2Fb%3Fc"]
    assert [result.state for result in outcome.results] == ["done", "refused"]


def test_a_requeue_is_no_request():
    after = timedelta(seconds=9)
    outcome, requests = carry_out(Requeue(**WHY, after=after))
    assert (requests, outcome.requeue_after) == ([], after)


# Ray, through the real planners, since they choose the URL and the token.

JOBS = "http://j-c-head-svc.ml.svc.cluster.local:8265/api/jobs/"
SERVE = "http://s-a-head-svc.ml.svc.cluster.local:8265/api/serve/applications/"
TOKEN_AUTH = {"authOptions": {"mode": "token"}}


@pytest.fixture(params=[{}, {"x-ray-authorization": "Bearer s3cr3t"}], ids=["open", "token"])
def credentials(request):
    return request.param


def running(cluster, credentials):
    """A cluster with its head and, if there are credentials, the Secret that the head reads them from."""
    objects, name = b.with_head(cluster), cluster["metadata"]["name"]
    if not credentials:
        return objects
    objects[2]["spec"]["containers"][0]["env"] = [
        {"name": "RAY_AUTH_MODE", "value": "token"},
        {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": name, "key": "auth_token"}}},
    ]
    data = {"auth_token": base64.b64encode(b"s3cr3t\n").decode()}
    meta = {"labels": {"ray.io/cluster": name}}
    return [*objects, b.resource("Secret", name, owner=cluster, meta=meta, data=data)]


def job_objects(credentials, **options):
    spec = b.cluster_spec(**(TOKEN_AUTH if credentials else {}))
    job = b.ray_job("Running", submissionMode="HTTPMode", rayClusterSpec=spec, **options)
    return [job, *running(b.job_cluster(job), credentials)]


def to_ray(objects, answer):
    _, requests = exchange(objects, lambda r: answer if r.to_ray and r.method == "GET" else (200, {}))
    return [whole(request) for request in requests if request.to_ray]


def test_a_job_is_asked_about_and_submitted(credentials):
    objects = job_objects(
        credentials,
        runtimeEnvYAML="pip: [numpy]",
        metadata={"team": "a"},
        entrypointNumCpus=1.5,
        entrypointNumGpus=2,
        entrypointResources='{"disk": 3}',
    )
    body = {
        "entrypoint": "python main.py",
        "submission_id": "j-id",
        "runtime_env": {"pip": ["numpy"]},
        "metadata": {"team": "a"},
        "entrypoint_num_cpus": 1.5,
        "entrypoint_num_gpus": 2,
        "entrypoint_resources": {"disk": 3},
    }
    assert to_ray(objects, (404, "Job j-id does not exist")) == [
        ("GET", f"{JOBS}j-id", credentials, None),
        ("POST", JOBS, JSON | credentials, body),
    ]


def test_a_deleted_job_is_stopped(credentials):
    objects = job_objects(credentials, meta={"deletionTimestamp": b.at(-1)}, status={"jobStatus": "RUNNING"})
    writes = [call for call in to_ray(objects, (200, {"status": "RUNNING"})) if call[0] != "GET"]
    assert writes == [("POST", f"{JOBS}j-id/stop", JSON | credentials, None)]


def test_serve_is_asked_about_and_deployed_and_its_proxy_gets_no_token(credentials):
    service = b.ray_service("s-a", rayClusterConfig=b.cluster_spec(**(TOKEN_AUTH if credentials else {})))
    objects = [service, *running(b.service_cluster(service, "s-a"), credentials)]
    assert to_ray(objects, (200, {"applications": {}})) == [
        ("GET", f"{SERVE}?api_type=declarative", credentials, None),
        ("GET", "http://192.0.2.1:8000/-/healthz", {}, None),
        ("PUT", SERVE, JSON | credentials, {"applications": [{"name": "app", "import_path": "main:app"}]}),
    ]


def test_nothing_goes_to_ray_without_the_token_that_it_needs():
    *objects, _secret = job_objects(TOKEN_AUTH)
    assert to_ray(objects, (404, "Job j-id does not exist")) == []
