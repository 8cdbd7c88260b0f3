"""What `kubectl apply` makes of a custom resource, and which fields that changes."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._codec.fields import Fields
from .._codec.merge import replacement
from ..engine.patches import parsed_record
from ..engine.redaction import LAST_APPLIED
from ..model._frozen import Json
from ._loose import amounts, bare_name, mapping, text
from ._trimmed import is_applied

_KEYS = ("groupName", "mountPath", "name")
# Writers differ in whether they leave these out when they are empty.
_PLACEHOLDERS = (
    "metadata",
    "resources",
    "scaleStrategy",
    "rayStartParams",
    "labels",
    "annotations",
    "status",
)
_SHOWN = re.compile(
    r".*(]\.image|\.rayVersion|Strategy\.type|Spec\.serviceType)|spec\.(image|submissionMode|schedule)"
)


class Edit(NamedTuple):
    """An entry of a list that has names is called by its name, as in `containers[ray]`."""

    path: str
    old: Any
    new: Any

    def __str__(self) -> str:
        """Of text, only what cannot be a secret is shown."""
        harmless = _SHOWN.fullmatch(self.path) or _is_amount(self.path)
        shown = int | float | str | None if harmless else int | float | None
        if isinstance(self.old, shown) and isinstance(self.new, shown) and ".env[" not in self.path:
            return f"{self.path} goes from {_word(self.old)} to {_word(self.new)}"
        verb = "added" if self.old is None else "removed" if self.new is None else "changed"
        return f"{self.path} is {verb}"


def _word(value: object) -> str:
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _is_amount(path: str) -> bool:
    return "resources.limits." in path or "resources.requests." in path


def patched(target: Any, patch: Any) -> Any:
    """By a JSON merge patch (RFC 7386)."""
    if not isinstance(patch, dict):
        return patch
    result = {key: value for key, value in mapping(target).items() if patch.get(key, 0) is not None}
    return result | {
        key: patched(result.get(key), value) for key, value in patch.items() if value is not None
    }


def _written(obj: Fields) -> Json:
    """What an apply may change."""
    metadata = {
        key: value for key, value in mapping(obj, "metadata").items() if key in ("labels", "annotations")
    }
    return {**{key: value for key, value in obj.items() if key != "status"}, "metadata": metadata}


def applied(live: Fields, manifest: Fields) -> Json:
    """Three-way: what the last manifest had and this one lacks goes. A list is replaced whole."""
    last = parsed_record(text(live, "metadata", "annotations", LAST_APPLIED)) if is_applied(live) else live
    wanted = _written(manifest)
    # kubectl adds one annotation of its own, so it never drops them all, as it may the labels.
    wanted["metadata"]["annotations"] = wanted["metadata"].get("annotations") or {}
    result: Json = patched(live, replacement(_written(last), wanted))
    return result


def edits(old: Fields, new: Fields) -> list[Edit]:
    found = _edits(_written(old), _written(new), "")
    return [edit._replace(path=edit.path[1:]) for edit in found if not edit.path.endswith(LAST_APPLIED)]


def _edits(old: Any, new: Any, path: str) -> Iterator[Edit]:
    if old == new:
        return
    given = new if old is None else old
    absent = old is None or new is None
    if isinstance(given, dict) and (path.rpartition(".")[2] in _PLACEHOLDERS or (given and path[-1:] != "]")):
        old, new = {} if old is None else old, {} if new is None else new
    elif isinstance(given, list):
        old, new = [] if old is None else old, [] if new is None else new
    elif absent and (given == "" or (given is False and ".template." not in path)):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _edits(old.get(key), new.get(key), f"{path}.{bare_name(str(key))}")
    elif isinstance(old, list) and isinstance(new, list) and (key := _naming_key(old, new)):
        before, after = ({entry[key]: entry for entry in entries} for entries in (old, new))
        for name in {**before, **after}:
            yield from _edits(before.get(name), after.get(name), f"{path}[{bare_name(name)}]")
        if [name for name in before if name in after] != list(after)[: len(before.keys() & after.keys())]:
            yield Edit(f"{path}'s order", old, new)
    elif old != new and not (_is_amount(path) and _same_amount(old, new)):
        yield Edit(path, None if old == [] else old, None if new == [] else new)


def _naming_key(*lists: list[Any]) -> str:
    def names_all(key: str, entries: list[Any]) -> bool:
        return len({text(entry, key) for entry in entries} - {""}) == len(entries)

    return next((key for key in _KEYS if all(names_all(key, entries) for entries in lists)), "")


def _same_amount(old: object, new: object) -> bool:
    parsed = amounts({"old": old, "new": new})
    return len(parsed) == 2 and parsed["old"] == parsed["new"]
