"""Whether a cluster is the one that a RayService's spec asks for, and bringing it up to date in place."""

from ...engine.draft import Draft
from ...engine.wording import listed
from ...model import RayCluster, RayService
from ...model.ray import keys
from ..cluster.spec_hash import spec_hash
from ..manifests import inherited_annotations, origin_labels
from .cluster_manifest import goal_stamp


def kuberay_accepted(service: RayService, cluster: RayCluster) -> bool:
    """Whether KubeRay had seen today's spec, and was content with this as its newest cluster."""
    status = service.status
    newest = status.pending_service_status.ray_cluster_name or status.active_service_status.ray_cluster_name
    return newest in ("", cluster.name) and not 0 < status.observed_generation < service.meta.generation


class Goal:
    def __init__(self, draft: Draft[RayService]) -> None:
        self._draft, self._spec = draft, draft.root.spec.ray_cluster_config

    def _stamp(self, cluster: RayCluster) -> dict[str, str]:
        """What the cluster was built from. One that KubeRay built carries no hash that we can compare."""
        annotations = cluster.meta.annotations
        if annotations.get(keys.HASH_VERSION) == keys.CURRENT_HASH_VERSION:
            return annotations
        # One that KubeRay accepted matches. Any other is judged by its live spec, which a webhook or a
        # person may have altered.
        return goal_stamp(self._spec if kuberay_accepted(self._draft.root, cluster) else cluster.spec)

    def matches(self, cluster: RayCluster) -> bool:
        """True too if the spec only has more worker groups, which can be added in place."""
        stamp = self._stamp(cluster)
        count = stamp.get(keys.GROUP_COUNT, "")
        cuts = (None, int(count)) if count.isdecimal() and len(count) < 10 else (None,)
        return any(
            stamp.get(keys.SPEC_HASH) == spec_hash(self._spec, groups=cut, group_suspend=True) for cut in cuts
        )

    def update_in_place(self, cluster: RayCluster) -> None:
        """Append new groups. The groups that exist are left alone, since the autoscaler writes to them."""
        service, matches = self._draft.root, self.matches(cluster)
        stamp = goal_stamp(self._spec) if matches else self._stamp(cluster)
        if all(
            cluster.meta.annotations.get(key) == stamp.get(key) for key in (keys.SPEC_HASH, keys.HASH_VERSION)
        ):
            return
        have = {group.group_name for group in cluster.spec.worker_group_specs}
        added = [
            g for g in self._spec.document.thaw().get("workerGroupSpecs", ()) if g["groupName"] not in have
        ]
        if not (matches and added):
            self._draft.annotate(cluster, stamp, "record its spec, so that a later edit is noticed", "stamp")
            return
        patch = {
            "metadata": {
                "labels": {**service.meta.labels, **origin_labels(service.name, service.kind)},
                "annotations": {**inherited_annotations(service), **stamp},
            },
            "spec": {"workerGroupSpecs": [*cluster.spec.document.thaw().get("workerGroupSpecs", ()), *added]},
        }
        self._draft.patch(
            cluster,
            patch,
            f"add worker group {listed([g['groupName'] for g in added])}",
            "extend",
            noun="RayCluster",
        )
