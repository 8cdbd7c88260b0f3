"""One root's plan while it is being made.

The rules that hold for every kind live here, so that no planner can forget one:

- a write that the cache has yet to show is not repeated;
- a step that failed backs off alone, and so does whatever needs it;
- an object is changed only by the root that controls it;
- a warning becomes an event once, not on every pass.
"""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, Generic, NamedTuple, TypeVar

import attrs

from .._codec.kinds import Kind
from .._codec.objects import written
from .._codec.strict import read
from ..model import (
    Action,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    DeletionCause,
    Document,
    InputError,
    Patch,
    Pod,
    Problem,
    RecordEvent,
    Ref,
    Report,
    RootMemory,
    Snapshot,
    WriteStatus,
)
from ..model._errors import Level
from ..model._frozen import Json
from ..model._meta import Resource
from ..model._store import NOT_SERVED
from .feature import Need
from .ledger import Ledger
from .patches import KEPT_FIELDS, added_by_others, parsed_record, patch_towards, record
from .redaction import secrets_of, without_secrets
from .snapshots import operator_of

R = TypeVar("R", bound=Resource, covariant=True)
T = TypeVar("T", bound=Resource)
S = TypeVar("S")

STATUS = "write status"
_RECHECK = timedelta(seconds=10)  # for an object that is not ours, whose changes may wake no one


def delete_pod_step(pod: Pod) -> str:
    return f"delete pod {pod.name}"


def _carried(kind: Kind[Any], name: str) -> str:
    """The note that holds what others had put on an object while it is made anew."""
    return f"carried/{kind.key}/{name}"


class Kept(NamedTuple, Generic[T]):
    """What `Draft.keep` found and did."""

    found: T | None = None  # unless it is absent, or may not be used
    steps: tuple[str, ...] = ()  # what whatever depends on the object needs
    taken: bool = False  # another's object has its name
    blocked: bool = False  # it is taken, its kind is lacking, or nobody knows whether its create worked

    def need(self, group: str = "") -> Need:
        """For pods that must not be created before the object exists."""
        return Need(self.steps, not self.blocked, group)


class Draft(Ledger, Generic[R]):
    """What a controller's `plan` is given. It reads `root` and `objects`, and calls the verbs below."""

    def __init__(self, snapshot: Snapshot, root: R) -> None:
        super().__init__(snapshot, root)
        self.snapshot, self.root, self.settings = snapshot, root, snapshot.settings
        self.namespace, self.operator = root.meta.namespace, operator_of(snapshot)
        self.controller = self.operator.by_root[root.kind]
        self.actions: list[Action] = []
        self.reports: list[Report] = []
        self.needs: list[Need] = []  # of every create from now on
        self.obstacles: list[Problem] = []  # why objects could not be kept so far, for the status to say
        self._finalizers = root.meta.finalizers  # as this pass leaves them
        self._guard: tuple[str, ...] = ()
        self._announced: list[str] = []
        self._doomed: set[str] = set()
        for clash in self.never_shown:
            message = f"the server says that {clash.target} exists, but it never appears"
            self._obstructed(Problem("", message, code="NameTaken", level="warning"))

    def own_settings(self, cls: type[S]) -> S:
        """`Settings.custom`, read strictly as a frozen attrs class of the controller's own."""
        return read(self.settings.custom.thaw(), cls, "settings.custom")

    # Any action

    def do(self, action: Action) -> bool:
        """Add an action, unless it or something that it needs is backing off."""
        if (self._guard or self.needs) and isinstance(action, Create | CreatePod):
            groups = "", action.group if isinstance(action, CreatePod) else ""
            needs = [need for need in self.needs if need.group in groups]
            if not all(need.met for need in needs):
                return False
            steps = [step for need in needs for step in need.steps]
            action = attrs.evolve(action, needs=(*self._guard, *steps, *action.needs))
        troubled = self._backoffs or self._held or self._pause
        if troubled and (
            self.hold_back(action.step) or not self._held.isdisjoint(action.needs) or self.paused
        ):
            if action.step:  # events have no step, and one that is held must not hold the others
                self._held.add(action.step)
            return False
        self.actions.append(action)
        return True

    def _allow(self, verb: str, kind: str) -> None:
        if (verb, kind) not in self.operator.writes[self.root.kind]:
            fix = "set its `deletes_roots`" if kind == self.root.kind else "add that Kind to its `owns`"
            raise InputError(f"the controller of {self.controller.kind.name} may not {verb} a {kind}; {fix}")

    # Owned objects

    def keep(
        self,
        kind: Kind[T],
        name: str,
        wanted: Json | Callable[[], Json],
        reason: str,
        *,
        merge: tuple[str, ...] = (),
        replace: tuple[str, ...] = (),
        follow: tuple[str, ...] = (),
        edited: bool = False,
        recreate_if: Callable[[T, Json], bool] | None = None,
        is_current: Callable[[T], bool] | None = None,
        borrow: bool = False,
        owned: bool = True,
        owner: Resource | None = None,
        needs: tuple[str, ...] = (),
        noun: str = "",
        token_key: str = "",
    ) -> Kept[T]:
        """Create an object, or keep it as wanted. Its type, name, namespace and owner are filled in.

        The parts named by the dotted paths in `merge` follow `wanted` but keep what others have added,
        those in `replace` are made equal to it, and the rest is never updated. Those in `follow` take only
        what `wanted` has changed since we last wrote, so a change by hand lasts until then; an object that
        we have never written takes nothing, unless `edited`. `recreate_if(found, patch)` says that the
        server would refuse the patch, so the object is made anew, with others' labels and annotations.
        `is_current` can say cheaply that nothing needs comparing.

        Only what the root controls is changed. An object that nobody controls is used as it is if
        `borrow` is set. Any other is reported as holding the name. One that is not `owned` is created
        without an owner, so it outlasts the root; `borrow` finds it again. `owner` is one of the root's own
        objects, which controls this one in the root's place, so that the two go together.
        """
        owner = owner or self.root
        self._allow("create", kind.key)
        found = self.objects.get(kind, self.namespace if kind.namespaced else "", name)
        if found is None:
            if not self.require(kind):
                return Kept(blocked=True)
            holder = owner if owned else None
            step = self._create(kind, name, wanted, reason, merge, follow, needs, noun, token_key, holder)
            sent = self.unmet.get(Ref(kind.key, self.namespace if kind.namespaced else "", name))
            in_doubt = sent is not None and (not sent.confirmed or sent.clashes > 0)
            return Kept(steps=self._watched_step(step, kind, name), blocked=in_doubt)
        if self.notes and not found.terminating and not self.expects("delete", found.ref):
            self.notes.pop(_carried(kind, name), None)
        if found.meta.owner_uid != owner.meta.uid:
            if borrow and not found.meta.owner_uid:
                return Kept(found)
            self.name_taken(found)
            return Kept(taken=True, blocked=True)
        if not (merge or replace or follow) or found.terminating or (is_current and is_current(found)):
            return Kept(found)
        manifest = Document.of(wanted() if callable(wanted) else wanted).thaw()
        if patch := patch_towards(written(found), manifest, merge, replace, follow, edited=edited):
            if recreate_if and recreate_if(found, patch):
                self.notes[_carried(kind, name)] = Document.of(added_by_others(found.meta)).text
                why = f"it cannot be changed in place, so it is made anew: {reason}"
                return Kept(found, (self.delete(found, why, needs, noun),))
            why = f"it no longer matches what is wanted: {reason}"
            step = self.patch(found, patch, why, "update", needs, noun or kind.name)
            return Kept(found, self._watched_step(step, kind, name))
        return Kept(found)

    def require(self, kind: Kind[Any]) -> bool:
        """Whether the server lets us use a feature's kind. If it does not, that is reported."""
        if why := self.objects.lacking(kind.key):
            remedy = (
                f"install the CRD {kind.plural}.{kind.group}, with version {kind.api_version}"
                if why == NOT_SERVED
                else f"let the operator list and watch {kind.plural}"
            )
            message = f"{kind.name} ({kind.api_version}) is needed, but is {why}"
            self._obstructed(Problem("", message, code="KindUnavailable", level="warning", remedy=remedy))
        return not why

    def _watched_step(self, step: str, kind: Kind[Any], name: str) -> tuple[str, ...]:
        """The step, as `Kept` holds it. A refusal is an obstacle, whose Event was recorded at the time."""
        if (failure := self.last_failure(step)) and failure.status_code:
            message = f"{kind.name} {name} is refused: {failure.message}"
            self.obstacles.append(Problem("", message, code=failure.code, level="warning"))
        return (step,)

    def _obstructed(self, problem: Problem) -> None:
        if problem not in self.obstacles:
            self.obstacles.append(problem)
            self.report_problem(problem)

    def _create(
        self,
        kind: Kind[Any],
        name: str,
        wanted: Json | Callable[[], Json],
        reason: str,
        merge: tuple[str, ...],
        follow: tuple[str, ...],
        needs: tuple[str, ...],
        noun: str,
        token_key: str,
        owner: Resource | None,
    ) -> str:
        target = Ref(kind.key, self.namespace if kind.namespaced else "", name)
        step = f"create {kind.key} {name}"
        if target not in self.unmet and not self.hold_back(step):
            fields = wanted() if callable(wanted) else wanted
            manifest = self.manifest(kind, name, fields, owner)
            metadata = manifest["metadata"]
            if owner is None:
                del metadata["ownerReferences"]
            for field, theirs in parsed_record(self.notes.get(_carried(kind, name))).items():
                metadata[field] = {**theirs, **metadata.get(field, {})}
            if merge or follow:
                outline = record(fields, merge, follow)
                metadata["annotations"] = {**metadata.get("annotations", {}), KEPT_FIELDS: outline}
            self.do(
                Create(
                    root=self.ref,
                    target=target,
                    manifest=Document.of(manifest),
                    token_key=token_key,
                    reason=reason,
                    step=step,
                    needs=needs,
                    noun=noun or kind.name,
                )
            )
        return step

    def manifest(self, kind: Kind[Any], name: str, fields: Json, owner: Resource | None = None) -> Json:
        """`fields` as a whole object that the root controls, or else `owner`."""
        owner = owner or self.root
        own = self.operator.kinds[owner.kind]
        reference = {"apiVersion": own.api_version, "kind": own.name, "name": owner.name, "uid": owner.uid}
        identity = {"name": name, "namespace": self.namespace if kind.namespaced else ""}
        metadata = {
            **fields.get("metadata", {}),
            **{key: value for key, value in identity.items() if value},
            "ownerReferences": [{**reference, "controller": True, "blockOwnerDeletion": True}],
        }
        return {**fields, "apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}

    def patch(
        self,
        obj: Pod | Resource,
        patch: Mapping[str, Any],
        reason: str,
        purpose: str = "update",
        needs: tuple[str, ...] = (),
        noun: str = "",
    ) -> str:
        """Returns the step, as `delete` does. Only a patch with a `noun` gets an Event when it succeeds."""
        self._allow("patch", obj.kind)
        step = f"{purpose} {obj.kind} {obj.name}"
        if obj.ref not in self.unmet:
            self.do(
                Patch(
                    root=self.ref,
                    target=obj.ref,
                    uid=obj.uid,
                    resource_version=obj.resource_version,
                    patch=Document.of(patch),
                    reason=reason,
                    step=step,
                    needs=needs,
                    noun=noun,
                )
            )
        return step

    def annotate(
        self, obj: Pod | Resource, values: Mapping[str, str | None], reason: str, purpose: str, *needs: str
    ) -> str:
        return self.patch(obj, {"metadata": {"annotations": values}}, reason, purpose, needs)

    def delete(self, obj: Resource, reason: str, needs: tuple[str, ...] = (), noun: str = "") -> str:
        self._allow("delete", obj.kind)
        if obj.ref != self.ref:
            noun = noun or self.operator.kinds[obj.kind].name
        step = f"delete {obj.kind} {obj.name}"
        if not obj.terminating and not self.expects("delete", obj.ref):
            self.do(
                Delete(
                    root=self.ref,
                    target=obj.ref,
                    uid=obj.uid,
                    reason=reason,
                    step=step,
                    needs=needs,
                    noun=noun,
                )
            )
        return step

    def delete_pod(
        self, pod: Pod, reason: str, cause: DeletionCause, *, noun: str = "Pod", group: str | None = None
    ) -> str:
        """Each pod is deleted once in a pass, and backs off alone."""
        self._allow("delete", pod.kind)
        step = delete_pod_step(pod)
        if pod.name not in self._doomed and not (pod.terminating or self.expects("delete", pod.ref)):
            self._doomed.add(pod.name)
            self.do(
                DeletePod(
                    root=self.ref,
                    name=pod.name,
                    uid=pod.uid,
                    group=pod.group if group is None else group,
                    cause=cause,
                    reason=reason,
                    step=step,
                    noun=noun,
                )
            )
        return step

    # The root

    def write_status(self, status: object, reason: str, needs: tuple[str, ...] = ()) -> None:
        """Replace the root's status, unless that would change nothing."""
        previous = getattr(self.root, "status", None)
        if type(status) is not type(previous):
            expected = "the root's class has no `status`" if previous is None else type(previous).__name__
            raise InputError(f"write_status: expected a status of the root's own type ({expected})")
        if status != previous and self.ref not in self.unmet:
            self.do(
                WriteStatus(
                    root=self.ref,
                    resource_version=self.root.resource_version,
                    status=status,
                    previous=previous,
                    reason=reason,
                    step=STATUS,
                    needs=needs,
                )
            )

    @property
    def has_finalizer(self) -> bool:
        return self.controller.finalizer in self.root.meta.finalizers

    def hold_finalizer(self, reason: str, name: str = "") -> tuple[str, ...]:
        """Add a finalizer, by default the controller's. Every later create needs the steps returned."""
        name = name or self.controller.finalizer
        if not name:
            raise InputError(f"the controller of {self.controller.kind.name} has none; give it a `finalizer`")
        if name not in self._finalizers:
            step = self._set_finalizers((*self._finalizers, name), f"add the finalizer, {reason}", "guard")
            self._guard = (step,)
            # The patch was withheld, and only a fresher root can tell if it is needed.
            if self.ref in self.unmet:
                self._held.add(step)
        return self._guard

    def release_finalizer(self, reason: str, *others: str) -> None:
        """Remove the controller's finalizer, and any `others`."""
        self.drop_finalizers(reason, self.controller.finalizer, *others)

    def drop_finalizers(self, reason: str, *names: str, needs: tuple[str, ...] = ()) -> None:
        rest = tuple(name for name in self._finalizers if name not in names)
        if rest != self._finalizers:
            self._set_finalizers(rest, f"remove the finalizer: {reason}", "release", needs)

    def _set_finalizers(
        self, names: tuple[str, ...], reason: str, purpose: str, needs: tuple[str, ...] = ()
    ) -> str:
        """The list is written whole, so a second change in one pass builds on the first."""
        self._finalizers = names
        return self.patch(self.root, {"metadata": {"finalizers": list(names)}}, reason, purpose, needs)

    # Explanations

    def hide_secrets(self, message: str) -> str:
        """For another program's words, before they go into a status or a report, and before any cut."""
        return without_secrets(message, secrets_of(self.snapshot, self.root)) if message else ""

    def report(self, level: Level, code: str, message: str, path: str = "", *, event: bool = True) -> None:
        self.report_problem(Problem(path, message, code=code, level=level), event=event)

    def report_problem(self, problem: Problem, code: str = "", *, event: bool = True) -> None:
        """`code` stands in if the problem has none. Above `info`, it is also a Warning Event."""
        self.reports.append(report := Report.of(self.ref, problem, code))
        if event and report.level != "info":
            self.announce(report.code, str(report), warning=True)

    def name_taken(self, obj: Resource) -> None:
        message = f"{obj.ref} exists and does not belong to this {self.controller.kind.name}"
        self._obstructed(Problem("", message, code="NameTaken", level="warning"))
        self.wake_at(self.now + _RECHECK, f"see whether {obj.kind} {obj.name} has gone")

    def announce(
        self, code: str, message: str, *, warning: bool = False, needs: tuple[str, ...] = ()
    ) -> None:
        """Record an Event, once for as long as each pass says the same."""
        key = f"{code}: {message}"
        if key in self.memory.announced:
            self._announced.append(key)
        else:
            self.do(RecordEvent(root=self.ref, code=code, warning=warning, reason=message, needs=needs))

    def finish(self) -> RootMemory:
        """Add the requeue, and return what is still worth remembering. The engine calls this."""
        if requeue := self._requeue():
            self.actions.append(requeue)
        return self._remembered(tuple(self._announced))
