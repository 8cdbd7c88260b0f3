"""What applying manifests to a dump will do. The planners decide; this compares before with after."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

import attrs

from .._codec.fields import Fields
from .._codec.kinds import Kind
from .._codec.metadata import read_uid
from .._codec.scalars import document
from .._codec.strict import read
from ..engine.dispatch import declined
from ..engine.operator import Operator
from ..engine.wording import counted
from ..model import InputError, Pod, PodTemplate, Problem, Ref, Report, Resource, Settings, UnreadableError
from ..model._frozen import Json
from ..model.ray import keys
from ..ray.defaults import KUBERAY
from ..ray.pods.requests import pod_requests, total
from ._apply import Edit, applied, edits
from ._changes import Change, Effect, Part, gravest
from ._codes import STAGES, Code, Stage
from ._dump import Dump, dumps
from ._loose import at, mapping, ref_of, text
from ._ray import changes
from ._ray.manifests import schema_of
from ._rehearsal import MOST_PODS, Rehearsal, unhindered
from ._streams import current
from ._trimmed import is_applied
from ._validate import EVERY_GATE, admitted, root_kind, validate

_Group = tuple[str, str]  # the UID of its pods' owner, and its name


def diff(
    live: Iterable[Fields],
    new: Iterable[Fields],
    *,
    now: datetime,
    settings: Settings | None = None,
    operator: Operator = KUBERAY,
) -> tuple[Change, ...]:
    """One change for each root in `new`, each applied alone to `live`, which is a dump or manifests."""
    dump = dumps(live, now, settings, unhindered(operator))[0]
    if settings is None and any(_needs_a_gate(dump, root) for root in dump.roots_by_uid.values()):
        dump.assume(feature_gates=EVERY_GATE)
    found = []
    for manifest in current([new] if isinstance(new, Mapping) else new):
        if kind := root_kind(manifest, operator):
            try:
                found.append(_change(dump, kind, manifest))
            except UnreadableError as error:
                raise InputError(f"in the dump, {error}") from None
        elif slips := validate(manifest, operator=operator):
            found.append(Change(root=slips[0].root, parts=tuple(_refusals(slips))))
    return tuple(found)


def _needs_a_gate(dump: Dump, root: Resource) -> bool:
    """If what runs needs one, the operator's gates are not the defaults."""
    problem = declined(dump.snapshot, root)
    return problem is not None and problem.code == Code.GATE_OFF


def _target(dump: Dump, kind: Kind, manifest: Fields) -> Ref:
    """With no namespace it goes to kubectl's own, which is taken to be the dump's."""
    ref = ref_of(kind.key, manifest, kind.namespaced)
    if kind.namespaced and not text(manifest, "metadata", "namespace") and dump.objects.peek(ref) is None:
        places = dump.namespaces.get((kind.key, ref.name)) or set().union(*dump.namespaces.values())
        return ref._replace(namespace=min(places)) if len(places) == 1 else ref
    return ref


def _refusals(problems: Iterable[Problem]) -> Iterator[Part]:
    for problem in problems:
        who = STAGES.get(problem.code, Stage.OPERATOR).value
        yield Part(Effect.INVALID, "; ".join(filter(None, (f"{who}: {problem}", problem.remedy))))


def _change(dump: Dump, kind: Kind, manifest: Fields) -> Change:
    ref, settings = _target(dump, kind, manifest), dump.snapshot.settings
    live = dump.fields(ref) if ref.name and dump.objects.peek(ref) else None
    found = validate(manifest, settings=settings, operator=dump.operator)
    known = validate(live, settings=settings, operator=dump.operator) if live else ()
    # What the server holds already, it accepts: its CRDs are newer. The rest is judged once it is merged.
    errors = [one for one in _fresh(found, known) if STAGES.get(one.code) is Stage.KUBECTL]
    if errors or (live is None and (errors := [one for one in found if one.level == "invalid"])):
        return Change(root=ref, parts=tuple(_refusals(errors)))
    if live is None:
        return _new(dump, ref, admitted(manifest, kind)[0], found)
    try:
        merged = applied(live, document(manifest).thaw())
    except InputError as error:
        return Change(root=ref, parts=(Part(Effect.INVALID, str(error)),))
    before, after = admitted(live, kind)[0], admitted(merged, kind)[0]
    found = validate(merged, settings=settings, operator=dump.operator)
    schema, fresh = schema_of(kind.api_version, kind.key), _fresh(found, known)
    problems = [*(schema.immutable_changes(before["spec"], after["spec"], "spec") if schema else ())]
    problems += (one for one in fresh if STAGES.get(one.code) is Stage.SERVER)
    if problems or (before == after and not fresh):
        return Change(root=ref, parts=tuple(_refusals(problems)))
    stopped = [
        one
        for one in found
        if one.level == "invalid" and STAGES.get(one.code, Stage.OPERATOR) is Stage.OPERATOR
    ]
    changed = edits(before, after)
    if stopped and (changed or fresh):
        return Change(root=ref, parts=tuple(_refusals(stopped)))
    change = _rehearsed(dump, ref, after, changed)
    parts = (*change.parts, *_refusals(one for one in fresh if one.level == "invalid"))
    return attrs.evolve(change, parts=parts, notes=(*change.notes, *_warnings(fresh)))


def _fresh(found: Iterable[Report], known: Iterable[Report]) -> list[Report]:
    old = {(one.path, one.message) for one in known}
    return [one for one in found if (one.path, one.message) not in old]


def _warnings(found: Iterable[Report]) -> Iterator[str]:
    return (f"warning: {one}" for one in found if one.level == "warning")


def _new(dump: Dump, ref: Ref, stored: Json, found: Iterable[Report]) -> Change:
    ref = ref._replace(name=ref.name or f"{text(stored, 'metadata', 'generateName')}xxxxx")
    world = Rehearsal(dump, ref)
    world.create(ref, stored)
    world.settle()
    message = f"it is created{_with_room(world, world.pods)}"
    notes = (*_doubts(world), *_warnings(found))
    return Change(root=ref, parts=(Part(Effect.NEW, message),), pods_created=len(world.pods), notes=notes)


def _rehearsed(dump: Dump, ref: Ref, after: Json, changed: list[Edit]) -> Change:
    """The dump first comes to rest, so that only what follows from the edit is counted."""
    world = Rehearsal(dump, ref)
    dumped, applied_before = set(world.pods), is_applied(dump.fields(ref))
    changes.presume(dump, world)
    world.settle(with_root=False)
    world.settle()
    changes.drop_retired(world)
    if ref not in world.family:
        return Change(root=ref, parts=(Part(Effect.IGNORED, "it is about to be deleted"),))
    pods, objects, reports = world.pods, dict(world.family), world.reports
    root = world.snapshot.objects.peek(ref)
    world.put(ref, _edited(objects[ref], after))
    world.settle()
    for report in world.reports:
        if report.code == "DependsOnUnreadable":  # nothing would follow, and that would pass for harmless
            raise InputError(f"in the dump, {report.root} is {report.message}")
    changes.conclude(world, root)
    created = {key: pod for key, pod in world.pods.items() if key not in pods or pods[key].uid != pod.uid}
    kept = world.pods.keys() - created.keys()
    deleted = {key: pod for key, pod in pods.items() if key not in kept}
    rollout = changes.second_cluster(world, objects)
    if rollout is not None:
        moved = [Part(Effect.ROLLOUT, f"a new cluster comes up{_with_room(world, created)}{rollout}")]
    else:
        moved = list(_pod_parts(created, deleted))
    by_object = dict(_object_parts(dump.operator, objects, world.family))
    touched, existing = list(by_object.values()), [each for each in by_object if each in objects]
    outcome = changes.Outcome(pods=gravest(moved), kept=bool(kept), others=bool(touched))
    judged = [changes.judged(world, edit, outcome) for edit in changed]
    # An account or a Secret that only later pods will use does not make an edit take effect.
    if judged and not any(part.effect is Effect.IN_PLACE for part in judged):
        touched = [attrs.evolve(part, effect=gravest(judged)) for part in touched]
    parts = (*judged, *moved, *touched)
    notes = [*changes.kuberay_differs(world, changed, outcome, existing), *_doubts(world)]
    notes += (str(one) for one in _fresh(world.reports, reports) if one.code in changes.NOT_APPLIED)
    if (absent := len(pods.keys() - dumped)) and outcome.pods != Effect.NONE and applied_before:
        notes.append(f"the dump lacks {counted(absent, 'pod')} that it should have, counted here as running")
    return Change(
        root=ref, parts=parts, pods_created=len(created), pods_deleted=len(deleted), notes=tuple(notes)
    )


def _edited(live: Fields, after: Json) -> Json:
    """What the rest before has added to the metadata and the status stays."""
    old, wanted = mapping(live, "metadata"), after["metadata"]
    ours = {
        key: value for key, value in mapping(old, "annotations").items() if key.startswith(keys.OWN_PREFIX)
    }
    generation = at(old, "generation")
    metadata = {
        **old,
        "labels": wanted.get("labels"),
        "annotations": {**mapping(wanted, "annotations"), **ours},
        "generation": (generation if isinstance(generation, int) else 1) + 1,
    }
    return {**after, "metadata": metadata, "status": live.get("status")}


def _doubts(world: Rehearsal) -> Iterator[str]:
    if not world.rested:
        yield f"it was not followed to its end, or past {MOST_PODS:,} pods, so the counts are at least these"


def _with_room(world: Rehearsal, pods: Mapping[Ref, Pod]) -> str:
    groups: dict[_Group, list[Ref]] = {}
    for ref, pod in pods.items():
        groups.setdefault((pod.owner_uid, pod.group), []).append(ref)
    requests = total(
        {name: amount * len(refs) for name, amount in pod_requests(template.spec).items()}
        for refs in groups.values()
        for template in [read({"spec": world.family[refs[0]].get("spec")}, PodTemplate)]
    )
    room = ", ".join(f"{name} {amount}" for name, amount in requests.items())
    return f" with {counted(len(pods), 'pod')}{room and ' and needs room for '}{room}" if pods else ""


def _pod_parts(created: Mapping[Ref, Pod], deleted: Mapping[Ref, Pod]) -> Iterator[Part]:
    more, fewer = (Counter(pod.group for pod in pods.values()) for pods in (created, deleted))
    for group in {**fewer, **more}:
        of = f" of group {group}" if group else ""
        if more[group] and fewer[group]:
            message = f"it replaces {counted(fewer[group], 'running pod')}{of} by {more[group]}"
            yield Part(Effect.RESTART, f"{message}, and the work in them is lost")
        else:
            verb = "creates" if more[group] else "deletes"
            yield Part(Effect.SCALE, f"it {verb} {counted(more[group] or fewer[group], 'pod')}{of}")


def _object_parts(
    operator: Operator, old: Mapping[Ref, Fields], new: Mapping[Ref, Fields]
) -> Iterator[tuple[Ref, Part]]:
    """Of what the roots that stay own. What happens to an owned root shows in its pods."""
    staying = {read_uid(mapping(new[ref], "metadata"), *ref) for ref in old.keys() & new.keys()}
    for ref, obj in {**old, **new}.items():
        was, now = _owners(old.get(ref)), _owners(new.get(ref))
        if ref.kind in (Pod.kind, *operator.by_root) or ((was or now) and staying.isdisjoint(was | now)):
            continue
        if ref not in old or ref not in new:
            verb = "creates" if ref in new else "deletes"
            yield ref, Part(Effect.IN_PLACE, f"it {verb} {ref.kind} {ref.name}")
        elif was != now:
            fate = "goes with its owner" if now else "has no owner, and is retained"
            yield ref, Part(Effect.IN_PLACE, f"it updates {ref.kind} {ref.name}, which then {fate}")
        elif any(keys.OWN_PREFIX not in edit.path for edit in edits(old[ref], obj)):
            yield ref, Part(Effect.IN_PLACE, f"it updates {ref.kind} {ref.name}")


def _owners(obj: Fields | None) -> set[str]:
    return {text(owner, "uid") for owner in at(obj, "metadata", "ownerReferences") or ()}
