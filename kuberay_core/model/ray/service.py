"""The RayService resource."""

from datetime import datetime
from enum import StrEnum

import attrs

from .._closed import Closed
from .._frozen import FrozenMap
from .._meta import Condition, Resource
from .._numbers import Int32
from .._template import ServiceTemplate
from .cluster import ClusterSpec, ClusterStatus


class ServiceUpgrade(StrEnum):
    """`spec.upgradeStrategy.type`."""

    NEW_CLUSTER = "NewCluster"
    INCREMENTAL = "NewClusterWithIncrementalUpgrade"
    NONE = "None"


class ServiceCondition(StrEnum):
    READY = "Ready"
    UPGRADING = "UpgradeInProgress"
    ROLLING_BACK = "RollbackInProgress"
    SUSPENDING = "Suspending"
    SUSPENDED = "Suspended"


class ServiceReason(StrEnum):
    """Of a RayService's conditions."""

    INITIALIZING = "Initializing"
    TIMED_OUT = "InitializingTimeout"
    INVALID = "ValidationFailed"
    ENDPOINTS = "NonZeroServeEndpoints"
    NO_ENDPOINTS = "ZeroServeEndpoints"
    BOTH_CLUSTERS = "BothActivePendingClustersExist"
    NO_PENDING = "NoPendingCluster"
    NO_ACTIVE = "NoActiveCluster"
    SUSPEND_REQUESTED = "SuspendRequested"
    SUSPEND_IN_PROGRESS = "SuspendInProgress"
    SUSPEND_COMPLETE = "SuspendComplete"
    GOAL_CHANGED = "DesiredClusterSpecChanged"
    RESUMED = "RayServiceResumed"


class ApplicationState(StrEnum):
    """Ray's words for an application. A later Ray may have others, so a status holds plain text."""

    NOT_STARTED = "NOT_STARTED"
    DEPLOYING = "DEPLOYING"
    DEPLOY_FAILED = "DEPLOY_FAILED"
    RUNNING = "RUNNING"
    UNHEALTHY = "UNHEALTHY"
    DELETING = "DELETING"


class DeploymentState(StrEnum):
    UPDATING = "UPDATING"
    HEALTHY = "HEALTHY"
    UNHEALTHY = "UNHEALTHY"
    DEPLOY_FAILED = "DEPLOY_FAILED"
    UPSCALING = "UPSCALING"
    DOWNSCALING = "DOWNSCALING"


@attrs.frozen(kw_only=True)
class UpgradeOptions(Closed):
    max_surge_percent: Int32 = 100
    step_size_percent: Int32 = 0
    interval_seconds: Int32 = 0
    gateway_class_name: str = ""


@attrs.frozen(kw_only=True)
class ServiceUpgradeStrategy(Closed):
    type: str | None = None
    cluster_upgrade_options: UpgradeOptions | None = None


@attrs.frozen(kw_only=True, cache_hash=True)
class RayServiceSpec(Closed):
    UNREAD = ("deploymentUnhealthySecondThreshold", "serviceUnhealthySecondThreshold")

    ray_cluster_config: ClusterSpec
    serve_config_v2: str = attrs.field(default="", repr=False)
    ray_cluster_deletion_delay_seconds: Int32 = 60
    upgrade_strategy: ServiceUpgradeStrategy = ServiceUpgradeStrategy()
    serve_service: ServiceTemplate | None = None
    exclude_head_pod_from_serve_svc: bool = False
    suspend: bool = False
    managed_by: str | None = None

    @property
    def incremental(self) -> bool:
        return self.upgrade_strategy.type == ServiceUpgrade.INCREMENTAL


@attrs.frozen(kw_only=True)
class DeploymentStatus:
    status: str = ""
    message: str = attrs.field(default="", repr=False)


@attrs.frozen(kw_only=True)
class ApplicationStatus:
    status: str = ""
    message: str = attrs.field(default="", repr=False)
    serve_deployment_statuses: FrozenMap[str, DeploymentStatus] = FrozenMap()


@attrs.frozen(kw_only=True)
class SideStatus:
    """The active or the pending side of a RayService."""

    ray_cluster_name: str = ""
    ray_cluster_status: ClusterStatus = ClusterStatus()
    application_statuses: FrozenMap[str, ApplicationStatus] = FrozenMap()
    # Only in incremental upgrades, where 0 differs from unset.
    target_capacity: Int32 | None = None
    traffic_routed_percent: Int32 | None = None
    last_traffic_migrated_time: datetime | None = None


_NO_SIDE = SideStatus()


@attrs.frozen(kw_only=True)
class RayServiceStatus:
    service_status: str = ""
    num_serve_endpoints: Int32 = 0
    active_service_status: SideStatus = SideStatus()
    pending_service_status: SideStatus = SideStatus()
    conditions: tuple[Condition, ...] = ()
    observed_generation: Int32 = 0
    last_update_time: datetime | None = None

    def side(self, cluster: str) -> SideStatus:
        """The side that names this cluster, or an empty one."""
        sides = self.active_service_status, self.pending_service_status
        return next((side for side in sides if cluster and side.ray_cluster_name == cluster), _NO_SIDE)


@attrs.frozen(kw_only=True)
class RayService(Resource):
    spec: RayServiceSpec
    status: RayServiceStatus = RayServiceStatus()
