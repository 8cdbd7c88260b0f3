"""Parts of a spec of which every field is known."""

from typing import ClassVar


class Closed:
    """Any field but the class's own and those in `UNREAD` is reported as unknown."""

    __slots__ = ()
    UNREAD: ClassVar[tuple[str, ...]] = ()  # real fields that no planner reads, by their names in JSON
