"""Memory as JSON, so that it can outlast a process."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs
from rpds import HashTrieMap

from ..model import Document, FrozenMap, InputError, Memory, Ref, RootMemory
from ..model._frozen import Json
from ..model.ray.keys import SUBMITTER_POD
from .fields import get_text
from .strict import read, strict_converter

VERSION = 2


@attrs.frozen(kw_only=True)
class _Saved:
    roots: FrozenMap[str, RootMemory] = FrozenMap()
    custom: Document = Document("null")


def _ref(value: object, _: object) -> Ref:
    parts = read(value, tuple[str, ...])
    if len(parts) != 3:
        raise InputError("expected [kind, namespace, name]")
    return Ref(*parts)


_CONVERTER = strict_converter()
_CONVERTER.register_structure_hook(Ref, _ref)
_CONVERTER.register_unstructure_hook(Ref, list)
_CONVERTER.register_unstructure_hook(datetime, datetime.isoformat)  # unlike Kubernetes, keep microseconds


def check_version(saved: object, what: str, newest: int) -> Mapping[str, Any]:
    """Refuse a file of ours that has no format version, or one from a later release."""
    if not isinstance(saved, Mapping) or type(version := saved.get("version")) is not int:
        example = f"`version: {newest}`"
        raise InputError(f"version: {what} must be a mapping with a format version, such as {example}")
    if not 1 <= version <= newest:
        raise InputError(f"version: this release reads {what} up to version {newest}, not {version}")
    return saved


def memory_to_json(memory: Memory) -> Json:
    """Plain JSON values, with a format version."""
    saved = _Saved(roots=FrozenMap(sorted(memory.roots.items())), custom=memory.custom)
    return {"version": VERSION, **_CONVERTER.unstructure(saved)}


def memory_from_json(saved: Mapping[str, Any]) -> Memory:
    """The inverse of `memory_to_json`. Raises `InputError` on anything else."""
    found = read(check_version(saved, "saved memory", VERSION), _Saved, converter=_CONVERTER)
    roots = dict(found.roots)
    for uid in roots if saved["version"] == 1 else ():  # it had this field in place of `notes`
        if pod := get_text(saved["roots"][uid], "submitterPod", f"roots.{uid}"):
            roots[uid] = attrs.evolve(roots[uid], notes=FrozenMap({SUBMITTER_POD: pod}))
    return Memory(roots=HashTrieMap(roots), custom=found.custom)
