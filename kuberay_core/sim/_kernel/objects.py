"""What the API server stores, indexed so that no lookup costs more than its answer."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from rpds import HashTrieMap

from ...model import Ref
from ..stored import Tree, ref_of
from .routes import Routes

if TYPE_CHECKING:
    from collections.abc import Mapping

_NONE: "HashTrieMap[Ref, None]" = HashTrieMap()
_Filed: TypeAlias = "HashTrieMap[tuple[str, Hashable], HashTrieMap[Ref, None]]"


class Index(NamedTuple):
    """Finds the objects of a kind by whatever `keys` says of each. Its name is its own in a world."""

    name: str
    kind: str
    keys: Callable[[Tree], Sequence[Hashable]]


_KIND, _OWNER = (Index(name, "", lambda _: ()) for name in ("the kind", "an owner"))  # which all objects have


def _moved(found_by: _Filed, name: str, ref: Ref, was: Sequence[Hashable], now: Sequence[Hashable]) -> _Filed:
    for key in was:
        if key not in now:
            rest = found_by.get((name, key), _NONE).discard(ref)
            found_by = found_by.insert((name, key), rest) if rest else found_by.discard((name, key))
    for key in now:
        if key not in was:
            found_by = found_by.insert((name, key), found_by.get((name, key), _NONE).insert(ref, None))
    return found_by


class Objects:
    """An immutable store. Lookups that return several objects give them by namespace and name."""

    __slots__ = ("_by_ref", "_found_by", "_indexes", "_routes")

    def __init__(
        self,
        routes: Routes,
        indexes: "Mapping[str, tuple[Index, ...]]",
        by_ref: "HashTrieMap[Ref, Tree]" = HashTrieMap(),  # noqa: B008 (immutable)
        found_by: _Filed = HashTrieMap(),  # noqa: B008
    ) -> None:
        self._routes, self._indexes, self._by_ref, self._found_by = routes, indexes, by_ref, found_by

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Objects) and self._by_ref == other._by_ref

    def __hash__(self) -> int:
        return hash(self._by_ref)

    def __len__(self) -> int:
        return len(self._by_ref)

    def __iter__(self) -> Iterator[Tree]:
        """In no order."""
        return iter(self._by_ref.values())

    def _replaced(self, ref: Ref, old: Any, new: Any) -> "Objects":
        """Both are `Stored`, or None."""
        indexes, found_by = self._indexes.get(ref.kind, ()), self._found_by
        if new is not None:
            owners = [owner.get("uid", "") for owner in new["metadata"].get("ownerReferences", ())]
            new.keys_by_index = [(ref.kind,), owners, *[index.keys(new) for index in indexes]]
        before = repeat(()) if old is None else old.keys_by_index
        after = repeat(()) if new is None else new.keys_by_index
        if before != after:
            for index, was, now in zip((_KIND, _OWNER, *indexes), before, after, strict=False):
                if was != now and (was or now):
                    found_by = _moved(found_by, index.name, ref, was, now)
        by_ref = self._by_ref.remove(ref) if new is None else self._by_ref.insert(ref, new)
        return Objects(self._routes, self._indexes, by_ref, found_by)

    def _all(self, name: str, key: Hashable) -> list[Tree]:
        refs = self._found_by.get((name, key))
        return [] if refs is None else list(map(self._by_ref.__getitem__, sorted(refs)))

    def get(self, ref: Ref, uid: str = "") -> Tree | None:
        """With `uid`, a namesake under another UID counts as absent."""
        found = self._by_ref.get(ref)
        return found if not uid or (found and found["metadata"]["uid"] == uid) else None

    def of_kind(self, kind: str) -> list[Tree]:
        """`kind` is what a `Ref` holds."""
        return self._all(_KIND.name, kind)

    def count_of_kind(self, kind: str) -> int:
        return len(self._found_by.get((_KIND.name, kind), ()))

    def find(self, index: Index, key: Hashable) -> list[Tree]:
        return self._all(index.name, key)

    def count(self, index: Index, key: Hashable) -> int:
        return len(self._found_by.get((index.name, key), ()))

    def owned_by(self, uid: str) -> list[Tree]:
        return self._all(_OWNER.name, uid)

    def has_dependents(self, uid: str) -> bool:
        return (_OWNER.name, uid) in self._found_by

    def owner_ref(self, dependent: Tree, reference: Tree) -> Ref | None:
        """What an owner reference names, by group and kind. None if the server has no such kind."""
        route = self._routes.of(reference)
        namespace = ref_of(dependent).namespace
        if route is None or (route.namespaced and not namespace):
            return None
        return Ref(route.key, namespace if route.namespaced else "", reference.get("name", ""))

    def owner(self, dependent: Tree, reference: Tree) -> Tree | None:
        """The object that an owner reference points at, if it still exists under that UID."""
        ref = self.owner_ref(dependent, reference)
        return self.get(ref, reference["uid"]) if ref and reference.get("uid") else None
