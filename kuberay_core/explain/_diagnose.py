"""Why each root is as it is, down to the cause. A dump holds no expectations, so none is claimed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from typing import TypeVar

import attrs

from .._codec.fields import Fields
from ..engine.operator import Operator
from ..engine.wording import counted
from ..model import (
    Action,
    CreatePod,
    Plan,
    RayCronJob,
    Ref,
    Report,
    Resource,
    Settings,
    UnreadableError,
    Wait,
)
from ..ray.defaults import KUBERAY, plan
from ..ray.roots import Root
from . import _causes, _gaps
from ._causes import MOST_ALIKE
from ._codes import STAGES, Stage
from ._dump import Dump, dumps, note, warning
from ._pods import diagnose_pods
from ._ray.diagnosis import RayDiagnosis
from ._trimmed import is_applied
from ._validate import beside_plan

_Item = TypeVar("_Item", Action, Wait, Report)


@attrs.frozen(kw_only=True)
class Diagnosis:
    """What was found of one root, or of another object that cannot be read, beside its part of the plan."""

    root: Ref
    position: int  # in the input, of the object or of the list that holds it
    findings: tuple[Report, ...]
    plan: Plan


@attrs.frozen(kw_only=True)
class Explanation:
    diagnoses: tuple[Diagnosis, ...]
    notes: tuple[str, ...]  # about the input as a whole


def diagnose(
    objects: Iterable[Fields],
    *,
    now: datetime,
    settings: Settings | None = None,
    operator: Operator = KUBERAY,
) -> Explanation:
    """Plan manifests or a dump, and say why. Events, Nodes, ResourceQuotas and Workloads are read too."""
    parts = dumps(objects, now, settings, operator)
    diagnoses = tuple(diagnosis for dump in parts for diagnosis in _diagnoses(dump))
    return Explanation(diagnoses=diagnoses, notes=tuple(parts[0].notes()))


def _diagnoses(dump: Dump) -> Iterator[Diagnosis]:
    result = plan(dump.snapshot)
    actions, waits, reports = _by_root(result.actions), _by_root(result.waits), _by_root(result.reports)
    ray = RayDiagnosis(dump, reports)

    def share_of(ref: Ref) -> Plan:
        return Plan(actions=tuple(actions[ref]), waits=tuple(waits[ref]), reports=tuple(reports[ref]))

    own = cache(lambda ref: _findings(dump, ref, share_of(ref), ray))
    # Clusters come last, since people ask about their jobs and services.
    for ref in sorted(
        {*dump.snapshot.roots, *reports}, key=lambda r: (r.namespace, r.kind == "RayCluster", r)
    ):
        share, findings = share_of(ref), (*own(ref), *_of_owned_roots(dump, ref, own))
        if any(one.level == "invalid" and STAGES.get(one.code) is Stage.SERVER for one in findings):
            share = Plan(reports=share.reports)  # no controller ever sees it
        yield Diagnosis(root=ref, position=dump.position(ref), findings=findings, plan=share)


def _by_root(items: Iterable[_Item]) -> dict[Ref, list[_Item]]:
    found: dict[Ref, list[_Item]] = defaultdict(list)
    for item in items:
        found[item.root].append(item)
    return found


def _findings(dump: Dump, ref: Ref, share: Plan, ray: RayDiagnosis) -> list[Report]:
    root, found = dump.objects.peek(ref), beside_plan(dump, ref, share.reports)
    if not isinstance(root, Resource) or any(
        report.level in ("invalid", "unsupported") or report.code == "ManagedElsewhere" for report in found
    ):
        return found
    found = [_gaps.unless_left_out(report, dump, root) for report in found]
    if not is_applied(dump.fields(ref)):
        return [*found, note(root, "NotApplied", "not applied yet; this is its first pass once it is")]
    try:
        # Doubts about the input come first: they colour the rest.
        found[:0] = _gaps.gaps(dump, root, share, ray.implied_kinds(root))
        found += _causes.workloads(dump, root)
        found += _causes.awaited(dump, root, share.waits)
        found += ray.of(root, share) if isinstance(root, Root) else _of_any_kind(dump, root, share)
    except UnreadableError as error:
        found.append(warning(root, "DependsOnUnreadable", str(error)))
    return [*found, *_gaps.more_evidence(dump, root, found)]


def _of_owned_roots(dump: Dump, ref: Ref, own: Callable[[Ref], list[Report]]) -> Iterator[Report]:
    """A user's kind is in trouble if a root that it has made is. Ray's kinds know which of theirs count."""
    if isinstance(dump.objects.peek(ref), Root | RayCronJob):
        return
    for child in [one for one in dump.family(ref)[1:] if one.kind in dump.operator.by_root][:MOST_ALIKE]:
        for found in own(child):
            if found.level != "info" and found.code not in ("ClockBehind", "PartialList"):
                message = f"its {child.kind} {child.name}: {found}"
                yield attrs.evolve(found, root=ref, level="warning", path="", message=message)


def _of_any_kind(dump: Dump, root: Resource, share: Plan) -> Iterator[Report]:
    pods = dump.pods_of(root)
    creates = [action for action in share.actions if isinstance(action, CreatePod) and not action.host]
    yield from diagnose_pods(dump, root, [pod for pod in pods if pod.phase != "Succeeded"], creates)
    if creates or not all(pod.ready for pod in pods):
        yield from _causes.events_of(dump, root, root)
    if pods:
        yield note(
            root, "Summary", f"it has {counted(len(pods), 'pod')}; ready: {sum(pod.ready for pod in pods)}"
        )
