"""Worker groups. A single-host group is the case of one pod to a replica, so one rule covers both.

The invariant: a terminating pod is never counted and never deleted again, so it cannot freeze its
group, but it keeps its replica index until it is gone, so no index is ever shared.

A group deletes or creates in one pass, never both. A pod that goes promptly therefore hands its
index to its replacement, which keeps indices dense; one that lingers holds the group for 30 s.
"""

from collections.abc import Iterable, Iterator, Sequence
from heapq import nsmallest
from itertools import chain, count, islice
from math import inf
from typing import TypeAlias

from ...engine.draft import Draft, delete_pod_step
from ...engine.expectations import TIMEOUT
from ...engine.names import generated
from ...engine.wording import counted, listed
from ...model import CreatePod, Pod, RayCluster, WorkerGroup
from ...model._meta import pod_ref
from .. import names
from .census import Census, by_name
from .pod_actions import CREATE_WORKERS, WORKER_POD, delete_pods, manifest, why_unhealthy

Replica: TypeAlias = Sequence[Pod]


def plan_group(
    draft: Draft[RayCluster], census: Census, group: WorkerGroup, needs: tuple[str, ...] | None
) -> None:
    """`needs` are the steps that a new worker depends on, or None if none may be created."""
    live = census.workers.get(group.group_name, [])
    leaving = [pod for pod in census.terminating if pod.group == group.group_name]
    singles, replicas, doomed = _sort_out(draft, group, live, leaving)
    have = len(singles) + len(replicas)
    if have > group.target:
        doomed += _surplus(draft, group, chain(zip(singles), replicas), have)
    deleting = False
    for reason, replica in sorted(doomed, key=lambda entry: _scale_down_order(entry[1])):
        deleting |= delete_pods(draft, sorted(replica, key=by_name), reason)
    if have < group.target and needs is not None and not deleting:
        _create(draft, group, have, [*live, *leaving], needs)
    elif have < group.target or any(len(replica) < group.hosts for replica in replicas):
        draft.keep_failure(_create_step(group))  # the group has not recovered, so its back-off keeps growing


def keep_failures(draft: Draft[RayCluster], census: Census, group: WorkerGroup) -> None:
    """A group that is skipped has not recovered, so its status goes on saying what failed."""
    draft.keep_failure(_create_step(group))
    if draft.memory.backoffs:
        for pod in sorted(census.workers.get(group.group_name, ()), key=by_name):
            draft.keep_failure(delete_pod_step(pod))


def _create_step(group: WorkerGroup) -> str:
    return f"{CREATE_WORKERS} {group.group_name}"


def _sort_out(
    draft: Draft[RayCluster], group: WorkerGroup, live: list[Pod], leaving: list[Pod]
) -> tuple[list[Pod], list[Replica], list[tuple[str, Replica]]]:
    """The lone pods that count, the replicas of several hosts that count, and what must go, with why.

    Nearly every pod is of the first sort, and is passed over without allocating anything for it.
    """
    named = (
        _named_for_deletion(draft, group, [*live, *leaving])
        if group.scale_strategy.workers_to_delete
        else set()
    )
    singles: list[Pod] = []
    suspects: dict[tuple[str, str], list[Pod]] = {}
    alone = group.hosts == 1 and not group.suspend
    for pod in live:
        if alone and not (pod.replica or pod.unhealthy or (named and pod.name in named)):
            singles.append(pod)
        else:
            suspects.setdefault((pod.replica, "" if pod.replica else pod.name), []).append(pod)
    members: list[Replica] = []
    doomed: list[tuple[str, Replica]] = []
    broken = {pod.replica for pod in leaving if pod.replica}
    for _, replica in sorted(suspects.items()):  # `live` is in no order, and a waiting replica leaves a trace
        if reason := _must_go(draft, group, replica, named, broken):
            doomed.append((reason, replica))
        else:
            members.append(replica)
    return singles, members, doomed


def _must_go(
    draft: Draft[RayCluster], group: WorkerGroup, replica: Replica, named: set[str], broken: set[str]
) -> str:
    name, hosts = replica[0].replica, group.hosts
    if group.suspend:
        return f"group {group.group_name} is suspended"
    if sick := [pod for pod in replica if pod.unhealthy]:
        return why_unhealthy(min(sick, key=by_name))
    if chosen := named.intersection(map(by_name, replica)):
        return f"workersToDelete names {min(chosen)}"
    if name in broken:
        return f"another host of replica {name} is terminating"
    if bool(name) != (hosts > 1) or len(replica) > hosts:
        return f"it was not built for numOfHosts {hosts}"
    if len(replica) < hosts and not _still_forming(draft, group, replica):
        return f"replica {name} has {len(replica)} of its {hosts} hosts"
    return ""


def _still_forming(draft: Draft[RayCluster], group: WorkerGroup, replica: Replica) -> bool:
    """Give a young, partial replica time: tearing it down at once would churn under a tight quota."""
    born = max((pod.created for pod in replica if pod.created), default=None)
    if born is None or draft.now > born + TIMEOUT:
        return False
    reason = f"replica {replica[0].replica} has {len(replica)} of its {group.hosts} hosts"
    draft.wait(min(replica, key=by_name).ref, "create", reason, group.group_name, born, born + TIMEOUT)
    return True


def _named_for_deletion(draft: Draft[RayCluster], group: WorkerGroup, pods: list[Pod]) -> set[str]:
    named = set(group.scale_strategy.workers_to_delete)
    strangers = sorted(named.difference(map(by_name, pods)))
    if present := [name for name in strangers if draft.objects.peek(pod_ref(draft.namespace, name))]:
        message = (
            f"workersToDelete of group {group.group_name} names {listed(present)}, not of this group; ignored"
        )
        draft.report("warning", "ForeignWorkerToDelete", message)
    return named


def _scale_down_order(replica: Replica) -> tuple[bool, float, str]:
    """Not ready first, then the highest index, then by name. A replica with no index counts as highest."""
    first, ready = replica[0], True
    for pod in replica:
        first, ready = pod if pod.name < first.name else first, ready and pod.ready
    return ready, -inf if first.index is None else -first.index, first.name


def _surplus(
    draft: Draft[RayCluster], group: WorkerGroup, members: Iterable[Replica], have: int
) -> list[tuple[str, Replica]]:
    reason = _tally(group, have)
    if draft.root.spec.enable_in_tree_autoscaling and not draft.settings.random_pod_delete:
        draft.report(
            "info", "SurplusWorkers", f"{reason}; the autoscaler chooses which go, in workersToDelete"
        )
        return []
    return [(reason, replica) for replica in nsmallest(have - group.target, members, _scale_down_order)]


def _tally(group: WorkerGroup, have: int) -> str:
    noun = "worker" if group.hosts == 1 else "replica"
    clamped = f" (replicas {group.replicas}, clamped)" if group.target != group.replicas else ""
    return f"group {group.group_name} has {counted(have, noun)}, wants {group.target}{clamped}"


def _create(
    draft: Draft[RayCluster], group: WorkerGroup, have: int, pods: list[Pod], needs: tuple[str, ...]
) -> None:
    step = _create_step(group)
    if draft.hold_back(step):
        return
    batch = min(group.target - have, max(draft.settings.max_creates_per_group // group.hosts, 1))
    held = {pod.index for pod in pods}
    indices = list(islice((index for index in count() if index not in held), batch))
    reason, shared = _tally(group, have), manifest(draft, group)
    if skipped := sorted(
        (p.index, p.name) for p in pods if p.terminating and p.index is not None and p.index < indices[-1]
    ):
        reason += f"; index {skipped[0][0]} is held by terminating pod {skipped[0][1]}"
        reason += f", and {len(skipped) - 1} more likewise" if len(skipped) > 1 else ""
    for index, replica, host, name in _places(draft, group, indices, pods):
        draft.do(
            CreatePod(
                root=draft.ref,
                name=name,
                group=group.group_name,
                index=index,
                replica=replica,
                host=host,
                manifest=shared,
                reason=reason,
                step=step,
                noun=WORKER_POD,
                needs=(*needs, step),  # after one refusal the rest would be refused too
            )
        )


def _places(
    draft: Draft[RayCluster], group: WorkerGroup, indices: list[int], pods: list[Pod]
) -> Iterator[tuple[int, str, int | None, str]]:
    """Index, replica name, host and pod name for each new pod."""
    prefix = names.worker_pod_prefix(draft.root.name, group.group_name)
    used = {pod.replica for pod in pods} if group.hosts > 1 else set()
    seed = f"{draft.root.uid}/{group.group_name}/{draft.now}"

    def taken(name: str) -> bool:
        return name in used or draft.objects.peek(pod_ref(draft.namespace, name)) is not None

    for index in indices:
        replica = generated(f"{group.group_name}-", f"{seed}/{index}", taken) if group.hosts > 1 else ""
        used.add(replica)
        for host in range(group.hosts):
            name = generated(prefix, f"{seed}/{index}/{host}", taken)
            used.add(name)
            yield index, replica, host if replica else None, name
