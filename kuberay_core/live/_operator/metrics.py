"""Prometheus metrics, under the names that dashboards for KubeRay already use."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from ...model import RayCluster, RayJob, RayService, Ref, Resource, Store
from ...model._meta import find_condition, holds
from ...model.ray import keys
from ...wire import Loop, Passed, Reply, Send
from .options import Options

_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60)
# By name: the help text, and the labels beside name, namespace and uid.
_GAUGES = {
    "cluster_info": ("A RayCluster.", "owner_kind"),
    "cluster_condition_provisioned": ("Whether all of its pods have been ready once.", "condition"),
    "cluster_provisioned_duration_seconds": ("From its creation or resumption until it was provisioned.",),
    "job_info": ("A RayJob.",),
    "job_deployment_status": ("Its state.", "deployment_status"),
    "job_execution_duration_seconds": ("Of its last attempt.", "job_deployment_status", "retry_count"),
    "service_info": ("A RayService.",),
    "service_condition_ready": ("Whether it can serve.", "condition"),
    "service_condition_upgrade_in_progress": ("Whether it is being upgraded.", "condition"),
}


class Metrics:
    def __init__(self, options: Options, server: str, current: Callable[[], tuple[Loop, datetime]]) -> None:
        self._options, self._current, self._host = options, current, urlsplit(server).netloc
        self._names = {key: c.kind.name.lower() for key, c in options.operator.by_root.items()}
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)

        def counter(name: str, words: str, *labels: str) -> Counter:
            return Counter(name, words, labels, registry=registry)

        prefix = "controller_runtime_reconcile"
        self._passes = counter(prefix, "Passes.", "controller", "result")
        self._errors = counter(f"{prefix}_errors", "Passes in which something failed.", "controller")
        self._panics = counter(f"{prefix}_panics", "Passes whose planner raised.", "controller")
        self._seconds = Histogram(
            f"{prefix}_time_seconds", "Of a pass.", ["controller"], buckets=_BUCKETS, registry=registry
        )
        self._requests = counter("rest_client_requests", "To the API server.", "code", "method", "host")
        for name in self._names.values():  # so that a rate has a start
            self._errors.labels(name), self._panics.labels(name)

    def passed(self, done: Passed) -> None:
        name, outcome = self._names[done.root.kind], done.outcome
        failed = done.error or any(result.state in ("refused", "unknown") for result in outcome.results)
        self._passes.labels(
            name, "error" if failed else "requeue_after" if outcome.requeues else "success"
        ).inc()
        self._seconds.labels(name).observe(done.took.total_seconds())
        if failed:
            self._errors.labels(name).inc()
            self._panics.labels(name).inc(bool(done.error))

    def requested(self, send: Send, reply: Reply) -> None:
        if not send.request.to_ray:
            self._requests.labels(reply[0] if reply else "<error>", send.request.method, self._host).inc()

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """A stand-by caches nothing, so no series is counted twice."""
        loop, now = self._current()
        if self._options.elects:
            leads = GaugeMetricFamily("leader_election_master_status", "1 while it leads.", labels=["name"])
            leads.add_metric([self._options.lease_name], loop.leading)
            yield leads
        yield self._by_controller("controller_runtime_active_workers", "Passes under way.", loop.running, 1)
        yield self._by_controller("workqueue_depth", "Roots that are due.", loop.backlog(now), 2)
        if self._options.configuration.fields.enable_metrics:
            yield from kuberay_gauges(loop.cache.objects)

    def _by_controller(self, name: str, words: str, roots: list[Ref], labels: int) -> GaugeMetricFamily:
        family = GaugeMetricFamily(name, words, labels=["controller", "name"][:labels])
        counts = Tally(root.kind for root in roots)
        for key, controller in self._names.items():
            family.add_metric([controller] * labels, counts[key])
        return family


def kuberay_gauges(objects: Store) -> Iterator[GaugeMetricFamily]:
    """All are derived from the status, so a restart loses none."""
    families = {
        name: GaugeMetricFamily(f"kuberay_{name}", words, labels=["name", "namespace", "uid", *labels])
        for name, (words, *labels) in _GAUGES.items()
    }
    for root in objects.root_objects():
        if isinstance(root, Resource):
            for name, value, *labels in _samples(root):
                words = [str(label).lower() if isinstance(label, bool) else str(label) for label in labels]
                families[name].add_metric([root.name, root.meta.namespace, root.uid, *words], value)
    yield from families.values()


def _samples(root: Resource) -> Iterator[tuple[Any, ...]]:
    match root:
        case RayCluster(meta=meta, status=status):
            provisioned = find_condition(status.conditions, "RayClusterProvisioned")
            yield "cluster_info", 1, meta.labels.get(keys.ORIGIN_KIND, "None")
            yield "cluster_condition_provisioned", 1, holds(status.conditions, "RayClusterProvisioned")
            end = provisioned and provisioned.status == "True" and provisioned.last_transition_time
            if end and meta.created:
                suspended = find_condition(status.conditions, "RayClusterSuspended")
                resumed = suspended and suspended.status == "False" and suspended.last_transition_time
                start = max(meta.created, resumed) if resumed and resumed < end else meta.created
                yield "cluster_provisioned_duration_seconds", (end - start).total_seconds()
        case RayJob(status=job):
            state = job.job_deployment_status
            yield "job_info", 1
            yield "job_deployment_status", 1, state
            if state in ("Complete", "Failed", "Retrying") and job.start_time and job.end_time:
                earlier = max(job.failed - (state != "Complete"), 0)
                yield (
                    "job_execution_duration_seconds",
                    (job.end_time - job.start_time).total_seconds(),
                    state,
                    earlier,
                )
        case RayService(status=service):
            yield "service_info", 1
            yield "service_condition_ready", 1, holds(service.conditions, "Ready")
            yield "service_condition_upgrade_in_progress", 1, holds(service.conditions, "UpgradeInProgress")
