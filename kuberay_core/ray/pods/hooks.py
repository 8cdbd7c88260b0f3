"""What a RayCluster's features may edit while it is being built. Its JSON is changed in place."""

from typing import Any

import attrs

from ..._codec.strict import read
from ...engine.snapshots import operator_of
from ...model import ClusterSpec, FrozenMap, Meta, RayCluster, Snapshot, WorkerGroup
from ...model._frozen import Json
from ...model.ray.cluster import Group


def _hidden() -> Any:
    return attrs.field(repr=False)


@attrs.frozen(kw_only=True, eq=False)
class Hook:
    snapshot: Snapshot = _hidden()
    cluster: RayCluster = _hidden()

    def offer(self) -> None:
        """Let each feature that applies to the cluster edit this."""
        features = operator_of(self.snapshot).features_of(self.cluster.kind)
        features.edit(self, self.cluster, self.snapshot.settings)


@attrs.frozen(kw_only=True, eq=False)
class _Pod(Hook):
    group: Group = _hidden()
    manifest: Json = _hidden()

    @property
    def head(self) -> bool:
        return not isinstance(self.group, WorkerGroup)

    @property
    def ray(self) -> Json:
        """Ray's container."""
        container: Json = self.manifest["spec"]["containers"][0]
        return container


@attrs.frozen(kw_only=True, eq=False)
class RayStart(_Pod):
    """A head or worker before its command is written. The command and the probes follow `params`."""

    params: dict[str, str] = _hidden()  # of `ray start`, as shell text


@attrs.frozen(kw_only=True, eq=False)
class RayPod(_Pod):
    """A head or worker with its command, probes and volumes, before the operator's own sidecars."""


@attrs.frozen(kw_only=True, eq=False)
class RayClient(Hook):
    """Any container that talks to Ray: Ray's own, the wait for the head, the autoscaler, a submitter."""

    container: Json = _hidden()
    pod_spec: Json = _hidden()
    node_type: str = ""  # `head` or `worker` if it calls Ray's own processes; empty if only the dashboard


@attrs.frozen(kw_only=True, eq=False)
class CleanUpPod(Hook):
    """A head, cut down to run once after the cluster's own objects may have gone."""

    manifest: Json = _hidden()


@attrs.frozen(kw_only=True, eq=False)
class NewCluster(Hook):
    """The cluster that a RayService is about to create, perhaps beside one that serves."""

    manifest: Json = _hidden()


def new_cluster(snapshot: Snapshot, manifest: Json) -> Json:
    """The manifest of a RayCluster, once its features have edited it."""
    metadata = manifest["metadata"]
    labels, annotations = (FrozenMap(metadata.get(field, {})) for field in ("labels", "annotations"))
    meta = Meta(
        name=metadata["name"], namespace=metadata["namespace"], uid="", labels=labels, annotations=annotations
    )
    cluster = RayCluster(meta=meta, spec=read(manifest["spec"], ClusterSpec))
    NewCluster(snapshot=snapshot, cluster=cluster, manifest=manifest).offer()
    return manifest


def connect(
    snapshot: Snapshot, cluster: RayCluster, container: Json, pod_spec: Json, node_type: str = ""
) -> None:
    RayClient(
        snapshot=snapshot, cluster=cluster, container=container, pod_spec=pod_spec, node_type=node_type
    ).offer()
