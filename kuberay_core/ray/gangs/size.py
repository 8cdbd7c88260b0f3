"""How large a gang is. Every scheduler is told the same."""

from typing import NamedTuple

from ...model import PodTemplate, RayCluster, RayJob, Snapshot, WorkerGroup
from ...model.ray.job_words import Mode
from ..as_built import built_pod, built_submitter, group_name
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


def members(snapshot: Snapshot, cluster: RayCluster, job: RayJob | None = None) -> list[Members]:
    """The head, each group that is not suspended, and last the submitter Job of `job`, if it has one."""
    spec, defaults = cluster.spec, namespace_defaults(snapshot, cluster.meta.namespace)
    workers = [(g, workers_in_gang(cluster, g)) for g in spec.worker_group_specs if not g.suspend]
    found = [
        (group_name(group), count, built_pod(snapshot, cluster, group))
        for group, count in ((spec.head_group_spec, 1), *workers)
    ]
    if job and job.spec.submission_mode == Mode.K8S_JOB:
        found.append((SUBMITTER_GROUP, 1, built_submitter(snapshot, job, cluster)))
    return [Members(name, count, pod, pod_requests(pod.spec, defaults)) for name, count, pod in found]


def size(snapshot: Snapshot, cluster: RayCluster, job: RayJob | None = None) -> Size:
    """The submitter needs room, but is made only once the others run, so they cannot wait for it."""
    if not is_active(cluster):
        return EMPTY
    groups = members(snapshot, cluster, job)
    requests = total({name: each * g.pods for name, each in g.requests.items()} for g in groups)
    return Size(pod_count(cluster), requests)


def pod_count(cluster: RayCluster) -> int:
    return 1 + sum(workers_in_gang(cluster, g) for g in cluster.spec.worker_group_specs if not g.suspend)
