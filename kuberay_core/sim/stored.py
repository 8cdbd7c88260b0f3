"""API objects as frozen trees, so that worlds share them and none can be changed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeAlias

from .._codec.scalars import LISTS
from ..model import FrozenMap, Ref
from ..model._frozen import timestamp

Tree: TypeAlias = FrozenMap[str, Any]
EMPTY: Tree = FrozenMap()


class Stored(FrozenMap[str, Any]):
    """An object that a server holds. Its `kind` field alone does not say which group's kind that is."""

    __slots__ = ("keys_by_index", "ref")
    ref: Ref
    keys_by_index: list[Any]  # under which its server has filed it

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (dict(self),), (None, {"ref": self.ref, "keys_by_index": self.keys_by_index})


_SCALARS = frozenset((str, int, bool, float))
_FINISHED = _SCALARS | {FrozenMap, Stored}


def freeze(value: Any) -> Any:
    """Nulls are dropped, as the API server drops them."""
    kind = type(value)
    if kind in _FINISHED:
        return value
    if kind is list or (kind is not dict and isinstance(value, LISTS)):
        return tuple(map(freeze, value))
    if kind is dict or isinstance(value, Mapping):
        if _FINISHED.issuperset(map(type, value.values())):  # as most are
            return FrozenMap(value)
        return FrozenMap(
            {k: v if type(v) in _FINISHED else freeze(v) for k, v in value.items() if v is not None}
        )
    return timestamp(value) if isinstance(value, datetime) else value


def merged(target: Any, patch: Any) -> Any:
    """Apply a JSON merge patch (RFC 7386)."""
    if not isinstance(patch, dict):
        return freeze(patch)
    if not isinstance(target, dict):
        target = EMPTY
    result = target | patch
    for key, value in patch.items():
        if type(value) not in _SCALARS:
            if value is None:
                del result[key]
            else:
                result[key] = merged(target.get(key), value) if isinstance(value, dict) else freeze(value)
    return FrozenMap(result)


def dig(tree: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        if not isinstance(tree, dict) or key not in tree:
            return default
        tree = tree[key]
    return tree


def ref_of(obj: Tree) -> Ref:
    """Of an object that came from a world."""
    return obj.ref  # type: ignore[attr-defined, no-any-return]


def name_of(obj: Tree) -> str:
    name: str = obj["metadata"]["name"]
    return name


def uid_of(obj: Tree) -> str:
    uid: str = obj["metadata"]["uid"]
    return uid


def label(obj: Tree, key: str) -> str:
    value: str = obj["metadata"].get("labels", EMPTY).get(key, "")
    return value


def owner_of(obj: Tree) -> Tree:
    """The reference to the object's controlling owner, or an empty one."""
    for owner in obj["metadata"].get("ownerReferences", ()):
        if owner.get("controller"):
            found: Tree = owner
            return found
    return EMPTY


def belongs_to_its_node(pod: Tree) -> bool:
    """Whether it is a DaemonSet's or a static pod, which even a drained node keeps."""
    return owner_of(pod).get("kind") in ("DaemonSet", "Node")


def terminating(obj: Tree) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def condition(obj: Tree, type_: str) -> bool:
    for entry in obj.get("status", EMPTY).get("conditions", ()):
        if entry.get("type") == type_:
            return bool(entry.get("status") == "True")
    return False


def phase(pod: Tree) -> str:
    value: str = pod.get("status", EMPTY).get("phase", "Pending")
    return value


def finished(pod: Tree) -> bool:
    return pod.get("status", EMPTY).get("phase") in ("Failed", "Succeeded")


def container_state(pod: Tree, name: str = "") -> Tree:
    """The state of a container, by default of the first."""
    name = name or dig((pod["spec"].get("containers") or [EMPTY])[0], "name")
    for entry in pod.get("status", EMPTY).get("containerStatuses", ()):
        if entry.get("name") == name:
            state: Tree = entry.get("state", EMPTY)
            return state
    return EMPTY


def node_of(pod: Tree) -> str:
    node: str = pod["spec"].get("nodeName", "")
    return node


def container_names(pod: Tree) -> list[str]:
    return [container.get("name", "") for container in pod["spec"].get("containers", ())]
