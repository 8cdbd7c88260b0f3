"""The RBAC that an operator needs, derived from what its controllers and features declare."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..model._frozen import Json
from .controller import Controller, Permission

if TYPE_CHECKING:
    from .feature import Feature

_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")
_WATCH = ("list", "watch")
_EVENTS = Permission("events.k8s.io", "events", ["create"])


def rules_for(parts: Iterable["Controller[Any] | Feature[Any]"]) -> list[Json]:
    """As in a ClusterRole, with one rule for the resources of a group that need the same verbs."""
    verbs: dict[tuple[str, str], set[str]] = {}
    for needed in (_EVENTS, *(permission for part in parts for permission in _permissions(part))):
        verbs.setdefault((needed.group, needed.resource), set()).update(needed.verbs)
    rules: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), some in sorted(verbs.items()):
        ordered = (*(verb for verb in _VERBS if verb in some), *sorted(some.difference(_VERBS)))
        rules.setdefault((group, ordered), []).append(resource)
    return [
        {"apiGroups": [group], "resources": resources, "verbs": list(ordered)}
        for (group, ordered), resources in rules.items()
    ]


def _permissions(part: "Controller[Any] | Feature[Any]") -> Iterator[Permission]:
    yield from part.permissions
    yield from (Permission(owns.kind.group, owns.kind.plural, (*_WATCH, *owns.verbs)) for owns in part.owns)
    yield from (Permission(reads.kind.group, reads.kind.plural, _WATCH) for reads in part.reads)
    if isinstance(part, Controller):
        yield from (Permission(kind.group, kind.plural, (*_WATCH, "patch")) for kind in part.patches)
        group, plural = part.kind.group, part.kind.plural
        yield Permission(group, plural, (*_WATCH, "patch", *["delete"] * part.deletes_roots))
        if part.kind.has_status:
            yield Permission(group, f"{plural}/status", ["patch"])
        # To set blockOwnerDeletion, where OwnerReferencesPermissionEnforcement is on.
        yield Permission(group, f"{plural}/finalizers", ["update"])
