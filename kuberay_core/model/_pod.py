"""A pod, reduced to what decisions and their explanations need."""

from datetime import datetime
from enum import StrEnum
from typing import ClassVar, Literal

import attrs

from ._frozen import FrozenMap
from ._meta import Ref, pod_ref
from .ray.keys import CLUSTER
from .ray.setup import PLAIN, Setup


class PodPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    UNKNOWN = "Unknown"


# As plain text, for the loops over every pod: comparing with a member of an enum costs several times more.
PENDING, RUNNING = PodPhase.PENDING.value, PodPhase.RUNNING.value
FINISHED = frozenset({PodPhase.SUCCEEDED.value, PodPhase.FAILED.value})


@attrs.frozen(kw_only=True)
class ContainerState:
    name: str
    state: Literal["waiting", "running", "terminated"]
    reason: str = ""
    message: str = ""
    exit_code: int = 0
    finished_at: datetime | None = None
    previous: "ContainerState | None" = None  # how its last run ended
    restarts: int = 0
    retried: bool = False  # of a submitter: its own `restartPolicy` starts it again when it fails

    @property
    def started(self) -> bool:
        return self.state != "waiting" or self.previous is not None


@attrs.frozen(kw_only=True)
class Trouble:
    """Kubernetes' own account of a pod that is not ready."""

    reason: str = ""  # of the pod as a whole: Evicted, Unschedulable
    message: str = ""
    unready_reason: str = ""  # of its Ready condition
    unready_message: str = ""
    init_container: ContainerState | None = None  # the first that has not succeeded
    container: ContainerState | None = None  # the first that is waiting or has ended


@attrs.frozen(kw_only=True)
class PlaceLabels:
    """The keys of the labels that say where a pod stands among a root's indexed replicas."""

    index: str
    group: str = ""  # needed if a root has several groups
    replica: str = ""  # these two are needed if a replica has several hosts
    host: str = ""


@attrs.frozen(weakref_slot=False)
class Pod:
    kind: ClassVar[str] = "Pod"
    CLUSTER_LABEL: ClassVar[str] = CLUSTER

    name: str
    namespace: str
    uid: str
    resource_version: str = ""
    owner_uid: str = ""
    created: datetime | None = None
    deletion_timestamp: datetime | None = None  # the end of the grace period, not its start
    grace_seconds: int = 0
    finalizers: tuple[str, ...] = ()
    # Less those of `index`, `replica` and `host`, so that a group shares it.
    labels: FrozenMap[str, str] = FrozenMap()

    group: str = ""
    index: int | None = None
    replica: str = ""  # shared by the hosts of a multi-host replica
    host: int | None = None

    cluster: str = ""
    node_type: str = ""
    serve_label: str = ""
    spec_hash: str = ""  # empty unless the library stamped it
    kuberay_version: str = ""  # of a head: the annotation that KubeRay reads
    owner_kind: str = ""  # of a head
    pod_set: str = ""
    workload: str = ""

    node: str = ""
    gates: tuple[str, ...] = ()
    scheduler: str = ""
    gang: str = ""  # the PodGroup that it names, or its YuniKorn task group
    serve_port: int = 8000

    phase: str = PENDING  # a PodPhase, unless Kubernetes has gained another
    readiness: str = ""  # the status of the Ready condition, if there is one
    ip: str = ""
    ray_ended: bool = False  # the Ray container has ended and will not be restarted
    submitter: ContainerState | None = None
    trouble: Trouble | None = None
    setup: Setup = PLAIN

    @property
    def ref(self) -> Ref:
        return pod_ref(self.namespace, self.name)

    @property
    def terminating(self) -> bool:
        return self.deletion_timestamp is not None

    @property
    def ready(self) -> bool:
        return self.readiness == "True" and self.phase == RUNNING

    @property
    def finished(self) -> bool:
        return self.phase in FINISHED

    @property
    def unhealthy(self) -> bool:
        """Whether Ray will never run in this pod again. Being unready or unscheduled does not count."""
        return self.ray_ended or self.phase in FINISHED
