"""A job's submitter Job, and what is waited for when it or the cluster is missing."""

import pytest

from kuberay_core import Create
from kuberay_core.model import JobInfo, NotFound
from tests import builders as b
from tests.ray.features.support import created, env_of
from tests.support import codes, merged, new_status, of_type, planned

from .cases import on_own_cluster, on_selected_cluster

GOING = {"metadata": {"deletionTimestamp": b.at(0)}}


@pytest.mark.parametrize(("spec", "retries"), [({}, 2), ({"submitterConfig": {"backoffLimit": 0}}, 0)])
def test_the_default_submitter(spec, retries):
    job = created(planned(on_own_cluster("Initializing", **spec)), "Job")
    pod = job["spec"]["template"]["spec"]
    assert (job["metadata"]["name"], job["spec"]["backoffLimit"], pod["restartPolicy"]) == (
        "j",
        retries,
        "Never",
    )
    (container,) = pod["containers"]
    assert (container["image"], container["command"]) == ("ray:2.55", ["/bin/bash", "-ce", "--"])
    assert env_of(container) == {
        "PYTHONUNBUFFERED": "1",
        "RAY_DASHBOARD_ADDRESS": "j-c-head-svc.ml.svc.cluster.local:8265",
        "RAY_JOB_SUBMISSION_ID": "j-id",
    }


@pytest.mark.parametrize(
    ("answer", "again"), [(NotFound(), True), (JobInfo(status="RUNNING"), False), (None, False)]
)
def test_a_deleted_submitter_is_made_again_only_if_ray_never_had_the_job(answer, again):
    assert bool(created(planned(on_own_cluster("Running"), ray={"job": answer}), "Job")) == again


def test_a_job_does_not_start_on_a_submitter_that_is_going():
    objects = on_own_cluster("Initializing")
    result = planned([*objects, merged(b.submitter_job(objects[0]), GOING)])
    assert (new_status(result), [(w.target.kind, w.awaiting) for w in result.waits]) == (
        None,
        [("Job", "delete")],
    )


def test_a_selected_cluster_that_is_absent_is_reported_and_never_created():
    job = b.ray_job("Initializing", clusterSelector={"ray.io/cluster": "j-c"})
    result = planned([job])
    assert (codes(result), of_type(result, Create)) == (["RayClusterNotFound"], [])


def test_an_attempt_ends_once_its_own_cluster_has_gone_and_never_waits_for_a_selected_one():
    job = b.ray_job("Retrying", backoffLimit=1)
    result = planned([job, merged(b.job_cluster(job), GOING)])
    assert (new_status(result), [wait.target.name for wait in result.waits]) == (None, ["j-c"])
    assert new_status(planned(on_selected_cluster("Suspending"))).job_deployment_status == "Suspended"


def test_a_sidecars_deleted_cluster_is_not_made_again_while_its_head_could_still_start():
    job, _, _, head = on_own_cluster("Initializing", submissionMode="SidecarMode", head={"phase": "Pending"})
    result = planned([job, head])
    assert (created(result, "RayCluster"), [wait.target.name for wait in result.waits]) == (
        None,
        ["j-c-head"],
    )
    assert created(planned([job, merged(head, GOING)]), "RayCluster")


@pytest.mark.parametrize(("sidecar", "state"), [({"running": {}}, "Running"), (b.exited(0), "Complete")])
def test_a_job_that_ray_has_ended_waits_for_its_sidecar(sidecar, state):
    objects = on_own_cluster("Running", submissionMode="SidecarMode", head={"submitter": sidecar})
    assert (
        new_status(planned(objects, ray={"job": JobInfo(status="SUCCEEDED")})).job_deployment_status == state
    )


def test_an_attempt_names_the_pods_that_it_waits_for():
    job = b.ray_job("Retrying", backoffLimit=1)
    waits = planned([job, b.worker(b.job_cluster(job), 0)]).waits
    assert [(wait.target.name, wait.awaiting) for wait in waits] == [("j-c-g-0", "termination")]


def test_the_submitter_asks_for_no_cpu_or_gpu_that_the_job_does_not():
    job = created(planned(on_own_cluster("Initializing")), "Job")
    assert "--entrypoint" not in job["spec"]["template"]["spec"]["containers"][0]["args"][0]


def test_a_job_that_is_suspended_as_its_cluster_becomes_ready_submits_nothing():
    result = planned(on_own_cluster("Initializing", suspend=True, shutdownAfterJobFinishes=True))
    assert (new_status(result).job_deployment_status, of_type(result, Create)) == ("Suspending", [])
