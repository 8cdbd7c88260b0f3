"""Where in a file's text a field stands."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import yaml

from ..model import Problem
from ._codes import Code

_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")  # as YAML counts lines
_HALF_CHARACTER = re.compile(r"\\u[dD][89a-fA-F]")  # JSON escapes an emoji as two, which YAML refuses


class Source:
    """A text that has been read within the limits. `starts` are the first lines of its documents."""

    def __init__(self, text: str, starts: Sequence[int]) -> None:
        self._lines = _BREAK.split(text)
        self._ends = dict(zip(starts, [*starts[1:], len(self._lines)], strict=False))
        self._last: tuple[int, Any] = 0, None

    def _document(self, start: int) -> Any:
        if self._last[0] != start:
            self._last, end = (start, None), self._ends[start]
            text = "\n".join(self._lines[start - 1 : end if end in (start, len(self._lines)) else end - 1])
            text = _HALF_CHARACTER.sub(r"\\u00", text)
            with suppress(yaml.YAMLError):  # some JSON is not YAML, and then the document's line has to do
                self._last = start, next(yaml.compose_all(text, yaml.CSafeLoader), None)
        return self._last[1]

    def line(self, start: int, path: str) -> int:
        """Of a field or, if it is absent, of the nearest that would hold it."""
        return start + _descend(self._document(start), path)[1]

    def repeated_keys(self, start: int, path: str) -> Iterator[Problem]:
        """Within the object at `path`."""
        return _repeated(_descend(self._document(start), path)[0], "", set())


def _children(node: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each step from a node, with the node that marks it and the one that it leads to."""
    if isinstance(node, yaml.SequenceNode):
        yield from ((f"[{position}]", item, item) for position, item in enumerate(node.value))
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if key.value != "<<":
                yield f".{key.value}", key, value
                continue
            for merged in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                yield from _children(merged)


def _descend(node: Any, path: str) -> tuple[Any, int]:
    """A key may hold dots, so the longest that fits is taken; and of two equal keys, the last."""
    rest, line = path if path.startswith("[") else f".{path}", 0
    while rest:
        if isinstance(node, yaml.SequenceNode) and (step := re.match(r"\[(\d+)\]", rest)):
            fits = [(step[0], item, item) for item in node.value[int(step[1]) :][:1]]
        else:
            fits = [c for c in _children(node) if rest.startswith(c[0]) and rest[len(c[0]) :][:1] in ".["]
        if not fits:
            break
        taken, mark, node = max(reversed(fits), key=lambda child: len(child[0]))
        rest, line = rest[len(taken) :], mark.start_mark.line
    return node, line


def _repeated(node: Any, path: str, visited: set[int]) -> Iterator[Problem]:
    if isinstance(node, yaml.ScalarNode) or id(node) in visited:
        return
    visited.add(id(node))
    seen = set()
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
        if key.value in seen and key.value != "<<":
            message = "is given twice, and only the last counts"
            yield Code.REPEATED_KEY.at(f"{path}.{key.value}".removeprefix("."), message, "merge the two")
        seen.add(key.value)
    for step, _, child in _children(node):
        yield from _repeated(child, path + step, visited)
