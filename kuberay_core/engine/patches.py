"""The merge patch that brings an object to what is wanted of it, and leaves the rest alone."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from .._codec.classes import dropped
from .._codec.kinds import Kind
from .._codec.merge import replacement
from ..model import Document, InputError, Object, Quantity
from ..model._frozen import Json
from ..model._meta import Meta
from .edits import digest, edits, fingerprint
from .redaction import LAST_APPLIED

# What we have set, without the values: so that what is no longer wanted is removed, and an edit is noticed.
KEPT_FIELDS = "kuberay-core/kept-fields"
_SAME: Any = object()


class Paths(NamedTuple):
    """The arguments of `Draft.keep` that say what is updated."""

    merge: tuple[str, ...]
    replace: tuple[str, ...]
    follow: tuple[str, ...]

    def check(self, kind: Kind[Any], wanted: Json) -> None:
        """What the kind's class does not keep would never be seen to match, and be patched for ever."""
        if any(isinstance(paths, str) for paths in self):
            raise InputError('keep: expected a tuple of paths, as in merge=("spec",)')
        compared: Json = {}
        for path in () if kind.type is Object else (*self.merge, *self.replace):
            if not path.startswith("metadata.") and (part := _at(wanted, path)) is not None:
                _put(compared, path, part)
        for path in dropped(compared, kind.type):
            lacks = f"the class {kind.type.__name__} does not hold {path}, so it cannot be compared"
            raise InputError(f"keep: {lacks}; use a field that it has, add that one, or name it in `follow`")


def record(wanted: Json, merge: Iterable[str], follow: Iterable[str] = ()) -> str:
    merged = {path: _outline(part) for path in merge if (part := _at(wanted, path))}
    return Document.of(merged | (fingerprint(_parts(wanted, follow)) or {})).text


def patch_towards(
    live: Json,
    wanted: Json,
    merge: tuple[str, ...],
    replace: tuple[str, ...],
    follow: tuple[str, ...] = (),
    *,
    edited: bool = False,
) -> Json:
    """Empty if nothing differs. The arguments are those of `Draft.keep`."""
    patch: Json = {}
    recorded = (_at(live, "metadata.annotations") or {}).get(KEPT_FIELDS)
    ours = parsed_record(recorded)
    for path in merge:
        _put(patch, path, _merging(_at(live, path), _at(wanted, path), ours.get(path)))
    if recorded is not None or edited:
        for path, change in edits(_only(ours, follow), _parts(live, follow), _parts(wanted, follow)).items():
            _put(patch, path, change)
    for path in replace:
        old, new = _at(live, path) or None, _at(wanted, path) or None
        if old != new:
            _put(patch, path, replacement(old, new) if isinstance(old, dict) and new else new)
    if (merge or follow) and (outline := record(wanted, merge, follow)) != recorded:
        patch.setdefault("metadata", {}).setdefault("annotations", {})[KEPT_FIELDS] = outline
    return patch


def added_by_others(meta: Meta) -> Json:
    """The labels and annotations that the record does not name, but for those which describe one object."""
    ours, found = parsed_record(meta.annotations.get(KEPT_FIELDS)), {}
    for field, entries in (("labels", meta.labels), ("annotations", meta.annotations)):
        named = ours.get(f"metadata.{field}")
        known = {KEPT_FIELDS, LAST_APPLIED, *(named if isinstance(named, dict) else ())}
        found[field] = {key: value for key, value in entries.items() if key not in known}
    return found


def _parts(value: Json, paths: Iterable[str]) -> Json:
    return {path: _at(value, path) for path in paths}


def _only(fields: Json, keys: Iterable[str]) -> Json:
    return {key: fields[key] for key in keys if key in fields}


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
    return digest(value) if isinstance(value, list) else 1


def parsed_record(text: str | None) -> Json:
    """The JSON object in an annotation of ours."""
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
