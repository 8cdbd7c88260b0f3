"""What a plan asks for.

The order contract: carry out a root's actions in order, and skip one if a step that it `needs`
has failed or been skipped for the same root. Nothing else depends on anything.
"""

from datetime import timedelta
from enum import StrEnum
from typing import Any, TypeAlias

import attrs

from ._frozen import Document
from ._meta import Ref, pod_ref
from .ray.job import JobStatus


@attrs.frozen(kw_only=True)
class _Action:
    root: Ref
    reason: str
    step: str = ""  # an opaque key for what fails, and backs off, if this action does
    needs: tuple[str, ...] = ()
    noun: str = attrs.field(default="", repr=False)  # what its Event calls the target, as in CreatedHeadPod


@attrs.frozen(kw_only=True)
class CreatePod(_Action):
    """Create a pod from `manifest`, which a whole group shares, under this name and in this place."""

    name: str
    group: str
    index: int | None = None
    replica: str = ""
    host: int | None = None
    manifest: Document


class DeletionCause(StrEnum):
    UNHEALTHY = "unhealthy"  # it, or another host of its replica, is dead
    NAMED = "named"  # the spec names it for removal
    SURPLUS = "surplus"
    MISSHAPEN = "misshapen"  # its replica has the wrong hosts, or is losing one
    OUTDATED = "outdated"
    SUSPENDED = "suspended"
    UNWANTED = "unwanted"  # its group, or its whole owner, is going
    OTHER = "other"


@attrs.frozen(kw_only=True)
class DeletePod(_Action):
    name: str
    uid: str  # a stale view must not delete a newer pod of this name
    group: str
    cause: DeletionCause = DeletionCause.OTHER
    grace_seconds: int | None = None  # in place of the pod's own grace period; 0 forces the delete


@attrs.frozen(kw_only=True)
class Create(_Action):
    target: Ref
    manifest: Document
    token_key: str = ""  # of a Secret: the key under which `wire` adds an unguessable token


@attrs.frozen(kw_only=True)
class Patch(_Action):
    """Apply a JSON merge patch, provided that the object is still as it was read."""

    target: Ref
    uid: str
    resource_version: str
    patch: Document


@attrs.frozen(kw_only=True)
class Delete(_Action):
    target: Ref
    uid: str


@attrs.frozen(kw_only=True)
class WriteStatus(_Action):
    """Replace the root's status, provided that the root is still as it was read."""

    resource_version: str
    status: Any  # of the class that the root's own status has
    previous: Any = attrs.field(repr=False)


@attrs.frozen(kw_only=True)
class MarkFailed(_Action):
    """The status write that fails a RayJob's attempt. Its state is `Retrying` if another will follow."""

    cause: str
    resource_version: str
    status: JobStatus
    previous: JobStatus = attrs.field(repr=False)


@attrs.frozen(kw_only=True)
class CallRay(_Action):
    """A write to what runs in the root's pods, which for Ray's kinds is the dashboard."""

    operation: str  # Ray's are submit-job, stop-job and deploy-serve
    url: str
    body: Document | None = None
    token_secret: str = ""


@attrs.frozen(kw_only=True)
class RecordEvent(_Action):
    """Record a Kubernetes Event on the root, with `reason` as its message."""

    code: str
    warning: bool


@attrs.frozen(kw_only=True)
class Requeue(_Action):
    """Plan this root again after this long, or sooner if one of its objects changes.

    A `poll` only looks for a change that no event announces, so a simulator that sees none may put it off,
    though never beyond `deadline`.
    """

    after: timedelta
    poll: bool = False
    deadline: timedelta | None = None


Action: TypeAlias = (
    CreatePod
    | DeletePod
    | Create
    | Patch
    | Delete
    | WriteStatus
    | MarkFailed
    | CallRay
    | RecordEvent
    | Requeue
)

_ON_PODS = (CreatePod, DeletePod)
_ON_OTHERS = (Create, Patch, Delete)


def target_of(action: Action) -> Ref:
    """The object that an action writes, or its root if it writes none."""
    if isinstance(action, _ON_PODS):
        return pod_ref(action.root.namespace, action.name)
    return action.target if isinstance(action, _ON_OTHERS) else action.root
