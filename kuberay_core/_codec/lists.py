"""Opening the lists in which objects come."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..model._errors import InputError
from .fields import Fields
from .kinds import Kind, kind_of
from .scalars import MAPPINGS, describe

_CONVERT = "; convert it with ApiClient().sanitize_for_serialization(obj), or for lightkube obj.to_dict()"


def unpacked(
    objects: Iterable[object], by_name: Mapping[str, tuple[Kind[Any], ...]], path: str = "objects"
) -> Iterator[tuple[Kind[Any] | None, Fields]]:
    """Each object with its kind (None if unrelated), and lists opened."""
    for position, obj in enumerate(objects):
        try:
            if not isinstance(obj, MAPPINGS):
                hint = _CONVERT if hasattr(obj, "to_dict") else ""
                raise InputError(f"expected a Kubernetes object as a mapping, got {describe(obj)}{hint}")
            if "items" not in obj or not str(obj.get("kind") or "List").endswith("List"):
                yield kind_of(obj, by_name), obj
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
        yield from unpacked(members, by_name, f"{path}[{position}].items")
