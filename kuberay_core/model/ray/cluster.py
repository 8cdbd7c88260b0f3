"""The RayCluster resource."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum

import attrs

from .._closed import Closed
from .._frozen import Document, FrozenMap
from .._meta import Condition, Resource
from .._numbers import INT32_MAX, Int32
from .._quantity import ZERO, Quantity
from .._template import Container, EnvVar, PodTemplate, Resources, ServiceTemplate, VolumeMount
from .._whole import Whole
from .keys import FT_ENABLED
from .options import HistoryServerOptions, NetworkPolicyOptions, StorageOptions, TlsOptions


@attrs.frozen(kw_only=True)
class Group(Closed):
    """What the head group and worker groups share."""

    template: PodTemplate
    ray_start_params: FrozenMap[str, str] = attrs.field(default=FrozenMap(), repr=False)
    resources: FrozenMap[str, str] = FrozenMap()
    labels: FrozenMap[str, str] = FrozenMap()

    @property
    def ray_container(self) -> Container:
        """The first container, or a blank one: a job or service also reads live clusters, valid or not."""
        containers = self.template.spec.containers
        return containers[0] if containers else Container(name="")


@attrs.frozen(kw_only=True)
class IngressOptions(Closed):
    host: str = ""
    path: str = "/"
    path_type: str = "Prefix"
    tls: Document | None = None


@attrs.frozen(kw_only=True)
class HeadGroup(Group):
    service_type: str = ""
    head_service: ServiceTemplate | None = None
    enable_ingress: bool = False
    ingress_options: IngressOptions = IngressOptions()


@attrs.frozen(kw_only=True)
class ScaleStrategy(Closed):
    workers_to_delete: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class WorkerGroup(Group):
    group_name: str
    replicas: Int32 = 0
    min_replicas: Int32 = 0
    max_replicas: Int32 = INT32_MAX
    num_of_hosts: Int32 = 1
    suspend: bool = False
    priority: Int32 = 0
    idle_timeout_seconds: Int32 | None = None
    scale_strategy: ScaleStrategy = ScaleStrategy()

    @property
    def hosts(self) -> int:
        """Pods in each replica."""
        return max(self.num_of_hosts, 1)

    @property
    def clamped_replicas(self) -> int:
        """`replicas` within its bounds: the one clamp, shared by the cluster planner and pod sets."""
        if self.replicas < self.min_replicas:
            return self.min_replicas
        return min(self.replicas, self.max_replicas)

    @property
    def target(self) -> int:
        """Replicas that should be running."""
        return 0 if self.suspend else self.clamped_replicas


@attrs.frozen(kw_only=True, eq=False)
class AutoscalerOptions(Whole, Closed):
    UNREAD = ("args", "command", "envFrom", "image", "imagePullPolicy", "securityContext", "upscalingMode")

    version: str = ""
    idle_timeout_seconds: Int32 = 0
    env: tuple[EnvVar, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()
    resources: Resources | None = None


@attrs.frozen(kw_only=True)
class Credential(Closed):
    value: str = attrs.field(default="", repr=False)
    value_from: Document | None = None


@attrs.frozen(kw_only=True)
class FaultToleranceOptions(Closed):
    backend: str = "redis"
    redis_address: str = attrs.field(default="", repr=False)  # a URL may hold a password
    redis_username: Credential | None = None
    redis_password: Credential | None = None
    external_storage_namespace: str = ""
    storage: StorageOptions | None = None


@attrs.frozen(kw_only=True)
class AuthOptions(Closed):
    mode: str = ""
    secret_name: str = ""
    enable_k8s_token_auth: bool = False


class ClusterUpgrade(StrEnum):
    RECREATE = "Recreate"
    NONE = "None"


@attrs.frozen(kw_only=True)
class UpgradeStrategy(Closed):
    UNREAD = ("clusterUpgradeOptions",)

    type: str | None = None


class IdlePolicy(StrEnum):
    SUSPEND = "Suspend"
    DELETE = "Delete"


@attrs.frozen(kw_only=True)
class IdleTerminationOptions(Closed):
    """Ray's autoscaler reads these, and ends a cluster that has been idle for this long."""

    timeout_seconds: Int32 | None = None
    policy: str = IdlePolicy.SUSPEND


@attrs.frozen(kw_only=True, eq=False)
class ClusterSpec(Whole, Closed):
    head_group_spec: HeadGroup
    worker_group_specs: tuple[WorkerGroup, ...] = ()
    ray_version: str = ""
    suspend: bool = False
    idle_suspend: bool = False  # set by Ray's autoscaler
    idle_termination_options: IdleTerminationOptions | None = None
    managed_by: str | None = None
    upgrade_strategy: UpgradeStrategy = UpgradeStrategy()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: AutoscalerOptions = AutoscalerOptions()
    gcs_fault_tolerance_options: FaultToleranceOptions | None = None
    auth_options: AuthOptions | None = None
    head_service_annotations: FrozenMap[str, str] = attrs.field(default=FrozenMap(), repr=False)
    history_server_options: HistoryServerOptions | None = None
    network_policy: NetworkPolicyOptions | None = None
    tls_options: TlsOptions | None = None

    @property
    def groups_by_path(self) -> dict[str, Group]:
        workers = {f"workerGroupSpecs[{at}]": group for at, group in enumerate(self.worker_group_specs)}
        return {"headGroupSpec": self.head_group_spec, **workers}

    @property
    def embedded_storage(self) -> StorageOptions | None:
        """Set if the head keeps its state on a claim."""
        options = self.gcs_fault_tolerance_options
        return (options.storage or StorageOptions()) if options and options.backend == "rocksdb" else None

    @property
    def suspended(self) -> bool:
        """Whether anyone asks for the cluster to be suspended."""
        return self.suspend or self.idle_suspend

    @property
    def deletes_itself_when_idle(self) -> bool:
        options = self.idle_termination_options
        return options is not None and options.policy == IdlePolicy.DELETE

    def fault_tolerant(self, annotations: Mapping[str, str]) -> bool:
        """Whether GCS fault tolerance is on, given the annotations of the object that holds this spec."""
        by_annotation = annotations.get(FT_ENABLED, "").lower() == "true"
        return by_annotation or self.gcs_fault_tolerance_options is not None

    def uses_redis(self, annotations: Mapping[str, str]) -> bool:
        return self.fault_tolerant(annotations) and self.embedded_storage is None


@attrs.frozen(kw_only=True)
class HeadInfo:
    pod_name: str = ""
    pod_ip: str = attrs.field(default="", metadata={"json": "podIP"})
    service_name: str = ""
    service_ip: str = attrs.field(default="", metadata={"json": "serviceIP"})


class ClusterState(StrEnum):
    NONE = ""
    READY = "ready"
    SUSPENDED = "suspended"


class ClusterCondition(StrEnum):
    HEAD_READY = "HeadPodReady"
    PROVISIONED = "RayClusterProvisioned"
    REPLICA_FAILURE = "ReplicaFailure"
    SUSPENDED = "RayClusterSuspended"
    SUSPENDING = "RayClusterSuspending"


@attrs.frozen(kw_only=True)
class ClusterStatus:
    state: str = ""  # a ClusterState, or whatever another controller has left
    reason: str = ""
    available_worker_replicas: Int32 = 0
    ready_worker_replicas: Int32 = 0
    desired_worker_replicas: Int32 = 0
    min_worker_replicas: Int32 = 0
    max_worker_replicas: Int32 = 0
    desired_cpu: Quantity = attrs.field(default=ZERO, metadata={"json": "desiredCPU"})
    desired_memory: Quantity = ZERO
    desired_gpu: Quantity = attrs.field(default=ZERO, metadata={"json": "desiredGPU"})
    desired_tpu: Quantity = attrs.field(default=ZERO, metadata={"json": "desiredTPU"})
    endpoints: FrozenMap[str, str] = FrozenMap()
    head: HeadInfo = HeadInfo()
    conditions: tuple[Condition, ...] = ()
    state_transition_times: FrozenMap[str, datetime] = FrozenMap()
    observed_generation: Int32 = 0
    last_update_time: datetime | None = None


@attrs.frozen(kw_only=True)
class RayCluster(Resource):
    spec: ClusterSpec
    status: ClusterStatus = ClusterStatus()

    @property
    def fault_tolerant(self) -> bool:
        return self.spec.fault_tolerant(self.meta.annotations)

    @property
    def uses_redis(self) -> bool:
        return self.spec.uses_redis(self.meta.annotations)
