"""A kind of object as a value, and how to tell which kind an object is."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, cast

import attrs
from typing_extensions import TypeVar

from ..model._dependents import Object
from ..model._errors import InputError
from ..model._meta import Meta, Resource
from ..model._pod import Pod
from ..model._whole import json_names
from .classes import check_readable, resolved
from .fields import Fields
from .spelling import suggestion

T = TypeVar("T", bound=Pod | Resource, covariant=True, default=Object)

_ENVELOPE = attrs.fields_dict(Resource)
_NO_KIND = (
    "kind: is missing. The items of a list that the API server returns have none: pass the list itself, "
    'which names their kind, or use wire.apply_list, or add it, as in {**item, "kind": "Pod"}'
)


def api_group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def is_custom(api_version: str) -> bool:
    """Whether a CustomResourceDefinition serves it, as far as its name tells."""
    group = api_group(api_version)
    return ("." in group and not group.endswith(".k8s.io")) or group == "gateway.networking.k8s.io"


def own_fields(cls: type) -> dict[str, str]:
    """The fields that a subclass of `Resource` adds, with their names in JSON."""
    return {name: key for name, key in json_names(cls).items() if name not in _ENVELOPE}


def _qualified(kind: "Kind[Any]") -> str:
    return f"{kind.name}.{api_group(kind.api_version)}".removesuffix(".")


@attrs.frozen(cache_hash=True)
class Kind(Generic[T]):
    """All that the codec, `wire` and the simulated server know of a kind."""

    api_version: str
    name: str
    plural: str
    namespaced: bool = attrs.field(default=True, kw_only=True)
    has_status: bool = attrs.field(default=False, kw_only=True)  # as a subresource
    selector: str = attrs.field(default="", kw_only=True)  # a label selector: which objects to watch
    type: "type[T]" = attrs.field(default=cast(Any, Object), kw_only=True)
    # What `Ref.kind` holds. Several groups have a PodGroup, so by default it carries the group.
    key: str = attrs.field(default=attrs.Factory(_qualified, takes_self=True), kw_only=True)
    # In place of reading `type` field by field.
    read: "Callable[[Fields, Meta], T] | None" = attrs.field(default=None, kw_only=True, repr=False)
    _untrimmed: "Kind[T] | None" = attrs.field(default=None, kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        for field, pattern, example in (
            ("api_version", r"([a-z0-9][-a-z0-9.]*/)?v[a-z0-9]+", "example.com/v1"),
            ("name", r"[A-Z][A-Za-z0-9]*", "Workspace"),
            ("plural", r"[a-z][-a-z0-9]*", "workspaces"),
        ):
            if not re.fullmatch(pattern, str(getattr(self, field))):
                raise InputError(f"Kind.{field}: expected text such as {example}, got {getattr(self, field)}")
        if self.type is Pod:
            return
        if not (isinstance(self.type, type) and issubclass(self.type, Resource)):
            raise InputError(f"Kind {self.name}: its type must be a frozen attrs subclass of Resource")
        if "__attrs_attrs__" not in vars(self.type) or self.type.__hash__ is None:
            raise InputError(
                f"Kind {self.name}: declare {self.type.__name__} with @attrs.frozen(kw_only=True)"
            )
        fields = attrs.fields_dict(resolved(self.type))
        for name in () if self.read else own_fields(self.type):
            check_readable(fields[name].type, f"{self.type.__name__}.{name}")
        if "status" in fields and fields["status"].default is attrs.NOTHING:
            raise InputError(f"{self.type.__name__}.status: a new object has none, so give it a default")

    @property
    def group(self) -> str:
        return api_group(self.api_version)

    def path(self, namespace: str | None = None) -> str:
        """The collection in one namespace, or across all."""
        root = "/apis" if self.group else "/api"
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}"

    def selecting(self, selector: str) -> "Kind[T]":
        """The same kind, of which only the objects with these labels are watched."""
        return attrs.evolve(self, selector=selector)

    def trimmed(self, read: "Callable[[Fields, Meta], T]") -> "Kind[T]":
        """The same kind, of whose objects only what `read` returns is kept."""
        return attrs.evolve(self, read=read, untrimmed=self.whole)

    @property
    def whole(self) -> "Kind[T]":
        """The kind before any `selecting` or `trimmed`."""
        return self._untrimmed or self.selecting("")


def kind_of(obj: Mapping[str, Any], by_name: Mapping[str, tuple[Kind[Any], ...]]) -> Kind[Any] | None:
    """None if the object is of none of these kinds."""
    name, api_version = obj.get("kind"), obj.get("apiVersion")
    if "api_version" in obj:
        raise InputError(
            "this object has snake_case keys, as to_dict() gives them; convert it with "
            "ApiClient().sanitize_for_serialization(obj) instead"
        )
    if not name or not isinstance(name, str):
        raise InputError("kind: expected text" if name else _NO_KIND)
    # Other API groups have kinds of the same names, such as Knative's Service and Volcano's Job.
    for kind in by_name.get(name, ()):
        if api_version == kind.api_version or not isinstance(api_version, str):
            return kind
        if api_group(api_version) == kind.group:
            return kind
    return None


def near_miss(obj: Mapping[str, Any], roots: Iterable[Kind[Any]]) -> str | None:
    """A hint for an unrelated object that was probably meant to be of one of these kinds."""
    name, api_version = str(obj.get("kind")), str(obj.get("apiVersion")).lower()
    alike = {
        kind.name: kind
        for kind in roots
        if name.lower().startswith(kind.name[:3].lower()) or api_version.startswith(kind.group or "v1")
    }
    if meant := suggestion(name, list(alike)):
        return f"{obj.get('apiVersion')} {name} is ignored; did you mean {alike[meant].api_version} {meant}?"
    return None
