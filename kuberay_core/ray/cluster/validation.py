"""Which cluster specs can be run. RayJobs and RayServices apply the same rules to theirs."""

from collections.abc import Iterator, Mapping

import attrs

from ...engine import syntax
from ...engine.operator import Operator
from ...model import ClusterSpec, FrozenMap, Meta, Problem, RayCluster, WorkerGroup
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.cluster import ClusterUpgrade, Group
from .. import names
from .idle import idle_advisories

MAX_HOSTS = 10_000
_HEAD, _CONTAINERS = "headGroupSpec", "template.spec.containers"


def cluster_problem(cluster: RayCluster, operator: Operator) -> tuple[str, Problem] | None:
    """The first broken rule, with the reason of its event."""
    return verdict(cluster, operator)[0]


def verdict(cluster: RayCluster, operator: Operator) -> tuple[tuple[str, Problem] | None, list[Problem]]:
    """The first broken rule, and if there is none, what there is to warn of."""
    problems, advice = _judged(cluster, operator)
    return next(_with_codes(cluster, problems), None), advice


def cluster_problems(cluster: RayCluster, operator: Operator) -> Iterator[tuple[str, Problem]]:
    return _with_codes(cluster, _judged(cluster, operator)[0])


def _with_codes(cluster: RayCluster, problems: list[Problem]) -> Iterator[tuple[str, Problem]]:
    for problem in syntax.name_problems(cluster.meta.name, 53):
        yield "InvalidRayClusterMetadata", problem
    code, strategy = "InvalidRayClusterSpec", cluster.spec.upgrade_strategy.type
    for problem in problems:
        yield code, problem
    if strategy is not None and strategy not in list(ClusterUpgrade):
        yield code, Problem("spec.upgradeStrategy.type", "must be Recreate or None")
    elif strategy and cluster.meta.labels.get(keys.ORIGIN_KIND) in ("RayJob", "RayService"):
        yield (
            code,
            Problem("spec.upgradeStrategy.type", "cannot be set on the cluster of a RayJob or RayService"),
        )


def spec_problems(spec: ClusterSpec, annotations: Mapping[str, str], operator: Operator) -> Iterator[Problem]:
    """The rules that a cluster with this spec would break. Their paths start inside the spec."""
    meta = Meta(name="", namespace="", uid="", annotations=FrozenMap(annotations))
    for problem in _judged(RayCluster(meta=meta, spec=spec), operator)[0]:
        if problem.path.startswith("spec."):
            yield attrs.evolve(problem, path=problem.path.removeprefix("spec."))
        else:
            yield attrs.evolve(problem, path="", message=f"would make an invalid cluster: {problem}")


def _judged(cluster: RayCluster, operator: Operator) -> tuple[list[Problem], list[Problem]]:
    """The rules that its spec breaks, and the warnings."""
    broken, advice = [*_own_problems(cluster.spec)], list[Problem]()
    # Features may count on a container.
    if not (broken and any(problem.path.endswith(_CONTAINERS) for problem in broken)):
        for problem in operator.features_of(cluster.kind).problems(cluster):
            (broken if problem.level in ("invalid", "unsupported") else advice).append(problem)
    if cluster.spec.idle_termination_options:
        advice += idle_advisories(cluster.spec)
    return broken, advice


@cached_on
def _own_problems(spec: ClusterSpec) -> tuple[Problem, ...]:
    return tuple(problem.under("spec") for problem in _groups(spec))


def _groups(spec: ClusterSpec) -> Iterator[Problem]:
    yield from (problem.under(_HEAD) for problem in _any_group(spec.head_group_spec))
    seen: set[str] = set()
    for position, group in enumerate(spec.worker_group_specs):
        path = f"workerGroupSpecs[{position}]"
        yield from (problem.under(path) for problem in _any_group(group))
        yield from (problem.under(path) for problem in _worker_group(group))
        if group.group_name in seen:
            yield Problem(f"{path}.groupName", f"another group is also named {group.group_name}")
        seen.add(group.group_name)


def _any_group(group: Group) -> Iterator[Problem]:
    if not group.template.spec.containers:
        yield Problem(_CONTAINERS, "needs at least one container")
    for param in ("num-cpus", "num-gpus", "memory", "resources"):
        if group.resources and group.ray_start_params.get(param):
            yield Problem(f"rayStartParams.{param}", "cannot be combined with the group's resources field")
    if "labels" in group.ray_start_params:
        yield Problem("rayStartParams.labels", "is not allowed; use the group's labels field")
    for key, value in sorted(group.labels.items()):
        if not syntax.is_label_key(key) or not syntax.is_label_value(value):
            yield Problem(f"labels.{key}", "is not a valid Kubernetes label")


def _worker_group(group: WorkerGroup) -> Iterator[Problem]:
    name = group.group_name
    for field, value in (
        ("minReplicas", group.min_replicas),
        ("maxReplicas", group.max_replicas),
        ("numOfHosts", group.num_of_hosts),
        ("idleTimeoutSeconds", group.idle_timeout_seconds or 0),
    ):
        if value < 0:
            yield Problem(field, f"is {value}, and must not be negative")
    if group.min_replicas > group.max_replicas:
        yield Problem("minReplicas", f"is {group.min_replicas}, above maxReplicas {group.max_replicas}")
    if group.num_of_hosts > MAX_HOSTS:
        yield Problem("numOfHosts", f"is {group.num_of_hosts}, and the limit is {MAX_HOSTS}")
    if name in ("", keys.HEAD_GROUP):
        yield Problem("groupName", f"must not be empty or {keys.HEAD_GROUP}")
    longest_label = f"{name}-xxxxx" if group.hosts > 1 else name
    if not syntax.is_label_value(longest_label) or not syntax.is_subdomain(
        names.worker_pod_prefix("c", name) + "x"
    ):
        yield Problem("groupName", "must fit in a pod name and a label: letters, digits and '-', 63 at most")
