"""What the API server stores, indexed so that no lookup costs more than its answer."""

from collections.abc import Iterable

import attrs
from rpds import HashTrieMap

from ..model import Ref
from ..model.ray import keys
from .trees import EMPTY, Tree

_Key = tuple[str, ...]
_NONE: "HashTrieMap[Ref, None]" = HashTrieMap()


def _keys(ref: Ref, obj: Tree | None) -> list[_Key]:
    if obj is None:
        return []
    metadata = obj["metadata"]
    found: list[_Key] = [
        (ref.kind,),
        *(("owner", o.get("uid", "")) for o in metadata.get("ownerReferences", ())),
    ]
    if ref.kind == "Pod":
        labels = metadata.get("labels", EMPTY)
        cluster = ref.namespace, labels.get(keys.CLUSTER, "")
        found.append(("head" if labels.get(keys.NODE_TYPE) == "head" else "other", *cluster))
        if obj["status"].get("phase") == "Pending":
            found.append(("pending", *cluster))
    return found


@attrs.frozen(repr=False)
class Objects:
    """Lookups that return several objects give them by name."""

    by_ref: "HashTrieMap[Ref, Tree]" = HashTrieMap()
    _index: "HashTrieMap[_Key, HashTrieMap[Ref, None]]" = attrs.field(default=HashTrieMap(), eq=False)

    def replaced(self, ref: Ref, obj: Tree | None) -> "Objects":
        index, old, new = self._index, _keys(ref, self.by_ref.get(ref)), _keys(ref, obj)
        if old != new:
            for key in set(old).difference(new):
                rest = index[key].remove(ref)
                index = index.insert(key, rest) if rest else index.remove(key)
            for key in set(new).difference(old):
                index = index.insert(key, index.get(key, _NONE).insert(ref, None))
        return Objects(self.by_ref.remove(ref) if obj is None else self.by_ref.insert(ref, obj), index)

    def _all(self, refs: Iterable[Ref]) -> list[Tree]:
        return [self.by_ref[ref] for ref in sorted(refs)]

    def get(self, ref: Ref) -> Tree | None:
        return self.by_ref.get(ref)

    def has(self, kind: str) -> bool:
        return (kind,) in self._index

    def of_kind(self, kind: str) -> list[Tree]:
        return self._all(self._index.get((kind,), ()))

    def owned_by(self, uid: str) -> list[Tree]:
        return self._all(self._index.get(("owner", uid), ()))

    def heads(self, namespace: str, cluster: str) -> list[Tree]:
        return self._all(self._index.get(("head", namespace, cluster), ()))

    def pending(self, namespace: str, cluster: str) -> list[Tree]:
        return self._all(self._index.get(("pending", namespace, cluster), ()))

    def pods(self, namespace: str, cluster: str) -> list[Tree]:
        return self.heads(namespace, cluster) + self._all(self._index.get(("other", namespace, cluster), ()))

    def owner(self, dependent: Tree, reference: Tree) -> Tree | None:
        """The object that an owner reference points at, if it still exists under that UID."""
        ref = Ref(reference.get("kind", ""), dependent["metadata"]["namespace"], reference.get("name", ""))
        found = self.by_ref.get(ref)
        return found if found and found["metadata"]["uid"] == reference.get("uid") else None
