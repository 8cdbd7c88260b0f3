"""Replies as observations. No reply, however malformed, raises."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from .._codec.fields import Fields, get_mapping, get_text
from .._codec.strict import MAPPINGS
from .._planners.results import Result
from ..model import (
    Action,
    Answer,
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    FrozenMap,
    InputError,
    JobInfo,
    NoReply,
    NotFound,
    ProxyHealthy,
    Question,
    ServeInfo,
)
from ..model._service import ApplicationStatus, DeploymentStatus
from ._redaction import without_secrets
from ._requests import Reply

_JOB_STATES = ("PENDING", "RUNNING", "STOPPED", "SUCCEEDED", "FAILED")
_LONGEST_MESSAGE = 32_000  # characters; a status has to fit in the API server's store


def read_answer(question: Question, reply: Reply) -> Answer:
    """What a reply from Ray says. Its text is never kept for an error, since Ray quotes the request in it."""
    if reply is None:
        return NoReply()
    code, body = reply
    if question.topic == "proxy":
        return ProxyHealthy() if code == 200 else NoReply(f"status {code}")
    # Ray says "no such job" in words. A proxy's own 404 is a JSON Status or a page of HTML.
    if question.topic == "job" and code == 404 and isinstance(body, str) and "does not exist" in body:
        return NotFound()
    if not 200 <= code < 300:
        return NoReply(f"status {code}")
    try:
        fields = get_mapping({"body": body if body is not None else ""}, "body", "")
        return _job(fields) if question.topic == "job" else _serve(fields)
    except InputError:
        return NoReply("a reply of the wrong shape")


def _job(fields: Fields) -> JobInfo:
    status = get_text(fields, "status", "")
    if status not in _JOB_STATES:
        raise InputError("not a job status")
    return JobInfo(
        status=status,
        message=_message(fields),
        start_time=_time(fields, "start_time"),
        end_time=_time(fields, "end_time"),
    )


def _message(fields: Fields) -> str:
    return get_text(fields, "message", "")[:_LONGEST_MESSAGE]


def _time(fields: Fields, key: str) -> datetime | None:
    millis = fields.get(key) or 0
    if not isinstance(millis, int | float) or not 0 <= millis < 10**14:
        raise InputError("not a time")
    return datetime.fromtimestamp(millis // 1000, UTC) if millis else None


def _members(fields: Fields, key: str) -> list[tuple[str, Fields]]:
    members = get_mapping(fields, key, "")
    return [(str(name), get_mapping(members, name, "")) for name in members]


def _serve(fields: Fields) -> ServeInfo:
    applications = {}
    for name, app in _members(fields, "applications"):
        deployments = FrozenMap(
            (part, DeploymentStatus(status=get_text(found, "status", ""), message=_message(found)))
            for part, found in _members(app, "deployments")
        )
        applications[name or "default"] = ApplicationStatus(
            status=get_text(app, "status", ""), message=_message(app), serve_deployment_statuses=deployments
        )
    return ServeInfo(applications=FrozenMap(applications))


def read_result(action: Action, reply: Reply, sent: object) -> Result:
    """What a reply says became of an action, whose request had the body `sent`."""
    if reply is None:
        return Result(action=action, state="unknown", message="no reply")
    code, body = reply
    fields: Mapping[str, Any] = body if isinstance(body, MAPPINGS) else {}
    if 200 <= code < 300:
        if isinstance(action, CallRay) and action.operation == "submit-job" and not isinstance(body, Mapping):
            return Result(action=action, state="unknown", message="a reply of the wrong shape")
        metadata = fields.get("metadata")
        version = metadata.get("resourceVersion") if isinstance(metadata, MAPPINGS) else None
        return Result(
            action=action, state="done", resource_version=version if isinstance(version, str) else ""
        )
    if isinstance(action, CallRay):
        return Result(action=action, state="refused", message=f"Ray answered with status {code}")
    creating = isinstance(action, Create | CreatePod)
    said = str(fields.get("message") or fields.get("reason") or "")
    # Not every 409 is about our object: a quota update can conflict, and a webhook picks its own code.
    about_it = fields.get("reason") in (None, "AlreadyExists" if creating else "Conflict")
    if code == 409 and about_it and " denied " not in said:
        if creating:
            return Result(action=action, state="exists")
        return Result(action=action, state="gone" if isinstance(action, Delete | DeletePod) else "conflict")
    # A proxy's own 404 says nothing about the object.
    if code == 404 and not creating and fields.get("reason") == "NotFound":
        return Result(action=action, state="gone")
    message = f"{code} {without_secrets(said, sent)[:500]}".strip()
    # A server that times out or breaks may have made the write all the same.
    return Result(action=action, state="unknown" if code >= 500 else "refused", message=message)
