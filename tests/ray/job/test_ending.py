"""What is stopped and deleted once a job has failed, finished or been deleted."""

import pytest

from kuberay_core import Patch
from tests import builders as b
from tests.support import Api, deleted, of_type, planned

from .cases import (
    END,
    JOBS,
    UNKNOWN_JOB,
    on_own_cluster,
    on_selected_cluster,
    passes,
    says,
    status_in,
    verdict_in,
)

STOP = f"POST {JOBS}j-id/stop"
ACTIVE = {"jobStatus": "RUNNING"}
OURS = {"annotations": {END: "recorded"}}
LEGACY = {"onSuccess": {"policy": "DeleteSelf"}, "onFailure": {"policy": "DeleteCluster"}}


def overdue(**replies):
    spec = b.cluster_spec(authOptions={"mode": "token", "secretName": "token"})
    objects = on_own_cluster("Running", activeDeadlineSeconds=10, status=ACTIVE, rayClusterSpec=spec)
    secret = b.resource("Secret", "token", stringData={"auth_token": "s3cret"})
    return Api([*objects, secret, b.submitter_job(objects[0])], {"GET /j-id": says("RUNNING"), **replies})


def test_a_failed_job_is_stopped_once_with_its_token_and_loses_its_submitter():
    api = overdue()
    assert STOP not in passes(api, 0)  # or a refused status write would leave a job that seems to end well
    assert verdict_in(api) == ("Failed", "DeadlineExceeded")
    assert deleted(api.run(1).plan) == {"j"}
    assert [request.url for request in api.sent("DELETE", "")] == ["/apis/batch/v1/namespaces/ml/jobs/j"]
    (stop,) = api.sent("POST", "/stop")
    assert stop.url == "http://j-c-head-svc.ml.svc.cluster.local:8265/api/jobs/j-id/stop"
    assert (stop.headers["x-ray-authorization"], stop.body) == ("Bearer s3cret", None)
    assert passes(api, 2) == []


@pytest.mark.parametrize(
    "silence", [None, (503, "busy"), (200, "<html>Sign in</html>"), (404, "<html></html>")]
)
@pytest.mark.parametrize("answer", [(200, {"stopped": True}), UNKNOWN_JOB])
def test_a_stop_is_repeated_across_restarts_until_ray_answers(silence, answer):
    api = overdue(**{"POST /stop": silence})
    assert passes(api, 0, 1, 1, 2).count(STOP) == 2  # the back-off holds the pass between
    assert (status_in(api)["jobDeploymentStatus"], status_in(api)["jobStatus"]) == ("Failed", "RUNNING")
    api.replies["POST /stop"] = answer
    assert passes(api, 900, 901, 902).count(STOP) == 1


def test_a_refused_annotation_delays_neither_the_failure_nor_the_later_stop():
    api = overdue(**{"PATCH /rayjobs/j": (403, {"message": "no"})})
    memory = api.run().memory
    assert verdict_in(api) == ("Failed", "DeadlineExceeded")
    del api.replies["PATCH /rayjobs/j"]
    api.run(1, memory=memory)
    assert STOP in passes(api, 2)


def test_a_sidecar_that_submits_after_the_failure_has_its_job_stopped():
    head = {"submitter": {"running": {}}}
    objects = on_own_cluster(
        "Initializing", submissionMode="SidecarMode", preRunningDeadlineSeconds=10, head=head
    )
    api = Api(objects, {"GET /j-id": UNKNOWN_JOB})
    assert STOP not in passes(api, 0, 1, 900)
    api.replies["GET /j-id"] = says("RUNNING")
    assert passes(api, 903, 906).count(STOP) == 1


def test_a_failure_that_another_operator_recorded_is_left_as_it_is():
    objects = on_own_cluster("Failed", status=ACTIVE, deletionStrategy=LEGACY)
    assert planned([*objects, b.submitter_job(objects[0])], 900).actions == ()


@pytest.mark.parametrize(
    ("state", "ray_said", "gone"),
    [("Failed", "RUNNING", "j-c"), ("Failed", "", "j-c"), ("Complete", "STOPPED", "j")],
)
def test_the_state_picks_the_policy_for_an_end_that_we_recorded(state, ray_said, gone):
    spec = {"deletionStrategy": LEGACY, "shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 20}
    spec["status"] = {"jobStatus": ray_said}
    ours = on_own_cluster(state, meta=OURS, **spec)
    assert [deleted(planned(ours, later)) for later in (9, 10)] == [set(), {gone}]
    assert not deleted(planned(on_own_cluster(state, **spec), 900))


@pytest.mark.parametrize(("on_success", "gone"), [("DeleteNone", set()), ("DeleteSelf", {"j"})])
def test_a_success_that_kuberay_called_a_failure_keeps_the_policy_that_kuberay_picked(on_success, gone):
    strategy = {"onSuccess": {"policy": on_success}, "onFailure": {"policy": "DeleteCluster"}}
    objects = on_own_cluster("Failed", status={"jobStatus": "SUCCEEDED"}, deletionStrategy=strategy)
    assert deleted(planned(objects, 900)) == gone


def rules(*stages):
    listed = [
        {"policy": p, "condition": {"jobStatus": status, "ttlSeconds": ttl}} for p, status, ttl in stages
    ]
    return {"deletionStrategy": {"deletionRules": listed}}


def test_a_stopped_job_gets_what_both_results_would_have_got_by_then():
    spec = rules(
        ("DeleteSelf", "SUCCEEDED", 20), ("DeleteWorkers", "FAILED", 0), ("DeleteCluster", "FAILED", 60)
    )
    objects = on_own_cluster("Complete", meta=OURS, status={"jobStatus": "STOPPED"}, **spec)
    assert [len(of_type(planned(objects, later), Patch)) for later in (9, 10)] == [0, 1]
    assert [deleted(planned(objects, later)) for later in (49, 50, 900)] == [set(), {"j-c"}, {"j-c"}]
    objects[0]["spec"] |= rules(("DeleteSelf", "SUCCEEDED", 0))
    assert planned(objects, 900).actions == ()


def test_a_job_on_a_selected_cluster_deletes_only_itself():
    spec = rules(("DeleteSelf", "SUCCEEDED", 0))
    api = Api(
        on_selected_cluster("Running", submissionMode="HTTPMode", **spec), {"GET /j-id": says("SUCCEEDED")}
    )
    deletes = [line for line in passes(api, 0, 1) if line.startswith("DELETE")]
    assert deletes == ["DELETE /apis/ray.io/v1/namespaces/ml/rayjobs/j"]
    assert not deleted(planned(on_selected_cluster("Complete", **spec)))


DELETED = {"meta": {"deletionTimestamp": b.at(0)}, "status": ACTIVE}


def without_its_token():
    objects = on_selected_cluster("Running", cluster={"authOptions": {"mode": "token"}}, **DELETED)
    token = {"secretKeyRef": {"name": "j-c", "key": "auth_token"}}
    env = [{"name": "RAY_AUTH_MODE", "value": "token"}, {"name": "RAY_AUTH_TOKEN", "valueFrom": token}]
    objects[3]["spec"]["containers"][0]["env"] = env
    return objects


def held(api):
    return api.objects[0]["metadata"]["finalizers"] == ["ray.io/rayjob-finalizer"]


def test_a_deleted_job_on_a_selected_cluster_repeats_its_stop_for_five_minutes():
    api = Api(on_selected_cluster("Running", **DELETED), {"POST /stop": None})
    assert passes(api, 0, 299) == [STOP, STOP]
    assert held(api)
    passes(api, 300)
    assert not held(api)


@pytest.mark.parametrize(
    ("objects", "reply"),
    [
        (on_selected_cluster("Running", **DELETED), UNKNOWN_JOB),
        (on_selected_cluster("Running", **DELETED)[:1], None),
        (without_its_token(), None),
        (on_own_cluster("Running", **DELETED), None),
    ],
    ids=["no such job", "no cluster", "no token", "its own cluster"],
)
def test_any_other_deleted_job_goes_at_once(objects, reply):
    api = Api(objects, {"POST /stop": reply})
    api.run()
    assert not held(api)
