"""A sidecar submitter that the kubelet restarts."""

import os
import subprocess

import pytest

from kuberay_core import Settings
from kuberay_core.model import NotFound
from kuberay_core.sim import events
from kuberay_core.sim.ray import memory_of
from tests import builders as b
from tests.ray.job.cases import on_own_cluster
from tests.support import new_status, planned

from .gated import ON, Run, planned_on
from .support import created

BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}
RAY = """#!/bin/sh
echo "$2" >> calls
case $2 in
  status) [ -e submitted ] ;;
  submit) : > submitted ;;
  logs) [ -e followed ] || ! : > followed ;;  # the first run loses the stream
esac
"""


def verdict(state, restarts, *, policy="OnFailure", stage="Running", settings=ON):
    objects = on_own_cluster(stage, head={"submitter": state, "ready": False}, submissionMode="SidecarMode")
    objects[-1]["spec"]["containers"].append({"name": "ray-job-submitter", "restartPolicy": policy})
    last = {"lastState": b.exited(1, -900)} if restarts or "waiting" in state else {}
    objects[-1]["status"]["containerStatuses"][-1] |= {"restartCount": restarts, **last}
    status = new_status(planned(objects, ray={"job": NotFound()}, settings=settings))
    return status.reason if status and status.job_deployment_status == "Failed" else None


@pytest.mark.parametrize("settings", [ON, Settings()])
@pytest.mark.parametrize("stage", ["Initializing", "Running"])
def test_it_is_judged_by_its_own_policy_whatever_the_gate(stage, settings):
    def failed(state, restarts, **options):
        return verdict(state, restarts, stage=stage, settings=settings, **options) == "SubmissionFailed"

    assert failed(b.exited(1), 0, policy=None)
    assert [failed(b.exited(1), restarts) for restarts in range(3)] == [False, False, True]
    assert [failed(BACKING_OFF, restarts) for restarts in range(3)] == [False, False, True]
    assert [failed({"running": {}}, restarts) for restarts in range(4)] == [False, False, False, True]


def test_one_that_an_old_kubelet_never_restarts_fails_its_job():
    assert (verdict(b.exited(1, -300), 0), verdict(b.exited(1, -500), 0)) == (None, "SubmissionFailed")


def test_a_job_survives_a_failure_of_its_submitter():
    run = Run(b.ray_job(submissionMode="SidecarMode")).do(events.FailSubmitter()).wait(200)
    assert run.get("RayJob", "j")["status"]["jobDeploymentStatus"] == "Complete"
    assert run.pods("headgroup")[0]["status"]["containerStatuses"][-1]["restartCount"] == 1


def test_a_forgotten_job_that_it_submits_again_is_stopped():
    run = Run(b.ray_job(submissionMode="SidecarMode")).wait(20).do(events.ForgetJobs()).wait(30)
    assert run.get("RayJob", "j")["status"]["jobDeploymentStatus"] == "Failed"
    assert [job.status for job in memory_of(run.world, *run.pods("headgroup")).jobs.values()] == ["STOPPED"]


@pytest.mark.skipif(not os.access("/bin/bash", os.X_OK), reason="there is no /bin/bash")
def test_a_second_run_of_its_script_follows_the_job_and_waits_for_no_worker(tmp_path):
    cluster = created(planned_on([b.ray_job("Initializing", submissionMode="SidecarMode")]), "RayCluster")
    pod = cluster["spec"]["headGroupSpec"]["template"]["spec"]
    sidecar = pod["containers"][-1]
    assert (pod["restartPolicy"], sidecar["restartPolicy"]) == ("Never", "OnFailure")
    for name, text in ("ray", RAY), ("python", "#!/bin/sh\necho wait >> calls\n"):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    command, env = sidecar["command"] + sidecar["args"], {"PATH": str(tmp_path)}
    runs = [subprocess.run(command, env=env, cwd=tmp_path, timeout=60, check=False) for _ in range(2)]
    assert [run.returncode for run in runs] == [1, 0]
    assert (tmp_path / "calls").read_text().replace(
        "\n", " "
    ) == "wait status wait submit logs wait status logs "
