"""Whether a manifest will work: by the API server's rules, the operator's, and experience."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import attrs

from .._codec.fields import Fields
from .._codec.kinds import Kind, kind_of
from ..engine.dispatch import declined
from ..engine.operator import Operator
from ..model import Create, CreatePod, Plan, Problem, Ref, Report, Resource, Settings, Snapshot, Unreadable
from ..model._frozen import Json
from ..ray.defaults import KUBERAY, load, plan
from ..ray.gangs.labels import scheduler_meant
from ._codes import STAGES, Code, Stage
from ._dump import Dump
from ._envelope import admit_metadata, misnamed_kind, unknown_at_top
from ._loose import mapping, ref_of, text
from ._pod_rules import pod_problems
from ._ray import manifests
from ._trimmed import is_applied

IGNORE = "kuberay-core/lint-ignore"
# That gate changes how every pod is scheduled, and no field asks for it.
EVERY_GATE = {"AllAlpha": True, "KubernetesWAS": False}
_ANY_TIME = datetime(2030, 1, 1, tzinfo=UTC)
_UNREAD = ("serviceUnhealthySecondThreshold", "deploymentUnhealthySecondThreshold")
_SCHEDULING = (Code.LABEL_IGNORED, Code.SCHEDULER_LABEL, Code.OVERRIDDEN, Code.NO_QUEUE)
# What a planner reports, by the code under which it is found here.
_SAME: dict[str, Code] = {
    Code.GATE_OFF: Code.GATE_OFF,
    Code.UNKNOWN_FIELD: Code.UNKNOWN_FIELD,
    "FailedToUpdateServeApplications": Code.SERVE_CONFIG,
    "IdleTerminationIgnored": Code.NO_EFFECT,
}


def validate(
    obj: Fields, *, settings: Settings | None = None, operator: Operator = KUBERAY
) -> tuple[Report, ...]:
    """Every mistake in one manifest, each at level `invalid` or `warning`. Other kinds have none.

    Without `settings`, a gated feature is judged as if its gate were on, and a batch scheduler's labels as
    if the operator had that scheduler.
    """
    scheduler = scheduler_meant(mapping(obj, "metadata", "labels"))
    settings = settings or Settings(feature_gates=EVERY_GATE, batch_scheduler=scheduler)
    return tuple(found for found in _findings(obj, settings, operator) if found.level != "info")


def root_kind(obj: Fields, operator: Operator) -> Kind | None:
    kind = kind_of(obj, operator.by_name) if text(obj, "kind") and "api_version" not in obj else None
    return kind if kind and kind.key in operator.by_root else None


def admitted(obj: Fields, kind: Kind) -> tuple[Json, list[Problem]]:
    """The manifest as the server would store it, less what is refused; and why the server refuses it."""
    metadata, problems = admit_metadata(obj)
    stored = {key: value for key, value in obj.items() if key != "status"}
    stored |= {"apiVersion": kind.api_version, "metadata": metadata}
    own = manifests.schema_of(kind.api_version, kind.key)
    schema = manifests.schema_of(version := obj.get("apiVersion"), kind.key)
    if version != kind.api_version and (own or not version):
        remedy = f"use {kind.api_version}"
        old = Code.OLD_VERSION.at("apiVersion", "is deprecated, and lacks the newer fields", remedy)
        problems.append(old if schema else Code.UNKNOWN_KIND.at("apiVersion", "is not served", remedy))
    if schema := schema or own:
        spec, faults = schema.admit({} if obj.get("spec") is None else obj["spec"], "spec")
        stored = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec or {}}
        problems += [*unknown_at_top(obj), *faults]
    return stored, problems


def _findings(obj: Fields, settings: Settings, operator: Operator, depth: int = 0) -> list[Report]:
    if (kind := root_kind(obj, operator)) is None:
        slip = misnamed_kind(obj, operator)
        return [Report.of(ref_of(text(obj, "kind"), obj), slip)] if slip else []
    stored, problems = admitted(obj, kind)
    name = text(stored, "metadata", "name") or f"{text(stored, 'metadata', 'generateName')}xxxxx"
    stored["metadata"] = {**stored["metadata"], "name": name}
    settings = attrs.evolve(settings, max_creates_per_group=1)
    snapshot = load([stored], now=_ANY_TIME, settings=settings, operator=operator)
    problems += _beyond(problems, _once_stored(stored, snapshot, operator, depth))
    ignored = text(stored, "metadata", "annotations", IGNORE).replace(",", " ").split()
    ref = ref_of(kind.key, stored, kind.namespaced)
    return [Report.of(ref, one) for one in problems if one.level == "invalid" or one.code not in ignored]


def _beyond(known: Sequence[Problem], more: Iterable[Problem]) -> list[Problem]:
    """One finding for a field: what follows from an error there is left unsaid."""
    errors, found = {problem.path for problem in known if problem.level == "invalid"}, {}
    for problem in more:
        path = problem.path
        outer = {path[:end] for end, character in enumerate(f"{path}.") if character in ".["}
        if errors.isdisjoint(outer) and (path, problem.message) not in found:
            found[path, problem.message] = problem
    return list(found.values())


def _once_stored(stored: Json, snapshot: Snapshot, operator: Operator, depth: int) -> list[Problem]:
    (root,) = snapshot.objects.root_objects()
    rays = manifests.schema_of(stored["apiVersion"], stored["kind"]) is not None
    if isinstance(root, Unreadable):
        found = [_as(Code.UNREADABLE, p) if p.level == "invalid" else _coded(p) for p in root.problems]
        return [*found, *(_pods(stored, None, snapshot) if rays else ())]
    assert isinstance(root, Resource)
    decline = declined(snapshot, root)
    found = [_coded(decline)] if decline and decline.level != "info" else []
    unplanned = any(problem.code == Code.NOT_PLANNED for problem in found)
    if isinstance(root, manifests.AnyRoot):
        found += [] if unplanned else manifests.refusals(root, snapshot)
        sound = not (unplanned or any(problem.code != Code.GATE_OFF for problem in found))
        found += _beyond(found, _pods(stored, root if sound else None, snapshot))
        found += map(_coded, _beyond(found, manifests.doubts(root, snapshot)))
        remedy = "remove it; an unhealthy service gets no new cluster"
        found += (
            Code.NO_EFFECT.at(f"spec.{k}", "has no effect", remedy) for k in _UNREAD if k in stored["spec"]
        )
        if not sound:
            return found
    first_pass = plan(snapshot)
    said = {problem.path for problem in found}
    if not rays and _looks_around(snapshot, root, operator):
        said |= {report.path for report in first_pass.reports if report.code != Code.MISSPELT}
    # What has no path is about the objects around it, of which nothing is known here.
    found += (
        _coded(report)
        for report in first_pass.reports
        if ((report.path and report.level != "info") or report.level == "invalid") and report.path not in said
    )
    if rays:
        return [*found, *_of_scheduling(stored, snapshot.settings, operator)]
    return [*found, *_of_creations(first_pass, snapshot, operator, depth)]


def _of_scheduling(stored: Json, settings: Settings, operator: Operator) -> Iterator[Problem]:
    """What a batch scheduler's feature will say only of the job or cluster that this one makes."""
    labelled = scheduler_meant(mapping(stored, "metadata", "labels"))
    if (settings.batch_scheduler or labelled) and (child := manifests.labelled_child(stored)):
        for one in _findings(child[1], settings, operator):
            if one.code in _SCHEDULING:
                yield attrs.evolve(_coded(one), path=re.sub("^spec", child[0], one.path))


def _looks_around(snapshot: Snapshot, root: Resource, operator: Operator) -> bool:
    """Whether its planner reads other objects. They are absent here, so its verdicts cannot be trusted."""
    for key in {reads.kind.key for reads in operator.by_root[root.kind].reads} - {root.kind}:
        snapshot = snapshot.without(key)
    return any(report.code == "KindUnavailable" for report in plan(snapshot).reports)


def _pods(stored: Json, sound: manifests.AnyRoot | None, snapshot: Snapshot) -> list[Problem]:
    """The operator copies parts of a template, and so their faults: a copy's is given only if it is alone."""
    found = list(manifests.pods(stored, sound, snapshot))
    found = [p for p in found if p.code] or [_as(Code.BAD_POD, problem) for problem in found]
    return [*found, *manifests.services(stored), *manifests.needed_objects(stored)]


def _of_creations(first_pass: Plan, snapshot: Snapshot, operator: Operator, depth: int) -> Iterator[Problem]:
    """For a kind of the user's own, whose templates are known only by what its planner makes of them."""
    for action in first_pass.actions:
        if isinstance(action, CreatePod):
            made, found = "pod", pod_problems(action.manifest.thaw())
        elif isinstance(action, Create) and depth < len(operator.controllers):
            made = action.target.kind
            found = [*_findings(action.manifest.thaw(), snapshot.settings, operator, depth + 1)]
        else:
            continue
        for one in found:
            message = f"in the {made} that it makes, {one}"
            yield Problem("spec", message, code=one.code, level=one.level, remedy=one.remedy)


def _as(code: Code, problem: Problem) -> Problem:
    return code.at(problem.path, problem.message, problem.remedy)


def _coded(problem: Problem) -> Problem:
    """A planner's finding, under a code that has one level."""
    code = problem.code
    if code in _SAME:
        return _as(_SAME[code], problem)
    if problem.level == "unsupported":
        return _as(Code.NOT_PLANNED, problem)
    if problem.level == "warning" and (not code or code.startswith("Invalid")):
        return _as(Code.DOUBTFUL, problem)
    return Problem(problem.path, problem.message, code=code, level=problem.level, remedy=problem.remedy)


def beside_plan(dump: Dump, ref: Ref, reports: Sequence[Report]) -> list[Report]:
    """A plan's reports, and the mistakes that it does not give. One that it plans through is a warning."""
    root, obj = dump.objects.peek(ref), dump.fields(ref)
    made_by_another = isinstance(root, Resource) and root.owner_uid in dump.roots_by_uid
    if ref.kind not in dump.operator.by_root or made_by_another:
        return list(reports)
    stops: dict[Stage, bool] = {
        Stage.SERVER: not is_applied(obj),  # a server that holds it has another schema
        Stage.OPERATOR: any(report.level == "invalid" for report in reports),
    }
    found = []
    for one in _findings(obj, dump.snapshot.settings, dump.operator):
        through = one.level == "invalid" and not stops.get(STAGES.get(one.code, Stage.OPERATOR))
        found.append(attrs.evolve(one, root=ref, level="warning" if through else one.level))
    told, retold = {one.path for one in found}, (*_SAME, Code.MISSPELT)
    kept = [r for r in reports if not (r.path in told and r.level == "warning" and r.code in retold)]
    stopped = {report.path for report in kept if report.level in ("invalid", "unsupported")}
    said = {(report.path, report.message) for report in kept}
    return [*kept, *(one for one in found if one.path not in stopped and (one.path, one.message) not in said)]
