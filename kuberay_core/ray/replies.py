"""What Ray's replies say. No reply, however malformed, raises."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from http import HTTPStatus

from .._codec.fields import Fields, get_mapping, get_text
from ..model import (
    Answer,
    CallRay,
    Document,
    FrozenMap,
    InputError,
    JobInfo,
    NoReply,
    NotFound,
    ProxyHealthy,
    Question,
    ServeInfo,
)
from ..model._requests import Reply, Result
from ..model.ray.job_words import RayStatus
from ..model.ray.service import ApplicationStatus, DeploymentStatus

_SERVE_OPTIONS = ("proxy_location", "http_options", "grpc_options")
_LONGEST_MESSAGE = (
    1_000_000  # characters; a planner hides secrets in a message, and only then cuts it to size
)
_FRAMES = re.compile(r"Traceback \(most recent call last\):\n(?:  .*\n)*")


def read_answer(question: Question, reply: Reply) -> Answer:
    """What a reply from Ray says. Its text is never kept for an error, since Ray quotes the request in it."""
    if reply is None:
        return NoReply()
    code, body = reply[:2]
    if question.topic == "proxy":
        return ProxyHealthy() if code == 200 else NoReply(f"status {code}")
    if question.topic == "job" and _no_such_job(code, body):
        return NotFound()
    if not 200 <= code < 300:
        return NoReply(f"status {code}")
    try:
        fields = get_mapping({"body": body if body is not None else ""}, "body", "")
        return _job(fields) if question.topic == "job" else _serve(fields)
    except InputError:
        return NoReply("a reply of the wrong shape")


def _no_such_job(code: int, body: object) -> bool:
    """Ray says so in words. A proxy's own 404 is a JSON Status or a page of HTML."""
    return code == HTTPStatus.NOT_FOUND and isinstance(body, str) and "does not exist" in body


def _job(fields: Fields) -> JobInfo:
    status = get_text(fields, "status", "")
    if status not in tuple(RayStatus):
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
    capacity = fields.get("target_capacity")
    known = capacity if type(capacity) in (int, float) else None
    return ServeInfo(applications=FrozenMap(applications), target_capacity=known, config=_config(fields))


def _config(fields: Fields) -> Document | None:
    deployed = [app.get("deployed_app_config") for _, app in _members(fields, "applications")]
    if not (deployed and all(isinstance(config, Mapping) for config in deployed)):
        return None
    options = {key: fields[key] for key in _SERVE_OPTIONS if fields.get(key)}
    try:
        return Document.of({**options, "applications": deployed})
    except (TypeError, ValueError, RecursionError):
        return None


def read_result(call: CallRay, reply: Reply) -> Result:
    if reply is None:
        return Result(action=call, state="unknown", message="no reply")
    code, body = reply[:2]
    if call.operation == "stop-job" and _no_such_job(code, body):
        return Result(action=call, state="done")
    if not 200 <= code < 300:
        message, words = f"Ray answered with status {code}", body if isinstance(body, str) else ""
        if call.operation == "submit-job" and "use a different submission_id" in words:
            code, message = (
                HTTPStatus.CONFLICT.value,
                "Ray already has a job of this ID",
            )  # Ray calls it a 500
        elif call.operation == "submit-job" and code == HTTPStatus.BAD_REQUEST and words:
            message += f": {_FRAMES.sub('', words[:_LONGEST_MESSAGE]).strip()}"  # `wire` hides the secrets
        return Result(action=call, state="refused", message=message, status_code=code)
    if call.operation in ("submit-job", "stop-job") and not isinstance(body, Mapping):
        return Result(action=call, state="unknown", message="a reply of the wrong shape")
    return Result(action=call, state="done")
