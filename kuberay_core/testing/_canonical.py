"""When two worlds are one state: they differ only by generated names, or by a shift in time.

A world is written out as text. Every generated token in it is replaced by the order of its first
appearance, and every time by its distance from now.
"""

import hashlib
import json
import re
from datetime import datetime, timedelta
from typing import NamedTuple

from .._codec.memory import memory_to_json
from ..model._frozen import Document
from ..sim import World
from ..sim.trees import Tree

NOW_ISH = timedelta(microseconds=500)  # a task due within this is ready to run; a later one is a timer
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|\+00:00)")
_GENERATED = re.compile(
    r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b"  # UIDs and hashes
    r"|(?<=-)[bcdfghjklmnpqrstvwxz2456789]{5}\b"  # the ends of generated names
    r"|\b\d{7}\b"  # resource versions, and nodes
    r"|\b10\.\d+\.\d+\.\d+\b"
)


class _Part(NamedTuple):
    shape: str
    tokens: list[str]
    times: list[datetime]


def _part(text: str) -> _Part:
    times, rest = map(datetime.fromisoformat, _TIME.findall(text)), _TIME.sub("@", text)
    shape = hashlib.blake2b(_GENERATED.sub("#", rest).encode(errors="replace"), digest_size=8).hexdigest()
    return _Part(shape, _GENERATED.findall(rest), list(times))


class Canon:
    def __init__(self, longest_timer: timedelta) -> None:
        self._oldest = -round(longest_timer.total_seconds()) - 1
        self._trees: dict[int, tuple[Tree | None, _Part]] = {}  # holding a tree keeps its id its own
        self._texts: dict[str, _Part] = {}

    def _of_tree(self, tree: Tree | None) -> _Part:
        if id(tree) not in self._trees:
            self._trees[id(tree)] = tree, _part(Document.of(tree).text)
        return self._trees[id(tree)][1]

    def _of_text(self, *fields: object) -> _Part:
        text = " ".join(field.isoformat() if isinstance(field, datetime) else str(field) for field in fields)
        if text not in self._texts:
            self._texts[text] = _part(text)
        return self._texts[text]

    def key(self, world: World) -> bytes:
        if len(self._trees) + len(self._texts) > 200_000:
            self._trees.clear()
            self._texts.clear()
        numbers: dict[str, int] = {}
        written: list[object] = []
        for parts in self._sections(world):
            # Within a section the order must not depend on names, other than those already numbered.
            ranked = [
                (
                    part.shape,
                    [self._offset(time, world.now) for time in part.times],
                    [numbers.get(t, -1) for t in part.tokens],
                    part.tokens,
                )
                for part in parts
            ]
            for shape, offsets, _, tokens in sorted(ranked):
                written.append(
                    (shape, offsets, [numbers.setdefault(token, len(numbers)) for token in tokens])
                )
            written.append(None)
        return hashlib.blake2b(repr(written).encode(), digest_size=16).digest()

    def _offset(self, time: datetime, now: datetime) -> int:
        return max(round((time - now).total_seconds()), self._oldest)

    def _sections(self, world: World) -> list[list[_Part]]:
        """The cache needs none: it is what is stored, less what has yet to be delivered."""
        state, text, soon = world._state, self._of_text, world.now + NOW_ISH
        changes = [change for _, change in sorted(state.undelivered, key=lambda entry: entry[1].target.kind)]
        memory = state.cache.memory
        remembered = memory_to_json(memory)["roots"] if memory.roots else {}
        return [
            [self._of_tree(obj) for obj in state.objects.by_ref.values()],
            *([self._of_tree(tree)] for change in changes for tree in (change.before, change.after)),
            [
                text(job, target, uid, "ready" if due <= soon else due)
                for due, job, target, uid in state.agenda
            ],
            [text(uid, json.dumps(entry)) for uid, entry in remembered.items()],
            [text(memory.custom.text)],
            [text(repr(event), end) for event, end in state.troubles],
            [text(node) for node in state.lost_nodes],
            [text(uid, head.serve_status, head.serve_config) for uid, head in state.heads.items()],
            [
                text(uid, job, run.status, run.ended)
                for uid, head in state.heads.items()
                for job, run in head.jobs.items()
            ],
            [
                text(*entry)
                for facts in (state.admitted, state.attempts, state.deselected, state.reborn)
                for entry in facts.items()
            ],
        ]
