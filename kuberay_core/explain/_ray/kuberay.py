"""Where KubeRay, which probably runs what was dumped, will not do what the plan does."""

from collections.abc import Iterator

from ...model import DeletePod, Patch, Plan, RayCluster, RayService, Report, Snapshot
from ...model.ray import keys
from ...ray.cluster.spec_hash import is_stamped, spec_hash
from ...ray.roots import Root
from ...ray.service.goal import kuberay_accepted
from .._dump import note
from .._pods import KUBERAY


def differences(root: Root, share: Plan, snapshot: Snapshot) -> Iterator[Report]:
    notes = []
    if any(isinstance(a, Patch) and keys.OWN_PREFIX in a.patch.text for a in share.actions):
        notes.append(f"writes no {keys.OWN_PREFIX} annotations, and keeps such facts in memory or in its own")
    if isinstance(root, RayCluster):
        groups = {keys.HEAD_GROUP, *(group.group_name for group in root.spec.worker_group_specs)}
        if any(isinstance(a, DeletePod) and a.group not in groups for a in share.actions):
            notes.append("leaves the pods of a group that is no longer in the spec running")
        if any(wait.awaiting == "termination" for wait in share.waits):
            notes.append(
                "counts terminating pods as members, so its scaling and status can differ from this plan"
            )
    elif isinstance(root, RayService) and (name := _adopted_though_unlike(root, snapshot)):
        notes.append(f"may replace cluster {name}, whose spec is not rayClusterConfig; this plan adopts it")
    return (note(root, "KubeRayDiffers", f"{KUBERAY} {words}") for words in notes)


def _adopted_though_unlike(service: RayService, snapshot: Snapshot) -> str:
    status = service.status
    name = status.active_service_status.ray_cluster_name
    cluster = snapshot.objects.peek(service.ref._replace(kind="RayCluster", name=name))
    if not isinstance(cluster, RayCluster) or status.pending_service_status.ray_cluster_name:
        return ""
    unstamped = not is_stamped(cluster.meta.annotations)
    unlike = spec_hash(cluster.spec) != spec_hash(service.spec.ray_cluster_config)
    return name if unstamped and unlike and kuberay_accepted(service, cluster) else ""
