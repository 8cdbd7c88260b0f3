"""Reads who an object is, and supplies what the API server would give a manifest not yet applied."""

import uuid
from datetime import datetime
from sys import intern
from typing import TypeAlias

import attrs

from ..model._dependents import Unreadable
from ..model._errors import Problem
from ..model._evolve import maker
from ..model._meta import Meta, Ref
from .fields import (
    NO_FIELDS,
    Fields,
    get_flag,
    get_integer,
    get_mappings,
    get_text,
    get_text_map,
    get_texts,
    get_time,
)
from .scalars import MAPPINGS, ShapeError

_PATH = "metadata"
_PLACING = {"ownerReferences": "owner", "labels": "labels"}
_OWNER = "metadata.ownerReferences[]"
_meta = maker(Meta)

# Name, namespace, UID, resource version, the controlling owner's UID, creation, deletion and finalizers.
Identity: TypeAlias = tuple[str, str, str, str, str, datetime | None, datetime | None, tuple[str, ...]]


def read_name(metadata: Fields) -> str:
    if name := get_text(metadata, "name", _PATH):
        return name
    if prefix := get_text(metadata, "generateName", _PATH):
        return prefix + "xxxxx"
    raise ShapeError(Problem("metadata.name", "is required"))


def read_namespace(metadata: Fields) -> str:
    return intern(get_text(metadata, "namespace", _PATH) or "default")


def read_uid(metadata: Fields, kind: str, namespace: str, name: str) -> str:
    return get_text(metadata, "uid", _PATH) or str(
        uuid.uuid5(uuid.NAMESPACE_URL, ascii((kind, namespace, name)))
    )


def _read_owner_uid(metadata: Fields) -> str:
    for owner in get_mappings(metadata, "ownerReferences", _PATH):
        if owner.get("controller") is True or get_flag(owner, "controller", _OWNER):
            return intern(get_text(owner, "uid", _OWNER))
    return ""


def read_identity(metadata: Fields, kind: str, namespaced: bool = True) -> Identity:
    get = metadata.get
    name, namespace, uid, version = (
        get("name", ""),
        get("namespace", ""),
        get("uid", ""),
        get("resourceVersion", ""),
    )
    if type(name) is type(namespace) is type(uid) is type(version) is str and name and namespace and uid:
        namespace = intern(namespace) if namespaced else ""  # as a server gives them, and so at no more cost
    else:
        name, namespace = read_name(metadata), read_namespace(metadata) if namespaced else ""
        uid, version = read_uid(metadata, kind, namespace, name), get_text(metadata, "resourceVersion", _PATH)
    return (
        name,
        namespace,
        uid,
        version,
        _read_owner_uid(metadata) if "ownerReferences" in metadata else "",
        get_time(metadata, "creationTimestamp", _PATH),
        get_time(metadata, "deletionTimestamp", _PATH) if "deletionTimestamp" in metadata else None,
        get_texts(metadata, "finalizers", _PATH) if "finalizers" in metadata else (),
    )


def read_meta(metadata: Fields, kind: str, namespaced: bool = True) -> Meta:
    name, namespace, uid, version, owner, created, deleted, finalizers = read_identity(
        metadata, kind, namespaced
    )
    return _meta(
        name=name,
        namespace=namespace,
        uid=uid,
        resource_version=version,
        generation=get_integer(metadata, "generation", _PATH, 1) if "generation" in metadata else 1,
        owner_uid=owner,
        labels=get_text_map(metadata, "labels", _PATH) if "labels" in metadata else NO_FIELDS,
        annotations=get_text_map(metadata, "annotations", _PATH) if "annotations" in metadata else NO_FIELDS,
        finalizers=finalizers,
        created=created,
        deletion_timestamp=deleted,
    )


def salvaged(metadata: object, kind: str, namespaced: bool, problems: tuple[Problem, ...]) -> Unreadable:
    """Keep what can be read of who an object is, so that it stops only the roots which it may concern."""
    fields: Fields = metadata if isinstance(metadata, MAPPINGS) else {}
    unknown = [] if fields is metadata else ["owner", "labels"]
    labels = fields.get("labels")
    if isinstance(labels, MAPPINGS):
        unknown += [key for key, value in labels.items() if type(key) is str and type(value) is not str]
        fields = {**fields, "labels": {k: v for k, v in labels.items() if type(k) is type(v) is str}}
    sound = {key: value for key, value in fields.items() if _can_be_read(key, value)}
    unknown += [part for key, part in _PLACING.items() if key in fields and key not in sound]
    named = bool(sound.get("name") or (sound.get("generateName") and "name" not in fields))
    meta = read_meta(sound if named else {**sound, "name": "?"}, kind, namespaced)
    placed = bool(fields) and ("namespace" in sound or "namespace" not in fields)
    ref = Ref(kind, meta.namespace if placed else "", meta.name if named else "")
    meta = attrs.evolve(meta, name=ref.name, namespace=ref.namespace)
    return Unreadable(ref=ref, problems=problems, meta=meta, unknown=tuple(sorted(unknown)))


def _can_be_read(key: str, value: object) -> bool:
    try:
        read_meta({"name": "?", "generateName": "?", key: value}, "")
    except ShapeError:
        return False
    return True
