"""Replies as observations. No reply, however malformed, raises."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import attrs

from .._codec.scalars import MAPPINGS
from ..engine.operator import Operator
from ..engine.redaction import secrets_in, secrets_of, without_secrets
from ..engine.snapshots import operator_of
from ..model import (
    Action,
    Answer,
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    Question,
    Resource,
    Snapshot,
)
from ..model._evolve import maker
from ..model._requests import Reply, Result
from ..ray.defaults import KUBERAY
from ._requests import remote_of

_result = maker(Result)
_LONGEST_MESSAGE = 500
_LONGEST_SEARCHED = 1_000_000  # characters, far beyond the cut, so that no secret is left half hidden by it


def read_answer(question: Question, reply: Reply, *, operator: Operator = KUBERAY) -> Answer:
    """What a reply from Ray says."""
    return remote_of(operator, question.root).read_answer(question, reply)


def read_result(snapshot: Snapshot, action: Action, reply: Reply, sent: object) -> Result:
    """What a reply says became of an action, whose request had the body `sent`."""
    if isinstance(action, CallRay):
        result = remote_of(operator_of(snapshot), action.root).read_result(action, reply)
    else:
        result = _from_kubernetes(action, reply)
    if not result.message or reply is None:
        return result
    root, operator = snapshot.objects.peek(action.root), operator_of(snapshot)
    secrets = (
        secrets_of(snapshot, root) if isinstance(root, Resource) and root.kind in operator.by_root else ()
    )
    message = without_secrets(result.message[:_LONGEST_SEARCHED], secrets, secrets_in(sent))
    return attrs.evolve(result, message=message[:_LONGEST_MESSAGE])


def _from_kubernetes(action: Action, reply: Reply) -> Result:
    if reply is None:
        return Result(action=action, state="unknown", message="no reply")
    code, fields = reply[0], as_mapping(reply[1])
    if 200 <= code < 300:
        version = as_mapping(fields.get("metadata")).get("resourceVersion")
        return _result(
            action=action, state="done", resource_version=version if isinstance(version, str) else ""
        )
    creating = isinstance(action, Create | CreatePod)
    said = str(
        fields.get("message") or fields.get("reason") or (reply[1] if isinstance(reply[1], str) else "")
    )
    # Not every 409 is about our object: a quota update can conflict, and a webhook picks its own code.
    about_it = fields.get("reason") in (None, "AlreadyExists" if creating else "Conflict")
    if code == 409 and about_it and " denied " not in said:
        if creating:
            return Result(action=action, state="exists")
        return Result(action=action, state="gone" if isinstance(action, Delete | DeletePod) else "conflict")
    # A proxy's own 404 says nothing about the object.
    if code == 404 and not creating and fields.get("reason") == "NotFound":
        return Result(action=action, state="gone")
    return Result(
        action=action,
        # A server that times out or breaks may have made the write all the same.
        state="unknown" if code >= 500 else "refused",
        message=f"{code} {said}".strip(),
        status_code=code,
        pause=retry_after(reply) if code == 429 else None,
    )


def as_mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, MAPPINGS) else {}


def header(headers: Any, name: str) -> str:
    found = (value for key, value in getattr(headers, "items", tuple)() if str(key).lower() == name)
    return str(next(found, "")).strip()


def retry_after(reply: Reply) -> timedelta:
    """The API server gives it in the header, and also in the body unless its rate limiter answers."""
    body, headers = reply and reply[1], reply[2] if reply and len(reply) > 2 else None
    seconds = header(headers, "retry-after") or str(
        as_mapping(as_mapping(body).get("details")).get("retryAfterSeconds")
    )
    return timedelta(seconds=int(seconds) if seconds.isdecimal() and len(seconds) < 6 else 0)
