"""A persistent, indexed set of objects: a lookup or a change costs the same however many there are."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import attrs
from rpds import HashTrieMap

from ._dependents import Unreadable
from ._errors import InputError
from ._evolve import evolver
from ._frozen import FrozenMap
from ._meta import Ref, Resource
from ._pod import Pod
from ._shelf import UNCHANGED, Shelf

if TYPE_CHECKING:
    from .._codec.kinds import Kind
    from ..engine.operator import Operator
    from ..engine.waking import Readers

Stored: TypeAlias = Pod | Resource | Unreadable
# (kind, namespace, what is compared, its value): "which objects of this kind have ...?"
Lookup: TypeAlias = tuple[str, str, str, str]
T = TypeVar("T", bound=Pod | Resource)

# What a lookup compares, other than a label. No label has a space in its key.
BY_OWNER, BY_NAME, ANY = "the owner", "the name", "any object"
_ANY_LABEL, _HEAD_OF = "any label", "head of"
# Why a kind's objects are not known. The first passes by itself, and the others need an administrator.
NOT_LISTED, NOT_SERVED, FORBIDDEN = "not listed yet", "not served", "forbidden"
_UNKNOWN = "could not be read"
_UNREADABLE: Lookup = ("", "", _UNKNOWN, "")
_NOTHING: Mapping[str, Any] = FrozenMap()
_EMPTY = Shelf(_NOTHING)


class UnreadableError(Exception):
    """A lookup met an object that could not be read. `plan` turns this into a report."""

    def __init__(self, culprit: Unreadable) -> None:
        super().__init__(culprit)
        self.culprit = culprit

    def __str__(self) -> str:
        return f"{self.culprit.ref} cannot be read: {self.culprit.problems[0]}"


class UnavailableError(Exception):
    """A lookup named a kind whose objects are not known. `plan` turns this into a report."""


@attrs.frozen(repr=False)
class Store:
    """The objects of a snapshot. Lookups that return several give them by name, except `pods`."""

    _objects: "HashTrieMap[Ref, Stored]" = HashTrieMap()
    _index: "HashTrieMap[Lookup, Shelf]" = attrs.field(default=HashTrieMap(), eq=False)
    operator: "Operator | None" = None
    unavailable: FrozenMap[str, str] = FrozenMap()  # kinds, each with why its objects are not known
    readers: "Readers | None" = attrs.field(default=None, eq=False)  # kept only while events are followed
    _reader: str = attrs.field(default="", eq=False)  # the root kind whose planner is looking, if any
    _any_unreadable: bool = attrs.field(default=False, eq=False)

    @classmethod
    def of(cls, objects: Mapping[Ref, Stored], operator: "Operator | None") -> "Store":
        index: dict[Lookup, dict[str, Stored]] = {}
        labels = operator.indexed if operator else _NOTHING
        alike: object = None
        shelves: list[dict[str, Stored]] = []
        for ref, obj in objects.items():
            # Pods come in long runs that share their lookups.
            likeness = (obj.labels, obj.owner_uid, obj.namespace) if type(obj) is Pod else None
            if likeness is None or likeness != alike:
                alike, shelves = likeness, [index.setdefault(key, {}) for key in _lookups(ref, obj, labels)]
            name = _shelf_name(ref, obj)
            for shelf in shelves:
                shelf[name] = obj
        shelved = HashTrieMap({key: tuple.__new__(Shelf, (some, UNCHANGED)) for key, some in index.items()})
        return cls(HashTrieMap(objects), shelved, operator, any_unreadable=_UNREADABLE in index)

    def __repr__(self) -> str:
        return f"Store({[self._objects[ref] for ref in self.refs()]!r})"

    def __len__(self) -> int:
        return len(self._objects)

    def refs(self) -> list[Ref]:
        return sorted(self._objects)

    def seen_by(self, root_kind: str) -> "Store":
        """The same objects, in which a lookup of a kind that this controller does not declare raises."""
        return _evolved(self, reader=root_kind)

    # Changes

    def put(self, obj: Stored) -> "Store":
        return self._changed(obj.ref, obj)

    def remove(self, ref: Ref) -> "Store":
        return self._changed(ref, None) if ref in self._objects else self

    def _changed(self, ref: Ref, new: Stored | None) -> "Store":
        operator, index, readers, old = self.operator, self._index, self.readers, self._objects.get(ref)
        labels = operator.indexed if operator else _NOTHING
        if old is not None and (new is None or not filed_alike(old, new)):
            name = _shelf_name(ref, old)
            for key in _lookups(ref, old, labels):
                shelf = index[key].changed(name, None)
                index = index.insert(key, shelf) if shelf.settled else index.remove(key)
        if new is not None:
            name = _shelf_name(ref, new)
            for key in _lookups(ref, new, labels):
                index = index.insert(key, index.get(key, _EMPTY).changed(name, new))
        objects = self._objects.remove(ref) if new is None else self._objects.insert(ref, new)
        if readers and operator and ref.kind in operator.by_root:
            readers = readers.changed(ref, new, operator)
        unreadable = _UNREADABLE in index
        return _evolved(self, objects=objects, index=index, readers=readers, any_unreadable=unreadable)

    # Lookups that show an unreadable object as it is

    def peek(self, ref: Ref) -> Stored | None:
        return self._objects.get(ref)

    def unreadable(self) -> list[Unreadable]:
        return sorted(self._members(_UNREADABLE).values(), key=lambda bad: bad.ref)

    def roots(self) -> list[Ref]:
        """Every object that one of the operator's controllers plans, readable or not."""
        return [obj.ref for obj in self.root_objects()]

    def root_objects(self) -> list[Resource | Unreadable]:
        kinds = self.operator.by_root if self.operator else _NOTHING
        return [obj for kind in sorted(kinds) for obj in self.of_kind(kind)]

    def of_kind(self, kind: str) -> list[Any]:
        if kind == Pod.kind:  # too many to be worth a shelf
            return [self._objects[ref] for ref in sorted(ref for ref in self._objects if ref.kind == kind)]
        return _by_name(self._members((kind, "", ANY, "")))

    # Lookups that raise rather than take an unreadable object for absent

    def find(self, ref: Ref) -> Pod | Resource | None:
        found = self._objects.get(ref)
        if found is None and self._any_unreadable:
            kind, namespace, name = ref
            aliases = Ref(kind, namespace, ""), Ref(kind, "", name), Ref(kind, "", "")
            found = next(filter(_is_unreadable, map(self._objects.get, aliases)), None)
        if isinstance(found, Unreadable):
            raise UnreadableError(found)
        return found

    def get(self, kind: "type[T] | Kind[T]", namespace: str, name: str) -> T | None:
        """`namespace` is ignored for a kind that has none."""
        found: Any = self.find(Ref(key := self.key(kind), namespace, name))
        if found is None and self._is_cluster_scoped(key):
            found = self.find(Ref(key, "", name))
        return found  # type: ignore[no-any-return]

    def pods(self, namespace: str, cluster: str) -> Iterable[Pod]:
        """The pods labelled for a Ray cluster, in no order: sorting them would double a plan's cost."""
        return self._readable((self.key(Pod), namespace, Pod.CLUSTER_LABEL, cluster)).values()

    def heads(self, namespace: str, cluster: str) -> list[Pod]:
        """The heads among `pods`, at a cost that does not depend on the workers."""
        key = self.key(Pod)
        if self._any_unreadable:
            self._check_readable((key, namespace, Pod.CLUSTER_LABEL, cluster))
        return _by_name(self._members((key, namespace, _HEAD_OF, cluster)))

    def pods_of(self, owner: Resource) -> Iterable[Pod]:
        """The pods that `owner` controls, in no order."""
        return self._readable((self.key(Pod), owner.meta.namespace, BY_OWNER, owner.meta.uid)).values()

    def labelled(self, kind: "type[T] | Kind[T]", namespace: str, label: str, value: str) -> list[T]:
        key = self.key(kind)
        if self.operator is None or label not in self.operator.indexed.get(key, ()):
            raise InputError(f"{key} is not found by the label {label}; declare Reads(..., label={label!r})")
        return _by_name(self._readable((key, namespace, label, value)))

    def owned(self, kind: "type[T] | Kind[T]", owner: Resource) -> list[T]:
        """The objects that `owner` controls."""
        return _by_name(self._readable((self.key(kind), owner.meta.namespace, BY_OWNER, owner.meta.uid)))

    def all(self, kind: "type[T] | Kind[T]", namespace: str | None = None) -> list[T]:
        """Every object of a kind in one namespace, or in all. It costs what the kind's count does."""
        anywhere = self._is_cluster_scoped(key := self.key(kind)) or namespace is None
        found = [obj for obj in self.of_kind(key) if anywhere or obj.ref.namespace == namespace]
        for bad in filter(_is_unreadable, found):
            raise UnreadableError(bad)
        return found

    def key(self, kind: "type[Any] | Kind[Any]") -> str:
        """What `Ref.kind` holds for objects of this kind. Raises unless they are watched and known."""
        if self.operator is None:
            return kind.__name__ if isinstance(kind, type) else kind.key
        key = self.operator.keys[self._reader].get(kind if isinstance(kind, type) else kind.key)
        key = key or self.operator.key_of(kind, self._reader)
        if self.unavailable and key in self.unavailable and not self.lacking(key):
            raise UnavailableError(f"{key} is {self.unavailable[key]}")
        return key

    def lacking(self, key: str) -> str:
        """Why a feature's kind cannot be had from this server, if it cannot. Lookups then find none."""
        why, optional = self.unavailable.get(key, ""), self.operator and key in self.operator.optional
        return why if optional and why in (NOT_SERVED, FORBIDDEN) else ""

    def _is_cluster_scoped(self, key: str) -> bool:
        return self.operator is not None and not self.operator.kinds[key].namespaced

    def _members(self, lookup: Lookup) -> Mapping[str, Any]:
        shelf = self._index.get(lookup)
        return _NOTHING if shelf is None else shelf.members()

    def _readable(self, lookup: Lookup) -> Mapping[str, Any]:
        if self._any_unreadable:
            self._check_readable(lookup)
        shelf = self._index.get(lookup)
        return _NOTHING if shelf is None else shelf.members()

    def _check_readable(self, lookup: Lookup) -> None:
        kind, namespace, compared, value = lookup
        doubt = BY_OWNER if compared == BY_OWNER else _ANY_LABEL
        for where in (namespace, ""):
            for part, found in ((compared, value), (compared, _UNKNOWN), (doubt, _UNKNOWN)):
                if bad := self._members((_UNKNOWN + kind, where, part, found)):
                    raise UnreadableError(bad[min(bad)])


_evolved: Callable[..., Store] = evolver(Store)


def filed_alike(old: Stored, new: Stored) -> bool:
    """Whether the same lookups find two versions of one object, as is nearly always so."""
    if type(old) is Pod and type(new) is Pod:
        return old.owner_uid == new.owner_uid and old.labels == new.labels
    if isinstance(old, Resource) and isinstance(new, Resource):
        return old.meta.owner_uid == new.meta.owner_uid and old.meta.labels == new.meta.labels
    return False


def _is_unreadable(obj: object) -> bool:
    return isinstance(obj, Unreadable)


def _by_name(members: Mapping[str, Any]) -> list[Any]:
    return list(members.values()) if len(members) < 2 else [members[name] for name in sorted(members)]


def _shelf_name(ref: Ref, obj: Stored) -> str:
    """Sorts as a `Ref` does. A pod's shelves are each of one namespace."""
    if type(obj) is Pod:
        return ref.name
    return f"{ref.namespace} {ref.name} {ref.kind}"


def _lookups(ref: Ref, obj: Stored, indexed: Mapping[str, tuple[str, ...]]) -> list[Lookup]:
    kind, namespace, _ = ref
    labels, meta = indexed.get(kind, ()), obj if isinstance(obj, Pod) else obj.meta
    if not isinstance(obj, Pod):
        found = [(kind, "", ANY, "")]
    else:
        found = [(kind, namespace, _HEAD_OF, obj.cluster)] if obj.node_type == "head" else []
    if type(obj) is Unreadable:
        kind, doubts = _UNKNOWN + kind, {"owner": BY_OWNER, "labels": _ANY_LABEL}
        found += [_UNREADABLE, *{(kind, namespace, doubts.get(part, part), _UNKNOWN) for part in obj.unknown}]
    if meta is not None:
        if meta.owner_uid:
            found.append((kind, namespace, BY_OWNER, meta.owner_uid))
        for label in labels:
            if label in meta.labels:
                found.append((kind, namespace, label, meta.labels[label]))
    return found
