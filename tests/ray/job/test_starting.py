"""What a job waits for before it starts, and what keeps it from starting."""

from datetime import timedelta

import pytest

from kuberay_core import Create, CreatePod, plan
from kuberay_core.model import JobInfo, NoReply, NotFound
from tests import builders as b
from tests.support import Api, first_root, new_status, of_type, planned

from .cases import JOBS, UNKNOWN_JOB, on_own_cluster, on_selected_cluster, passes, says, status_in, verdict_in


def state_after(objects, after=0, **options):
    status = new_status(planned(objects, after, **options))
    return status.job_deployment_status if status else objects[0]["status"]["jobDeploymentStatus"]


@pytest.mark.parametrize(
    ("head", "state"),
    [({}, "Running"), ({"ready": False}, "Initializing"), ({"deleted": -1}, "Initializing")],
)
def test_a_job_starts_only_on_a_live_head_that_is_ready(head, state):
    """The cluster's status says `ready` all along."""
    objects = on_own_cluster("Initializing", head=head, submissionMode="HTTPMode")
    status = new_status(planned(objects, 900))
    assert (status.job_deployment_status, status.job_status_check_failure_start_time) == (state, None)


@pytest.mark.parametrize(
    ("autoscaling", "ready", "state"),
    [(True, 2, "Running"), (True, 1, "Initializing"), (False, 2, "Initializing")],
)
def test_an_autoscaling_job_waits_only_for_the_workers_of_its_own_spec(autoscaling, ready, state):
    job = b.ray_job(
        "Initializing", rayClusterSpec=b.cluster_spec(b.group(), enableInTreeAutoscaling=autoscaling)
    )
    cluster = b.job_cluster(job, ready=False)
    cluster["spec"]["workerGroupSpecs"] = [b.group(replicas=5)]
    workers = [b.worker(cluster, index, ready=index < ready) for index in range(5)]
    assert state_after([job, *b.with_head(cluster), *workers]) == state


def test_a_job_that_is_created_suspended_never_names_a_cluster():
    api = Api([b.ray_job(suspend=True, shutdownAfterJobFinishes=True, meta={"finalizers": []})])
    api.run()
    assert status_in(api) == {"jobDeploymentStatus": "Suspended", "startTime": "2030-01-01T12:00:00Z"}
    assert api.objects[0]["metadata"]["finalizers"] == ["ray.io/rayjob-finalizer"]


@pytest.mark.parametrize(("state", "following"), [("Retrying", ""), ("Suspending", "Suspended")])
@pytest.mark.parametrize(
    ("pod", "gone_after"),
    [({"deleted": 0}, 151), ({"deleted": 0, "grace": 900}, 1021), ({"phase": "Failed"}, 0)],
)
def test_the_next_attempt_waits_until_old_pods_are_finished_or_stuck(state, following, pod, gone_after):
    """No memory is needed, so a restart changes nothing."""
    job = b.ray_job(state)
    objects = [job, b.worker(b.job_cluster(job), 0, **pod)]
    assert state_after(objects, gone_after) == following
    if gone_after:
        assert state_after(objects, gone_after - 1) == state
        assert planned(objects, gone_after - 1).requeue_after == timedelta(milliseconds=1)


def test_the_next_attempt_waits_for_the_garbage_collector_but_not_for_an_orphan():
    job = b.ray_job("Retrying")
    pod = b.worker(b.job_cluster(job), 0)
    assert state_after([job, pod], 900) == "Retrying"
    del pod["metadata"]["ownerReferences"]
    assert state_after([job, pod]) == ""


@pytest.mark.parametrize("mode", ["K8sJobMode", "HTTPMode"])
def test_an_id_that_ray_already_has_fails_the_job_and_stops_nothing(mode):
    objects = on_selected_cluster("Initializing", submissionMode=mode, jobId="j-id")
    api = Api(objects, {"GET /j-id": says("SUCCEEDED")})
    sent = passes(api, 0, 1, 2)
    api.objects[0]["metadata"]["deletionTimestamp"] = b.at(3)
    sent += passes(api, 3)
    assert verdict_in(api) == ("Failed", "SubmissionFailed")
    assert "jobStatus" not in status_in(api)
    assert [line for line in sent if not line.startswith("PATCH")] == [f"GET {JOBS}j-id"]


@pytest.mark.parametrize(
    ("answer", "state"), [(NotFound(), "Running"), (NoReply(), "Initializing"), (None, "Initializing")]
)
def test_an_own_id_is_used_only_once_ray_has_said_that_it_is_free(answer, state):
    assert state_after(on_selected_cluster("Initializing", jobId="j-id"), 900, ray={"job": answer}) == state


def test_an_id_that_our_own_submitter_may_have_used_is_ours():
    objects = on_selected_cluster("Initializing", jobId="j-id")
    objects.append(b.submitter_job(objects[0]))
    assert state_after(objects, ray={"job": JobInfo(status="RUNNING")}) == "Running"


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ((500, "ValueError: Please use a different submission_id."), ("Failed", "SubmissionFailed")),
        ((503, "busy"), ("Failed", "SubmissionFailed")),
        (None, ("Running", None)),
    ],
)
def test_an_id_that_is_taken_after_the_check_is_noticed(reply, verdict):
    """A submission with no reply may have arrived, so the job that then shows is ours."""
    polls = iter([UNKNOWN_JOB, UNKNOWN_JOB, says("RUNNING"), says("RUNNING")])
    objects = on_selected_cluster("Initializing", submissionMode="HTTPMode", jobId="j-id")
    api = Api(objects, {"GET /j-id": lambda _: next(polls), "POST /api/jobs/": reply})
    assert f"POST {JOBS}j-id/stop" not in passes(api, 0, 1, 2, 3)
    assert verdict_in(api) == verdict


def test_a_selected_cluster_with_no_dashboard_port_fails_the_job():
    objects = on_selected_cluster("Initializing")
    objects[2]["spec"]["ports"] = [{"name": "gcs", "port": 6379}]
    assert new_status(planned(objects)).reason == "SubmissionFailed"


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        *(
            ({"entrypointResources": text}, "entrypointResources")
            for text in ("a: 1", "[]", '{"a": "1"}', '{"a": true}', '{"a": NaN}')
        ),
        *(({"jobId": text}, "jobId") for text in (".", "..", "../../api/serve")),
        ({"submitterPodTemplate": b.template()}, "submitterPodTemplate.spec.restartPolicy"),
        ({"submitterPodTemplate": {"spec": {}}}, "submitterPodTemplate.spec.containers"),
        ({"submissionMode": "Carrier pigeon"}, "submissionMode"),
    ],
)
def test_a_spec_that_could_never_run_is_refused_before_anything_is_made(spec, path):
    result = planned([b.ray_job(**spec)])
    assert [report.path for report in result.reports] == [f"spec.{path}"]
    assert new_status(result).job_deployment_status == "ValidationFailed"


@pytest.mark.parametrize("version", ["2.46.0-py310", "3.0.0.dev0", "nightly"])
def test_metadata_runs_on_any_version_that_is_not_known_to_be_too_old(version):
    job = b.ray_job(metadata={"team": "a"}, rayClusterSpec=b.cluster_spec(rayVersion=version))
    assert state_after([job]) == "Initializing"


def test_the_default_submitter_pulls_its_image_as_the_head_does():
    head = b.template(imagePullPolicy="Never")
    head["spec"]["imagePullSecrets"] = [{"name": "registry"}]
    spec = b.cluster_spec(headGroupSpec={"template": head})
    (create,) = of_type(planned(on_own_cluster("Initializing", rayClusterSpec=spec)), Create)
    pod = create.manifest.thaw()["spec"]["template"]["spec"]
    assert (pod["imagePullSecrets"], pod["containers"][0]["imagePullPolicy"]) == (
        [{"name": "registry"}],
        "Never",
    )
    job = b.ray_job("Initializing", rayClusterSpec=spec, submissionMode="SidecarMode")
    (create,) = of_type(planned([job]), Create)
    sidecar = create.manifest.thaw()["spec"]["headGroupSpec"]["template"]["spec"]["containers"][1]
    assert sidecar["imagePullPolicy"] == "Never"


def test_a_sidecars_head_is_replaced_only_if_this_controller_saw_it_unstarted():
    job = b.ray_job("Initializing", submissionMode="SidecarMode", rayClusterSpec=b.cluster_spec())
    cluster = b.job_cluster(job, ready=False)
    cluster["spec"] = of_type(planned([job]), Create)[0].manifest.thaw()["spec"]
    watching = Api(b.with_head(cluster, phase="Pending"))
    memory = watching.run().memory
    headless = watching.objects[:2]
    assert len(of_type(planned(headless, 60, memory=memory), CreatePod)) == 1

    restarted = Api(headless)
    assert not of_type(restarted.run(60).plan, CreatePod)
    assert not of_type(restarted.run(61).plan, CreatePod)
    assert new_status(planned([job, *restarted.objects], 62)).reason == "AppFailed"


def test_a_sidecars_cluster_that_went_unwatched_is_not_made_again():
    known = {"rayClusterStatus": {"head": {"podName": "j-c-head"}}}
    result = planned([b.ray_job("Initializing", submissionMode="SidecarMode", status=known)])
    assert (new_status(result).reason, of_type(result, Create)) == ("AppFailed", [])


@pytest.mark.parametrize("state", ["", "Initializing", "Waiting", "Retrying"])
def test_a_job_that_waits_for_kubernetes_does_not_poll(state):
    objects = on_own_cluster(state, head={"ready": False}, submissionMode="InteractiveMode")
    assert planned(objects).requeue_after is None


def test_a_job_on_a_shared_cluster_never_walks_its_pods(monkeypatch):
    """Or the cost of a plan would be that of jobs times pods."""
    loaded = first_root(on_selected_cluster("Initializing"))
    monkeypatch.delattr("kuberay_core.model.Store.pods")
    assert new_status(plan(loaded)).job_deployment_status == "Running"


def test_idle_termination_is_reported_and_not_passed_on():
    spec = b.cluster_spec(
        enableInTreeAutoscaling=True, idleTerminationOptions={"timeoutSeconds": 60}, idleSuspend=True
    )
    result = planned([b.ray_job("Initializing", rayClusterSpec=spec)])
    paths = ["spec.rayClusterSpec.idleTerminationOptions", "spec.rayClusterSpec.idleSuspend"]
    assert [report.path for report in result.reports] == paths
    assert of_type(result, Create)[0].manifest.thaw()["spec"] == b.cluster_spec(enableInTreeAutoscaling=True)
