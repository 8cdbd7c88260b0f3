"""The engine's entry points, with KubeRay as the operator unless the caller or the snapshot names another."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import attrs

from ..engine import dispatch
from ..engine.operator import Operator
from ..engine.snapshots import for_operator, operator_of, read_all
from ..model import Answer, Memory, Plan, Question, Settings, Snapshot, Store
from .operator import KUBERAY

__all__ = [
    "KUBERAY",
    "bound",
    "load",
    "plan",
    "plan_clusters",
    "plan_jobs",
    "plan_services",
    "questions",
    "update",
]


def bound(snapshot: Snapshot, operator: Operator | None = None) -> Snapshot:
    if operator is None and snapshot.objects.operator is not None:
        return snapshot
    return for_operator(snapshot, operator, KUBERAY)


def load(
    objects: Iterable[Mapping[str, Any]],
    *,
    now: datetime,
    memory: Memory | None = None,
    settings: Settings | None = None,
    answers: Mapping[Question, Answer] | None = None,
    operator: Operator = KUBERAY,
) -> Snapshot:
    """Read camelCase objects, or lists of them, as the API server returns them.

    Kinds that the operator does not declare are left out. An object with a bad field is kept as
    unreadable, for the plan to report. Something that is not a Kubernetes object raises `InputError`.
    """
    return Snapshot(
        now=now,
        objects=Store.of(read_all(objects, operator), operator),
        memory=memory or Memory(),
        settings=settings or Settings(),
        answers=answers or {},
    )


def update(
    snapshot: Snapshot,
    *,
    changed: Iterable[Mapping[str, Any]] = (),
    deleted: Iterable[Mapping[str, Any]] = (),
) -> Snapshot:
    """A snapshot with some objects removed, then some added or replaced. The rest is shared."""
    snapshot = bound(snapshot)
    store, operator = snapshot.objects, operator_of(snapshot)
    for ref in read_all(deleted, operator) if deleted else ():
        store = store.remove(ref)
    for obj in read_all(changed, operator).values():
        store = store.put(obj)
    return attrs.evolve(snapshot, objects=store)


def plan(snapshot: Snapshot, *, operator: Operator | None = None) -> Plan:
    """Decide what to do for every root in the snapshot."""
    return dispatch.plan(bound(snapshot, operator))


def plan_clusters(snapshot: Snapshot) -> Plan:
    """`plan`, for the RayClusters alone."""
    return dispatch.plan(bound(snapshot), ["RayCluster"])


def plan_jobs(snapshot: Snapshot) -> Plan:
    """`plan`, for the RayJobs alone."""
    return dispatch.plan(bound(snapshot), ["RayJob"])


def plan_services(snapshot: Snapshot) -> Plan:
    """`plan`, for the RayServices alone."""
    return dispatch.plan(bound(snapshot), ["RayService"])


def questions(snapshot: Snapshot) -> tuple[Question, ...]:
    """What has to be asked of Ray for `plan` to have the whole picture."""
    return dispatch.questions(bound(snapshot))
