"""Ray's kinds, and the pods that belong to them."""

from .._codec import kubernetes
from .._codec.kinds import Kind
from ..model import RayCluster, RayCronJob, RayJob, RayService
from ..model.ray import keys

_API = "ray.io/v1"

RAY_CLUSTER = Kind(_API, "RayCluster", "rayclusters", key="RayCluster", type=RayCluster, has_status=True)
RAY_JOB = Kind(_API, "RayJob", "rayjobs", key="RayJob", type=RayJob, has_status=True)
RAY_SERVICE = Kind(_API, "RayService", "rayservices", key="RayService", type=RayService, has_status=True)
RAY_CRON_JOB = Kind(_API, "RayCronJob", "raycronjobs", key="RayCronJob", type=RayCronJob, has_status=True)
RAY_POD = kubernetes.POD.selecting(keys.NODE_TYPE)
