"""The part of a draft that keeps objects as wanted. One is changed only by the root that controls it."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Generic, NamedTuple, TypeVar

from .._codec.classes import spelt_like
from .._codec.kinds import Kind
from .._codec.objects import written
from ..model import (
    Create,
    Document,
    InputError,
    Problem,
    Ref,
)
from ..model._frozen import Json
from ..model._meta import Resource
from ..model._store import NOT_SERVED
from .feature import Need
from .patches import KEPT_FIELDS, Paths, added_by_others, parsed_record, patch_towards, record
from .writer import R, Writer

T = TypeVar("T", bound=Resource)

_RECHECK = timedelta(seconds=10)  # for an object that is not ours, whose changes may wake no one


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


class Keeper(Writer[R]):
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
        if kind.namespaced is not bool(self.namespace):
            self._check_scope(kind, owned=owned)
        found = self.objects.get(kind, self.namespace if kind.namespaced else "", name)
        if found is None:
            if not self.require(kind):
                return Kept(blocked=True)
            holder = owner if owned else None
            paths = Paths(merge, replace, follow)
            step = self._create(kind, name, wanted, reason, paths, needs, noun, token_key, holder)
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
        live = written(found) if kind.read else spelt_like(manifest, found, written(found))
        if patch := patch_towards(live, manifest, merge, replace, follow, edited=edited):
            Paths(merge, replace, follow).check(kind, manifest)
            if recreate_if and recreate_if(found, patch):
                self.notes[_carried(kind, name)] = Document.of(added_by_others(found.meta)).text
                why = f"it cannot be changed in place, so it is made anew: {reason}"
                return Kept(found, (self.delete(found, why, needs, noun),))
            why = f"it no longer matches what is wanted: {reason}"
            step = self.patch(found, patch, why, "update", needs, noun or kind.name)
            return Kept(found, self._watched_step(step, kind, name))
        return Kept(found)

    def _check_scope(self, kind: Kind[Any], *, owned: bool) -> None:
        root = self.controller.kind.name
        if kind.namespaced:
            raise InputError(f"keep: a {root} has no namespace for a {kind.name}; make {root} namespaced")
        if owned:  # Kubernetes would never collect it
            raise InputError(f"keep: a namespaced {root} cannot own a {kind.name}; pass owned=False")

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

    def name_taken(self, obj: Resource) -> None:
        message = f"{obj.ref} exists and does not belong to this {self.controller.kind.name}"
        self._obstructed(Problem("", message, code="NameTaken", level="warning"))
        self.wake_at(self.now + _RECHECK, f"see whether {obj.kind} {obj.name} has gone")

    def _create(
        self,
        kind: Kind[Any],
        name: str,
        wanted: Json | Callable[[], Json],
        reason: str,
        paths: Paths,
        needs: tuple[str, ...],
        noun: str,
        token_key: str,
        owner: Resource | None,
    ) -> str:
        target = Ref(kind.key, self.namespace if kind.namespaced else "", name)
        step = f"create {kind.key} {name}"
        if target not in self.unmet and not self.hold_back(step):
            fields = wanted() if callable(wanted) else wanted
            paths.check(kind, fields)
            manifest = self.manifest(kind, name, fields, owner)
            metadata = manifest["metadata"]
            if owner is None:
                del metadata["ownerReferences"]
            for field, theirs in parsed_record(self.notes.get(_carried(kind, name))).items():
                metadata[field] = {**theirs, **metadata.get(field, {})}
            if paths.merge or paths.follow:
                outline = record(fields, paths.merge, paths.follow)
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
        identity = {"name": name, "namespace": self.namespace if kind.namespaced else ""}
        metadata = {
            **fields.get("metadata", {}),
            **{key: value for key, value in identity.items() if value},
            "ownerReferences": [self.owner_reference(owner)],
        }
        return {**fields, "apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}

    def owner_reference(self, owner: Resource | None = None) -> Json:
        """By which the root, or else `owner`, controls an object."""
        owner = owner or self.root
        kind = self.operator.kinds[owner.kind]
        reference = {"apiVersion": kind.api_version, "kind": kind.name, "name": owner.name, "uid": owner.uid}
        return {**reference, "controller": True, "blockOwnerDeletion": True}
