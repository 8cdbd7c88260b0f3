"""Actions and questions as HTTP requests."""

import base64
import secrets
from collections.abc import Callable
from typing import Any, TypeAlias, assert_never
from urllib.parse import quote

import attrs

from .._codec.kinds import KINDS
from .._codec.merge import replacement
from .._codec.strict import write
from .._manifests.pods import member_pod
from .._planners.results import target_of
from ..model import (
    Action,
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    MarkFailed,
    Patch,
    Question,
    RecordEvent,
    Ref,
    Requeue,
    Snapshot,
    WriteStatus,
)
from ..model._dependents import Secret
from ..model._frozen import Json
from ._events import event_body

Reply: TypeAlias = tuple[int, Any] | None


@attrs.frozen(kw_only=True)
class Request:
    """`url` is a path for Kubernetes and an absolute URL for Ray. Headers and body may hold secrets."""

    method: str
    url: str
    headers: dict[str, str] = attrs.field(factory=dict, repr=False)
    body: Any = attrs.field(default=None, repr=False)

    @property
    def to_ray(self) -> bool:
        return not self.url.startswith("/")


class UnsendableError(Exception):
    """The request cannot be made, which counts as its refusal."""


def random_token() -> str:
    return base64.b64encode(secrets.token_bytes(32)).decode()


class Encoder:
    """Builds the requests of one pass, and carries resource versions from one write to the next."""

    def __init__(self, snapshot: Snapshot, new_token: Callable[[], str]) -> None:
        self._snapshot, self._new_token = snapshot, new_token
        self._groups: dict[tuple[str, str], tuple[str, Json]] = {}  # what the pods of a group share
        self._events = 0
        self.versions: dict[tuple[Ref, str], str] = {}  # (object, version read) -> version last returned

    def question(self, question: Question) -> Request:
        return Request(
            method="GET", url=question.url, headers=self._auth(question.root, question.token_secret)
        )

    def action(self, action: Action) -> Request | None:
        """None for an action that is no request."""
        if isinstance(action, CreatePod):
            return self._create_pod(action)
        target = target_of(action)
        match action:
            case Create():
                body = action.manifest.thaw()
                if target.kind == "Secret" and not body.keys() & {"data", "stringData"}:
                    body["stringData"] = {"auth_token": self._new_token()}
                return _json("POST", _collection(target), body)
            case DeletePod() | Delete():
                # Without a policy, deleting a Job would orphan its pods.
                options = {"preconditions": {"uid": action.uid}, "propagationPolicy": "Background"}
                return _json(
                    "DELETE", _path(target), {"apiVersion": "v1", "kind": "DeleteOptions", **options}
                )
            case Patch():
                return self._patch(_path(target), target, action.resource_version, action.patch.thaw())
            case WriteStatus() | MarkFailed():
                status = replacement(write(action.previous), write(action.status))
                return self._patch(
                    _path(target) + "/status", target, action.resource_version, {"status": status}
                )
            case CallRay():
                method = "PUT" if action.operation == "deploy-serve" else "POST"
                headers = self._auth(action.root, action.token_secret)
                return _json(method, action.url, action.body and action.body.thaw(), headers)
            case RecordEvent():
                self._events += 1
                url = f"/apis/events.k8s.io/v1/namespaces/{_segment(target.namespace)}/events"
                return _json("POST", url, event_body(action, self._snapshot, self._events))
            case Requeue():
                return None
        assert_never(action)

    def _create_pod(self, action: CreatePod) -> Request:
        group = action.root.namespace, action.manifest.text
        if group not in self._groups:
            self._groups[group] = _collection(target_of(action)), action.manifest.thaw()
        url, shared = self._groups[group]
        return _json("POST", url, member_pod(shared, action))

    def _patch(self, url: str, target: Ref, version_read: str, patch: Json) -> Request:
        if version := self.versions.get((target, version_read), version_read):
            patch["metadata"] = {**patch.get("metadata", {}), "resourceVersion": version}
        return _json("PATCH", url, patch, {"Content-Type": "application/merge-patch+json"})

    def _auth(self, root: Ref, secret_name: str) -> dict[str, str]:
        if not secret_name:
            return {}
        secret = self._snapshot.objects.peek(Ref("Secret", root.namespace, secret_name))
        token = (
            secret.auth_token.strip()
            if isinstance(secret, Secret) and secret.auth_token is not None
            else None
        )
        if token is None or not (token.isascii() and token.isprintable()):
            raise UnsendableError(f"Secret {secret_name} is missing or has no usable auth_token")
        return {"x-ray-authorization": f"Bearer {token}"} if token else {}


def _json(method: str, url: str, body: Any, headers: dict[str, str] | None = None) -> Request:
    return Request(
        method=method, url=url, headers={"Content-Type": "application/json", **(headers or {})}, body=body
    )


def _segment(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _collection(target: Ref) -> str:
    if target.kind not in KINDS:
        raise UnsendableError(f"the library does not write objects of kind {target.kind}")
    return KINDS[target.kind].path(_segment(target.namespace))


def _path(target: Ref) -> str:
    return f"{_collection(target)}/{_segment(target.name)}"
