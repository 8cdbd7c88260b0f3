"""Replies recorded from a real Ray, and replies that no Ray would give."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from kuberay_core import CallRay, Ref
from kuberay_core.model import JobInfo, NoReply, NotFound, ProxyHealthy, Question, ServeInfo
from kuberay_core.wire import Reply, read_answer
from tests import builders as b
from tests.builders import Json
from tests.support import Api, deleted

ROOT = Ref("RayJob", "ml", "j")
JOB = Question(root=ROOT, topic="job", url="")
SERVE = Question(root=ROOT, topic="serve", url="")
PROXY = Question(root=ROOT, topic="proxy", url="")


def recorded(shared: Path, pattern: str) -> dict[str, tuple[int, Json]]:
    found = {
        path.stem: json.loads(path.read_bytes()) for path in (shared / "ray-replies").glob(f"{pattern}.json")
    }
    assert found
    return {name: (reply["status"], reply["body"]) for name, reply in found.items()}


def test_recorded_jobs(shared: Path) -> None:
    """Each file is named for the state that the job was in."""
    for name, reply in recorded(shared, "job-get-*").items():
        answer, state = read_answer(JOB, reply), name.split("-")[2].upper()
        if state == "UNKNOWN":
            assert answer == NotFound()
            continue
        assert isinstance(answer, JobInfo)
        assert (answer.status, answer.message) == (state, reply[1]["message"])
        assert answer.start_time == datetime.fromtimestamp(reply[1]["start_time"] // 1000, UTC)
        assert (answer.end_time is None) == (state in ("PENDING", "RUNNING"))


def test_recorded_serve_applications(shared: Path) -> None:
    """Every application and deployment is kept, with its status and message."""
    for name, reply in recorded(shared, "serve-get-*").items():
        answer, sent = read_answer(SERVE, reply), reply[1]["applications"]
        assert isinstance(answer, ServeInfo)
        assert answer.applications.keys() == sent.keys()
        for key, app in answer.applications.items():
            assert (app.status, app.message) == (sent[key]["status"], sent[key]["message"])
            deployments = {part: found.status for part, found in app.serve_deployment_statuses.items()}
            assert deployments == {part: found["status"] for part, found in sent[key]["deployments"].items()}
        serving = {app.status for app in answer.applications.values()} == {"RUNNING"}
        assert serving == name.endswith(("running", "target-capacity"))


def test_recorded_proxy_health_and_refusals(shared: Path) -> None:
    """A refused token is no word on the job."""
    for name, reply in recorded(shared, "proxy-*").items():
        assert isinstance(read_answer(PROXY, reply), NoReply if name.endswith("not-ready") else ProxyHealthy)
    for reply in recorded(shared, "auth-*").values():
        assert read_answer(JOB, reply) == read_answer(SERVE, reply) == NoReply(f"status {reply[0]}")


def test_recorded_replies_to_writes(shared: Path) -> None:
    """What follows from a write is stored only if Ray accepted it. A failed stop still lets the RayJob go."""
    job, service = b.ray_job("Running", submissionMode="HTTPMode"), b.ray_service("s-a")
    for name, reply in recorded(shared, "job-submit-*").items():
        api = Api(
            [job, *b.with_head(b.job_cluster(job))],
            {"GET /j-id": (404, "Job j-id does not exist"), "POST /api/jobs/": reply},
        )
        api.run()
        assert ("jobStatus" in api.objects[0]["status"]) == name.endswith("ok")
    for name, reply in recorded(shared, "serve-put-*").items():
        cluster = b.service_cluster(service, "s-a", **{"kuberay-core/serve-config": "earlier"})
        api = Api([service, *b.with_head(cluster)], {"PUT /applications/": reply})
        api.run()
        stored = api.objects[1]["metadata"]["annotations"]["kuberay-core/serve-config"]
        accepted = "earlier" if name.endswith("invalid") else b.SERVE_CONFIG
        assert stored == "sha256:" + hashlib.sha256(accepted.encode()).hexdigest()
    for reply in recorded(shared, "job-stop-*").values():
        api = Api([b.ray_job("Running", meta={"deletionTimestamp": b.at(0)})], {"POST /stop": reply})
        assert isinstance(api.run().results[0].action, CallRay)
        assert api.objects[0]["metadata"]["finalizers"] == []


def test_no_recorded_reply_to_another_call_passes_for_a_job(shared: Path) -> None:
    """That covers the calls which the library never makes, such as deleting a job."""
    for name, reply in recorded(shared, "*").items():
        assert isinstance(read_answer(JOB, reply), JobInfo) == (
            name.startswith("job-get") and reply[0] == 200
        )


@pytest.mark.parametrize(
    "reply",
    [
        None,
        (200, "<html>Sign in</html>"),
        (200, [1]),
        (200, {"status": "Failure", "applications": []}),
        (404, "<html>Not Found</html>"),
        (404, {"kind": "Status", "reason": "NotFound", "message": "service does not exist"}),
        (503, {"status": "FAILED", "applications": {}}),
    ],
)
def test_a_page_or_a_reply_of_the_wrong_shape_is_no_reply(reply: Reply) -> None:
    """It is an observation: nothing is raised, submitted again or deleted."""
    assert isinstance(read_answer(JOB, reply), NoReply)
    assert isinstance(read_answer(SERVE, reply), NoReply)
    job = b.ray_job("Running", submissionMode="HTTPMode", shutdownAfterJobFinishes=True)
    api = Api([job, *b.with_head(b.job_cluster(job))], {"GET /j-id": reply})
    assert not deleted(api.run().plan)
    assert not api.sent("POST", "/api/jobs/")
    assert api.objects[0]["status"]["jobDeploymentStatus"] == "Running"
