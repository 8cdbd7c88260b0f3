"""A job in Ray: what fails it, what does not, and what is said of it."""

import json

import pytest

from kuberay_core.model import JobInfo, NoReply
from tests import builders as b
from tests.support import Api, codes, deleted, new_status, planned

from .cases import JOBS, UNKNOWN_JOB, on_own_cluster, on_selected_cluster, passes, says, status_in, verdict_in

ACTIVE = {"jobStatus": "RUNNING"}
TIMED_OUT = "Failed", "JobStatusCheckTimeoutExceeded"


def with_submitter(mode, code, **spec):
    """`code` is None while the submitter runs."""
    if mode == "SidecarMode":
        head = {"submitter": {"running": {}} if code is None else b.exited(code), "ready": code is None}
        return on_own_cluster("Running", submissionMode=mode, head=head, **spec)
    objects = on_own_cluster("Running", submissionMode=mode, **spec)
    verdict = {None: "", 0: "Complete", 1: "Failed"}[code]
    return objects + [b.submitter_job(objects[0], verdict)] * (mode == "K8sJobMode")


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode"])
@pytest.mark.parametrize("code", [0, 1])
def test_a_job_outlives_its_submitter_until_ray_has_been_silent_for_five_minutes(mode, code):
    api = Api(with_submitter(mode, code), {"GET /j-id": says("PENDING")})
    passes(api, 0, 3600)
    assert verdict_in(api) == ("Running", None)
    assert new_status(planned(api.objects, 3600)) is None  # Ray was not asked
    api.replies["GET /j-id"] = None
    passes(api, 4000, 4299)
    assert verdict_in(api) == ("Running", None)
    passes(api, 4300)
    assert verdict_in(api) == TIMED_OUT


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode", "HTTPMode", "InteractiveMode"])
def test_silence_alone_is_reported_and_fails_nothing(mode):
    timer = {"jobStatusCheckFailureStartTime": b.at(-900)}
    result = planned(with_submitter(mode, None, status=ACTIVE | timer), ray={"job": NoReply()})
    status = new_status(result)
    assert (status.job_deployment_status, status.job_status_check_failure_start_time) == ("Running", None)
    assert codes(result) == ["RayNotAnswering"]


def test_silence_fails_a_job_whose_head_is_not_ready():
    objects = on_own_cluster("Running", submissionMode="HTTPMode", status=ACTIVE, head={"ready": False})
    api = Api(objects, {"GET /j-id": None})
    passes(api, 0, 300)
    assert verdict_in(api) == TIMED_OUT


def test_a_failed_submitter_fails_a_job_that_ray_never_reported_even_unasked():
    assert new_status(planned(with_submitter("K8sJobMode", 1))).reason == "SubmissionFailed"


def test_a_job_whose_sidecar_left_it_running_moves_on_from_initializing():
    head = {"submitter": b.exited(0, -900), "ready": False}
    objects = on_own_cluster("Initializing", submissionMode="SidecarMode", head=head)
    assert (
        new_status(planned(objects, ray={"job": JobInfo(status="RUNNING")})).job_deployment_status
        == "Running"
    )


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [(UNKNOWN_JOB, ("Failed", "PreRunningDeadlineExceeded")), (says("PENDING"), ("Running", None))],
)
def test_the_deadline_before_running_lasts_until_ray_has_the_job(reply, verdict):
    objects = with_submitter("K8sJobMode", None, preRunningDeadlineSeconds=100)
    assert new_status(planned(objects)) is None  # Ray was not asked
    api = Api(objects, {"GET /j-id": reply})
    api.run()
    assert verdict_in(api) == verdict


def test_under_an_invalid_spec_a_job_is_followed_to_its_end_and_nothing_else_happens():
    spec = {"activeDeadlineSeconds": 1, "suspend": True, "shutdownAfterJobFinishes": True, "backoffLimit": -1}
    api = Api(on_own_cluster("Running", submissionMode="HTTPMode", **spec), {"GET /j-id": UNKNOWN_JOB})
    assert f"POST {JOBS}" not in passes(api, 0)
    api.replies["GET /j-id"] = says("RUNNING")
    assert api.run(3).plan.requeue_after.total_seconds() == 3
    assert verdict_in(api) == ("Running", None)
    api.replies["GET /j-id"] = says("SUCCEEDED")
    api.run(6)
    assert verdict_in(api) == ("Complete", None)
    assert not deleted(api.run(900).plan)


def test_a_refused_submission_fails_at_once_in_rays_words():
    words = 'Traceback (most recent call last):\n  File "a.py"\n    submit()\nValueError: bad hunter2\n'
    objects = on_own_cluster("Running", submissionMode="HTTPMode", runtimeEnvYAML="env_vars: {KEY: hunter2}")
    api = Api(objects, {"GET /j-id": UNKNOWN_JOB, "POST /api/jobs/": (400, words)})
    assert passes(api, 0, 1, 2).count(f"POST {JOBS}") == 1
    assert verdict_in(api) == ("Failed", "SubmissionFailed")
    assert status_in(api)["message"] == "Ray answered with status 400: ValueError: bad <hidden>"


@pytest.mark.parametrize("ray_says", ["RUNNING", "FAILED", "SUCCEEDED"])
def test_rays_message_loses_its_secrets_before_it_is_cut(ray_says):
    """The job's own, and those of the cluster that it selects."""
    head = {"template": b.template(env=[{"name": "KEY", "value": "of-the-cluster"}])}
    objects = on_selected_cluster(
        "Running",
        submissionMode="HTTPMode",
        runtimeEnvYAML="env_vars: {KEY: of-the-job-itself}",
        cluster={"headGroupSpec": head},
    )
    message = "of-the-cluster " + "." * 31_975 + "of-the-job-itself" + "." * 9000
    api = Api(objects, {"GET /j-id": says(ray_says, message=message)})
    api.run()
    assert status_in(api)["message"] == "<hidden> " + "." * 31_975 + "<hidden>" + "." * 8
    assert "of-the" not in json.dumps([request.body for request in api.requests])


def test_a_clock_that_is_a_minute_ahead_gives_a_silent_sidecar_its_whole_grace():
    head = {"submitter": b.exited(0, -60), "ready": False}
    api = Api(on_own_cluster("Initializing", submissionMode="SidecarMode", head=head), {"GET /j-id": None})
    passes(api, 0, 29)
    assert verdict_in(api) == ("Initializing", None)
    passes(api, 30)
    assert verdict_in(api) == ("Failed", "JobDeploymentStatusTransitionGracePeriodExceeded")


def test_a_lingering_submitter_has_five_minutes_by_our_own_clock():
    done = {"jobStatus": "SUCCEEDED", "rayJobInfo": {"endTime": b.at(-60)}}
    api = Api(with_submitter("K8sJobMode", None, status=done), {"GET /j-id": says("SUCCEEDED")})
    passes(api, 0, 299)
    assert verdict_in(api) == ("Running", None)
    passes(api, 300)
    assert verdict_in(api) == ("Complete", "JobDeploymentStatusTransitionGracePeriodExceeded")


@pytest.mark.parametrize(
    ("job_id", "asked"), [("a b/c?d#e", [f"{JOBS}a%20b%2Fc%3Fd%23e"]), ("..", []), ("../../version", [])]
)
def test_a_stored_id_never_names_another_path(job_id, asked):
    api = Api(on_own_cluster("Running", submissionMode="HTTPMode", status={"jobId": job_id}))
    api.run()
    assert [request.url for request in api.requests if request.url.startswith("http")] == asked


def test_a_state_that_we_do_not_know_is_read_and_reported():
    assert codes(planned([b.ray_job("Hibernating")])) == ["FinalState"]
