"""Which roots a change concerns: the object itself, its owners, and every root that reads it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs
from rpds import HashTrieMap, HashTrieSet

from ..model import Pod, Ref, Store, Unreadable
from ..model._store import ANY, BY_NAME, BY_OWNER, Lookup, Stored

if TYPE_CHECKING:
    from .operator import Operator

_NOBODY: "HashTrieSet[Ref]" = HashTrieSet()
_NO_LOOKUPS: frozenset[Lookup] = frozenset()


@attrs.frozen(repr=False)
class Readers:
    """For each lookup, the roots that make it."""

    _roots: "HashTrieMap[Lookup, HashTrieSet[Ref]]"
    _lookups: "HashTrieMap[Ref, frozenset[Lookup]]"  # so that a change works out only the new ones

    @classmethod
    def of(cls, roots: Iterable[Stored], operator: "Operator") -> "Readers":
        found: dict[Lookup, set[Ref]] = {}
        lookups = {root.ref: _interests(root, operator) for root in roots}
        for ref, its_lookups in lookups.items():
            for lookup in its_lookups:
                found.setdefault(lookup, set()).add(ref)
        readers = {lookup: HashTrieSet(refs) for lookup, refs in found.items()}
        return cls(HashTrieMap(readers), HashTrieMap(lookups))

    def changed(self, ref: Ref, new: Stored | None, operator: "Operator") -> "Readers":
        before, after = self._lookups.get(ref, _NO_LOOKUPS), _interests(new, operator)
        if before == after:
            return self
        roots = self._roots
        for lookup in before - after:
            rest = roots[lookup].remove(ref)
            roots = roots.insert(lookup, rest) if rest else roots.remove(lookup)
        for lookup in after - before:
            roots = roots.insert(lookup, roots.get(lookup, _NOBODY).insert(ref))
        return Readers(roots, self._lookups.insert(ref, after) if after else self._lookups.remove(ref))

    def of_lookup(self, lookup: Lookup) -> Iterable[Ref]:
        return self._roots.get(lookup, ())


def following(store: Store) -> Store:
    """The same objects, keeping track of their readers from now on. Only who follows events pays for that."""
    if store.readers is not None or store.operator is None:
        return store
    return attrs.evolve(store, readers=Readers.of(store.root_objects(), store.operator))


def concerned(ref: Ref, obj: Stored, store: Store) -> set[Ref]:
    """`store` keeps track of its readers."""
    operator, readers = store.operator, store.readers
    assert operator is not None
    assert readers is not None
    (kind, namespace, name), who_reads = ref, readers._roots.get
    found = {ref} if kind in operator.by_root else set()
    found.update(
        who_reads((kind, namespace, BY_NAME, name), ()),
        who_reads((kind, namespace, ANY, ""), ()),
        who_reads((kind, "", ANY, ""), ()),
    )
    meta = obj if isinstance(obj, Pod) else obj.meta
    for key in operator.indexed[kind]:
        if meta and key in meta.labels:
            found.update(who_reads((kind, namespace, key, meta.labels[key]), ()))
    if type(obj) is Unreadable and (obj.unknown or not (name and namespace)):
        found.update(root for root in store.roots() if namespace in ("", root.namespace))
    uids: list[str] = []  # owner references can form a cycle
    while meta and meta.owner_uid and meta.owner_uid not in uids:
        uids.append(meta.owner_uid)
        meta = None
        for owner in who_reads(("", "", BY_OWNER, uids[-1]), ()):
            found.add(owner)
            meta = getattr(store.peek(owner), "meta", None)
    return found


def _interests(root: Stored | None, operator: "Operator") -> frozenset[Lookup]:
    if root is None or isinstance(root, Pod) or root.meta is None:
        return _NO_LOOKUPS
    found: list[Lookup] = [("", "", BY_OWNER, root.meta.uid)]
    if isinstance(root, Unreadable):
        return frozenset(found)
    namespace = root.meta.namespace
    for reads in operator.reads[root.kind]:
        kind = reads.kind
        where = namespace if kind.namespaced and not reads.everywhere else ""
        if reads.names is None:
            found.append((kind.key, where, ANY, ""))
        else:
            for name in reads.named_by(root):
                if name:
                    found.append((kind.key, where, reads.label or BY_NAME, name))
    return frozenset(found)
