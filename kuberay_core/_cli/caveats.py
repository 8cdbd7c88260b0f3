"""How far a plan made from a dump can be trusted: what the dump lacks, and what KubeRay will do instead."""

from collections.abc import Iterator
from datetime import timedelta

from ..model import Create, DeletePod, Patch, Plan, RayCluster, RayService, Snapshot
from ..model._frozen import timestamp
from ..model.ray import keys
from ..ray.cluster.census import Census
from ..ray.cluster.spec_hash import spec_hash
from ..ray.roots import Root
from ..ray.service.goal import kuberay_accepted
from .dump import Dump
from .pod_findings import KUBERAY, Finding
from .terminal import kubectl

_EVERYTHING = (
    "rayclusters,rayjobs,rayservices,pods,services,jobs,"
    "endpointslices,serviceaccounts,roles,rolebindings,ingresses"
)
_CLOCK_SKEW = timedelta(minutes=1)


def gaps(root: Root, share: Plan, dump: Dump) -> Iterator[Finding]:
    """A plan takes what is not in the input for absent, which is more often a short `kubectl get`."""
    fetch = (f"fetch everything: {kubectl(root.meta.namespace, 'get', _EVERYTHING, '-o', 'yaml')}",)
    if root.meta.created and root.meta.created > dump.snapshot.now + _CLOCK_SKEW:
        message = f"it was created at {timestamp(root.meta.created)}, after the clock; set --now"
        yield Finding("warning", "ClockBehind", message)
    if dump.paged:
        message = "the input is one page of a longer list, so objects that exist may be taken for absent"
        yield Finding("warning", "PartialList", message, fetch)
    known: set[str] = set()  # kinds that the status shows to exist
    if isinstance(root, RayCluster):
        if not root.spec.suspend and Census(dump.snapshot.objects, root).empty:
            message = "the input has no pods of this cluster; were they left out?"
            yield Finding("warning", "NoPods", message, fetch)
            return
    elif isinstance(root, RayService):
        known = {"RayCluster", "EndpointSlice"} if root.status.num_serve_endpoints else set()
    elif root.status.job_deployment_status == "Running":
        known = {"RayCluster", *(["Job"] if root.spec.submission_mode == "K8sJobMode" else [])}
    created = {action.target.kind for action in share.actions if isinstance(action, Create)}
    if missing := sorted((known | created) - dump.kinds):
        message = f"the input has no {' or '.join(missing)} at all, so the plan takes it that none exists"
        level = "warning" if known - dump.kinds else "info"
        yield Finding(level, "KindsLeftOut", message, () if missing == ["Secret"] else fetch)


def differences(root: Root, share: Plan, snapshot: Snapshot) -> Iterator[Finding]:
    """Where the operator that runs this resource will not do what the plan does."""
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
    return (Finding("info", "KubeRayDiffers", f"{KUBERAY} {note}") for note in notes)


def _adopted_though_unlike(service: RayService, snapshot: Snapshot) -> str:
    status = service.status
    name = status.active_service_status.ray_cluster_name
    cluster = snapshot.objects.peek(service.ref._replace(kind="RayCluster", name=name))
    if not isinstance(cluster, RayCluster) or status.pending_service_status.ray_cluster_name:
        return ""
    unstamped = keys.HASH_VERSION not in cluster.meta.annotations
    unlike = spec_hash(cluster.spec) != spec_hash(service.spec.ray_cluster_config)
    return name if unstamped and unlike and kuberay_accepted(service, cluster) else ""
