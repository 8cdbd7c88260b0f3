"""The RayJob planner."""

from datetime import timedelta
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuberay_core import CallRay, Create, CreatePod, MarkFailed, Patch, plan
from kuberay_core.model import Answer, JobInfo, NoReply, NotFound
from tests import builders as b
from tests.builders import Json
from tests.support import Api, codes, deleted, new_status, of_type, planned, snapshot

ANSWERS = [None, NoReply(), NotFound()] + [
    JobInfo(status=status) for status in ("PENDING", "RUNNING", "STOPPED", "SUCCEEDED", "FAILED")
]
UNKNOWN_JOB = 404, "Job j-id does not exist"


def sidecar(state: Json, *, ready: bool = False, head: Json | None = None, **spec: Any) -> list[Json]:
    job = b.ray_job("Initializing", submissionMode="SidecarMode", **spec)
    return [job, *b.with_head(b.job_cluster(job, ready=ready), submitter=state, ready=False, **(head or {}))]


def running(**spec: Any) -> list[Json]:
    job = b.ray_job("Running", **spec)
    return [job, *b.with_head(b.job_cluster(job))]


@given(
    code=st.integers(1, 255),
    answer=st.sampled_from(ANSWERS),
    ready=st.booleans(),
    has_service=st.booleans(),
    head=st.fixed_dictionaries(
        {"phase": st.sampled_from(["Running", "Failed"]), "deleted": st.none() | st.just(-900)}
    ),
    mark=st.sampled_from(["", "uid-pod-j-c-head", "uid-of-an-earlier-head"]),
    spec=st.fixed_dictionaries(
        {"shutdownAfterJobFinishes": st.just(True)},
        optional={
            "backoffLimit": st.integers(0, 2),
            "preRunningDeadlineSeconds": st.integers(1, 900),
            "activeDeadlineSeconds": st.integers(1, 900),
            "suspend": st.booleans(),
        },
    ),
)
def test_a_failed_sidecar_never_leaves_a_job_initializing(
    code: int, answer: Answer | None, ready: bool, has_service: bool, head: Json, mark: str, spec: Json
) -> None:
    """Whatever Ray says or does not say, and whatever has become of the cluster."""
    job, cluster, service, pod = sidecar(b.exited(code), ready=ready, head=head, **spec)
    cluster["metadata"]["annotations"] |= {"kuberay-core/submitter-pod-uid": mark} if mark else {}
    status = new_status(planned([job, cluster, pod, *[service] * has_service], ray={"job": answer}))
    assert status.job_deployment_status in ("Failed", "Retrying", "Complete", "Suspending")
    if status.job_deployment_status == "Complete":
        assert isinstance(answer, JobInfo)
        assert answer.status in ("SUCCEEDED", "STOPPED")


def test_a_failed_sidecar_gives_the_real_cause_before_any_deadline() -> None:
    """The cluster never became ready, and Ray was not even asked."""
    (failure,) = of_type(planned(sidecar(b.exited(137), preRunningDeadlineSeconds=900)), MarkFailed)
    assert (failure.cause, failure.status.job_deployment_status) == ("SubmissionFailed", "Failed")
    assert "container ray-job-submitter in pod j-c-head exited with code 137" in failure.status.message


@pytest.mark.parametrize(
    ("ray_says", "state", "cause"), [("SUCCEEDED", "Complete", ""), ("FAILED", "Retrying", "AppFailed")]
)
def test_rays_word_outranks_the_submitters(ray_says: str, state: str, cause: str) -> None:
    """A retry after a success would repeat finished work."""
    status = new_status(planned(sidecar(b.exited(1), backoffLimit=1), ray={"job": JobInfo(status=ray_says)}))
    assert (status.job_deployment_status, status.reason) == (state, cause)


def test_no_second_head_follows_one_that_started_the_submitter() -> None:
    """The cluster planner alone keeps the entrypoint from running twice, by memory and then by annotation."""
    _, cluster, service, head = sidecar({"running": {}}, head={"phase": "Failed"})
    api = Api([cluster, service, head])
    first = api.run()
    assert not deleted(first.plan)
    assert of_type(planned([cluster, service]), CreatePod)
    assert not of_type(planned([cluster, service], memory=first.memory), CreatePod)
    assert not of_type(planned([api.objects[0], service]), CreatePod)


def test_names_are_stored_a_pass_before_they_are_used() -> None:
    """A pass that is repeated then creates nothing twice."""
    api = Api([b.ray_job()])
    assert not of_type(api.run().plan, Create)
    assert [a.target.name for a in of_type(api.run(1).plan, Create)] == [
        api.objects[0]["status"]["rayClusterName"]
    ]


def test_nothing_is_decided_on_a_status_that_we_have_replaced() -> None:
    """However long the cache takes to show the write."""
    objects = running(submissionMode="HTTPMode")
    memory = Api(objects, {"GET /j-id": UNKNOWN_JOB}).run().memory
    assert of_type(planned(objects, 900, ray={"job": NotFound()}), CallRay)
    assert planned(objects, 900, ray={"job": NotFound()}, memory=memory).actions == ()


def test_a_job_that_ray_has_forgotten_is_not_submitted_again() -> None:
    """PENDING is stored in the pass that submits, so even a head that restarts at once is noticed."""
    api = Api(running(submissionMode="HTTPMode"), {"GET /j-id": UNKNOWN_JOB})
    api.run()
    assert len(api.sent("POST", "/api/jobs/")) == 1
    assert api.objects[0]["status"]["jobStatus"] == "PENDING"
    assert [failure.cause for failure in of_type(api.run(3).plan, MarkFailed)] == ["AppFailed"]
    assert not api.sent("POST", "/api/jobs/")


def test_only_a_call_that_fails_now_can_time_a_job_out() -> None:
    """Not having asked fires no timeout, and a good answer clears the timer."""
    objects = running(submissionMode="HTTPMode", status={"jobStatusCheckFailureStartTime": b.at(-300)})
    assert new_status(planned(objects)) is None
    assert new_status(planned(objects, ray={"job": NoReply()})).reason == "JobStatusCheckTimeoutExceeded"
    answered = new_status(planned(objects, ray={"job": JobInfo(status="RUNNING")}))
    assert (answered.job_deployment_status, answered.job_status_check_failure_start_time) == ("Running", None)


@pytest.mark.parametrize(
    ("field", "state", "cause"),
    [
        ("activeDeadlineSeconds", "Failed", "DeadlineExceeded"),
        ("preRunningDeadlineSeconds", "Retrying", "PreRunningDeadlineExceeded"),
    ],
)
def test_a_deadline_fires_on_the_second_and_the_plan_wakes_for_it(field: str, state: str, cause: str) -> None:
    """Only the deadline before running allows a retry."""
    spec: Json = {"backoffLimit": 2**31 - 1, field: 101}
    objects = [b.ray_job("Initializing", **spec)]
    assert planned(objects).requeue_after == timedelta(seconds=1)
    status = new_status(planned(objects, 1))
    assert (status.job_deployment_status, status.reason) == (state, cause)


def test_the_cluster_goes_once_the_ttl_has_passed() -> None:
    """Until then the plan sleeps for just that long."""
    job = b.ray_job("Complete", shutdownAfterJobFinishes=True, ttlSecondsAfterFinished=60)
    objects = [job, b.job_cluster(job)]
    assert planned(objects).requeue_after == timedelta(seconds=50)
    assert [deleted(planned(objects, later)) for later in (49, 50)] == [set(), {"j-c"}]


def test_the_strongest_deletion_rule_that_is_due_runs() -> None:
    """Rules for the other outcome play no part."""
    stages = [("DeleteWorkers", "FAILED", 10), ("DeleteCluster", "FAILED", 20), ("DeleteSelf", "FAILED", 30)]
    rules = [
        {"policy": policy, "condition": {"jobStatus": outcome, "ttlSeconds": ttl}}
        for policy, outcome, ttl in [*stages, ("DeleteSelf", "SUCCEEDED", 0)]
    ]
    job = b.ray_job("Failed", deletionStrategy={"deletionRules": rules})
    objects = [job, b.job_cluster(job)]
    (patch,) = of_type(planned(objects), Patch)
    assert [group["suspend"] for group in patch.patch.thaw()["spec"]["workerGroupSpecs"]] == [True]
    assert [deleted(planned(objects, later)) for later in (0, 10, 20)] == [set(), {"j-c"}, {"j"}]


def test_an_invalid_edit_does_not_replace_the_state() -> None:
    """The spec can be mended, and the job then carries on."""
    result = planned(running(suspend=True))
    assert codes(result) == ["InvalidRayJobSpec"]
    assert new_status(result) is None


@pytest.mark.parametrize(("state", "mode"), [("Initializing", "K8sJobMode"), ("Running", "HTTPMode")])
def test_a_live_cluster_that_has_lost_its_containers_breaks_no_plan(state: str, mode: str) -> None:
    """The job's own spec was validated, but anyone can edit its cluster."""
    job = b.ray_job(state, submissionMode=mode)
    cluster = b.job_cluster(job)
    cluster["spec"]["headGroupSpec"] = {"template": {}}
    result = plan(snapshot([job, *b.with_head(cluster)]))
    assert [(report.root.name, report.level) for report in result.reports] == [("j-c", "invalid")]
    assert not deleted(result)


def test_equal_jobs_get_equal_submitters() -> None:
    """1 and 1.0 are the same number, so they must not be spelt differently in the script."""
    jobs = [b.ray_job("Initializing", entrypointNumCpus=amount) for amount in (1, 1.0)]
    first, second = (of_type(planned([job, *b.with_head(b.job_cluster(job))]), Create) for job in jobs)
    assert first
    assert first == second


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize(
    "spec",
    [
        {"suspend": True, "shutdownAfterJobFinishes": True},
        {"activeDeadlineSeconds": 10},
        {"submissionMode": "SidecarMode", "backoffLimit": 1},
    ],
)
def test_a_success_outranks_a_suspension_a_deadline_and_a_lost_head(spec: Json, stored: bool) -> None:
    """Whether Ray reported it earlier or in this very pass."""
    job, cluster, service, _ = running(status={"jobStatus": "SUCCEEDED" if stored else "RUNNING"}, **spec)
    answer = NoReply() if stored else JobInfo(status="SUCCEEDED")
    status = new_status(planned([job, cluster, service], ray={"job": answer}))
    assert (status.job_deployment_status, status.succeeded) == ("Complete", 1)
