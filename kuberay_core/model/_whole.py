"""Values that keep the JSON which they were read from, unknown fields included."""

from datetime import datetime
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, cast

import attrs

from ._frozen import Document, timestamp
from ._quantity import Quantity


def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


@cache
def json_names(cls: Any) -> dict[str, str]:
    """For each field, its name in JSON: `metadata["json"]` if it gives one, else its own in camelCase."""
    fields = (field for field in attrs.fields(cls) if field.init and field.name != "_source")
    return {field.name: field.metadata.get("json") or camel(field.name) for field in fields}


class Source(NamedTuple):
    document: Document
    values: tuple[Any, ...] | None = None  # of the fields that agree with it; None if just read from it


@attrs.frozen(kw_only=True, eq=False)
class Whole:
    """A value with one truth: `document` follows its fields, also through `attrs.evolve`."""

    _source: Source | None = attrs.field(default=None, repr=False)

    def __attrs_post_init__(self) -> None:
        names, source = json_names(cast(Any, type(self))), self._source
        values = tuple([getattr(self, name) for name in names])
        if source is None:
            document = Document.of(_with_fields({}, {}, self))
        elif source.values in (None, values):
            document = source.document
        else:
            old = dict(zip(names, source.values or (), strict=True))
            document = Document.of(_with_fields(source.document.thaw(), old, self))
        object.__setattr__(self, "_source", Source(document, values))

    @property
    def document(self) -> Document:
        assert self._source is not None
        return self._source.document

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and isinstance(other, Whole) and self.document == other.document

    def __hash__(self) -> int:
        return hash(self.document)


def _with_fields(written: dict[str, Any], old: dict[str, Any], new: Any) -> dict[str, Any]:
    """`written` was read as the fields `old`. Those that have not changed keep their spelling."""
    for name, key in json_names(cast(Any, type(new))).items():
        was, value = old.get(name, attrs.fields_dict(type(new))[name].default), getattr(new, name)
        if value is None:
            written.pop(key, None)
        elif value != was:
            written[key] = _rewritten(written.get(key), was, value)
    return written


def _rewritten(written: Any, old: Any, new: Any) -> Any:
    if written is not None and old == new:
        return written
    if isinstance(new, Whole | Document):
        return (new.document if isinstance(new, Whole) else new).thaw()
    if isinstance(new, Quantity | datetime | Enum):
        return timestamp(new) if isinstance(new, datetime) else str(new)
    if attrs.has(type(new)):
        known = attrs.asdict(old, recurse=False) if written is not None and type(old) is type(new) else {}
        return _with_fields(dict(written) if known else {}, known, new)
    if isinstance(new, tuple):
        pairs = list(zip(written or (), old if isinstance(old, tuple) else (), strict=False))
        return [_rewritten(*_counterpart(pairs, new, position), item) for position, item in enumerate(new)]
    if isinstance(new, dict):
        return {key: _rewritten(None, None, item) for key, item in new.items()}
    return new


def _counterpart(pairs: list[tuple[Any, Any]], new: tuple[Any, ...], position: int) -> tuple[Any, Any]:
    """The old entry of a list that a new one continues: its equal, its namesake, or the one in its place."""
    item, name = new[position], _name(new[position])
    candidates = [pair for pair in pairs if pair[1] == item]
    candidates += [pair for pair in pairs if name and _name(pair[1]) == name]
    if len(pairs) == len(new) and pairs[position][1] not in new:
        candidates.append(pairs[position])
    return candidates[0] if candidates else (None, None)


def _name(item: object) -> object:
    return getattr(item, "name", None) or getattr(item, "group_name", None)
