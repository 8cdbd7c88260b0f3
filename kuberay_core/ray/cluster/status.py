"""A cluster's status. It counts live pods only, so a stuck pod does not keep a cluster from being ready."""

import re
from datetime import timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from ...engine.conditions import Conditions
from ...engine.draft import Draft
from ...model import ClusterSpec, FrozenMap, Pod, Problem, Quantity, RayCluster, Service
from ...model._evolve import evolve
from ...model._memo import cached_on
from ...model._numbers import INT32_MAX
from ...model._pod import RUNNING
from ...model._quantity import ZERO
from ...model.ray.cluster import ClusterCondition, ClusterStatus, Group, HeadInfo
from ..manifests import is_gpu
from .census import Census
from .head import runs_once
from .pod_actions import FAILURE_REASONS
from .state import next_state, transition_times
from .suspension import Phase

# As plain text, which is what a stored status holds.
_PROVISIONED, _HEAD_READY = ClusterCondition.PROVISIONED.value, ClusterCondition.HEAD_READY.value
_SUSPENDED, _SUSPENDING = ClusterCondition.SUSPENDED.value, ClusterCondition.SUSPENDING.value
_FAILURE = ClusterCondition.REPLICA_FAILURE.value
_LONGEST_REASON, _MOST_ENDPOINTS = 1024, 1000  # with the limit on a condition's message, a status fits etcd
_FIELDS = (
    "state",
    "reason",
    "available_worker_replicas",
    "ready_worker_replicas",
    "conditions",
    "endpoints",
    "observed_generation",
)
_ADDRESS = ("pod_name", "pod_ip", "service_name", "service_ip")
_stored_fields, _stored_address = attrgetter(*_FIELDS), attrgetter(*_ADDRESS)
_stored_numbers = attrgetter(
    *(f"{bound}_worker_replicas" for bound in ("desired", "min", "max")),
    *(f"desired_{resource}.nanos" for resource in ("cpu", "memory", "gpu", "tpu")),
)
_CONDITION_REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]{0,200}[A-Za-z0-9_])?")  # what the CRD accepts


class Progress(NamedTuple):
    """What the pass found out that the pods alone do not say."""

    invalid: Problem | None
    phase: Phase
    next_phase: Phase
    recreating: bool
    removing: bool  # pods that only an unobserved edit tells us to delete


def plan_status(
    draft: Draft[RayCluster], census: Census, services: list[Service], progress: Progress
) -> None:
    cluster, stored = draft.root, draft.root.status
    running, ready, all_up = _tally(census)
    all_up, wanted = all_up and not progress.invalid and len(census.heads) == 1, 0
    for group in cluster.spec.worker_group_specs:
        wanted += (size := group.target * group.hosts)
        all_up = all_up and len(census.workers.get(group.group_name, ())) >= size
    head = next(iter(census.heads or census.all_heads), None)

    conditions = Conditions(stored.conditions, draft.now)
    _set_replica_failure(conditions, draft)
    _set_head_ready(conditions, draft, head)
    _set_lifecycle(conditions, progress, all_up=all_up, lifted=progress.recreating and runs_once(cluster))

    trouble = progress.invalid or (draft.obstacles[0] if draft.obstacles else None)
    numbers, totals = (None, None) if progress.invalid else _desired(cluster.spec)
    state = next_state(
        draft,
        census,
        complete=all_up and running == wanted,
        provisioned=conditions.holds(_PROVISIONED),
        suspending=progress.phase is not Phase.ACTIVE or progress.next_phase is not Phase.ACTIVE,
    )
    address, endpoints = _addresses(head, services[0] if services else None)
    observed = (
        str(state),
        _reason(draft, trouble) if trouble else "",
        running,
        ready,
        conditions.frozen(),
        endpoints,
        stored.observed_generation if progress.invalid or progress.removing else cluster.meta.generation,
    )
    # Most passes change nothing, so nothing is built to find that out.
    outdated = totals if totals and numbers != _stored_numbers(stored) else {}
    if outdated or observed != _stored_fields(stored) or address != _stored_address(stored.head):
        head_info = HeadInfo(**dict(zip(_ADDRESS, address, strict=True)))
        _write(draft, {**dict(zip(_FIELDS, observed, strict=True)), **outdated, "head": head_info})


def say_why_invalid(draft: Draft[RayCluster], problem: Problem) -> None:
    """All the status that a cluster gets if it has never been valid."""
    status = evolve(draft.root.status, reason=_reason(draft, problem))
    draft.write_status(status, "say why the cluster is invalid")


def _reason(draft: Draft[RayCluster], problem: Problem) -> str:
    return draft.hide_secrets(str(problem))[:_LONGEST_REASON]


def _write(draft: Draft[RayCluster], fields: dict[str, Any]) -> None:
    stored, now = draft.root.status, draft.now.replace(microsecond=0)
    changes = {name: value for name, value in fields.items() if value != getattr(stored, name)}
    if "state" in changes:
        changes["state_transition_times"] = transition_times(stored, changes["state"], now)
    status = evolve(stored, last_update_time=now, **changes)
    reason = f"{status.ready_worker_replicas} of {status.desired_worker_replicas} workers are ready"
    draft.write_status(status, f"state {status.state}, {reason}" if status.state else reason)
    draft.poll(timedelta(seconds=2), "the status has changed")


def _tally(census: Census) -> tuple[int, int, bool]:
    """Running workers, ready workers, and whether no live pod is known to be unready."""
    running = ready = sum(map(len, census.well.values()))
    all_up = True
    for head in census.heads:
        all_up = all_up and head.phase == RUNNING and head.readiness in ("True", "")
    for pods in census.ailing.values():
        readiness = [pod.readiness for pod in pods if pod.phase == RUNNING]
        running += len(readiness)
        ready += (confirmed := readiness.count("True"))
        all_up = all_up and (confirmed == len(pods) or confirmed + readiness.count("") == len(pods))
    return running, ready, all_up


@cached_on
def _desired(spec: ClusterSpec) -> tuple[tuple[int, ...], FrozenMap[str, Any]]:
    """The fields that follow from the spec alone: as plain numbers, which compare fast, and by name."""
    groups = [group for group in spec.worker_group_specs if not group.suspend]
    pods: list[tuple[Group, int]] = [(spec.head_group_spec, 1), *((g, g.target * g.hosts) for g in groups)]
    totals: dict[str, Quantity] = {}
    for group, count in pods:
        for container in group.template.spec.containers:
            for name, amount in sorted(container.resources.effective.items()):
                key = "gpu" if is_gpu(name) else name
                totals[key] = totals.get(key, ZERO) + amount * count
    fields: FrozenMap[str, Any] = FrozenMap(
        desired_worker_replicas=min(sum(count for _, count in pods[1:]), INT32_MAX),
        min_worker_replicas=min(sum(group.min_replicas * group.hosts for group in groups), INT32_MAX),
        max_worker_replicas=min(sum(group.max_replicas * group.hosts for group in groups), INT32_MAX),
        desired_cpu=totals.get("cpu", ZERO),
        desired_memory=totals.get("memory", ZERO),
        desired_gpu=totals.get("gpu", ZERO),
        desired_tpu=totals.get("google.com/tpu", ZERO),
    )
    return _stored_numbers(ClusterStatus(**fields)), fields


def _addresses(head: Pod | None, service: Service | None) -> tuple[tuple[str, ...], FrozenMap[str, str]]:
    """The fields of `_ADDRESS`, and the endpoints."""
    pod_name, pod_ip = (head.name, head.ip) if head else ("", "")
    if service is None:
        return (pod_name, pod_ip, "", ""), FrozenMap()
    service_ip = pod_ip if service.spec.cluster_ip == "None" else service.spec.cluster_ip
    ports = {
        port.name: str(number)
        for port in service.spec.ports[:_MOST_ENDPOINTS]
        if port.name and (number := port.node_port or port.target_port)
    }
    return (pod_name, pod_ip, service.meta.name, service_ip), FrozenMap(ports)


def _set_replica_failure(conditions: Conditions, draft: Draft[RayCluster]) -> None:
    for failed in draft.failures():
        if failed.code in FAILURE_REASONS:
            # Not reworded: each refusal names a new pod, and would otherwise cost a write.
            conditions.set(_FAILURE, True, FAILURE_REASONS[failed.code], failed.message)
            return
    conditions.remove(_FAILURE)


def _set_head_ready(conditions: Conditions, draft: Draft[RayCluster], head: Pod | None) -> None:
    if head is None:
        conditions.set(_HEAD_READY, False, "HeadPodNotFound", "There is no head pod")
    elif head.readiness == "True":
        conditions.set(_HEAD_READY, True, "HeadPodRunningAndReady")
    else:
        trouble = head.trouble
        reason, message = (trouble.unready_reason, trouble.unready_message) if trouble else ("", "")
        if trouble and trouble.container and reason == "ContainersNotReady":
            culprit = trouble.container
            reason, message = culprit.reason or reason, f"{message}; {culprit.name}: {culprit.message}"
        status = "Unknown" if head.readiness == "Unknown" else "False"
        conditions.set(
            _HEAD_READY,
            status,
            reason if _CONDITION_REASON.fullmatch(reason) else "Unknown",
            draft.hide_secrets(message),
            reword=True,
        )


def _set_lifecycle(conditions: Conditions, progress: Progress, *, all_up: bool, lifted: bool) -> None:
    drained = progress.phase is Phase.SUSPENDING and progress.next_phase is not Phase.SUSPENDING
    if drained or lifted or not (progress.phase is Phase.SUSPENDED or conditions.holds(_PROVISIONED)):
        if all_up and not (drained or lifted):
            conditions.set(_PROVISIONED, True, "AllPodRunningAndReadyFirstTime", "Every pod has been ready")
        else:
            conditions.set(
                _PROVISIONED, False, "RayClusterPodsProvisioning", "Not every pod has been ready yet"
            )
    conditions.set(_SUSPENDED, progress.next_phase is Phase.SUSPENDED, _SUSPENDED)
    conditions.set(_SUSPENDING, progress.next_phase is Phase.SUSPENDING, _SUSPENDING)
