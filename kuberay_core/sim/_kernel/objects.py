"""What the API server stores, indexed so that no lookup costs more than its answer."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rpds import HashTrieMap

from ...model import Ref
from ..stored import Tree, ref_of
from .routes import Routes

if TYPE_CHECKING:
    from collections.abc import Mapping

_NONE: "HashTrieMap[Ref, None]" = HashTrieMap()
_KIND, _OWNER = "the kind", "an owner"


class Index(NamedTuple):
    """Finds the objects of a kind by whatever `keys` says of each. Its name is its own in a world."""

    name: str
    kind: str
    keys: Callable[[Tree], Sequence[Hashable]]


def _owners(obj: Tree | None) -> Sequence[Tree]:
    return obj["metadata"].get("ownerReferences", ()) if obj else ()


class Objects:
    """An immutable store. Lookups that return several objects give them by namespace and name."""

    __slots__ = ("_by_ref", "_found_by", "_indexes", "_routes")

    def __init__(
        self,
        routes: Routes,
        indexes: "Mapping[str, tuple[Index, ...]]",
        by_ref: "HashTrieMap[Ref, Tree]" = HashTrieMap(),  # noqa: B008 (immutable)
        found_by: "HashTrieMap[tuple[str, Hashable], HashTrieMap[Ref, None]]" = HashTrieMap(),  # noqa: B008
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

    def _replaced(self, ref: Ref, old: Tree | None, new: Tree | None) -> "Objects":
        moves: list[tuple[str, Sequence[Any], Sequence[Any]]] = []
        if old is None or new is None:
            moves.append((_KIND, (ref.kind,) if old else (), (ref.kind,) if new else ()))
        if _owners(old) is not _owners(new):
            was, now = ([owner.get("uid", "") for owner in _owners(obj)] for obj in (old, new))
            moves.append((_OWNER, was, now))
        for name, _, keys in self._indexes.get(ref.kind, ()):
            before, after = keys(old) if old else (), keys(new) if new else ()
            if before != after:
                moves.append((name, before, after))
        found_by = self._found_by
        for name, before, after in moves:
            for key in before:
                if key not in after:
                    rest = found_by.get((name, key), _NONE).discard(ref)
                    found_by = found_by.insert((name, key), rest) if rest else found_by.discard((name, key))
            for key in after:
                if key not in before:
                    found_by = found_by.insert(
                        (name, key), found_by.get((name, key), _NONE).insert(ref, None)
                    )
        by_ref = self._by_ref.remove(ref) if new is None else self._by_ref.insert(ref, new)
        return Objects(self._routes, self._indexes, by_ref, found_by)

    def _all(self, refs: Iterable[Ref]) -> list[Tree]:
        return [self._by_ref[ref] for ref in sorted(refs)]

    def get(self, ref: Ref, uid: str = "") -> Tree | None:
        """With `uid`, a namesake under another UID counts as absent."""
        found = self._by_ref.get(ref)
        return found if not uid or (found and found["metadata"]["uid"] == uid) else None

    def of_kind(self, kind: str) -> list[Tree]:
        """`kind` is what a `Ref` holds."""
        return self._all(self._found_by.get((_KIND, kind), ()))

    def count_of_kind(self, kind: str) -> int:
        return len(self._found_by.get((_KIND, kind), ()))

    def find(self, index: Index, key: Hashable) -> list[Tree]:
        return self._all(self._found_by.get((index.name, key), ()))

    def count(self, index: Index, key: Hashable) -> int:
        return len(self._found_by.get((index.name, key), ()))

    def owned_by(self, uid: str) -> list[Tree]:
        return self._all(self._found_by.get((_OWNER, uid), ()))

    def has_dependents(self, uid: str) -> bool:
        return (_OWNER, uid) in self._found_by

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
