"""What can happen to a world from outside: users' edits, and faults.

In a scenario file an event is its class name under `do`, and its fields in camelCase. Its `str` says
it in plain words. An event that finds nothing to act on does nothing, and the trace says so.
"""

from collections.abc import Mapping as _Mapping
from datetime import timedelta as _timedelta
from typing import Literal as _Literal

import attrs as _attrs

from ..engine.wording import counted as _counted
from ..engine.wording import duration as _duration
from ..model import Document as _Document
from ..model import FrozenMap as _FrozenMap
from ..model import Quantity as _Quantity
from ..model.ray import keys as _keys
from ._kernel.supply import as_resources as _as_resources
from ._kernel.supply import check_name as _check_name
from ._kernel.typed import Offset as _Offset
from ._kernel.typed import as_mapping as _as_mapping
from ._kernel.typed import refuse as _refuse
from ._kernel.values import Event as Event
from .stored import Tree as _Tree
from .stored import dig as _dig
from .stored import label as _label

_MOST = 100_000
_MINUTE = _timedelta(minutes=1)


def _manifest(value: _Document | _Mapping[str, object]) -> _Document:
    return _as_mapping(value, "manifest")


def _patch(value: _Document | _Mapping[str, object]) -> _Document:
    return _as_mapping(value, "patch")


@_attrs.frozen(kw_only=True)
class OnResource(Event):
    """The base of the events that act on a root."""

    name: str = ""  # by default, the first root that has no owner

    @property
    def _it(self) -> str:
        return self.name or "the resource"


@_attrs.frozen(kw_only=True)
class OnPod(OnResource):
    """The base of the events that act on a root's live pod: of those that fit, the one of lowest index."""

    group: str = ""  # "head", or a worker group; by default, any worker
    index: int | None = None
    pod: str = ""  # a pod's own name, in place of the rest

    @property
    def _the_pod(self) -> str:
        if self.pod or self.group == "head":
            return f"pod {self.pod}" if self.pod else "the head"
        worker = "a worker" if self.index is None else f"worker {self.index}"
        return f"{worker} of group {self.group}" if self.group else worker


# What users, and other controllers, do


@_attrs.frozen(kw_only=True)
class Apply(Event):
    """Create an object, or replace the spec of the one with its name."""

    manifest: _Document = _attrs.field(converter=_manifest)

    def __str__(self) -> str:
        manifest = self.manifest.thaw()
        return (
            f"{manifest.get('kind')} {_dig(manifest, 'metadata', 'name', default='with no name')} is applied"
        )


@_attrs.frozen(kw_only=True)
class Edit(OnResource):
    """Send a JSON merge patch."""

    patch: _Document = _attrs.field(converter=_patch)

    def __str__(self) -> str:
        patch = self.patch.thaw()
        fields = [f"{part}.{key}" for part in patch if isinstance(patch[part], dict) for key in patch[part]]
        return f"{', '.join(fields) or 'nothing'} of {self._it} is edited"


@_attrs.frozen(kw_only=True)
class Scale(OnResource):
    """Set a worker group's `replicas`, by default the first group's; or a root's own `spec.replicas`."""

    replicas: int
    group: str = ""

    def __str__(self) -> str:
        return f"{f'group {self.group}' if self.group else self._it} is scaled to {self.replicas}"


@_attrs.frozen(kw_only=True)
class Autoscale(OnResource):
    """Ray's autoscaler writes to the live cluster: it sets `replicas`, and names the workers to go."""

    replicas: int
    group: str = ""

    def __str__(self) -> str:
        return f"the autoscaler asks for {_counted(self.replicas, 'replica')}"


@_attrs.frozen(kw_only=True)
class SetImage(OnResource):
    """Give every Ray container a new image."""

    image: str

    def __str__(self) -> str:
        return f"the image of {self._it} is set to {self.image}"


@_attrs.frozen(kw_only=True)
class Suspend(OnResource):
    """Set `spec.suspend`."""

    def __str__(self) -> str:
        return f"{self._it} is suspended"


@_attrs.frozen(kw_only=True)
class Resume(OnResource):
    """Clear `spec.suspend`."""

    def __str__(self) -> str:
        return f"{self._it} is resumed"


@_attrs.frozen(kw_only=True)
class Remove(OnResource):
    """Delete the resource, or with `cluster`, the oldest RayCluster that it owns."""

    cluster: bool = False

    def __str__(self) -> str:
        return f"{'the cluster of ' if self.cluster else ''}{self._it} is deleted"


@_attrs.frozen(kw_only=True)
class Recreate(OnResource):
    """Delete the resource, and create it under a new UID as soon as its name is free."""

    def __str__(self) -> str:
        return f"{self._it} is deleted and created again"


@_attrs.frozen(kw_only=True)
class DeleteOwned(OnResource):
    """Someone deletes an object of this kind that the resource owns, or that what it owns does."""

    kind: str

    def __str__(self) -> str:
        return f"someone deletes a {self.kind} of {self._it}"


@_attrs.frozen(kw_only=True)
class SetQuota(Event):
    """Limit the pods of a namespace. Without `pods`, lift the limit."""

    pods: int | None = None
    namespace: str = "default"

    def __str__(self) -> str:
        return (
            "the quota is lifted"
            if self.pods is None
            else f"the quota is set to {_counted(self.pods, 'pod')}"
        )


@_attrs.frozen(kw_only=True)
class Bind(Event):
    """Put a pod on a node. This is how an `external` scheduler acts."""

    pod: str
    node: str
    namespace: str = "default"

    def __str__(self) -> str:
        return f"pod {self.pod} is bound to {self.node}"


# Load


@_attrs.frozen(kw_only=True)
class JobShape(Event):
    """The base of the events that make RayJobs. What is not given is as in `Environment.job_template`."""

    name: str = "job"
    namespace: str = ""
    length: _timedelta | None = None
    workers: int | None = None
    gpus: int | None = None  # of each worker, as the next two are
    cpus: _Quantity | None = None
    memory: _Quantity | None = None
    priority: int | None = None
    queue: str = ""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        _check_name(self.name)
        _check_name(self.namespace or "default", "namespace")
        for field in ("workers", "gpus"):
            if not 0 <= (getattr(self, field) or 0) <= _MOST:
                _refuse(field, f"expected from 0 to {_MOST:,}")
        for field in ("cpus", "memory"):
            if (getattr(self, field) or _Quantity()).nanos < 0:
                _refuse(field, "expected an amount that is not negative")


@_attrs.frozen(kw_only=True)
class Submit(JobShape):
    """Create one RayJob."""

    fails: bool = False

    def __str__(self) -> str:
        return f"job {self.name} is submitted"


@_attrs.frozen(kw_only=True)
class Arrivals(JobShape):
    """So many RayJobs, `NAME-1` and on, arrive at random, on average over this long."""

    jobs: int
    over: _timedelta
    lengths: _Literal["fixed", "exponential"] = "fixed"

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not 1 <= self.jobs <= _MOST:
            _refuse("jobs", f"expected from 1 to {_MOST:,}")

    def __str__(self) -> str:
        return f"{_counted(self.jobs, 'job')} will arrive over about {_duration(self.over)}"


@_attrs.frozen(kw_only=True)
class Demand(OnResource):
    """From now on, Ray has so many tasks of this shape to run at once. The first starts its autoscaler."""

    tasks: int
    resources: _FrozenMap[str, _Quantity] = _attrs.field(  # of each task, by Ray's names
        default=_FrozenMap(CPU=_Quantity(10**9)), converter=_as_resources
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.tasks < 0:
            _refuse("tasks", "expected a number that is not negative")
        if not any(self.resources.values()):
            _refuse("resources", "expected what one task needs, such as {CPU: 1, GPU: 1}")

    def __str__(self) -> str:
        needs = " and ".join(f"{amount} {name}" for name, amount in self.resources.items())
        return f"the demand is {_counted(self.tasks, 'task')} of {needs}"


@_attrs.frozen(kw_only=True)
class EvictWorkload(OnResource):
    """Kueue takes the resource's quota back. It is suspended, and queues again."""

    def __str__(self) -> str:
        return f"Kueue evicts {self._it}"


# Faults of pods and nodes


@_attrs.frozen(kw_only=True)
class LoseNode(OnPod):
    """The pod's node goes silent. Its pods turn unready, are evicted in time, and then never go."""

    node: str = ""  # its own name, in place of a pod

    def __str__(self) -> str:
        return f"node {self.node} is lost" if self.node else f"the node of {self._the_pod} is lost"


@_attrs.frozen(kw_only=True)
class DrainNode(Event):
    """The node is cordoned, and its pods are evicted."""

    node: str

    def __str__(self) -> str:
        return f"node {self.node} is drained"


@_attrs.frozen(kw_only=True)
class RestoreNodes(Event):
    """Every lost or drained node comes back."""

    def __str__(self) -> str:
        return "the lost nodes come back"


@_attrs.frozen(kw_only=True)
class PinPod(OnPod):
    """The pod gets a finalizer that nobody will remove."""

    def __str__(self) -> str:
        return f"{self._the_pod} gets a finalizer that nobody removes"


@_attrs.frozen(kw_only=True)
class EvictPod(OnPod):
    """Someone other than the controller deletes the pod."""

    def __str__(self) -> str:
        return f"{self._the_pod} is evicted"


@_attrs.frozen(kw_only=True)
class FailPod(OnPod):
    """The pod's phase becomes `Failed`."""

    def __str__(self) -> str:
        return f"{self._the_pod} fails"


@_attrs.frozen(kw_only=True)
class FailContainer(OnPod):
    """Ray's container exits, and is restarted if the pod's `restartPolicy` allows."""

    def __str__(self) -> str:
        return f"Ray exits in {self._the_pod}"


@_attrs.frozen(kw_only=True)
class StallPods(Event):
    """Workers, or with `heads` all pods, cannot pull their image for a while."""

    lasting: _timedelta = _MINUTE
    heads: bool = False

    def stalls(self, pod: _Tree) -> bool:
        return self.heads or _label(pod, _keys.NODE_TYPE) != "head"

    def __str__(self) -> str:
        return f"{'pods' if self.heads else 'workers'} cannot pull their image for {_duration(self.lasting)}"


@_attrs.frozen(kw_only=True)
class StallCertificates(Event):
    """cert-manager issues nothing for a while."""

    lasting: _timedelta = _MINUTE

    def __str__(self) -> str:
        return f"cert-manager issues nothing for {_duration(self.lasting)}"


@_attrs.frozen(kw_only=True)
class StallGateway(Event):
    """The Gateway controller applies and reports nothing for a while."""

    lasting: _timedelta = _MINUTE

    def __str__(self) -> str:
        return f"the Gateway controller does nothing for {_duration(self.lasting)}"


# Faults of Ray


@_attrs.frozen(kw_only=True)
class FailSubmitter(Event):
    """A RayJob's submitter, sidecar or Job, fails: one that runs now, else the next to start."""

    def __str__(self) -> str:
        return "the running or next submitter fails"


@_attrs.frozen(kw_only=True)
class FailJob(Event):
    """Every entrypoint that is running fails."""

    def __str__(self) -> str:
        return "the entrypoint fails"


@_attrs.frozen(kw_only=True)
class ForgetJobs(Event):
    """Every head forgets its jobs and its Serve applications."""

    def __str__(self) -> str:
        return "Ray forgets its jobs and applications"


@_attrs.frozen(kw_only=True)
class CutDashboard(Event):
    """The controller cannot reach Ray for a while."""

    lasting: _timedelta = _MINUTE

    def __str__(self) -> str:
        return f"Ray is unreachable for {_duration(self.lasting)}"


# Faults of the controller and its connection


@_attrs.frozen(kw_only=True)
class LagCache(Event):
    """For a while, changes to one kind (empty: any kind) reach the controller's cache late."""

    kind: str = "Pod"
    by: _timedelta = _timedelta(seconds=20)
    lasting: _timedelta = _MINUTE

    def __str__(self) -> str:
        return f"the {self.kind or 'whole'} cache lags by {_duration(self.by)} for {_duration(self.lasting)}"


@_attrs.frozen(kw_only=True)
class RefuseRequests(Event):
    """For a while, the server refuses the controller's writes. An empty `kind` or `verb` means any."""

    kind: str = ""
    verb: _Literal["create", "update", "status", "delete", ""] = ""
    code: int = 403
    lasting: _timedelta = _MINUTE

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.code < 400:
            _refuse("code", "expected an error's status code, of 400 or more")

    def __str__(self) -> str:
        what = f"{self.kind} {self.verb or 'write'} requests".strip()
        return f"{what} are refused with {self.code} for {_duration(self.lasting)}"


@_attrs.frozen(kw_only=True)
class LoseReply(Event):
    """The controller's next write to this kind is made, but its reply is lost. `Ray` means a call to Ray."""

    kind: str = ""

    def __str__(self) -> str:
        return f"the reply to the next {self.kind} write is lost".replace("  ", " ")


@_attrs.frozen(kw_only=True)
class RestartController(Event):
    """The controller loses its memory and lists afresh."""

    def __str__(self) -> str:
        return "the controller restarts"


@_attrs.frozen(kw_only=True)
class CrashController(Event):
    """The controller restarts straight after write number `after` of the next pass that makes so many."""

    after: int = 1

    def __str__(self) -> str:
        return f"the controller is set to crash after {_counted(self.after, 'write')} of a pass"


@_attrs.frozen(kw_only=True)
class OnWatch(Event):
    """The base of the faults of the controller's watch of one kind. An empty `kind` means every kind."""

    kind: str = "Pod"

    @property
    def _watch(self) -> str:
        return f"the {self.kind} watch" if self.kind else "every watch"


@_attrs.frozen(kw_only=True)
class ExpireWatch(OnWatch):
    """The watch ends with 410, so the controller lists again."""

    def __str__(self) -> str:
        return f"{self._watch} expires"


@_attrs.frozen(kw_only=True)
class BreakList(OnWatch):
    """The watch expires, and the next list gives half of the objects and then fails."""

    def __str__(self) -> str:
        return f"{self._watch} expires, and the next list breaks off half way"


@_attrs.frozen(kw_only=True)
class SilenceWatch(OnWatch):
    """The connection stays open and brings nothing more, until the controller gives it up."""

    def __str__(self) -> str:
        return f"{self._watch} falls silent"


@_attrs.frozen(kw_only=True)
class ThrottleWatch(OnWatch):
    """The watch ends, and for a while the server answers its lists and watches with 429."""

    lasting: _timedelta = _timedelta(seconds=20)

    def __str__(self) -> str:
        return f"{self._watch} is refused with 429 for {_duration(self.lasting)}"


@_attrs.frozen(kw_only=True)
class LoseLease(Event):
    """For a while the controller cannot renew its Lease, and a second instance stands by."""

    lasting: _timedelta = _timedelta(seconds=30)

    def __str__(self) -> str:
        return f"the controller cannot renew its Lease for {_duration(self.lasting)}"


@_attrs.frozen(kw_only=True)
class PauseController(Event):
    """The controller freezes while a second instance stands by, and then wakes with its old cache."""

    lasting: _timedelta = _timedelta(seconds=30)

    def __str__(self) -> str:
        return f"the controller is paused for {_duration(self.lasting)}"


@_attrs.frozen(kw_only=True)
class ShiftClock(Event):
    """The controller's clock jumps, backwards if `by` is negative, and is off by so much until `Heal`."""

    by: _Offset

    def __str__(self) -> str:
        way = "back" if self.by < _timedelta(0) else "ahead"
        return f"the controller's clock jumps {way} by {_duration(abs(self.by))}"


@_attrs.frozen(kw_only=True)
class Heal(Event):
    """Every fault in force ends, and quotas are lifted. Lost nodes stay lost, so stuck pods stay stuck."""

    def __str__(self) -> str:
        return "the faults stop"
