"""Ray's kinds, and what they need of pods and Secrets."""

import attrs

from .._codec import kubernetes
from .._codec.fields import Fields
from .._codec.kinds import Kind
from ..engine.redaction import LAST_APPLIED
from ..model import FrozenMap, Meta, RayCluster, RayCronJob, RayJob, RayService, Secret
from ..model.ray import keys

_API = "ray.io/v1"


def _without_data(obj: Fields, meta: Meta) -> Secret:
    """Planning needs no private key, and kubectl's copy of the manifest has the data again."""
    annotations = FrozenMap({key: text for key, text in meta.annotations.items() if key != LAST_APPLIED})
    return kubernetes.secret_without_data(obj, attrs.evolve(meta, annotations=annotations))


RAY_CLUSTER = Kind(_API, "RayCluster", "rayclusters", key="RayCluster", type=RayCluster, has_status=True)
RAY_JOB = Kind(_API, "RayJob", "rayjobs", key="RayJob", type=RayJob, has_status=True)
RAY_SERVICE = Kind(_API, "RayService", "rayservices", key="RayService", type=RayService, has_status=True)
RAY_CRON_JOB = Kind(_API, "RayCronJob", "raycronjobs", key="RayCronJob", type=RayCronJob, has_status=True)
RAY_POD = kubernetes.POD.selecting(keys.NODE_TYPE)
RAY_SECRET = kubernetes.SECRET.trimmed(_without_data)
