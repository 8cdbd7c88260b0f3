"""Which RayServices can be run."""

from collections.abc import Iterator
from datetime import timedelta

from ..._codec.durations import read_duration
from ...engine import syntax
from ...engine.operator import Operator
from ...model import InputError, Problem, RayService, RayServiceSpec
from ...model.ray.service import ServiceUpgrade
from .. import names
from ..cluster.validation import spec_problems
from ..network.ports import head_ports

_TIMEOUT = "ray.io/initializing-timeout"


def initializing_timeout(service: RayService) -> timedelta | None:
    """From the annotation: seconds, or a duration such as `1h30m`. None unless it is positive."""
    try:
        return read_duration(service.meta.annotations.get(_TIMEOUT, "")) or None
    except InputError:
        return None


def service_problem(service: RayService, operator: Operator) -> tuple[str, Problem] | None:
    """The first broken rule, with the reason of its event."""
    return next(service_problems(service, operator), None)


def service_problems(service: RayService, operator: Operator) -> Iterator[tuple[str, Problem]]:
    for problem in syntax.name_problems(service.name, 47):
        yield "InvalidRayServiceMetadata", problem
    if service.meta.annotations.get(_TIMEOUT) and initializing_timeout(service) is None:
        path = f"metadata.annotations.{_TIMEOUT}"
        yield "InvalidRayServiceMetadata", Problem(path, "must be a positive duration, such as 600 or 10m")
    for problem in _spec(service, operator):
        yield "InvalidRayServiceSpec", problem.under("spec")


def _spec(service: RayService, operator: Operator) -> Iterator[Problem]:
    spec, goal = service.spec, service.spec.ray_cluster_config
    if goal.auth_options and goal.auth_options.enable_k8s_token_auth:
        yield Problem("rayClusterConfig.authOptions.enableK8sTokenAuth", "cannot be used by a RayService")
    for problem in spec_problems(goal, service.meta.annotations, operator):
        yield problem.under("rayClusterConfig")
    if goal.head_group_spec.head_service and goal.head_group_spec.head_service.metadata.name:
        yield Problem(
            "rayClusterConfig.headGroupSpec.headService.metadata.name",
            "must not be set: two clusters would share it",
        )
    if goal.upgrade_strategy.type is not None:
        yield Problem("rayClusterConfig.upgradeStrategy.type", "cannot be set on the cluster of a RayService")
    if spec.upgrade_strategy.type not in (None, *ServiceUpgrade):
        yield Problem("upgradeStrategy.type", f"must be NewCluster, {ServiceUpgrade.INCREMENTAL} or None")
    if spec.serve_service and (name := spec.serve_service.metadata.name):
        if not syntax.is_dns_label(name):
            yield Problem(
                "serveService.metadata.name", "must be at most 63 lower-case letters, digits and '-'"
            )
        elif name == names.stable_head_service(service):
            yield Problem("serveService.metadata.name", "is the name of the RayService's head Service")
    if (delay := spec.ray_cluster_deletion_delay_seconds) < 0:
        yield Problem("rayClusterDeletionDelaySeconds", f"is {delay}, and must not be negative")
    if spec.incremental:
        yield from _incremental(spec)


def _incremental(spec: RayServiceSpec) -> Iterator[Problem]:
    goal, options = spec.ray_cluster_config, spec.upgrade_strategy.cluster_upgrade_options
    path, why = "upgradeStrategy.clusterUpgradeOptions", "for an incremental upgrade"
    if not goal.enable_in_tree_autoscaling:
        yield Problem("rayClusterConfig.enableInTreeAutoscaling", f"must be true {why}")
    if goal.head_group_spec.template.spec.containers and "serve" not in head_ports(goal):
        yield Problem("rayClusterConfig.headGroupSpec.template", f"needs a port named serve {why}")
    if options is None:
        yield Problem(path, f"is required {why}")
        return
    surge, step = options.max_surge_percent, options.step_size_percent
    if not 1 <= surge <= 100:
        yield Problem(f"{path}.maxSurgePercent", f"is {surge}, and must be from 1 to 100")
    elif not 1 <= step <= surge:
        yield Problem(f"{path}.stepSizePercent", f"is {step}, and must be from 1 to maxSurgePercent, {surge}")
    if options.interval_seconds < 1:
        yield Problem(f"{path}.intervalSeconds", f"is {options.interval_seconds}, and must be positive")
    if not options.gateway_class_name:
        yield Problem(f"{path}.gatewayClassName", f"is required {why}")
