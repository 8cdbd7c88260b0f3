"""API objects in, a snapshot out."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

import attrs

from ..model import Answer, InputError, Memory, Problem, Question, Ref, Settings, Snapshot, Store, Unreadable
from ..model._store import Object
from .fields import Fields
from .kinds import kind_of
from .objects import read_object
from .strict import LISTS, MAPPINGS, describe

_CONVERT = "; convert it with ApiClient().sanitize_for_serialization(obj), or for lightkube obj.to_dict()"


def unpacked(objects: Iterable[object], path: str = "objects") -> Iterator[tuple[str | None, Fields]]:
    """Each object with its kind (None if unrelated), and lists opened."""
    for position, obj in enumerate(objects):
        try:
            if not isinstance(obj, MAPPINGS):
                hint = _CONVERT if hasattr(obj, "to_dict") else ""
                raise InputError(f"expected a Kubernetes object as a mapping, got {describe(obj)}{hint}")
            if "items" not in obj or not str(obj.get("kind") or "List").endswith("List"):
                yield kind_of(obj), obj
                continue
            items, kind = obj["items"] or (), str(obj.get("kind") or "").removesuffix("List")
            if not isinstance(items, list | tuple):
                raise InputError(f"items: expected a list, got {describe(items)}")
        except InputError as error:
            raise InputError(f"{path}[{position}]: {error}") from None
        if path.count("items") > 3:
            raise InputError(f"{path}[{position}]: lists are nested too deeply")
        typed = {"kind": kind, "apiVersion": obj.get("apiVersion")}
        members = ({**item, **typed} if kind and isinstance(item, Mapping) else item for item in items)
        yield from unpacked(members, f"{path}[{position}].items")


def _read_all(objects: Iterable[Mapping[str, Any]]) -> dict[Ref, Object]:
    if not isinstance(objects, LISTS):
        if isinstance(objects, Mapping):
            objects = [objects]
        if isinstance(objects, str | bytes) or not isinstance(objects, Iterable):
            raise InputError(f"objects: expected Kubernetes objects as mappings, got {describe(objects)}")
    found: dict[Ref, Object] = {}
    copies: dict[Ref, list[Object]] = {}
    for kind, fields in unpacked(objects):
        if kind is not None:
            obj = read_object(fields, kind)
            first = found.setdefault(obj.ref, obj)
            if first is not obj:
                copies.setdefault(obj.ref, [first]).append(obj)
    for ref, versions in copies.items():
        found[ref] = _newest(ref, versions)
    return found


def _newest(ref: Ref, copies: list[Object]) -> Object:
    """Settle an object that was given more than once, whatever the order."""
    versions = {copy: "" if isinstance(copy, Unreadable) else copy.resource_version for copy in copies}
    if len(versions) == 1:
        return copies[0]
    if len(set(versions.values())) == len(versions) and all(map(str.isdecimal, versions.values())):
        return max(versions, key=lambda copy: (len(versions[copy]), versions[copy]))
    if not ref.name:  # not copies at all, only objects whose names could not be read
        problems = {problem for copy in copies if isinstance(copy, Unreadable) for problem in copy.problems}
        return Unreadable(ref=ref, problems=tuple(sorted(problems, key=str)))
    problem = Problem("metadata.name", "the object is given more than once, with different content")
    return Unreadable(ref=ref, problems=(problem,))


def load(
    objects: Iterable[Mapping[str, Any]],
    *,
    now: datetime,
    memory: Memory | None = None,
    settings: Settings | None = None,
    answers: Mapping[Question, Answer] | None = None,
) -> Snapshot:
    """Read camelCase objects, or lists of them, as the API server returns them.

    Unrelated kinds are left out. An object with a bad field is kept as unreadable, for the plan to
    report. Something that is not a Kubernetes object at all raises `InputError`.
    """
    return Snapshot(
        now=now,
        objects=Store.of(_read_all(objects)),
        memory=memory or Memory(),
        settings=settings or Settings(),
        answers=answers or {},
    )


def update(
    snapshot: Snapshot,
    *,
    changed: Iterable[Mapping[str, Any]] = (),
    deleted: Iterable[Mapping[str, Any]] = (),
) -> Snapshot:
    """A snapshot with some objects removed, then some added or replaced. The rest is shared."""
    store = snapshot.objects
    for ref in _read_all(deleted) if deleted else ():
        store = store.remove(ref)
    for obj in _read_all(changed).values():
        store = store.put(obj)
    return attrs.evolve(snapshot, objects=store)
