"""The RayService resource."""

from datetime import datetime

import attrs

from .._closed import Closed
from .._frozen import FrozenMap
from .._meta import Condition, Resource
from .._numbers import Int32
from .._template import ServiceTemplate
from .cluster import ClusterSpec, ClusterStatus, UpgradeStrategy


@attrs.frozen(kw_only=True, cache_hash=True)
class RayServiceSpec(Closed):
    UNREAD = ("deploymentUnhealthySecondThreshold", "serviceUnhealthySecondThreshold")

    ray_cluster_config: ClusterSpec
    serve_config_v2: str = attrs.field(default="", repr=False)
    ray_cluster_deletion_delay_seconds: Int32 = 60
    upgrade_strategy: UpgradeStrategy = UpgradeStrategy()
    serve_service: ServiceTemplate | None = None
    exclude_head_pod_from_serve_svc: bool = False
    suspend: bool = False
    managed_by: str | None = None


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


@attrs.frozen(kw_only=True)
class RayServiceStatus:
    service_status: str = ""
    num_serve_endpoints: Int32 = 0
    active_service_status: SideStatus = SideStatus()
    pending_service_status: SideStatus = SideStatus()
    conditions: tuple[Condition, ...] = ()
    observed_generation: Int32 = 0
    last_update_time: datetime | None = None


@attrs.frozen(kw_only=True)
class RayService(Resource):
    spec: RayServiceSpec
    status: RayServiceStatus = RayServiceStatus()
