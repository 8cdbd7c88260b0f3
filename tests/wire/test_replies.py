"""What each class of reply means, and which Events follow from it."""

import re

import attrs
import pytest

from kuberay_core import CallRay, RecordEvent, Ref
from kuberay_core.model import NoReply, NotFound, ProxyHealthy, Question
from kuberay_core.wire import read_answer
from tests import builders as b

from .exchange import (
    CREATE,
    CREATE_POD,
    DELETE,
    DELETE_POD,
    JSON,
    PATCH,
    STATUS,
    WHY,
    carry_out,
    is_event,
    whole,
)

PROXY_PAGE = "<html><h1>404 Not Found</h1></html>"
JOB = Ref("RayJob", "ml", "j")


def failure(code, reason, message="no"):
    return code, {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}


@pytest.mark.parametrize(
    ("reply", "create", "update", "delete"),
    [
        ((200, {}), "done", "done", "done"),
        ((201, "not JSON"), "done", "done", "done"),
        ((202, None), "done", "done", "done"),
        (None, "unknown", "unknown", "unknown"),
        ((299, ""), "done", "done", "done"),
        ((300, ""), "refused", "refused", "refused"),
        ((499, ""), "refused", "refused", "refused"),
        ((302, ""), "refused", "refused", "refused"),
        (failure(401, "Unauthorized"), "refused", "refused", "refused"),
        (failure(403, "Forbidden"), "refused", "refused", "refused"),
        (failure(404, "NotFound"), "refused", "gone", "gone"),  # for a create, the namespace is missing
        ((404, PROXY_PAGE), "refused", "refused", "refused"),
        ((404, {"message": "no route"}), "refused", "refused", "refused"),
        (failure(409, "AlreadyExists"), "exists", "refused", "refused"),
        (failure(409, "Conflict"), "refused", "conflict", "gone"),  # for a create, the quota's own conflict
        (failure(409, None, 'admission webhook "w" denied the request'), "refused", "refused", "refused"),
        (failure(422, "Invalid"), "refused", "refused", "refused"),
        (failure(429, "TooManyRequests"), "refused", "refused", "refused"),
        (failure(500, "InternalError"), "unknown", "unknown", "unknown"),
        ((504, ["odd"]), "unknown", "unknown", "unknown"),
    ],
)
def test_what_became_of_a_write(reply, create, update, delete):
    actions = CREATE_POD, CREATE, PATCH, STATUS, DELETE_POD, DELETE
    states = [carry_out(action, reply=reply)[0].results[0].state for action in actions]
    assert states == [create, create, update, update, delete, delete]


def test_a_failure_skips_what_needs_it_and_nothing_else():
    first, second = attrs.evolve(CREATE, step="a"), attrs.evolve(PATCH, step="b", needs=("a",))
    actions = first, second, attrs.evolve(DELETE, needs=("b",)), DELETE_POD
    outcome, _ = carry_out(*actions, reply=lambda r: (403 if r.method == "POST" else 200, {}))
    assert [result.state for result in outcome.results] == ["refused", "skipped", "skipped", "done"]


@pytest.mark.parametrize(
    ("topic", "reply", "answer"),
    [
        ("job", None, NoReply),
        ("job", (404, "Job j-id does not exist"), NotFound),
        ("job", (404, PROXY_PAGE), NoReply),
        ("job", failure(404, "NotFound", 'service "x" does not exist'), NoReply),
        ("job", (401, "Unauthorized"), NoReply),
        ("job", (500, {"status": "FAILED"}), NoReply),
        ("job", (200, "<html>"), NoReply),
        ("serve", (404, "Job j-id does not exist"), NoReply),
        ("proxy", (200, "success"), ProxyHealthy),
        ("proxy", (503, "Route table is not populated yet."), NoReply),
    ],
)
def test_what_ray_answered(topic, reply, answer):
    assert type(read_answer(Question(root=JOB, topic=topic, url="http://head"), reply)) is answer


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        ((200, {"submission_id": "j-id"}), "done"),
        ((200, "<html>"), "unknown"),
        (None, "unknown"),
        ((400, "bad"), "refused"),
        ((404, PROXY_PAGE), "refused"),
    ],
)
def test_what_became_of_a_submission(reply, state):
    call = CallRay(root=JOB, reason="it is new", operation="submit-job", url="http://head/api/jobs/")
    assert carry_out(call, reply=reply, objects=[b.ray_job()])[0].results[0].state == state


def events(*actions, **options):
    bodies = [request.body for request in carry_out(*actions, **options)[1] if is_event(request)]
    return [(body["type"], body["reason"], body["note"]) for body in bodies]


def test_an_event_names_its_root_by_api_version_and_uid():
    event = RecordEvent(**WHY, code="CreatedThing", warning=False)
    _, (first, second) = carry_out(event, event, after=0.25)
    name = first.body["metadata"]["name"]
    assert re.fullmatch(r"c\.[a-z0-9]+", name)
    assert name != second.body["metadata"]["name"]
    body = {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": "ml"},
        "regarding": {
            "apiVersion": "ray.io/v1",
            "kind": "RayCluster",
            "namespace": "ml",
            "name": "c",
            "uid": "uid-raycluster-c",
        },
        "eventTime": "2030-01-01T12:00:00.250000Z",
        "type": "Normal",
        "action": "Create",
        "reason": "CreatedThing",
        "note": "it is wanted",
        "reportingController": "raycluster-controller",
        "reportingInstance": "kuberay-core-raycluster-controller",
    }
    assert whole(first) == ("POST", "/apis/events.k8s.io/v1/namespaces/ml/events", JSON, body)


def test_a_note_fits_the_servers_limit_in_whole_characters():
    event = RecordEvent(**WHY | {"reason": "x" + "é" * 600}, code="Long", warning=True)
    assert events(event) == [("Warning", "Long", "x" + "é" * 511)]


@pytest.mark.parametrize("code", [400, 403, 422, 429, 500, 503])
@pytest.mark.parametrize(
    ("action", "reason", "name"),
    [
        (CREATE_POD, "FailedToCreatePod", "p"),
        (attrs.evolve(CREATE_POD, noun="HeadPod"), "FailedToCreateHeadPod", "p"),
        (DELETE_POD, "FailedToDeletePod", "p"),
        (CREATE, "FailedToCreateService", "x"),
        (PATCH, "FailedToUpdateService", "x"),
        (DELETE, "FailedToDeleteService", "x"),
        (STATUS, "FailedToUpdateRayClusterStatus", "c"),
    ],
)
def test_every_refused_write_gets_a_warning_that_quotes_the_server(action, reason, name, code):
    assert events(action, reply=failure(code, "Any", "not today")) == [
        ("Warning", reason, f"{name}: {code} not today")
    ]


@pytest.mark.parametrize("reply", [None, failure(409, "Conflict"), failure(404, "NotFound")])
def test_silence_and_a_lost_race_get_no_event(reply):
    assert events(PATCH, STATUS, attrs.evolve(DELETE_POD, noun="Pod"), reply=reply) == []


def test_like_successes_share_an_event():
    pods = [attrs.evolve(CREATE_POD, name=name, noun="WorkerPod") for name in "pq"]
    ((level, reason, note),) = events(*pods, PATCH)
    assert (level, reason) == ("Normal", "CreatedWorkerPod")
    assert re.fullmatch("p(,| and) q: it is wanted", note)


@pytest.mark.parametrize("applications", [{}, {"a": {"deployed_app_config": {"name": "a"}}, "b": {}}])
def test_no_serve_config_is_read_back_unless_every_application_has_one(applications):
    question = Question(root=JOB, topic="serve", url="")
    assert read_answer(question, (200, {"applications": applications})).config is None
