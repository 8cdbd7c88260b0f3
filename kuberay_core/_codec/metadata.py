"""Reads who an object is, and supplies what the API server would give a manifest not yet applied."""

import uuid
from sys import intern

from ..model._errors import Problem
from ..model._meta import Meta
from .fields import Fields, get_flag, get_integer, get_mappings, get_text, get_text_map, get_texts, get_time
from .strict import ShapeError

_PATH = "metadata"
_OWNER = "metadata.ownerReferences[]"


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


def read_owner_uid(metadata: Fields) -> str:
    for owner in get_mappings(metadata, "ownerReferences", _PATH):
        if get_flag(owner, "controller", _OWNER):
            return intern(get_text(owner, "uid", _OWNER))
    return ""


def read_meta(metadata: Fields, kind: str) -> Meta:
    name, namespace = read_name(metadata), read_namespace(metadata)
    return Meta(
        name=name,
        namespace=namespace,
        uid=read_uid(metadata, kind, namespace, name),
        resource_version=get_text(metadata, "resourceVersion", _PATH),
        generation=get_integer(metadata, "generation", _PATH, 1),
        owner_uid=read_owner_uid(metadata),
        labels=get_text_map(metadata, "labels", _PATH),
        annotations=get_text_map(metadata, "annotations", _PATH),
        finalizers=get_texts(metadata, "finalizers", _PATH),
        created=get_time(metadata, "creationTimestamp", _PATH),
        deletion_timestamp=get_time(metadata, "deletionTimestamp", _PATH),
    )
