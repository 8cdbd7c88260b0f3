"""From a snapshot to the planner of each root, through the gates that all kinds share."""

from typing import Any

from ..model import (
    Action,
    ClusterSpec,
    Document,
    Meta,
    Patch,
    Plan,
    Problem,
    Question,
    RayCluster,
    RayJob,
    RayService,
    Ref,
    Report,
    Snapshot,
    Unreadable,
    Wait,
)
from ..model import _keys as keys
from ..model._meta import Resource
from ..model._store import ROOT_KINDS, UnreadableError
from .cluster.planner import plan_cluster
from .cluster.validation import unsupported_feature
from .draft import Draft
from .job.planner import plan_job
from .job.polling import job_questions
from .service.planner import plan_service
from .service.serve import service_questions
from .service.validation import INCREMENTAL

Root = RayCluster | RayJob | RayService
_PLANNERS: dict[str, Any] = {"RayCluster": plan_cluster, "RayJob": plan_job, "RayService": plan_service}


def plan(snapshot: Snapshot) -> Plan:
    """Decide what to do for every RayCluster, RayJob and RayService in the snapshot."""
    return _plan(snapshot, snapshot.roots, strays=snapshot.focus is None)


def plan_clusters(snapshot: Snapshot) -> Plan:
    """`plan`, for the RayClusters alone."""
    return _plan(snapshot, [ref for ref in snapshot.roots if ref.kind == "RayCluster"])


def plan_jobs(snapshot: Snapshot) -> Plan:
    """`plan`, for the RayJobs alone."""
    return _plan(snapshot, [ref for ref in snapshot.roots if ref.kind == "RayJob"])


def plan_services(snapshot: Snapshot) -> Plan:
    """`plan`, for the RayServices alone."""
    return _plan(snapshot, [ref for ref in snapshot.roots if ref.kind == "RayService"])


def questions(snapshot: Snapshot) -> tuple[Question, ...]:
    """What has to be asked of Ray for `plan` to have the whole picture."""
    found: list[Question] = []
    for ref in snapshot.roots:
        root = snapshot.objects.peek(ref)
        if isinstance(root, RayJob | RayService) and not (
            root.terminating or _delegated(root) or unsupported(root)
        ):
            try:
                found += (
                    job_questions(snapshot, root)
                    if isinstance(root, RayJob)
                    else service_questions(snapshot, root)
                )
            except UnreadableError:
                continue  # the plan reports it
    return tuple(found)


def cluster_spec(root: Root) -> tuple[str, ClusterSpec | None]:
    """The cluster spec that a root holds, with its path."""
    if isinstance(root, RayCluster):
        return "spec", root.spec
    if isinstance(root, RayJob):
        return "spec.rayClusterSpec", root.spec.ray_cluster_spec
    return "spec.rayClusterConfig", root.spec.ray_cluster_config


def unsupported(root: Resource) -> Problem | None:
    if not isinstance(root, Root):
        return Problem("kind", f"{root.kind} is not supported")
    if isinstance(root, RayService) and root.spec.upgrade_strategy.type == INCREMENTAL:
        return Problem("spec.upgradeStrategy.type", f"{INCREMENTAL} is not supported")
    path, spec = cluster_spec(root)
    problem = spec and unsupported_feature(spec)
    return problem.under(path) if problem else None


def _delegated(root: Resource) -> bool:
    return isinstance(root, Root) and root.spec.managed_by not in (None, keys.OPERATOR)


def _plan(snapshot: Snapshot, roots: list[Ref], *, strays: bool = False) -> Plan:
    actions: list[Action] = []
    waits: list[Wait] = []
    reports: list[Report] = []
    memory = snapshot.memory
    for ref in roots:
        root = snapshot.objects.peek(ref)
        if isinstance(root, Unreadable):
            reports += _unreadable_reports(root)
            actions += _release_unplanned(ref, root.meta)
            continue
        assert isinstance(root, Resource)
        try:
            draft = _plan_root(snapshot, root)
        except UnreadableError as error:
            # Taking it for absent could replace or delete something that is there.
            reports.append(
                Report(root=ref, level="invalid", code="DependsOnUnreadable", message=f"not planned: {error}")
            )
            actions += _release_unplanned(ref, root.meta)
            continue
        memory = memory.updated(root.meta.uid, draft.finish())
        actions += draft.actions
        waits += draft.waits
        reports += draft.reports
    for bad in snapshot.objects.unreadable() if strays else ():
        reports += () if bad.ref.kind in ROOT_KINDS else _unreadable_reports(bad)
    return Plan(actions=tuple(actions), waits=tuple(waits), reports=tuple(reports), memory=memory)


def _plan_root(snapshot: Snapshot, root: Resource) -> Draft[Resource]:
    draft = Draft(snapshot, root)
    if isinstance(root, Root) and _delegated(root):
        draft.report(
            "info", "ManagedElsewhere", f"is {root.spec.managed_by}, so it is left alone", "spec.managedBy"
        )
    elif problem := unsupported(root):
        draft.report("unsupported", "Unsupported", problem.message, problem.path, event=False)
        if root.terminating:
            draft.release_finalizer("the resource is being deleted")
    else:
        assert isinstance(root, Root)
        for slip in root.misspellings:
            draft.report("warning", "MisspeltField", slip.message, slip.path, event=False)
        _PLANNERS[root.kind](draft)
    return draft


def _unreadable_reports(bad: Unreadable) -> list[Report]:
    return [
        Report(root=bad.ref, level="invalid", code="Unreadable", message=p.message, path=p.path)
        for p in bad.problems
    ]


def _release_unplanned(ref: Ref, meta: Meta | None) -> list[Action]:
    """What we cannot read must not keep a resource from being deleted."""
    ours = keys.FINALIZERS.get(ref.kind)
    if meta is None or meta.deletion_timestamp is None or ours not in meta.finalizers:
        return []
    patch = Document.of({"metadata": {"finalizers": [name for name in meta.finalizers if name != ours]}})
    reason = "remove the finalizer: the resource is being deleted"
    return [
        Patch(
            root=ref,
            target=ref,
            uid=meta.uid,
            resource_version=meta.resource_version,
            patch=patch,
            reason=reason,
        )
    ]
