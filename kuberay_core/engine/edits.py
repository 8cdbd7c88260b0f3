"""What has been edited since a stamp: a three-way merge whose base is kept as digests.

Only what is wanted differently than when it was stamped is written. So a value that a person or another
controller has changed stays until its own source is edited.
"""

import hashlib
from typing import Any

from ..model import Document
from ..model._frozen import Json

_EMPTY: tuple[object, ...] = (None, {}, [])


def digest(value: object) -> str:
    return hashlib.sha256(Document.of(value).text.encode()).hexdigest()[:16]


def fingerprint(value: Any) -> Any:
    """The keys of `value`, with a digest for each leaf and for each entry of a list. None if it is empty."""
    if isinstance(value, dict):
        return {key: mark for key, item in value.items() if (mark := fingerprint(item))} or None
    if isinstance(value, list):
        return {_identity(entry): digest(entry) for entry in value} or None
    return None if value is None else digest(value)


def edits(stamp: Any, live: Json, wanted: Json) -> Json:
    """The merge patch for `live` of all that `wanted` has changed since its fingerprint was `stamp`."""
    stamp = stamp if isinstance(stamp, dict) else {}
    patch: Json = {}
    for key in {**wanted, **stamp}:
        was, found, new = stamp.get(key), live.get(key), wanted.get(key)
        if fingerprint(new) == was:
            continue
        if isinstance(new, list) or isinstance(found, list):
            patch[key] = _entries(was if isinstance(was, dict) else {}, _list(found), _list(new)) or None
        elif isinstance(new, dict) or (new is None and isinstance(found, dict)):
            if inner := edits(was, found if isinstance(found, dict) else {}, new or {}):
                patch[key] = inner
        else:
            patch[key] = None if new in _EMPTY else new
    return patch


def _entries(stamp: Json, live: list[Any], wanted: list[Any]) -> list[Any]:
    """Our entries, as they are unless they were edited, and then those that others have added."""
    found = {_identity(entry): entry for entry in live}
    ours = {_identity(entry): entry for entry in wanted}
    kept = [
        found.get(key, entry) if stamp.get(key) == digest(entry) else entry for key, entry in ours.items()
    ]
    numbers = {_port(entry) for entry in kept} - {None}  # the server refuses one twice
    others = (entry for key, entry in found.items() if key not in ours and key not in stamp)
    return kept + [entry for entry in others if _port(entry) not in numbers]


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _identity(entry: Any) -> str:
    """Kubernetes tells the entries of most lists apart by name, and ports by number."""
    return str((isinstance(entry, dict) and entry.get("name")) or _port(entry) or digest(entry))


def _port(entry: Any) -> str | None:
    if isinstance(entry, dict) and "port" in entry:
        return f"{entry['port']}/{entry.get('protocol') or 'TCP'}"
    return None
