"""The hash that tells whether a pod or cluster was built from today's spec.

Users' objects store it. Any change to what it covers needs a new `CURRENT_HASH_VERSION`.
"""

import hashlib
from typing import Any

from ...model import ClusterSpec, Document, InputError, Quantity
from ...model._memo import cached_on
from ...model.ray import keys

_MUTED_AT_TOP = ("suspend", "managedBy", "upgradeStrategy")
_MUTED_IN_GROUP = ("replicas", "minReplicas", "maxReplicas", "scaleStrategy")
_MUTED_IN_POD = ("tolerations", "schedulingGates")
_SERVER_DEFAULTS = {"numOfHosts": 1, "priority": 0, "protocol": "TCP", "suspend": False}
# An empty value turns these on, or stands for itself.
_MEANINGFUL_WHEN_EMPTY = ("emptyDir", "gcsFaultToleranceOptions", "authOptions", "headService")


@cached_on
def spec_hash(spec: ClusterSpec, *, groups: int | None = None, group_suspend: bool = False) -> str:
    """Covers the first `groups` worker groups. Scaling, suspension and spelling do not change it."""
    document = spec.document.thaw()
    workers = document["workerGroupSpecs"] = document.get("workerGroupSpecs", [])[:groups]
    _drop(document, _MUTED_AT_TOP)
    for group in (document["headGroupSpec"], *workers):
        _drop(group, _MUTED_IN_GROUP if group_suspend else (*_MUTED_IN_GROUP, "suspend"))
        _drop(group["template"].get("spec", {}), _MUTED_IN_POD)
    return hashlib.sha256(Document.of(_normal(document)).text.encode()).hexdigest()[:32]


def stamp(digest: str) -> dict[str, str]:
    return {keys.SPEC_HASH: digest, keys.HASH_VERSION: keys.CURRENT_HASH_VERSION}


def _drop(fields: dict[str, Any], names: tuple[str, ...]) -> None:
    for name in names:
        fields.pop(name, None)


def _normal(value: Any, key: str = "") -> Any:
    """Undo what differs between writers of one spec: placeholders, defaults and the spelling of amounts."""
    if isinstance(value, list):
        return [_normal(item) for item in value]
    if not isinstance(value, dict):
        return _amount(value) if key in ("sizeLimit", "divisor") else value
    if key in ("limits", "requests", "overhead"):
        return {name: _amount(item) for name, item in value.items()}
    if key in ("labels", "annotations", "rayStartParams", "nodeSelector"):
        return value
    fields = {name: _normal(item, name) for name, item in value.items()}
    return {
        name: item
        for name, item in fields.items()
        if (item not in ("", [], {}) or name in _MEANINGFUL_WHEN_EMPTY) and item != _SERVER_DEFAULTS.get(name)
    }


def _amount(value: Any) -> Any:
    try:
        return Quantity.parse(value).nanos
    except InputError:
        return value
