"""Dumps as people paste them, with UIDs and often owners cut from the metadata."""

from collections.abc import Iterator, Mapping, Sequence

from .._codec.fields import Fields
from .._codec.metadata import read_uid
from ..model import Ref
from ..model.ray import keys
from ._loose import at, items, mapping, ref_of, text

_STAMPS = ("uid", "resourceVersion", "creationTimestamp", "ownerReferences")


def is_applied(obj: Fields) -> bool:
    """Whether a server has had it. People trim a dump's metadata, and generators write an empty status."""
    stamped = any(at(obj, "metadata", key) for key in _STAMPS)
    return stamped or _says_something(obj.get("status"))


def _says_something(value: object, depth: int = 3) -> bool:
    if isinstance(value, Mapping) and depth:
        return any(_says_something(item, depth - 1) for item in value.values())
    return bool(value) and value != "0"


def _ref(obj: Fields) -> Ref:
    return ref_of(text(obj, "kind"), obj)


def _labelled_owners(obj: Fields) -> Iterator[Ref]:
    """What its labels say has made it, the nearest first."""
    ref, labels = _ref(obj), mapping(obj, "metadata", "labels")
    if ref.kind == "Pod":
        yield ref._replace(kind="Job", name=text(labels, "job-name"))
    else:
        yield ref._replace(kind=text(labels, keys.ORIGIN_KIND), name=text(labels, keys.ORIGIN_NAME))
    yield ref._replace(kind="RayCluster", name=text(labels, keys.CLUSTER))


def rejoined(objects: Sequence[Fields]) -> Sequence[Fields]:
    """An object with no UID takes the one by which its dependents name it, and the owner in its labels."""
    bare = [obj for obj in objects if not at(obj, "metadata", "uid") and obj["kind"] != "Event"]
    trimmed = {ref: obj for obj in bare if is_applied(obj) and (ref := _ref(obj)).name}
    if not trimmed:
        return objects
    named = {
        _ref(obj)._replace(kind=text(owner, "kind"), name=text(owner, "name")): text(owner, "uid")
        for obj in objects
        for owner in items(obj, "metadata", "ownerReferences")
    }
    uids = {ref: named.get(ref) or read_uid({}, *ref) for ref in trimmed}

    def mended(obj: Fields) -> Fields:
        ref, found = _ref(obj), dict[str, object]()
        if trimmed.get(ref) is obj and named.get(ref):
            found["uid"] = named[ref]
        owner = next((one for one in _labelled_owners(obj) if one in trimmed and one != ref), None)
        if owner and not at(obj, "metadata", "ownerReferences"):
            version = trimmed[owner].get("apiVersion")
            reference = {"apiVersion": version, "kind": owner.kind, "name": owner.name, "uid": uids[owner]}
            found["ownerReferences"] = [reference | {"controller": True}]
        return {**obj, "metadata": {**mapping(obj, "metadata"), **found}} if found else obj

    changed = {id(obj): mended(obj) for obj in bare}
    return [changed.get(id(obj), obj) for obj in objects]
