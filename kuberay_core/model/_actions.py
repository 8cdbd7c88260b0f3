"""What a plan asks for.

The order contract: carry out a root's actions in order, and skip one if a step that it `needs`
has failed or been skipped for the same root. Nothing else depends on anything.
"""

from datetime import timedelta
from typing import Literal, TypeAlias

import attrs

from ._cluster import ClusterStatus
from ._frozen import Document
from ._job import JobStatus
from ._meta import Ref
from ._service import RayServiceStatus


@attrs.frozen(kw_only=True)
class _Action:
    root: Ref
    reason: str
    step: str = ""  # what fails, and backs off, if this action does
    needs: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class CreatePod(_Action):
    """Create a pod from `manifest`, which a whole group shares, under this name and these labels."""

    name: str
    group: str
    index: int | None = None
    replica: str = ""
    host: int | None = None
    manifest: Document


@attrs.frozen(kw_only=True)
class DeletePod(_Action):
    name: str
    uid: str  # a stale view must not delete a newer pod of this name
    group: str


@attrs.frozen(kw_only=True)
class Create(_Action):
    target: Ref
    manifest: Document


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
    status: ClusterStatus | JobStatus | RayServiceStatus
    previous: ClusterStatus | JobStatus | RayServiceStatus = attrs.field(repr=False)


@attrs.frozen(kw_only=True)
class MarkFailed(_Action):
    """The status write that fails a RayJob's attempt. Its state is `Retrying` if another will follow."""

    cause: str
    resource_version: str
    status: JobStatus
    previous: JobStatus = attrs.field(repr=False)


@attrs.frozen(kw_only=True)
class CallRay(_Action):
    operation: Literal["submit-job", "stop-job", "deploy-serve"]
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
    """Plan this root again after this long, or sooner if one of its objects changes."""

    after: timedelta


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
