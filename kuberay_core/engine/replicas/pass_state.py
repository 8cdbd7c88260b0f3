"""What all the groups of one root share in one pass."""

from collections.abc import Collection
from typing import Any

import attrs

from ...model import Pod
from ...model._memo import cached_on
from ...model._meta import pod_ref
from ..draft import Draft

MAX_CREATES = 5000  # pods for one root in one pass, unless one group's limit or one replica is larger

# Keys of `Draft.notes`. All but the first end in a group's name.
PREFIX = "replicas/"
TURN, UNSEEN, STARTING, DEATHS = (f"{PREFIX}{word}/" for word in ("turn", "unseen", "starting", "deaths"))


@attrs.define
class PassState:
    blocked: set[str]  # groups whose pods the cache may not show truly
    turn: str | None  # the group at which the last pass ran out of creates; those before it wait
    created: int = 0
    exhausted: bool = False
    named: set[str] = attrs.Factory(set)  # terminating pods that the plan already waits for

    def reach(self, group: str) -> None:
        if self.turn == group:
            self.turn = None


@cached_on
def pass_state(draft: Draft[Any]) -> PassState:
    """Also brings up to date, for each group, the names that were created and have never been seen."""
    blocked: set[str] = set()
    unseen = {key: _indices_by_name(text) for key, text in draft.notes.items() if key.startswith(UNSEEN)}
    for expected in draft.memory.expectations:
        if expected.target.kind != Pod.kind or expected.verb == "update":
            continue
        if expected.target in draft.unmet:
            seen = draft.objects.peek(expected.target)
            if not (isinstance(seen, Pod) and seen.terminating):
                blocked.add(expected.group)
        elif expected.verb == "create" and draft.objects.peek(expected.target) is None:
            names, name = unseen.setdefault(UNSEEN + expected.group, {}), expected.target.name
            names[name] = names.get(name, "") if expected.index is None else str(expected.index)
    for key, names in unseen.items():
        note(draft, key, " ".join(f"{name}={names[name]}" for name in names if not is_taken(draft, name)))
    return PassState(blocked, draft.notes.pop(TURN, None))


def unseen_names(draft: Draft[Any], group: str) -> dict[str, str]:
    """Creates that the cache never showed, each with the index that it may hold, if that is known.

    Tried again under the same names, they cannot make pods twice.
    """
    pass_state(draft)
    return _indices_by_name(draft.notes.get(UNSEEN + group, ""))


def _indices_by_name(text: str) -> dict[str, str]:
    return dict(word.partition("=")[::2] for word in text.split())


def is_taken(draft: Draft[Any], name: str) -> bool:
    return draft.objects.peek(pod_ref(draft.namespace, name)) is not None


def note(draft: Draft[Any], key: str, text: str) -> None:
    if text:
        draft.notes[key] = text
    else:
        draft.notes.pop(key, None)


def forget_groups(draft: Draft[Any], keep: Collection[str]) -> None:
    """Drop what is noted of groups that no longer exist."""
    pass_state(draft)
    for key in [key for key in draft.notes if key.startswith((UNSEEN, STARTING, DEATHS))]:
        if key.split("/", 2)[2] not in keep:
            del draft.notes[key]
