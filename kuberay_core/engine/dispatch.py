"""From a snapshot to the controller of each root, through the gates that all kinds share."""

from collections.abc import Collection

import attrs

from ..model import Action, Document, Patch, Plan, Pod, Problem, Question, Report, Snapshot, Unreadable, Wait
from ..model._evolve import maker
from ..model._meta import Resource
from ..model._plan import evolved_snapshot
from ..model._store import UnavailableError, UnreadableError
from .draft import Draft
from .featured import plan_with_features
from .snapshots import operator_of

_plan = maker(Plan)


def plan(snapshot: Snapshot, kinds: Collection[str] | None = None) -> Plan:
    """Plan every root, or those of some kinds."""
    actions: list[Action] = []
    waits: list[Wait] = []
    reports: list[Report] = []
    memory, planned = snapshot.memory, operator_of(snapshot).by_root
    for view, root in _roots(snapshot, planned if kinds is None else planned.keys() & kinds):
        try:
            if isinstance(root, Unreadable):
                reports += unreadable_reports(root)
                actions += _release_unplanned(snapshot, root)
                continue
            draft = _plan_root(view, root)
        except UnreadableError as error:
            # Taking it for absent could replace or delete something that is there.
            reports.append(Report(root=root.ref, code="DependsOnUnreadable", message=f"not planned: {error}"))
            actions += _release_unplanned(snapshot, root)
        except UnavailableError as error:
            message = f"not planned: {error}"
            reports.append(Report(root=root.ref, level="warning", code="KindUnavailable", message=message))
        else:
            memory = memory.updated(root.meta.uid, draft.finish())
            actions += draft.actions
            waits += draft.waits
            reports += draft.reports
    for bad in snapshot.objects.unreadable() if snapshot.focus is None and kinds is None else ():
        reports += () if bad.ref.kind in planned else unreadable_reports(bad)
    drafted = tuple(actions)
    return _plan(actions=drafted, drafted=drafted, waits=tuple(waits), reports=tuple(reports), memory=memory)


def questions(snapshot: Snapshot) -> tuple[Question, ...]:
    remotes = operator_of(snapshot).remotes
    found: list[Question] = []
    for view, root in _roots(snapshot, remotes):
        if isinstance(root, Resource) and not declined(snapshot, root):
            try:
                asked = tuple(remotes[root.kind].questions(view, root))
            except (UnreadableError, UnavailableError):  # the plan reports it
                continue
            found += asked
    return tuple(found)


def declined(snapshot: Snapshot, root: Resource) -> Problem | None:
    declines = operator_of(snapshot).by_root[root.kind].declines
    return declines(root, snapshot.settings) if declines else None


def _roots(snapshot: Snapshot, kinds: Collection[str]) -> list[tuple[Snapshot, Resource | Unreadable]]:
    """Each root of these kinds, with the snapshot as its controller may see it."""
    store, found = snapshot.objects, []
    views: dict[str, Snapshot] = {}
    for root in store.root_objects() if snapshot.focus is None else map(store.peek, snapshot.focus):
        if root is not None and not isinstance(root, Pod):
            kind = root.kind if isinstance(root, Resource) else root.ref.kind
            if kind in kinds:
                if kind not in views:
                    views[kind] = evolved_snapshot(snapshot, objects=store.seen_by(kind))
                found.append((views[kind], root))
    return found


def _plan_root(snapshot: Snapshot, root: Resource) -> Draft[Resource]:
    draft = Draft(snapshot, root)
    declines = draft.controller.declines
    if declines and (problem := declines(root, snapshot.settings)):
        draft.report_problem(problem, "Unsupported", event=False)
        if root.terminating and problem.level != "info":
            draft.drop_finalizers("the resource is being deleted", *draft.operator.finalizers_of(root.kind))
        return draft
    for slip in root.misspellings:
        draft.report_problem(slip, "MisspeltField", event=False)
    plan_with_features(draft)
    return draft


def unreadable_reports(bad: Unreadable) -> list[Report]:
    return [attrs.evolve(Report.of(bad.ref, p), level="invalid", code="Unreadable") for p in bad.problems]


def _release_unplanned(snapshot: Snapshot, root: Resource | Unreadable) -> list[Action]:
    """What we cannot read must not keep a resource from being deleted."""
    ref, meta = root.ref, root.meta
    ours = operator_of(snapshot).finalizers_of(ref.kind)
    if (
        meta is None
        or meta.deletion_timestamp is None
        or set(ours).isdisjoint(meta.finalizers)
        or not ref.name
    ):
        return []
    patch = Document.of({"metadata": {"finalizers": [name for name in meta.finalizers if name not in ours]}})
    reason = "remove the finalizer: the resource is being deleted"
    version = meta.resource_version
    return [Patch(root=ref, target=ref, uid=meta.uid, resource_version=version, patch=patch, reason=reason)]
