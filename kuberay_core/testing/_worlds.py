"""The small worlds that the explorer visits."""

from datetime import timedelta

import attrs

from ..model import Document
from ..model._frozen import Json
from ..sim import events as e
from ..sim._scenario import as_documents
from . import _manifests


@attrs.frozen(kw_only=True)
class SmallWorld:
    """Up to `most_faults` of `faults` happen, each at most once, in any order and between any two steps.

    With `warm`, exploring begins once the objects have settled; without, at their creation.
    """

    name: str
    objects: tuple[Document, ...] = attrs.field(converter=as_documents)
    faults: tuple[e.Event, ...] = attrs.field(converter=tuple[e.Event, ...])
    most_faults: int = 2
    warm: bool = False
    most_states: int = 20_000
    longest_timer: timedelta = timedelta(seconds=60)  # all that happened longer ago counts as equally old


def _cluster_spec(workers: int) -> Json:
    group = {"groupName": "g1", "replicas": workers, "template": _manifests.template()}
    return {
        "headGroupSpec": {"template": _manifests.template()},
        "workerGroupSpecs": [group] if workers else [],
    }


_JOB = {"submissionMode": "SidecarMode", "entrypoint": "python job.py", "shutdownAfterJobFinishes": True}
_SERVICE = {"serveConfigV2": _manifests.serve_config(1), "rayClusterDeletionDelaySeconds": 30}

SMALL_WORLDS: tuple[SmallWorld, ...] = (
    SmallWorld(
        name="cluster",
        objects=[_manifests.resource("RayCluster", _cluster_spec(1))],
        faults=(e.PinPod(), e.FailPod(), e.Scale(replicas=0)),
        warm=True,
    ),
    SmallWorld(
        name="job",
        objects=[_manifests.resource("RayJob", {**_JOB, "rayClusterSpec": _cluster_spec(0)})],
        faults=(e.FailSubmitter(), e.RestartController()),
    ),
    SmallWorld(
        name="service",
        objects=[_manifests.resource("RayService", {**_SERVICE, "rayClusterConfig": _cluster_spec(0)})],
        faults=(e.SetImage(image="ray:2"), e.RestartController()),
        warm=True,
    ),
)
