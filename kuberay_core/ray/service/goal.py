"""Whether a cluster is the one that a RayService's spec asks for, and bringing it up to date in place."""

from collections.abc import Mapping

from ...engine.draft import Draft
from ...engine.wording import listed
from ...model import Problem, RayCluster, RayService
from ...model._frozen import Json
from ...model._meta import holds
from ...model.ray import keys
from ...model.ray.service import ServiceCondition
from ..cluster.spec_hash import is_stamped, stamp_matches
from ..manifests import filled, has_unobserved_edit, inherited_annotations
from .cluster_manifest import cluster_labels, goal_stamp
from .in_place import follow_goal, unapplied_sizes
from .serve_config import config_problem, lacks_worker_proxies

_PATH = "spec.rayClusterConfig"
# These decide how pods are built, and hold for a cluster's whole life.
_SET_AT_CREATION = (keys.FT_ENABLED, keys.STORAGE_NAMESPACE)


def newest_cluster(service: RayService) -> str:
    status = service.status
    return status.pending_service_status.ray_cluster_name or status.active_service_status.ray_cluster_name


def kuberay_accepted(service: RayService, cluster: RayCluster) -> bool:
    """Whether KubeRay had seen today's spec, and was content with this as its newest cluster."""
    if holds(service.status.conditions, ServiceCondition.ROLLING_BACK):  # the spec has left that one behind
        return False
    return newest_cluster(service) in ("", cluster.name) and not has_unobserved_edit(service)


def _stamp(service: RayService, cluster: RayCluster) -> Mapping[str, str]:
    """What the cluster was built from. One that KubeRay built carries no hash that we can compare."""
    if is_stamped(cluster.meta.annotations):
        return cluster.meta.annotations
    # One that KubeRay accepted matches. Any other is judged by its live spec, which a webhook or a
    # person may have altered.
    return goal_stamp(service.spec.ray_cluster_config if kuberay_accepted(service, cluster) else cluster.spec)


def matches_goal(service: RayService, cluster: RayCluster) -> bool:
    """True too if the spec only has more worker groups, which can be added in place."""
    stamp, goal = _stamp(service, cluster), service.spec.ray_cluster_config
    count = stamp.get(keys.GROUP_COUNT, "")
    cuts = (None, int(count)) if count.isdecimal() and len(count) < 10 else (None,)
    return any(stamp_matches(stamp, goal, groups=cut, group_suspend=True) for cut in cuts)


def update_in_place(draft: Draft[RayService], cluster: RayCluster, *, outgoing: bool) -> None:
    """One patch has the edits and the records of them, so neither can be stored without the other."""
    service, goal, have = draft.root, draft.root.spec.ray_cluster_config, cluster.meta.annotations
    if cluster.terminating:
        return
    spec, record = follow_goal(goal, cluster, outgoing=outgoing)
    _report_differences(draft, cluster, resumed="suspend" in spec, outgoing=outgoing)
    annotations: dict[str, str | None] = {keys.GOAL: record}
    if not (outgoing or config_problem(service.spec)):
        annotations[keys.NO_WORKER_PROXY] = "true" if lacks_worker_proxies(service.spec) else None
    labels, reasons = {}, [f"take the edit of {listed(sorted(spec))}"] if spec else []
    if matches_goal(service, cluster):
        annotations |= goal_stamp(goal)
        if have.get(keys.SPEC_HASH) != annotations[keys.SPEC_HASH] and (
            added := _new_groups(service, cluster)
        ):
            groups = spec.get("workerGroupSpecs") or cluster.spec.document.thaw().get("workerGroupSpecs", ())
            spec["workerGroupSpecs"], labels = [*groups, *added], cluster_labels(service)
            inherited = inherited_annotations(service).items()
            annotations = {
                key: value for key, value in inherited if key not in _SET_AT_CREATION
            } | annotations
            reasons.append(f"add worker group {listed([group['groupName'] for group in added])}")
    elif not is_stamped(have):
        annotations |= _stamp(service, cluster)
    changed = {key: value for key, value in annotations.items() if have.get(key) != value}
    if spec:
        patch = {"metadata": filled({"labels": labels, "annotations": changed}), "spec": spec}
        draft.patch(cluster, patch, ", and ".join(reasons), noun="RayCluster")
    elif changed:
        draft.annotate(cluster, changed, "record its spec, so that a later edit is noticed", "stamp")


def _new_groups(service: RayService, cluster: RayCluster) -> list[Json]:
    have = {group.group_name for group in cluster.spec.worker_group_specs}
    groups = service.spec.ray_cluster_config.document.thaw().get("workerGroupSpecs", ())
    return [group for group in groups if group["groupName"] not in have]


def _report_differences(
    draft: Draft[RayService], cluster: RayCluster, *, resumed: bool, outgoing: bool
) -> None:
    goal = draft.root.spec.ray_cluster_config
    if cluster.spec.suspend and not (goal.suspend or resumed):
        message = f"is not true, but another has suspended cluster {cluster.name}, so it is left suspended"
        remedy = "set that cluster's spec.suspend to false"
        draft.report_problem(
            Problem(f"{_PATH}.suspend", message, code="SuspendedByAnother", level="warning", remedy=remedy)
        )
    if (
        keys.GOAL not in cluster.meta.annotations
        and not outgoing
        and (groups := unapplied_sizes(goal, cluster.spec))
    ):
        message = (
            f"give {listed(groups)} another size than cluster {cluster.name} has; it takes the next edit"
        )
        draft.report("warning", "ChangeNotApplied", message, f"{_PATH}.workerGroupSpecs")
