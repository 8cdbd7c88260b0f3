"""A persistent, indexed set of objects: a lookup or a change costs the same however many there are."""

from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

import attrs
from immutables import Map

from . import _keys as keys
from ._dependents import Unreadable
from ._errors import InputError
from ._meta import Ref, Resource
from ._pod import Pod

Object: TypeAlias = Pod | Resource | Unreadable
# (kind, namespace, what is compared, its value): one answer to "which objects of this kind have ...?"
Shelf: TypeAlias = tuple[str, str, str, str]
T = TypeVar("T", bound=Pod | Resource)

ROOT_KINDS = ("RayCluster", "RayCronJob", "RayJob", "RayService")
_INDEXED_LABELS = (keys.CLUSTER, keys.HEADLESS_FOR, keys.SLICE_OF)
_OWNER = "owner"
_ROOTS: Shelf = ("", "", "root", "")
_UNREADABLE: Shelf = ("", "", "unreadable", "")
_EMPTY: Map[Ref, Any] = Map()


class UnreadableError(Exception):
    """A lookup met an object that could not be read. `plan` turns this into a report."""

    def __init__(self, culprit: Unreadable) -> None:
        super().__init__(f"{culprit.ref} cannot be read: {culprit.problems[0]}")
        self.culprit = culprit


def _shelves(ref: Ref, obj: Object) -> list[Shelf]:
    kind, namespace, _ = ref
    if isinstance(obj, Pod):
        return [(kind, namespace, keys.CLUSTER, obj.cluster)]
    shelves = [_ROOTS] if kind in ROOT_KINDS else []
    if isinstance(obj, Unreadable):
        shelves.append(_UNREADABLE)
    if obj.meta is None:
        return [*shelves, (kind, namespace, "anywhere", "")]
    labels = obj.meta.labels
    shelves += [(kind, namespace, key, labels[key]) for key in _INDEXED_LABELS if key in labels]
    if obj.meta.owner_uid:
        shelves.append((kind, namespace, _OWNER, obj.meta.owner_uid))
    return shelves


@attrs.frozen(repr=False)
class Store:
    """The objects of a snapshot. Lookups that return several give them by name, except `pods`."""

    _objects: Map[Ref, Object] = Map()
    _index: Map[Shelf, Map[Ref, Any]] = attrs.field(default=Map(), eq=False)

    @classmethod
    def of(cls, objects: dict[Ref, Object]) -> "Store":
        index: dict[Shelf, dict[Ref, Object]] = {}
        for ref, obj in objects.items():
            for shelf in _shelves(ref, obj):
                index.setdefault(shelf, {})[ref] = obj
        return cls(Map(objects), Map({shelf: Map(members) for shelf, members in index.items()}))

    def __repr__(self) -> str:
        return f"Store({[self._objects[ref] for ref in sorted(self._objects)]!r})"

    def __len__(self) -> int:
        return len(self._objects)

    def refs(self) -> list[Ref]:
        return sorted(self._objects)

    def put(self, obj: Object) -> "Store":
        ref = obj.ref
        shelves, old = _shelves(ref, obj), self._objects.get(ref)
        index = (self if old is None or _shelves(ref, old) == shelves else self.remove(ref))._index
        for shelf in shelves:
            index = index.set(shelf, index.get(shelf, _EMPTY).set(ref, obj))
        return Store(self._objects.set(ref, obj), index)

    def remove(self, ref: Ref) -> "Store":
        if ref not in self._objects:
            return self
        index = self._index
        for shelf in _shelves(ref, self._objects[ref]):
            rest = index[shelf].delete(ref)
            index = index.set(shelf, rest) if rest else index.delete(shelf)
        return Store(self._objects.delete(ref), index)

    def roots(self) -> list[Ref]:
        """Every Ray resource, readable or not."""
        return sorted(self._index.get(_ROOTS, ()))

    def unreadable(self) -> list[Unreadable]:
        shelf = self._index.get(_UNREADABLE, _EMPTY)
        return [shelf[ref] for ref in sorted(shelf)]

    def peek(self, ref: Ref) -> Object | None:
        return self._objects.get(ref)

    def find(self, ref: Ref) -> Pod | Resource | None:
        found = self._objects.get(ref)
        if found is None and _UNREADABLE in self._index:
            kind, namespace, name = ref
            aliases = Ref(kind, namespace, ""), Ref(kind, "", name), Ref(kind, "", "")
            found = next((self._objects[alias] for alias in aliases if alias in self._objects), None)
        if isinstance(found, Unreadable):
            raise UnreadableError(found)
        return found

    def get(self, kind: type[T], namespace: str, name: str) -> T | None:
        found = self.find(Ref(kind.kind, namespace, name))
        return found if isinstance(found, kind) else None

    def pods(self, namespace: str, cluster: str) -> Iterable[Pod]:
        """The pods labelled for a cluster, in no order: sorting them would double a plan's cost."""
        return self._shelf(("Pod", namespace, keys.CLUSTER, cluster)).values()

    def labelled(self, kind: type[T], namespace: str, label: str, value: str) -> list[T]:
        if kind is Pod or label not in (*_INDEXED_LABELS, _OWNER):
            raise InputError(f"pods are found by `pods`, and other kinds by {', '.join(_INDEXED_LABELS)}")
        shelf = self._shelf((kind.kind, namespace, label, value))
        return [shelf[ref] for ref in sorted(shelf)]

    def owned(self, kind: type[T], owner: Resource) -> list[T]:
        """The objects that `owner` controls. Pods are found by `pods` instead."""
        return self.labelled(kind, owner.meta.namespace, _OWNER, owner.meta.uid)

    def _shelf(self, shelf: Shelf) -> Map[Ref, Any]:
        members = self._index.get(shelf, _EMPTY)
        if _UNREADABLE in self._index:
            # An object whose very metadata is unreadable might belong on any shelf of its kind.
            unplaced = [
                self._index.get((shelf[0], where, "anywhere", ""), _EMPTY) for where in (shelf[1], "")
            ]
            for candidates in (members, *unplaced):
                if bad := [ref for ref, obj in candidates.items() if isinstance(obj, Unreadable)]:
                    raise UnreadableError(candidates[min(bad)])
        return members
