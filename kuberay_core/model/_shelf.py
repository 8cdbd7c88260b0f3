"""The objects that answer one lookup, by name."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rpds import HashTrieMap

_RATIO = 32
UNCHANGED: "HashTrieMap[str, Any]" = HashTrieMap()


class Shelf(NamedTuple):
    """A dict that is never changed, and the changes since, in which None stands for a removal.

    A plan reads a whole shelf, and a dict is iterated some thirty times faster than a persistent map.
    Changes are folded in once they are a fixed share of it, so one costs the same on any size of shelf.
    """

    settled: Mapping[str, Any]
    changes: "HashTrieMap[str, Any]" = UNCHANGED

    def members(self) -> Mapping[str, Any]:
        if not self.changes:
            return self.settled
        members = dict(self.settled)
        for name, obj in self.changes.items():
            if obj is None:
                members.pop(name, None)
            else:
                members[name] = obj
        return members

    def changed(self, name: str, obj: object | None) -> "Shelf":
        if len(self.settled) <= _RATIO:  # which is folded at every change
            members = {**self.settled, name: obj}
            if obj is None:
                del members[name]
            return tuple.__new__(Shelf, (members, UNCHANGED))
        shelf = Shelf(self.settled, self.changes.insert(name, obj))
        return Shelf(shelf.members()) if len(shelf.changes) * _RATIO >= len(self.settled) else shelf
