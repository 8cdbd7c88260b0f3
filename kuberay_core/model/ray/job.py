"""The RayJob resource."""

from datetime import datetime

import attrs

from .._closed import Closed
from .._frozen import FrozenMap
from .._meta import Resource
from .._numbers import Float32, Int32
from .._template import PodTemplate
from .cluster import ClusterSpec, ClusterStatus


@attrs.frozen(kw_only=True)
class SubmitterConfig(Closed):
    backoff_limit: Int32 = 2


@attrs.frozen(kw_only=True)
class DeletionPolicy(Closed):
    policy: str = ""


@attrs.frozen(kw_only=True)
class DeletionCondition(Closed):
    job_status: str = ""
    job_deployment_status: str = ""
    ttl_seconds: Int32 = 0


@attrs.frozen(kw_only=True)
class DeletionRule(Closed):
    policy: str
    condition: DeletionCondition


@attrs.frozen(kw_only=True)
class DeletionStrategy(Closed):
    on_success: DeletionPolicy | None = None
    on_failure: DeletionPolicy | None = None
    deletion_rules: tuple[DeletionRule, ...] = ()


@attrs.frozen(kw_only=True, cache_hash=True)
class JobSpec(Closed):
    submission_mode: str = "K8sJobMode"
    ray_cluster_spec: ClusterSpec | None = None
    cluster_selector: FrozenMap[str, str] = FrozenMap()
    entrypoint: str = attrs.field(default="", repr=False)
    runtime_env_yaml: str = attrs.field(default="", repr=False, metadata={"json": "runtimeEnvYAML"})
    metadata: FrozenMap[str, str] = attrs.field(default=FrozenMap(), repr=False)
    job_id: str = ""
    entrypoint_num_cpus: Float32 = 0
    entrypoint_num_gpus: Float32 = 0
    entrypoint_resources: str = ""
    submitter_pod_template: PodTemplate | None = None
    submitter_config: SubmitterConfig | None = None
    backoff_limit: Int32 = 0
    active_deadline_seconds: Int32 | None = None
    pre_running_deadline_seconds: Int32 | None = None
    suspend: bool = False
    shutdown_after_job_finishes: bool = False
    ttl_seconds_after_finished: Int32 = 0
    deletion_strategy: DeletionStrategy | None = None
    managed_by: str | None = None


@attrs.frozen(kw_only=True)
class RayJobTimes:
    start_time: datetime | None = None
    end_time: datetime | None = None


@attrs.frozen(kw_only=True)
class JobStatus:
    job_deployment_status: str = ""  # the state; empty for a new attempt
    job_status: str = ""  # Ray's view
    reason: str = ""
    message: str = attrs.field(default="", repr=False)  # Ray puts the job's logs here
    job_id: str = ""
    ray_cluster_name: str = ""
    dashboard_url: str = attrs.field(default="", metadata={"json": "dashboardURL"})
    ray_cluster_status: ClusterStatus = ClusterStatus()
    start_time: datetime | None = None
    end_time: datetime | None = None
    ray_job_info: RayJobTimes = RayJobTimes()
    job_status_check_failure_start_time: datetime | None = None
    succeeded: Int32 = 0
    failed: Int32 = 0


@attrs.frozen(kw_only=True)
class RayJob(Resource):
    spec: JobSpec
    status: JobStatus = JobStatus()
