"""Which RayJobs can be run."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from ..._codec.yaml_text import embedded_mapping
from ...engine import syntax
from ...engine.operator import Operator
from ...model import ClusterSpec, InputError, JobSpec, Problem, RayJob
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.job import DeletionStrategy
from ...model.ray.job_words import POLICIES, Mode, Policy, State
from ..cluster.validation import spec_problems
from ..dashboard import fits_a_path
from ..manifests import inherited_annotations, ray_at_least
from ..network.ports import head_ports
from .submission import resource_amounts


def job_problem(job: RayJob, operator: Operator) -> tuple[str, Problem] | None:
    """The first broken rule, with the reason of its event."""
    return next(job_problems(job, operator), None)


def job_problems(job: RayJob, operator: Operator) -> Iterator[tuple[str, Problem]]:
    for problem in syntax.name_problems(job.name, 47):
        yield "InvalidRayJobMetadata", problem
    passed_on = job.meta.annotations and inherited_annotations(job)
    for problem in _spec(job.spec, passed_on, operator) if passed_on else _spec_alone(job.spec, operator):
        yield "InvalidRayJobSpec", problem.under("spec")
    if job.status.job_deployment_status == State.WAITING and job.spec.submission_mode != Mode.INTERACTIVE:
        yield (
            "InvalidRayJobStatus",
            Problem("spec.submissionMode", "must be InteractiveMode while the job is Waiting"),
        )


@cached_on
def _spec_alone(spec: JobSpec, operator: Operator) -> list[Problem]:
    return _spec(spec, {}, operator)


def _spec(spec: JobSpec, annotations: Mapping[str, str], operator: Operator) -> list[Problem]:
    before, after = _own_problems(spec)
    if spec.ray_cluster_spec is None:
        return [*before, *after]
    inner = spec_problems(spec.ray_cluster_spec, annotations, operator)
    return [*before, *(problem.under("rayClusterSpec") for problem in inner), *after]


@cached_on
def _own_problems(spec: JobSpec) -> tuple[tuple[Problem, ...], tuple[Problem, ...]]:
    """Those that follow from the spec alone: the ones that rank before any cluster's rules, and the rest."""
    inner = _cluster(spec, spec.ray_cluster_spec) if spec.ray_cluster_spec else ()
    after = [problem.under("rayClusterSpec") for problem in inner]
    return tuple(_fields(spec)), (*after, *_runtime_env(spec))


def _fields(spec: JobSpec) -> Iterator[Problem]:
    if spec.suspend and not spec.shutdown_after_job_finishes:
        yield Problem("suspend", "needs shutdownAfterJobFinishes")
    if spec.ttl_seconds_after_finished > 0 and not spec.shutdown_after_job_finishes:
        yield Problem("ttlSecondsAfterFinished", "needs shutdownAfterJobFinishes")
    for field, value, least in (
        ("ttlSecondsAfterFinished", spec.ttl_seconds_after_finished, 0),
        ("activeDeadlineSeconds", spec.active_deadline_seconds, 1),
        ("preRunningDeadlineSeconds", spec.pre_running_deadline_seconds, 1),
        ("backoffLimit", spec.backoff_limit, 0),
    ):
        if value is not None and value < least:
            yield Problem(field, f"is {value}, and must be at least {least}")
    if spec.deletion_strategy is not None:
        yield from (problem.under("deletionStrategy") for problem in _deletion(spec, spec.deletion_strategy))
    yield from _submission(spec)
    if spec.cluster_selector:
        yield from _selector(spec)
    elif spec.ray_cluster_spec is None:
        yield Problem("rayClusterSpec", "is required unless clusterSelector is set")
    if (auth := spec.ray_cluster_spec and spec.ray_cluster_spec.auth_options) and auth.enable_k8s_token_auth:
        yield Problem("rayClusterSpec.authOptions.enableK8sTokenAuth", "cannot be used by a RayJob")


def _runtime_env(spec: JobSpec) -> Iterator[Problem]:
    try:
        embedded_mapping(spec.runtime_env_yaml)
    except InputError as error:
        yield Problem("runtimeEnvYAML", str(error))


def _submission(spec: JobSpec) -> Iterator[Problem]:
    mode, template = spec.submission_mode, spec.submitter_pod_template
    if mode not in tuple(Mode):
        yield Problem("submissionMode", f"must be one of {', '.join(Mode)}")
    if mode == Mode.INTERACTIVE and spec.backoff_limit > 0:
        yield Problem("backoffLimit", "must be 0 in InteractiveMode")
    if mode == Mode.SIDECAR and (template or spec.submitter_config):
        yield Problem(
            "submitterPodTemplate" if template else "submitterConfig", "cannot be used in SidecarMode"
        )
    if mode == Mode.K8S_JOB and template:
        if not template.spec.containers:
            yield Problem("submitterPodTemplate.spec.containers", "needs at least one container")
        if template.spec.restart_policy not in ("Never", "OnFailure"):
            yield Problem(
                "submitterPodTemplate.spec.restartPolicy", "must be Never or OnFailure, as in any Job"
            )
    if not fits_a_path(spec.job_id):
        yield Problem("jobId", "cannot be . or .., or have one between slashes, since it goes into a URL")
    try:
        resource_amounts(spec.entrypoint_resources)
    except InputError as error:
        yield Problem("entrypointResources", str(error))


def _selector(spec: JobSpec) -> Iterator[Problem]:
    if not spec.cluster_selector.get(keys.CLUSTER):
        yield Problem("clusterSelector", f"needs the key {keys.CLUSTER}")
    conflicts = {
        "suspend": spec.suspend,
        "SidecarMode": spec.submission_mode == Mode.SIDECAR,
        "a backoffLimit above 0": spec.backoff_limit > 0,
    }
    yield from (
        Problem("clusterSelector", f"cannot be combined with {what}")
        for what, used in conflicts.items()
        if used
    )


def _cluster(spec: JobSpec, cluster: ClusterSpec) -> Iterator[Problem]:
    pod = cluster.head_group_spec.template.spec
    if spec.submission_mode == Mode.SIDECAR:
        if pod.restart_policy not in ("", "Never"):
            yield Problem("headGroupSpec.template.spec.restartPolicy", "must be Never in SidecarMode")
        if any(container.name == keys.SUBMITTER for container in pod.containers):
            yield Problem(
                "headGroupSpec.template.spec.containers", f"the name {keys.SUBMITTER} is the sidecar's"
            )
    if spec.cluster_selector:
        return
    # KubeRay accepts the rest, and then leaves the job Initializing for good.
    if cluster.upgrade_strategy.type is not None:
        yield Problem("upgradeStrategy.type", "cannot be set on the cluster of a RayJob")
    service = cluster.head_group_spec.head_service
    if "dashboard" not in (
        *head_ports(cluster),
        *(port.name for port in (service.spec.ports if service else ())),
    ):
        yield Problem("headGroupSpec.template.spec.containers[0].ports", "needs a port named dashboard")
    too_old = ray_at_least(cluster.ray_version, 0, 0) and not ray_at_least(cluster.ray_version, 2, 6)
    if spec.metadata and too_old and spec.submission_mode in (Mode.K8S_JOB, Mode.SIDECAR):
        yield Problem("rayVersion", "must be 2.6.0 or later for a job with metadata")


def _deletion(spec: JobSpec, strategy: DeletionStrategy) -> Iterator[Problem]:
    legacy = {"onSuccess": strategy.on_success, "onFailure": strategy.on_failure}
    if strategy.deletion_rules:
        if spec.shutdown_after_job_finishes or any(legacy.values()):
            yield Problem(
                "deletionRules", "cannot be combined with shutdownAfterJobFinishes, onSuccess or onFailure"
            )
        yield from _rules(spec, strategy)
        return
    for field, choice in legacy.items():
        if choice is None:
            yield Problem(field, "is required unless deletionRules is set")
        elif choice.policy == Policy.NONE and spec.shutdown_after_job_finishes:
            yield Problem(f"{field}.policy", "DeleteNone cannot be combined with shutdownAfterJobFinishes")
        else:
            yield from _policy(spec, choice.policy, f"{field}.policy")


def _policy(spec: JobSpec, policy: str, path: str) -> Iterator[Problem]:
    if policy not in POLICIES:
        yield Problem(path, f"must be one of {', '.join(POLICIES)}")
    if spec.cluster_selector and policy in (Policy.CLUSTER, Policy.WORKERS):
        yield Problem(path, f"{policy} cannot be combined with clusterSelector")
    if (
        policy == Policy.WORKERS
        and spec.ray_cluster_spec
        and spec.ray_cluster_spec.enable_in_tree_autoscaling
    ):
        yield Problem(path, "DeleteWorkers cannot be combined with autoscaling")


def _rules(spec: JobSpec, strategy: DeletionStrategy) -> Iterator[Problem]:
    delays: dict[tuple[str, str], dict[str, int]] = {}
    for position, rule in enumerate(strategy.deletion_rules):
        path, condition = f"deletionRules[{position}]", rule.condition
        if bool(condition.job_status) == bool(condition.job_deployment_status):
            yield Problem(f"{path}.condition", "needs exactly one of jobStatus and jobDeploymentStatus")
        if condition.ttl_seconds < 0:
            yield Problem(f"{path}.condition.ttlSeconds", "must not be negative")
        yield from _policy(spec, rule.policy, f"{path}.policy")
        by_policy = delays.setdefault((condition.job_status, condition.job_deployment_status), {})
        if rule.policy in by_policy:
            yield Problem(path, "repeats the policy and condition of an earlier rule")
        by_policy[rule.policy] = condition.ttl_seconds
    for by_policy in delays.values():
        for weaker, stronger in pairwise(policy for policy in POLICIES[1:] if policy in by_policy):
            if by_policy[weaker] > by_policy[stronger]:
                yield Problem("deletionRules", f"{stronger} would come before {weaker}; raise its ttlSeconds")
