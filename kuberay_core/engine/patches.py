"""The merge patch that brings an object to what is wanted of it, and leaves the rest alone."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from .._codec.merge import replacement
from ..model import Document, InputError, Quantity
from ..model._frozen import Json

# Which keys we have set, without their values, so that one which is no longer wanted can be removed.
KEPT_FIELDS = "kuberay-core/kept-fields"
_SAME: Any = object()


def record(wanted: Json, merge: Iterable[str]) -> str:
    return Document.of({path: _outline(part) for path in merge if (part := _at(wanted, path))}).text


def patch_towards(live: Json, wanted: Json, merge: tuple[str, ...], replace: tuple[str, ...]) -> Json:
    """Empty if nothing differs. `merge` and `replace` are dotted paths."""
    patch: Json = {}
    recorded = _at(live, "metadata.annotations") or {}
    ours = _parsed(recorded.get(KEPT_FIELDS))
    for path in merge:
        _put(patch, path, _merging(_at(live, path), _at(wanted, path), ours.get(path)))
    for path in replace:
        old, new = _at(live, path) or None, _at(wanted, path) or None
        if old != new:
            _put(patch, path, replacement(old, new) if isinstance(old, dict) and new else new)
    outline = record(wanted, merge)
    if merge and (patch or KEPT_FIELDS in recorded) and outline != recorded.get(KEPT_FIELDS):
        patch.setdefault("metadata", {}).setdefault("annotations", {})[KEPT_FIELDS] = outline
    return patch


def _merging(live: Any, wanted: Any, ours: Any) -> Any:
    if isinstance(live, dict) and (isinstance(wanted, dict) or (wanted is None and isinstance(ours, dict))):
        wanted, ours = wanted or {}, ours if isinstance(ours, dict) else {}
        keys = [*wanted, *(key for key in ours if key not in wanted)]
        changes = {key: _merging(live.get(key), wanted.get(key), ours.get(key)) for key in keys}
        return {key: change for key, change in changes.items() if change is not _SAME} or _SAME
    if wanted is None:
        return _SAME if ours is None or live is None else None
    edited = isinstance(wanted, list) and ours not in (None, _outline(wanted))
    return wanted if edited or not _holds(live, wanted) else _SAME


def _holds(live: Any, wanted: Any) -> bool:
    """Whether all that is wanted is there. The server adds defaults, and drops what is empty."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(_holds(live.get(key), item) for key, item in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(live) == len(wanted) and all(map(_holds, live, wanted))
    if live is None or live == wanted:
        return live == wanted or not wanted
    try:  # the server respells quantities, but no plain number
        return not (str(live) + str(wanted)).replace(".", "").isdecimal() and Quantity.parse(
            live
        ) == Quantity.parse(wanted)
    except InputError:
        return False


def _outline(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _outline(item) for key, item in value.items() if item is not None}
    # A list is written whole, so only whether it has changed matters.
    return hashlib.sha256(Document.of(value).text.encode()).hexdigest()[:16] if isinstance(value, list) else 1


def _parsed(text: str | None) -> Json:
    try:
        found = json.loads(text or "{}")
    except (ValueError, RecursionError):  # someone has edited it
        return {}
    return found if isinstance(found, dict) else {}


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _put(patch: Json, path: str, change: Any) -> None:
    if change is not _SAME:
        *parents, last = path.split(".")
        for key in parents:
            patch = patch.setdefault(key, {})
        patch[last] = change
