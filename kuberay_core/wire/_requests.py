"""Actions and questions as HTTP requests."""

import base64
import secrets
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias, assert_never
from urllib.parse import quote

import attrs

from .._codec.kinds import Kind
from .._codec.merge import replacement
from .._codec.strict import write
from ..engine.operator import Operator
from ..engine.remote import Remote
from ..engine.snapshots import operator_of
from ..model import (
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
    Snapshot,
    WriteStatus,
)
from ..model._actions import target_of
from ..model._frozen import Json
from ..model._requests import Request, UnsendableError, json_request
from ._events import event_body

Write: TypeAlias = (
    CreatePod | DeletePod | Create | Patch | Delete | WriteStatus | MarkFailed | CallRay | RecordEvent
)

_PLAIN: Remote[Any] = Remote(lambda snapshot, root: ())


def random_token() -> str:
    return base64.b64encode(secrets.token_bytes(32)).decode()


def remote_of(operator: Operator, root: Ref) -> Remote[Any]:
    controller = operator.by_root.get(root.kind)
    return (controller and controller.remote) or _PLAIN


@attrs.frozen
class Encoder:
    """Builds the requests of one pass."""

    snapshot: Snapshot
    # What the pods of a group share.
    _groups: dict[tuple[str, str], tuple[str, Json]] = attrs.field(factory=dict, eq=False, repr=False)

    def request(
        self,
        action: Write | Question,
        versions: Mapping[tuple[Ref, str], str],
        new_token: Callable[[], str],
        number: int,
    ) -> Request:
        """`versions` has what earlier writes of the pass returned, and no two of them share a `number`."""
        if isinstance(action, CreatePod):
            return self._create_pod(action)
        if isinstance(action, (Question, CallRay)):
            return remote_of(operator_of(self.snapshot), action.root).request(self.snapshot, action)
        target = target_of(action)
        match action:
            case Create():
                body = action.manifest.thaw()
                if action.token_key:
                    body["stringData"] = {**body.get("stringData", {}), action.token_key: new_token()}
                return json_request("POST", self._collection(target), body)
            case DeletePod() | Delete():
                # Without a policy, deleting a Job would orphan its pods.
                options: Json = {"preconditions": {"uid": action.uid}, "propagationPolicy": "Background"}
                if isinstance(action, DeletePod) and action.grace_seconds is not None:
                    options["gracePeriodSeconds"] = action.grace_seconds
                body = {"apiVersion": "v1", "kind": "DeleteOptions", **options}
                return json_request("DELETE", self._path(target), body)
            case Patch():
                return _patch(self._path(target), action, versions, action.patch.thaw())
            case WriteStatus() | MarkFailed():
                patch = {"status": replacement(write(action.previous), write(action.status))}
                path = self._path(target) + ("/status" if self._kind(target).has_status else "")
                return _patch(path, action, versions, patch)
            case RecordEvent():
                body = event_body(action, self._kind(target), self.snapshot, number)
                namespace = _segment(body["metadata"]["namespace"])
                return json_request("POST", f"/apis/events.k8s.io/v1/namespaces/{namespace}/events", body)
        assert_never(action)

    def _create_pod(self, action: CreatePod) -> Request:
        """All of the body but its metadata is shared by the group, not copied."""
        group = action.root.namespace, action.manifest.text
        if group not in self._groups:
            self._groups[group] = self._collection(target_of(action)), action.manifest.thaw()
        url, shared = self._groups[group]
        metadata = shared.get("metadata", {})
        labels = dict(metadata.get("labels", ()))
        controller = operator_of(self.snapshot).by_root.get(action.root.kind)
        if places := controller and controller.places:
            if action.index is not None:
                labels[places.index] = str(action.index)
            if action.replica:
                labels[places.replica] = action.replica
            if action.host is not None:
                labels[places.host] = str(action.host)
        return json_request(
            "POST", url, {**shared, "metadata": {**metadata, "name": action.name, "labels": labels}}
        )

    def _kind(self, target: Ref) -> Kind[Any]:
        if (kind := operator_of(self.snapshot).kinds.get(target.kind)) is None:
            raise UnsendableError(f"the operator does not declare {target.kind}; add its Kind to `owns`")
        return kind

    def _collection(self, target: Ref) -> str:
        return _collection(self._kind(target), target.namespace)

    def _path(self, target: Ref) -> str:
        return f"{self._collection(target)}/{_segment(target.name)}"


def _patch(
    url: str, action: Patch | WriteStatus | MarkFailed, versions: Mapping[tuple[Ref, str], str], patch: Json
) -> Request:
    if version := versions.get((target_of(action), action.resource_version), action.resource_version):
        patch["metadata"] = {**patch.get("metadata", {}), "resourceVersion": version}
    return json_request("PATCH", url, patch, {"Content-Type": "application/merge-patch+json"})


@lru_cache(maxsize=256)
def _collection(kind: Kind[Any], namespace: str) -> str:
    return kind.path(_segment(namespace))


@lru_cache(maxsize=256)  # a pass names the same few objects again and again
def _segment(text: str) -> str:
    if text in (".", ".."):  # quoting does not stop a client from resolving these
        raise UnsendableError(f"{text} cannot be a name")
    return quote(text, safe="", errors="replace")
