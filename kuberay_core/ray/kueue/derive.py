"""Deriving a root's pod sets as Kueue does."""

from collections.abc import Iterable
from functools import partial

from ...model import ClusterSpec, Problem, RayCluster, RayJob, RayService, Ref, Report, Snapshot
from ...model._errors import Level
from ...model._store import UnreadableError
from ...model.ray.keys import KUEUE_QUEUE, ORIGIN_KIND
from ..defaults import bound
from ..pods.requests import namespace_defaults
from ..roots import Root, cluster_spec
from . import audit, templates
from .values import PodSet, Workload


def pod_sets(snapshot: Snapshot) -> tuple[Workload, ...]:
    """The pod sets of every RayCluster, RayJob and RayService, as if each were in a Kueue queue."""
    found, snapshot = [], bound(snapshot)
    for ref in snapshot.roots:
        try:
            root = snapshot.objects.find(ref)
            if isinstance(root, Root):
                found.append(_workload(snapshot, root))
            else:
                found.append(
                    _without_sets(
                        ref, "unsupported", "Unsupported", [Problem("kind", f"{ref.kind} is not supported")]
                    )
                )
        except UnreadableError as error:
            own = error.culprit.ref == ref
            found.append(
                _without_sets(
                    ref, "invalid", "Unreadable", error.culprit.problems if own else [Problem("", str(error))]
                )
            )
    return tuple(found)


def _reports(ref: Ref, level: Level, code: str, problems: Iterable[Problem]) -> tuple[Report, ...]:
    return tuple(Report(root=ref, level=level, code=code, message=p.message, path=p.path) for p in problems)


def _without_sets(ref: Ref, level: Level, code: str, problems: Iterable[Problem]) -> Workload:
    return Workload(root=ref, reports=_reports(ref, level, code, problems))


def _workload(snapshot: Snapshot, root: Root) -> Workload:
    path, spec = cluster_spec(root)
    refusal: Level = "invalid" if KUEUE_QUEUE in root.meta.labels else "warning"
    if isinstance(root, RayJob) and root.spec.cluster_selector and spec is not None:
        problem = Problem("spec.clusterSelector", "Kueue does not allow this beside rayClusterSpec")
        return _without_sets(root.ref, refusal, "RejectedByKueue", [problem])
    if why := _skipped(root):
        return _without_sets(root.ref, "info", "SkippedByKueue", [Problem("", why)])
    if spec is None:
        return _without_sets(root.ref, "invalid", "RejectedByKueue", [Problem(path, "is required")])
    if not spec.head_group_spec.template.spec.containers:
        problem = Problem(f"{path}.headGroupSpec.template.spec.containers", "needs at least one container")
        return _without_sets(root.ref, "invalid", "RejectedByKueue", [problem])

    live = _live_counts(snapshot, root, spec)
    cluster, defaults = (
        templates.cluster_of(snapshot, root, spec),
        namespace_defaults(snapshot, root.meta.namespace),
    )
    template = partial(templates.group_template, snapshot, cluster, defaults=defaults)
    sets = [PodSet(name="head", count=1, template=template(cluster.spec.head_group_spec))]
    for group in spec.worker_group_specs:
        name = group.group_name.lower()
        count = live.pop(name, max(group.clamped_replicas, 0) * group.hosts)  # a suspended group counts too
        sets.append(PodSet(name=name, count=count, template=template(group)))
    if isinstance(root, RayJob) and root.spec.submission_mode == "K8sJobMode":
        submitter = templates.submitter_template(root.spec, spec, defaults)
        sets.append(PodSet(name="submitter", count=1, template=submitter))

    rejections = [*audit.rejections(root, spec, path, sets)]
    rejections += [Problem(path, f"the live cluster has a group {name} with no pod set") for name in live]
    if refused := audit.refusal(snapshot, root):  # no pod of it is ever created, so a count would mislead
        reports = _reports(root.ref, "invalid", refused[0], [refused[1]])
        return Workload(
            root=root.ref, reports=reports + _reports(root.ref, refusal, "RejectedByKueue", rejections)
        )
    shortfalls = [Problem("", message) for message in audit.shortfalls(snapshot, root, cluster, sets)]
    reports = (
        *_reports(root.ref, refusal, "RejectedByKueue", rejections),
        *_reports(root.ref, "warning", "UnderCounted", shortfalls),
        *_reports(root.ref, "warning", "OlderKueueDiffers", audit.unclamped_counts(spec, path)),
        *_reports(root.ref, "warning", "MisspeltField", root.misspellings),
    )
    return Workload(root=root.ref, pod_sets=tuple(sets), reports=reports)


def _skipped(root: Root) -> str:
    if isinstance(root, RayJob) and root.spec.cluster_selector:
        return "it runs on an existing cluster, which carries the quota"
    if (
        isinstance(root, RayCluster)
        and root.owner_uid
        and root.meta.labels.get(ORIGIN_KIND) in ("RayJob", "RayService")
    ):
        return f"its {root.meta.labels[ORIGIN_KIND]} carries the quota"
    if (
        isinstance(root, RayService)
        and root.terminating
        and root.spec.ray_cluster_config.fault_tolerant(root.meta.annotations)
    ):
        return "it is being deleted, and its Workload is kept as it is for the Redis cleanup"
    return ""


def _live_counts(snapshot: Snapshot, root: Root, spec: ClusterSpec) -> dict[str, int]:
    """The autoscaler writes to the cluster, not its owner, so an elastic owner is counted from there."""
    if isinstance(root, RayCluster) or not (audit.is_elastic(root) and spec.enable_in_tree_autoscaling):
        return {}
    side = root.status.active_service_status if isinstance(root, RayService) else root.status
    cluster = snapshot.objects.get(RayCluster, root.meta.namespace, side.ray_cluster_name)
    groups = cluster.spec.worker_group_specs if cluster else ()
    return {group.group_name.lower(): max(group.clamped_replicas, 0) * group.hosts for group in groups}
