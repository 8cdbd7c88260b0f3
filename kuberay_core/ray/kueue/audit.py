"""Where Kueue would refuse a resource, or reserve less than the cluster planner really creates."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...engine import syntax
from ...engine.dispatch import declined
from ...engine.snapshots import operator_of
from ...model import ClusterSpec, Problem, RayCluster, RayJob, RayService, Snapshot
from ...model._quantity import ZERO
from ...model.ray import keys
from ..as_built import built_pod, built_submitter
from ..pods.requests import namespace_defaults, pod_requests
from ..roots import Root, broken_rules
from .values import PodSet

_MAX_POD_SETS = 18


def is_elastic(root: Root) -> bool:
    return root.meta.annotations.get(keys.KUEUE_ELASTIC) == "true"


def refusal(snapshot: Snapshot, root: Root) -> tuple[str, Problem] | None:
    """Why `plan` finds the resource invalid. It does not judge one that it leaves untouched."""
    return None if declined(snapshot, root) else next(broken_rules(root, operator_of(snapshot)), None)


def unclamped_counts(spec: ClusterSpec, path: str) -> Iterator[Problem]:
    """Kueue 0.19 takes `replicas` as written, whatever its bounds."""
    for position, group in enumerate(spec.worker_group_specs):
        if group.replicas != group.clamped_replicas:
            older, real = group.replicas * group.hosts, group.clamped_replicas * group.hosts
            yield Problem(
                f"{path}.workerGroupSpecs[{position}].replicas",
                f"Kueue 0.19 ignores its bounds and counts {older}, not {real}; "
                f"set it to {group.clamped_replicas}",
            )


def rejections(root: Root, spec: ClusterSpec, path: str, sets: Sequence[PodSet]) -> Iterator[Problem]:
    if isinstance(root, RayJob) and not root.spec.shutdown_after_job_finishes:
        yield Problem("spec.shutdownAfterJobFinishes", "Kueue needs this to be true")
    if spec.enable_in_tree_autoscaling and not is_elastic(root):
        yield Problem(
            f"{path}.enableInTreeAutoscaling", f'Kueue needs the annotation {keys.KUEUE_ELASTIC}: "true"'
        )
    if len(sets) > _MAX_POD_SETS:
        yield Problem(
            f"{path}.workerGroupSpecs", f"makes {len(sets)} pod sets, and Kueue allows {_MAX_POD_SETS}"
        )
    counts = Counter(pod_set.name for pod_set in sets)
    for position, group in enumerate(spec.worker_group_specs):
        name = group.group_name.lower()
        if counts[name] > 1 or not syntax.is_dns_label(name):
            yield Problem(
                f"{path}.workerGroupSpecs[{position}].groupName", "does not make a valid, unique pod set name"
            )


def shortfalls(
    snapshot: Snapshot,
    root: Root,
    cluster: RayCluster,
    sets: Sequence[PodSet],
) -> Iterator[str]:
    if not isinstance(root, RayCluster):
        yield from _uncounted_pods(snapshot, root, sets)
    yield from _uncounted_requests(snapshot, root, cluster, sets)


def _uncounted_pods(snapshot: Snapshot, root: RayJob | RayService, sets: Sequence[PodSet]) -> Iterator[str]:
    counts = {pod_set.name: pod_set.count for pod_set in sets}
    clusters = [cluster for cluster in snapshot.objects.owned(RayCluster, root) if not cluster.terminating]
    if len(clusters) > 1:
        yield f"Kueue counts one cluster, and {len(clusters)} exist: {', '.join(c.name for c in clusters)}"
    for cluster in clusters:
        for group in cluster.spec.worker_group_specs:
            wanted, counted = group.target * group.hosts, counts.get(group.group_name.lower(), 0)
            if counted < wanted:
                yield f"Kueue counts {counted} pods of {group.group_name}; {cluster.name} wants {wanted}"


def _uncounted_requests(
    snapshot: Snapshot, root: Root, cluster: RayCluster, sets: Sequence[PodSet]
) -> Iterator[str]:
    spec, defaults = cluster.spec, namespace_defaults(snapshot, root.meta.namespace)
    pods = [built_pod(snapshot, cluster, group) for group in (spec.head_group_spec, *spec.worker_group_specs)]
    if isinstance(root, RayJob) and len(sets) > len(pods) and sets[-1].template.spec.containers:
        pods.append(built_submitter(snapshot, root, cluster))
    for pod_set, pod in zip(sets, pods, strict=False):
        counted, real = pod_requests(pod_set.template.spec), pod_requests(pod.spec, defaults)
        short = [
            f"{name} {counted.get(name, ZERO)} of {amount}"
            for name, amount in real.items()
            if counted.get(name, ZERO) < amount
        ]
        if short and pod_set.count:
            yield f"for each pod of set {pod_set.name}, Kueue counts only {', '.join(short)}"
