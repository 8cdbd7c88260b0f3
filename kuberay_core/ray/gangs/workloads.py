"""Kubernetes' own workload-aware scheduling. Its two objects are immutable, so a new size replaces them."""

from ...engine.controller import Owns, Reads
from ...engine.draft import Draft
from ...engine.feature import Feature, Need, NewPod
from ...engine.wording import counted
from ...model import DeletionCause, RayCluster, Resource
from ...model._frozen import Json
from ...model.ray import keys
from .. import gates
from ..cluster.census import Census
from ..cluster.suspension import Suspension
from ..kinds import RAY_CLUSTER
from . import common
from .kinds import KUBERNETES_POD_GROUP, WORKLOAD, Fixed
from .size import is_active, pod_count

_SCHEDULER, _TEMPLATE = "default-scheduler", "cluster"
_PROTECTION = "scheduling.k8s.io/podgroup-protection"


def _takes_part(cluster: Resource) -> bool:
    assert isinstance(cluster, RayCluster)
    asks = cluster.meta.labels.get(common.GANG, "").lower() == "true"
    return asks and not cluster.spec.enable_in_tree_autoscaling


def _group_name(cluster: Resource) -> str:
    return f"{cluster.name}-{_TEMPLATE}"


def _names(cluster: RayCluster) -> list[str]:
    return [cluster.name, _group_name(cluster)]


def _edit_pod(pod: NewPod) -> None:
    if _takes_part(pod.root):
        group = {"podGroupName": _group_name(pod.root)}
        pod.manifest["spec"] |= {"schedulerName": _SCHEDULER, "schedulingGroup": group}


def _keep(draft: Draft[RayCluster]) -> list[Need]:
    cluster = draft.root
    if not is_active(cluster):
        return []
    if not _takes_part(cluster):
        if common.asks_for_gang(cluster):
            why = "with autoscaling" if cluster.spec.enable_in_tree_autoscaling else 'unless it is "true"'
            message = f"is ignored: {gates.WORKLOADS.name} makes no gang {why}"
            draft.report("warning", "SchedulerLabelIgnored", message, f"metadata.labels.{common.GANG}")
        _remove_outdated(draft, None, "the cluster is no longer a gang")
        _replace_stranded(draft)
        return []
    common.report_overridden(draft, _SCHEDULER)
    count = pod_count(draft.snapshot, cluster, _group_name(cluster))
    reason, policy = f"the gang has {counted(count, 'pod')}", {"gang": {"minCount": count}}
    if _remove_outdated(draft, count, f"{reason}, and its size cannot be changed in place"):
        return [Need(met=False)]
    metadata = {"labels": {keys.CLUSTER: cluster.name}}
    spec: Json = {
        "controllerRef": {"apiGroup": RAY_CLUSTER.group, "kind": RAY_CLUSTER.name, "name": cluster.name},
        "podGroupTemplates": [{"name": _TEMPLATE, "schedulingPolicy": policy}],
    }
    workload = draft.keep(WORKLOAD, cluster.name, {"metadata": metadata, "spec": spec}, reason)
    if not workload.need().met:
        return [workload.need()]
    source = {"workload": {"workloadName": cluster.name, "podGroupTemplateName": _TEMPLATE}}
    fields = {"metadata": metadata, "spec": {"podGroupTemplateRef": source, "schedulingPolicy": policy}}
    group = draft.keep(KUBERNETES_POD_GROUP, _group_name(cluster), fields, reason, needs=workload.steps)
    return [group.need()]


def _replace_stranded(draft: Draft[RayCluster]) -> None:
    """The scheduler binds no pod whose PodGroup is missing, and a pod cannot leave its group."""
    name = _group_name(draft.root)
    if draft.objects.get(KUBERNETES_POD_GROUP, draft.namespace, name) is None:
        for pod in Census(draft.objects, draft.root).live:
            if pod.gang == name and not pod.node and not _asks_for_group(draft.root, name):
                reason = f"it waits for PodGroup {name}, and the cluster is no longer a gang"
                noun = "HeadPod" if pod.node_type == "head" else "WorkerPod"
                draft.delete_pod(pod, reason, DeletionCause.OUTDATED, noun=noun)


def _asks_for_group(cluster: RayCluster, name: str) -> bool:
    """Whether a template names it, so that a new pod would wait for it too."""
    specs = (group.template.document.thaw()["spec"] for group in cluster.spec.groups_by_path.values())
    return any(spec.get("schedulingGroup") == {"podGroupName": name} for spec in specs)


def _release(suspension: Suspension) -> None:
    _remove_outdated(suspension.draft, None, "the cluster is suspended")


def _remove_outdated(draft: Draft[RayCluster], count: int | None, reason: str) -> bool:
    """The PodGroup goes before the Workload that it names. Returns whether either has yet to go."""
    cluster = draft.root
    workload = _own(cluster, draft.objects.get(WORKLOAD, draft.namespace, cluster.name))
    group = _own(cluster, draft.objects.get(KUBERNETES_POD_GROUP, draft.namespace, _group_name(cluster)))
    old_workload = workload is not None and (workload.terminating or _sizes(workload) != [(_TEMPLATE, count)])
    if group and (old_workload or group.terminating or group.spec.scheduling_policy.gang.min_count != count):
        going, needs = group, tuple[str, ...]()
        if _PROTECTION in group.meta.finalizers:  # it would stay for as long as any pod runs
            rest = {"finalizers": [name for name in group.meta.finalizers if name != _PROTECTION]}
            needs = (draft.patch(group, {"metadata": rest}, reason, "unprotect"),)
        draft.delete(group, reason, needs)
    elif workload and old_workload:
        going = workload
        draft.delete(workload, reason)
    else:
        return False
    draft.wait(going.ref, "delete", reason)
    return True


def _own(cluster: RayCluster, found: Fixed | None) -> Fixed | None:
    return found if found and found.owner_uid == cluster.uid else None


def _sizes(workload: Fixed) -> list[tuple[str, int]]:
    return [(one.name, one.scheduling_policy.gang.min_count) for one in workload.spec.pod_group_templates]


FEATURES = (
    Feature(
        name="workload-aware scheduling",
        of=RAY_CLUSTER,
        enabled=gates.WORKLOADS,
        owns=[Owns(WORKLOAD, ["create", "delete"]), KUBERNETES_POD_GROUP],
        reads=[Reads(WORKLOAD, _names), Reads(KUBERNETES_POD_GROUP, _names)],
        wanted=_keep,
        edits={NewPod: _edit_pod, Suspension: _release},
    ),
)
