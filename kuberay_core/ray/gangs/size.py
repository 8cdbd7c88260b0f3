"""How large a gang is. Every scheduler is told the same."""

from collections import Counter
from typing import NamedTuple

from ...model import Pod, PodTemplate, RayCluster, RayJob, Snapshot, WorkerGroup
from ...model.ray.cluster import Group
from ...model.ray.job_words import Mode
from ..as_built import built_pod, built_submitter, group_name
from ..cluster.census import group_of, may_use
from ..cluster.suspension import Phase, stored_phase
from ..pods.requests import Amounts, namespace_defaults, pod_requests, total

SUBMITTER_GROUP = "submittergroup"


class Members(NamedTuple):
    """The pods of one group."""

    name: str
    pods: int
    pod: PodTemplate
    requests: Amounts  # of each


class Size(NamedTuple):
    pods: int
    requests: Amounts  # of all


EMPTY = Size(0, {})


def is_active(cluster: RayCluster) -> bool:
    return not cluster.spec.suspended and stored_phase(cluster) is Phase.ACTIVE


def workers_in_gang(cluster: RayCluster, group: WorkerGroup) -> int:
    """What an autoscaler asks for may never fit, so only the minimum has to start together."""
    return (group.min_replicas if cluster.spec.enable_in_tree_autoscaling else group.target) * group.hosts


def _headcounts(snapshot: Snapshot, cluster: RayCluster, gang: str) -> list[tuple[Group, int]]:
    """A pod from before the scheduler or the label never joins the gang, which must not wait for it.

    `gang` is the name that its pods give it. Without one, each gives that of its own group.
    """
    pods = snapshot.objects.pods(cluster.meta.namespace, cluster.name)
    outside = Counter(
        group_of(pod) for pod in pods if pod.gang != (gang or group_of(pod)) and holds_a_place(cluster, pod)
    )
    workers = [(g, workers_in_gang(cluster, g)) for g in cluster.spec.worker_group_specs if not g.suspend]
    asked: list[tuple[Group, int]] = [(cluster.spec.head_group_spec, 1), *workers]
    return [(group, max(count - outside[group_name(group)], 0)) for group, count in asked]


def holds_a_place(cluster: RayCluster, pod: Pod) -> bool:
    ray = pod.node_type in ("head", "worker")
    return ray and may_use(cluster, pod) and not (pod.terminating or pod.unhealthy)


def members(
    snapshot: Snapshot, cluster: RayCluster, job: RayJob | None = None, *, gang: str = ""
) -> list[Members]:
    """The head, each group that is not suspended, and last the submitter Job of `job`, if it has one."""
    defaults = namespace_defaults(snapshot, cluster.meta.namespace)
    found = [
        (group_name(group), count, built_pod(snapshot, cluster, group))
        for group, count in _headcounts(snapshot, cluster, gang)
    ]
    if job and job.spec.submission_mode == Mode.K8S_JOB:
        found.append((SUBMITTER_GROUP, 1, built_submitter(snapshot, job, cluster)))
    return [Members(name, count, pod, pod_requests(pod.spec, defaults)) for name, count, pod in found]


def size(snapshot: Snapshot, cluster: RayCluster, job: RayJob | None = None, *, gang: str) -> Size:
    """The submitter needs room, but is made only once the others run, so they cannot wait for it."""
    if not is_active(cluster):
        return EMPTY
    groups = members(snapshot, cluster, job, gang=gang)
    requests = total({name: each * g.pods for name, each in g.requests.items()} for g in groups)
    return Size(pod_count(snapshot, cluster, gang), requests)


def pod_count(snapshot: Snapshot, cluster: RayCluster, gang: str) -> int:
    """At least the next pod."""
    return max(sum(count for _, count in _headcounts(snapshot, cluster, gang)), 1)
