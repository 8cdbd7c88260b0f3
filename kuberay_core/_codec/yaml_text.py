"""Reads YAML as kubectl does, within limits.

PyYAML parses; the values are built here from its events. Its own constructors read dates and
`1:30` differently from kubectl, keep a node tree several times the size of the result, and have
no bound on nesting or aliases.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any

import attrs
import yaml

from ..model._errors import InputError
from ..model._frozen import Document, Json
from . import limits

_WORDS: dict[str, object] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_MERGE = object()
_NO_KEY = object()


def _plain(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "0123456789+-.":
        digits = text.replace("_", "")
        if _INTEGER.fullmatch(digits):
            octal = digits.lstrip("+-").startswith("0") and digits.lstrip("+-").isdigit()
            return int(digits, 8 if octal else 0)
        if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
            return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


class TextError(InputError):
    """Text cannot be read, at this line if it is not 0."""

    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause, line)
        self.cause, self.line = cause, line

    def __str__(self) -> str:
        return f"line {self.line}: {self.cause}" if self.line else self.cause


@attrs.define
class Aliased:
    """What aliases have added so far. Texts that share one are limited together."""

    values: int = 0
    characters: int = 0


@attrs.define
class _Open:
    """A list or mapping that is being filled."""

    value: Any
    anchor: str | None
    start: tuple[int, int]
    deepest: int
    key: object = _NO_KEY
    merged: bool = False


class _Builder:
    def __init__(self, allowance: float, aliased: Aliased) -> None:
        self.aliased = aliased
        self.allowance = allowance  # for what aliases add: values and characters together
        self.plain = lru_cache(maxsize=4096)(_plain)  # also makes repeated keys share one string
        self.stack: list[_Open] = []
        self.anchors: dict[str, tuple[object, int, int, int]] = {}  # value, its count, characters, depth
        self.values = self.characters = 0

    def take(self, event: Any) -> None:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            text = event.value
            resolved = (not event.style and event.tag is None) or (event.tag or "").endswith(
                (":int", ":float", ":bool", ":null")
            )
            value = self.plain(text) if resolved else text
            self.values += 1
            self.characters += len(text)
            if event.anchor:
                self.anchors[event.anchor] = value, 1, len(text), 0
            self.add(_MERGE if resolved and text == "<<" else value)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(self.stack) > limits.MAX_DEPTH:
                raise InputError(limits.TOO_DEEP)
            self.anchors.pop(event.anchor, None)
            empty: object = {} if kind is yaml.MappingStartEvent else []
            self.stack.append(_Open(empty, event.anchor, (self.values, self.characters), len(self.stack)))
            self.values += 1
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            done = self.stack.pop()
            if done.anchor:
                size = self.values - done.start[0], self.characters - done.start[1]
                self.anchors[done.anchor] = done.value, *size, done.deepest - len(self.stack) + 1
            self.stack[-1].deepest = max(self.stack[-1].deepest, done.deepest)
            self.add(done.value)
        elif kind is yaml.AliasEvent:
            self.add(self.expand(event.anchor))

    def expand(self, anchor: str) -> object:
        if anchor not in self.anchors:
            cyclic = any(holder.anchor == anchor for holder in self.stack)
            raise InputError(
                "an alias refers to a value that holds it" if cyclic else "an alias has no anchor"
            )
        value, count, characters, depth = self.anchors[anchor]
        self.values += count
        self.characters += characters
        self.aliased.values += count
        self.aliased.characters += characters
        top = self.stack[-1]
        top.deepest = max(top.deepest, len(self.stack) + depth - 1)
        if top.deepest > limits.MAX_DEPTH:
            raise InputError(limits.TOO_DEEP)
        if self.aliased.values > limits.MAX_ALIASED_VALUES:
            raise InputError(f"aliases expand to more than {limits.MAX_ALIASED_VALUES:,} values")
        if self.aliased.characters > limits.MAX_ALIASED_CHARACTERS:
            raise InputError(f"aliases expand to more than {limits.MAX_ALIASED_CHARACTERS:,} characters")
        if self.aliased.values + self.aliased.characters > self.allowance:
            raise InputError(f"aliases expand it to more than {limits.MAX_EMBEDDED_GROWTH} times its length")
        return value

    def add(self, value: object) -> None:
        top = self.stack[-1]
        if type(top.value) is list:
            top.value.append("<<" if value is _MERGE else value)
        elif top.key is _NO_KEY:
            top.key = value if type(value) is str or value is _MERGE else _key(value)
            # The last of two equal keys wins, as in kubectl, but here that would drop a whole object.
            if (
                len(self.stack) == 2
                and value in ("apiVersion", "kind")
                and value in top.value
                and not top.merged
            ):
                raise InputError(f"{value} is given twice; put a line of --- between objects")
        else:
            if top.key is _MERGE:
                _merge(top.value, value)
                top.merged = True
            else:
                top.value[top.key] = "<<" if value is _MERGE else value
            top.key = _NO_KEY


def _key(value: object) -> str:
    if isinstance(value, dict | list):
        raise InputError("a mapping is used as a key; if this is a {{ template }}, render it first")
    return Document.of(value).text


def _merge(target: Json, sources: object) -> None:
    # As in kubectl, a merge overrides the keys above it, and the first of several sources wins.
    for source in reversed(sources) if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise InputError("<< must be given a mapping or a list of mappings")
        target.update(source)


def yaml_documents(
    source: str | IO[bytes], allowance: float = math.inf, aliased: Aliased | None = None
) -> Iterator[tuple[int, object]]:
    """Each document that is not empty, with its first line. Errors give a line and quote no text."""
    builder, first_line = _Builder(allowance, aliased or Aliased()), 0
    parser: Any = yaml.CSafeLoader(source)
    try:
        while (event := parser.get_event()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                builder.stack = [_Open([], None, (0, 0), 0)]
                first_line = parser.peek_event().start_mark.line + 1
            elif type(event) is yaml.DocumentEndEvent:
                if (value := builder.stack[0].value[0]) is not None:
                    yield first_line, value
            else:
                try:
                    builder.take(event)
                except InputError as error:
                    raise TextError(str(error), event.start_mark.line + 1) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        raise TextError(f"not valid YAML: {error.problem}", line) from None
    except yaml.YAMLError:
        raise TextError("not valid YAML: it has control characters; is it a binary file?") from None


def embedded_mapping(text: str) -> Document | None:
    """A spec field that holds a YAML mapping. None if it has no document at all."""
    if len(text) > limits.MAX_EMBEDDED_CHARACTERS:
        raise InputError(f"is longer than {limits.MAX_EMBEDDED_CHARACTERS:,} characters")
    allowance = max(len(text) * limits.MAX_EMBEDDED_GROWTH, limits.MIN_EMBEDDED_ALLOWANCE)
    _, value = next(yaml_documents(text.encode(errors="replace").decode(), allowance), (0, None))
    if value is not None and not isinstance(value, dict):
        raise InputError("expected a YAML mapping")
    return None if value is None else Document.of(value)
