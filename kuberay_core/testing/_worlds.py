"""The small worlds that the explorer visits."""

from datetime import timedelta

import attrs

from ..model import Document
from ..model._frozen import as_documents
from ..sim import events as e
from ._manifests import plain_cluster_spec, resource, serve_config


@attrs.frozen(kw_only=True)
class SmallWorld:
    """Up to `most_faults` of `faults` happen, each at most once, in any order and between any two steps.

    A change to a kind in `lagging` reaches the cache as a step of its own; any other, at once.
    With `warm`, exploring begins once the objects have settled; without, at their creation.
    """

    name: str
    objects: tuple[Document, ...] = attrs.field(converter=as_documents)
    faults: tuple[e.Event, ...] = attrs.field(converter=tuple[e.Event, ...])
    most_faults: int = 2
    lagging: tuple[str, ...] = ("Pod",)
    warm: bool = False
    most_states: int = 20_000
    longest_timer: timedelta = timedelta(seconds=60)  # all that happened longer ago counts as equally old


_JOB = {"submissionMode": "SidecarMode", "entrypoint": "python job.py"}
_SERVICE = {"serveConfigV2": serve_config(1), "rayClusterDeletionDelaySeconds": 30}

SMALL_WORLDS: tuple[SmallWorld, ...] = (
    SmallWorld(
        name="cluster",
        objects=[resource("RayCluster", plain_cluster_spec(1))],
        faults=(e.PinPod(), e.FailPod(), e.Scale(replicas=0)),
        lagging=("Pod", "RayCluster"),
        warm=True,
    ),
    SmallWorld(
        name="job",
        objects=[resource("RayJob", {**_JOB, "rayClusterSpec": plain_cluster_spec(0)})],
        faults=(e.FailSubmitter(), e.RestartController()),
        lagging=(),
    ),
    SmallWorld(
        name="service",
        objects=[resource("RayService", {**_SERVICE, "rayClusterConfig": plain_cluster_spec(0)})],
        faults=(e.SetImage(image="ray:2"), e.RestartController(), e.LoseReply(kind="Service")),
        lagging=("Service",),
        warm=True,
    ),
)
