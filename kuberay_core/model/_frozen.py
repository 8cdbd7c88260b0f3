"""Immutable stand-ins for JSON's mutable containers."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from enum import Enum
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias, TypeVar

import attrs

K = TypeVar("K")
V = TypeVar("V")

Json: TypeAlias = dict[str, Any]


def _refuse(self: object, *_: object, **__: object) -> NoReturn:
    raise TypeError(f"a {type(self).__name__} cannot be changed")


class FrozenMap(dict[K, V]):
    """A hashable dict that refuses changes. It subclasses dict so that reads run at dict speed."""

    __slots__ = ()

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)


class FrozenList(list[V]):
    """What a field annotated as a list is read as, so that the value which holds it stays hashable."""

    __slots__ = ()

    __setitem__ = __delitem__ = __iadd__ = __imul__ = append = extend = insert = _refuse
    clear = pop = remove = reverse = sort = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)


def timestamp(moment: datetime) -> str:
    """Spell a time as Kubernetes does: UTC, whole seconds."""
    return _spelt(moment.astimezone(UTC))


@lru_cache(maxsize=256)  # each status write spells the same few times again
def _spelt(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date):
        return timestamp(value) if isinstance(value, datetime) else value.isoformat()
    raise TypeError(f"a {type(value).__name__} is not JSON")


_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False, default=_as_json).encode


@attrs.frozen
class Document:
    """Any JSON value, carried whole as canonical text. Its repr hides it, since it may hold secrets."""

    text: str = attrs.field(default="{}", repr=False)

    @classmethod
    def of(cls, value: object) -> "Document":
        return cls(_encode(value))

    def thaw(self) -> Any:
        """A fresh mutable copy."""
        return json.loads(self.text)


def as_document(value: Document | Mapping[str, object]) -> Document:
    return value if isinstance(value, Document) else Document.of(value)


def as_documents(values: Iterable[Document | Mapping[str, object]]) -> tuple[Document, ...]:
    return tuple(map(as_document, values))
