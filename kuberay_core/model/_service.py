"""The RayService resource."""

from datetime import datetime
from typing import ClassVar

import attrs

from ._cluster import ClusterSpec, ClusterStatus, UpgradeStrategy
from ._errors import Problem
from ._frozen import FrozenMap
from ._meta import Condition, Resource
from ._template import ServiceTemplate


@attrs.frozen(kw_only=True, cache_hash=True)
class RayServiceSpec:
    ray_cluster_config: ClusterSpec
    serve_config_v2: str = attrs.field(default="", repr=False)
    ray_cluster_deletion_delay_seconds: int = 60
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
    num_serve_endpoints: int = 0
    active_service_status: SideStatus = SideStatus()
    pending_service_status: SideStatus = SideStatus()
    conditions: tuple[Condition, ...] = ()
    observed_generation: int = 0
    last_update_time: datetime | None = None


@attrs.frozen(kw_only=True)
class RayService(Resource):
    kind: ClassVar[str] = "RayService"

    spec: RayServiceSpec
    status: RayServiceStatus = RayServiceStatus()
    misspellings: tuple[Problem, ...] = ()
