"""The small worlds that the explorer visits."""

from ...sim import events as e
from .._suite import SmallWorld
from .manifests import plain_cluster_spec, resource, serve_config

_JOB = {"submissionMode": "SidecarMode", "entrypoint": "python job.py"}
_SERVICE = {"serveConfigV2": serve_config(1), "rayClusterDeletionDelaySeconds": 30}

CLUSTER = SmallWorld(
    name="cluster",
    objects=[resource("RayCluster", plain_cluster_spec(1))],
    faults=(e.PinPod(), e.FailPod(), e.Scale(replicas=0)),
    lagging=("Pod", "RayCluster"),
    warm=True,
)
JOB = SmallWorld(
    name="job",
    objects=[resource("RayJob", {**_JOB, "rayClusterSpec": plain_cluster_spec(0)})],
    faults=(e.FailSubmitter(),),
    lagging=(),
    eager=("RayCluster",),
)
SERVICE = SmallWorld(
    name="service",
    objects=[resource("RayService", {**_SERVICE, "rayClusterConfig": plain_cluster_spec(0)})],
    faults=(e.SetImage(image="ray:2"), e.RestartController(), e.LoseReply(kind="Service")),
    most_faults=1,
    lagging=("Service",),
    warm=True,
)
