"""Which cluster specs can be run. RayJobs and RayServices apply the same rules to theirs."""

from collections.abc import Iterator, Mapping

from ...engine import syntax
from ...model import ClusterSpec, Problem, RayCluster, WorkerGroup
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.cluster import ClusterUpgrade, Group
from .. import names
from ..manifests import ray_at_least
from .idle import idle_advisories

MAX_HOSTS = 10_000
_V2_ENV = "RAY_enable_autoscaler_v2"
_HEAD = "headGroupSpec"
_HEAD_ENV = f"{_HEAD}.template.spec.containers[0].env"


def unsupported_feature(spec: ClusterSpec) -> Problem | None:
    """What KubeRay keeps behind a gate that is off by default. Paths start inside the spec."""
    options = spec.gcs_fault_tolerance_options
    if options is not None and options.backend == "rocksdb":
        return Problem("gcsFaultToleranceOptions.backend", "embedded GCS storage is not supported")
    if spec.history_server_options is not None:
        return Problem("historyServerOptions", "the history server is not supported")
    if spec.network_policy is not None:
        return Problem("networkPolicy", "generated network policies are not supported")
    if spec.tls_options is not None:
        return Problem("tlsOptions", "mutual TLS is not supported")
    return None


def cluster_problem(cluster: RayCluster) -> tuple[str, Problem] | None:
    """The first broken rule, with the reason of its event."""
    for fault in syntax.name_problems(cluster.meta.name, 53):
        return "InvalidRayClusterMetadata", fault
    problem = spec_problem(cluster.spec, cluster.meta.annotations)
    strategy = cluster.spec.upgrade_strategy.type
    if problem is None and strategy is not None:
        if strategy not in list(ClusterUpgrade):
            problem = Problem("upgradeStrategy.type", "must be Recreate or None")
        elif cluster.meta.labels.get(keys.ORIGIN_KIND) in ("RayJob", "RayService"):
            problem = Problem(
                "upgradeStrategy.type", "cannot be set on the cluster of a RayJob or RayService"
            )
    return ("InvalidRayClusterSpec", problem.under("spec")) if problem else None


def spec_problem(spec: ClusterSpec, annotations: Mapping[str, str]) -> Problem | None:
    """The first broken rule. Its path starts inside the spec."""
    return _first_problem(
        spec, annotations.get(keys.FT_ENABLED, ""), bool(annotations.get(keys.STORAGE_NAMESPACE))
    )


@cached_on
def _first_problem(spec: ClusterSpec, ft_annotation: str, namespace_annotated: bool) -> Problem | None:
    # Generators, so that a later rule runs only on a spec that passed the earlier ones.
    rules = (
        _groups(spec),
        _fault_tolerance(spec, ft_annotation, namespace_annotated),
        _autoscaling(spec),
        _auth(spec),
    )
    return next((problem for rule in rules for problem in rule), None)


def advisories(spec: ClusterSpec) -> Iterator[Problem]:
    if spec.idle_termination_options:
        yield from idle_advisories(spec)
    if spec.enable_in_tree_autoscaling and spec.autoscaler_options.version == "v1":
        restarting = ", ".join(group.group_name for group in spec.worker_group_specs if _restarts(group))
        if restarting:
            yield Problem(
                "spec.workerGroupSpecs", f"the autoscaler expects restartPolicy Never in {restarting}"
            )
    if spec.auth_options is not None and not spec.auth_options.mode:
        yield Problem("spec.authOptions.mode", "is not set, so authentication is off; set it to token")


def _restarts(group: Group) -> bool:
    return group.template.spec.restart_policy not in ("", "Never")


def _v2_by_env(spec: ClusterSpec) -> bool:
    return spec.head_group_spec.ray_container.env_value(_V2_ENV) in ("1", "true")


def _groups(spec: ClusterSpec) -> Iterator[Problem]:
    yield from (problem.under(_HEAD) for problem in _any_group(spec.head_group_spec))
    seen: set[str] = set()
    for position, group in enumerate(spec.worker_group_specs):
        path = f"workerGroupSpecs[{position}]"
        yield from (problem.under(path) for problem in _any_group(group))
        yield from (problem.under(path) for problem in _worker_group(group, spec))
        if group.group_name in seen:
            yield Problem(f"{path}.groupName", f"another group is also named {group.group_name}")
        seen.add(group.group_name)


def _any_group(group: Group) -> Iterator[Problem]:
    if not group.template.spec.containers:
        yield Problem("template.spec.containers", "needs at least one container")
    for param in ("num-cpus", "num-gpus", "memory", "resources"):
        if group.resources and group.ray_start_params.get(param):
            yield Problem(f"rayStartParams.{param}", "cannot be combined with the group's resources field")
    if "labels" in group.ray_start_params:
        yield Problem("rayStartParams.labels", "is not allowed; use the group's labels field")
    for key, value in sorted(group.labels.items()):
        if not syntax.is_label_key(key) or not syntax.is_label_value(value):
            yield Problem(f"labels.{key}", "is not a valid Kubernetes label")


def _worker_group(group: WorkerGroup, spec: ClusterSpec) -> Iterator[Problem]:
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
    v2 = spec.autoscaler_options.version == "v2" or _v2_by_env(spec)
    if group.idle_timeout_seconds is not None and not v2:
        yield Problem("idleTimeoutSeconds", "needs autoscaler v2")
    if group.priority and not (v2 and ray_at_least(spec.ray_version, 2, 56)):
        yield Problem("priority", "needs autoscaler v2 and rayVersion 2.56.0 or later")
    if name in ("", keys.HEAD_GROUP):
        yield Problem("groupName", f"must not be empty or {keys.HEAD_GROUP}")
    longest_label = f"{name}-xxxxx" if group.hosts > 1 else name
    if not syntax.is_label_value(longest_label) or not syntax.is_subdomain(
        names.worker_pod_prefix("c", name) + "x"
    ):
        yield Problem("groupName", "must fit in a pod name and a label: letters, digits and '-', 63 at most")


def _fault_tolerance(spec: ClusterSpec, ft_annotation: str, namespace_annotated: bool) -> Iterator[Problem]:
    head, options = spec.head_group_spec, spec.gcs_fault_tolerance_options
    variables = {entry.name for entry in head.ray_container.env}
    field = "gcsFaultToleranceOptions"
    if options is not None:
        rivals = {
            f"annotation {keys.FT_ENABLED}": ft_annotation,
            "the head's redis-password parameter": head.ray_start_params.get("redis-password"),
            "the head's REDIS_PASSWORD variable": "REDIS_PASSWORD" in variables,
            "the head's RAY_REDIS_ADDRESS variable": "RAY_REDIS_ADDRESS" in variables,
            f"annotation {keys.STORAGE_NAMESPACE}": namespace_annotated,
        }
        yield from (
            Problem(field, f"cannot be combined with {rival}") for rival, given in rivals.items() if given
        )
        if options.storage is not None:
            yield Problem(f"{field}.storage", "applies only to the rocksdb backend")
    elif ft_annotation.lower() != "true" and "RAY_REDIS_ADDRESS" in variables:
        yield Problem(_HEAD_ENV, f"sets RAY_REDIS_ADDRESS without fault tolerance; use {field}")
    if head.ray_start_params.get("redis-username") or "REDIS_USERNAME" in variables:
        yield Problem(_HEAD, f"sets a Redis user name; use {field}.redisUsername")


def _autoscaling(spec: ClusterSpec) -> Iterator[Problem]:
    options = spec.autoscaler_options
    if spec.enable_in_tree_autoscaling:
        workers = {
            f"workerGroupSpecs[{position}]": group for position, group in enumerate(spec.worker_group_specs)
        }
        for path, worker in workers.items():
            if worker.suspend:
                yield Problem(f"{path}.suspend", "cannot be used with autoscaling")
        if options.version and spec.head_group_spec.ray_container.env_value(_V2_ENV) is not None:
            yield Problem(
                "autoscalerOptions.version", f"cannot be combined with the head's {_V2_ENV} variable"
            )
        for path, group in ((_HEAD, spec.head_group_spec), *workers.items()):
            if options.version == "v2" and _restarts(group):
                yield Problem(f"{path}.template.spec.restartPolicy", "must be Never with autoscaler v2")
    elif _v2_by_env(spec):
        yield Problem(_HEAD_ENV, f"sets {_V2_ENV}, but enableInTreeAutoscaling is off")
    if options.idle_timeout_seconds < 0:
        yield Problem("autoscalerOptions.idleTimeoutSeconds", "must not be negative")
    if any(entry.name == "KUBERAY_GEN_AUTOSCALER_START_CMD" for entry in options.env):
        yield Problem("autoscalerOptions.env", "sets KUBERAY_GEN_AUTOSCALER_START_CMD, which is generated")


def _auth(spec: ClusterSpec) -> Iterator[Problem]:
    auth = spec.auth_options
    if auth is None:
        return
    if auth.mode == "token" and not ray_at_least(spec.ray_version, 2, 52):
        yield Problem("authOptions.mode", "token needs rayVersion 2.52.0 or later")
    if auth.enable_k8s_token_auth:
        if auth.mode != "token" or not ray_at_least(spec.ray_version, 2, 55):
            yield Problem("authOptions.enableK8sTokenAuth", "needs mode token and rayVersion 2.55.0 or later")
        if auth.secret_name:
            yield Problem("authOptions.secretName", "cannot be combined with enableK8sTokenAuth")
