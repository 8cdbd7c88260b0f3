"""The hash that tells whether a pod or cluster was built from today's spec.

Users' objects store it. Any change to what it covers needs a new `CURRENT_HASH_VERSION`.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from ..._codec.spelling import without_unknown
from ...model import ClusterSpec, Document, InputError, Quantity
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.options import NetworkPolicyOptions
from .idle import without_idle_termination

_MUTED_AT_TOP = ("suspend", "managedBy", "upgradeStrategy")
_MUTED_IN_GROUP = ("replicas", "minReplicas", "maxReplicas", "scaleStrategy")
_MUTED_IN_POD = ("tolerations", "schedulingGates")
_SERVER_DEFAULTS = {"numOfHosts": 1, "priority": 0, "protocol": "TCP", "suspend": False}
# An empty value turns these on, or stands for itself.
_MEANINGFUL_WHEN_EMPTY = ("emptyDir", "gcsFaultToleranceOptions", "authOptions", "headService")
# And these, inside one field of the spec. An empty selector, for one, selects everything.
_MEANINGFUL_INSIDE = {
    "networkPolicy": ("podSelector", "namespaceSelector"),
    "historyServerOptions": ("resources",),
    "gcsFaultToleranceOptions": ("storageClassName",),
}


@cached_on
def spec_hash(spec: ClusterSpec, *, groups: int | None = None, group_suspend: bool = False) -> str:
    """Covers the first `groups` worker groups. Scaling, suspension and spelling do not change it.

    Nor do Ray's fields that we do not know, which reach no pod. A pod template counts whole.
    """
    document = without_idle_termination(without_unknown(spec.document.thaw(), ClusterSpec))
    for group in document.get("workerGroupSpecs", ()):
        group["numOfHosts"] = group.get("numOfHosts") or 1
    return _digest(document, groups, group_suspend)


@cached_on
def earlier_hashes(
    spec: ClusterSpec, *, groups: int | None = None, group_suspend: bool = False
) -> frozenset[str]:
    """What version 1 made of this spec, where that differs. For most specs it does not.

    It covered idle termination, unknown fields and `numOfHosts: 0`. The autoscaler may since have set
    `idleSuspend`, which is no edit.
    """
    before_idling = spec.document.thaw()
    before_idling.pop("idleSuspend", None)
    found = {_digest(document, groups, group_suspend) for document in (spec.document.thaw(), before_idling)}
    return frozenset(found - {spec_hash(spec, groups=groups, group_suspend=group_suspend)})


def stamp(digest: str) -> dict[str, str]:
    return {keys.SPEC_HASH: digest, keys.HASH_VERSION: keys.CURRENT_HASH_VERSION}


def is_stamped(annotations: Mapping[str, str]) -> bool:
    return annotations.get(keys.HASH_VERSION) in keys.HASH_VERSIONS


def stamp_matches(
    annotations: Mapping[str, str],
    spec: ClusterSpec,
    *,
    groups: int | None = None,
    group_suspend: bool = False,
) -> bool:
    """Whether these annotations hold a stamp, of any version of ours, that was made from this spec."""
    digest = annotations.get(keys.SPEC_HASH)
    return is_stamped(annotations) and (
        digest == spec_hash(spec, groups=groups, group_suspend=group_suspend)
        or digest in earlier_hashes(spec, groups=groups, group_suspend=group_suspend)
    )


def _digest(document: Json, groups: int | None, group_suspend: bool) -> str:
    workers = document["workerGroupSpecs"] = document.get("workerGroupSpecs", [])[:groups]
    _drop(document, _MUTED_AT_TOP)
    if "networkPolicy" in document:  # as the server fills it in
        document["networkPolicy"].setdefault("mode", NetworkPolicyOptions().mode)
    for group in (document["headGroupSpec"], *workers):
        _drop(group, _MUTED_IN_GROUP if group_suspend else (*_MUTED_IN_GROUP, "suspend"))
        _drop(group["template"].get("spec", {}), _MUTED_IN_POD)
    return hashlib.sha256(Document.of(_normal(document)).text.encode()).hexdigest()[:32]


def _drop(fields: dict[str, Any], names: tuple[str, ...]) -> None:
    for name in names:
        fields.pop(name, None)


def _normal(value: Any, key: str = "", meaningful: tuple[str, ...] = _MEANINGFUL_WHEN_EMPTY) -> Any:
    """Undo what differs between writers of one spec: placeholders, defaults and the spelling of amounts."""
    if isinstance(value, list):
        return [_normal(item, "", meaningful) for item in value]
    if not isinstance(value, dict):
        return _amount(value) if key in ("sizeLimit", "divisor") else value
    if key in ("limits", "requests", "overhead"):
        return {name: _amount(item) for name, item in value.items()}
    if key in ("labels", "annotations", "rayStartParams", "nodeSelector"):
        return value
    meaningful += _MEANINGFUL_INSIDE.get(key, ())
    fields = {name: _normal(item, name, meaningful) for name, item in value.items()}
    return {
        name: item
        for name, item in fields.items()
        if (item not in ("", [], {}) or name in meaningful) and item != _SERVER_DEFAULTS.get(name)
    }


def _amount(value: Any) -> Any:
    try:
        return Quantity.parse(value).nanos
    except InputError:
        return value
