"""No secret shows in anything that is likely to be logged or stored."""

import base64
import json
import pickle
import traceback
from typing import Any

import pytest

from kuberay_core import (
    KUBERAY,
    Feature,
    InputError,
    Settings,
    load,
    memory_from_json,
    memory_to_json,
    plan,
    pod_sets,
    questions,
)
from kuberay_core.kinds import RAY_CLUSTER, SECRET
from kuberay_core.wire import Reply, Request, reconcile
from tests import builders as b
from tests.support import snapshot

MARKER = "hunter2-marker"  # short, since a long value is never quoted anyway
SPELLINGS = MARKER, base64.b64encode(MARKER.encode()).decode()
ENV = [{"name": "PASSWORD", "value": MARKER}]
SETTINGS = Settings(
    default_container_envs=ENV,
    head_sidecars=[{"name": "x", "env": ENV}],
    default_pod_annotations={"a": MARKER},
)


def leaks(*values: object) -> list[str]:
    """The text around each marker that shows."""
    texts = [text for value in values for text in (repr(value), str(value))]
    return [text[: text.index(secret)][-120:] for text in texts for secret in SPELLINGS if secret in text]


def ray_replies(request: Request, writes: Reply) -> Reply:
    """Ray quotes what it was sent in its errors, and a job's logs in its messages."""
    if request.method != "GET":
        return writes if writes is None or writes[0] == 200 else (400, f"cannot take {request.body}")
    if "/api/jobs/" in request.url:
        return 404, "Job does not exist"
    return 200, {"applications": {"app": {"status": "DEPLOY_FAILED", "message": MARKER}}}


@pytest.mark.parametrize("writes", [(200, {}), (403, {"reason": "Forbidden"}), None])
def test_the_marker_reaches_only_the_requests_handed_to_send(writes: Reply) -> None:
    """Whether writes succeed, are refused or get no reply."""
    requests: list[Request] = []

    def send(request: Request) -> Reply:
        requests.append(request)
        return ray_replies(request, writes) if request.to_ray else writes

    loaded = snapshot(b.objects_with_secrets(MARKER), settings=SETTINGS)
    outcome = reconcile(loaded, send=send, new_token=lambda: MARKER)
    again = reconcile(loaded, send=send, memory=outcome.memory, new_token=lambda: MARKER)
    events = [request.body for request in requests if request.url.endswith("/events")]
    assert events
    assert leaks(loaded, questions(loaded), pod_sets(loaded), requests, events) == []
    assert leaks(outcome, again, *outcome.plan.reports, memory_to_json(again.memory)) == []

    whole = {
        request.url.rstrip("/").rpartition("/")[2]
        for request in requests
        if MARKER in json.dumps(request.body)
    }
    assert {"pods", "jobs", "rayclusters"} <= whole
    assert any(MARKER in request.headers.get("x-ray-authorization", "") for request in requests)


@pytest.mark.parametrize("secret", [MARKER, "pin", 'two\n"lines" é'])
def test_a_refusal_that_quotes_the_request_is_kept_without_its_secrets(secret: str) -> None:
    """Admission webhooks do this."""
    settings = Settings(default_container_envs=[{"name": "PASSWORD", "value": secret}])

    def send(request: Request) -> Reply:
        if not request.url.endswith("/pods"):
            return 200, {}
        (entry,) = [e for e in request.body["spec"]["containers"][0]["env"] if e["name"] == "PASSWORD"]
        return 422, {"message": f"rule 1 denies {json.dumps(entry)}"}

    outcome = reconcile(snapshot([b.ray_cluster()], settings=settings), send=send)
    messages = {result.message for result in outcome.results if result.state == "refused"}
    assert messages == {'422 rule 1 denies {"name": "PASSWORD", "value": "<hidden>"}'}


def test_only_the_objects_named_bad_are_complained_of() -> None:
    """So the others are planned in full, and each bad one's complaint is made about the marked place."""
    objects = b.objects_with_secrets(MARKER)
    outcome = reconcile(snapshot(objects), send=lambda request: ray_replies(request, (200, {})))
    bad = {
        obj["metadata"]["name"]
        for obj in objects
        if obj["kind"].startswith("Ray") and not obj["metadata"].get("ownerReferences")
    }
    assert {report.root.name for report in outcome.plan.reports} == {
        name for name in bad if name.startswith("bad-")
    }


@pytest.mark.parametrize(
    "objects",
    [
        MARKER,
        [MARKER],
        [[MARKER]],
        [{"data": MARKER}],
        [{"kind": "List", "items": MARKER}],
        [{"kind": [MARKER]}],
    ],
)
def test_errors_do_not_quote_their_input(objects: Any) -> None:
    """Nor does any exception that they are chained to."""
    with pytest.raises(InputError) as loading:
        load(objects, now=b.NOW)
    with pytest.raises(InputError) as restoring:
        memory_from_json({"version": 1, "roots": {"uid": objects}} if isinstance(objects, list) else objects)
    assert leaks(*(traceback.format_exception(caught.value) for caught in (loading, restoring))) == []


def test_the_search_can_find_a_leak() -> None:
    """Both spellings are looked for."""
    secret, _, cluster, *_ = b.objects_with_secrets(MARKER)
    assert leaks(secret["data"])
    assert leaks(cluster)


def test_a_secrets_data_is_kept_only_for_an_operator_that_declares_the_whole_kind():
    data = {"tls.key": SPELLINGS[1], "auth_token": "eA=="}
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"data": data})}
    objects = [b.resource("Secret", "s", meta={"annotations": applied}, data=data)]
    kept = load(objects, now=b.NOW).objects.get(SECRET, b.NAMESPACE, "s")
    assert kept.auth_token == "x"
    assert SPELLINGS[1].encode() not in pickle.dumps(kept)

    reader = KUBERAY.extended(Feature(name="reader", of=RAY_CLUSTER, reads=[SECRET]))
    assert load(objects, now=b.NOW, operator=reader).objects.get(SECRET, b.NAMESPACE, "s").data.thaw() == data
    with pytest.raises(InputError, match="loaded without Secret"):
        plan(load(objects, now=b.NOW), operator=reader)
    assert plan(load(objects, now=b.NOW, operator=reader), operator=KUBERAY).actions == ()
