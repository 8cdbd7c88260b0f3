"""What a controller carries from one pass to the next."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

import attrs
from rpds import HashTrieMap

from ._evolve import maker
from ._frozen import Document, FrozenMap
from ._meta import Ref


@attrs.frozen(kw_only=True)
class Expectation:
    """A write that was made, or may have been, and that the cache has yet to show."""

    verb: Literal["create", "delete", "update"]
    target: Ref
    since: datetime
    group: str = ""  # for a pod
    index: int | None = None  # create: the pod's replica index
    uid: str = ""  # delete: the object that should go
    stale_versions: tuple[str, ...] = ()  # update: resource versions from before the write
    confirmed: bool = True  # false unless the server said that it was made
    clashes: int = 0  # create: "already exists" replies in a row


@attrs.frozen(kw_only=True)
class Backoff:
    """A step that failed, and the time before which it is not tried again."""

    step: str
    failures: int
    since: datetime
    until: datetime
    generation: int  # of the root: an edit earns a retry at once
    message: str
    code: str = ""  # of the Event that it caused, such as FailedToCreateHeadPod
    status_code: int = 0  # of the last reply, if one came


@attrs.frozen(kw_only=True)
class RootMemory:
    expectations: tuple[Expectation, ...] = ()
    backoffs: tuple[Backoff, ...] = ()
    announced: tuple[str, ...] = ()  # reports that already have an event
    pause: Backoff | None = None  # of all its writes, at the server's request
    sightings: FrozenMap[str, datetime] = (
        FrozenMap()
    )  # when each time that a deadline counts from was first seen
    notes: FrozenMap[str, str] = FrozenMap()  # the planner's own


NOTHING = RootMemory()


@attrs.frozen(kw_only=True)
class Memory:
    """Expectations and back-off, by the UID of their root. `custom` is for a planner of your own."""

    roots: "HashTrieMap[str, RootMemory]" = HashTrieMap()
    custom: Document = Document()

    def of(self, uid: str) -> RootMemory:
        return self.roots.get(uid, NOTHING)

    def updated(self, uid: str, entry: RootMemory) -> "Memory":
        known = self.roots.get(uid, NOTHING)
        if entry is known or entry == known:
            return self
        empty = not entry.expectations and entry == NOTHING
        return _memory(
            roots=self.roots.remove(uid) if empty else self.roots.insert(uid, entry), custom=self.custom
        )

    def forget(self, uid: str) -> "Memory":
        """Drop what is known of a root that has been deleted."""
        return self.updated(uid, NOTHING)

    def retain(self, uids: Collection[str]) -> "Memory":
        """Drop what is known of every root but these."""
        roots = HashTrieMap({uid: entry for uid, entry in self.roots.items() if uid in uids})
        return Memory(roots=roots, custom=self.custom)


_memory = maker(Memory)
