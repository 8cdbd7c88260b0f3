"""Which kinds the server has, and at which paths. It knows Kubernetes' own without asking the operator."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..._codec.kinds import Kind, api_group, is_custom
from ..._codec.spelling import suggestion
from ...model import InputError, Ref


class Route(NamedTuple):
    api_version: str
    name: str
    plural: str
    namespaced: bool = True
    has_status: bool = False  # as a subresource
    key: str = ""  # what a `Ref` holds; by default, the name

    @property
    def custom(self) -> bool:
        return is_custom(self.api_version)

    @property
    def ignores_status(self) -> bool:
        """On the object's own path. Only a custom resource with no subresource keeps it as a plain field."""
        return self.has_status or not self.custom


EVENTS = Route("events.k8s.io/v1", "Event", "events")
_KUBERNETES = (
    Route("v1", "Pod", "pods", has_status=True),
    Route("v1", "Node", "nodes", namespaced=False, has_status=True),
    Route("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False),
    Route("v1", "Service", "services", has_status=True),
    Route("v1", "ResourceQuota", "resourcequotas", has_status=True),
    Route("v1", "Secret", "secrets"),
    Route("v1", "ServiceAccount", "serviceaccounts"),
    Route("rbac.authorization.k8s.io/v1", "Role", "roles"),
    Route("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"),
    Route("batch/v1", "Job", "jobs", has_status=True),
    Route("networking.k8s.io/v1", "Ingress", "ingresses", has_status=True),
    Route("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"),
)


class Routes:
    """An operator's kind that the server already has keeps the server's path, so a wrong one shows."""

    def __init__(self, own: Iterable[Route], kinds: Iterable[Kind[Any]]) -> None:
        found = {
            (api_group(r.api_version), r.name): r._replace(key=r.key or r.name) for r in (*_KUBERNETES, *own)
        }
        self.kinds: dict[str, Kind[Any]] = {}
        for kind in kinds:
            route = Route(
                kind.api_version, kind.name, kind.plural, kind.namespaced, kind.has_status, kind.key
            )
            self.kinds[found.setdefault((kind.group, kind.name), route).key] = kind
        self._by_group = found
        self.by_key = {route.key: route for route in found.values()}
        self._by_path = {(route.api_version, route.plural): route for route in (EVENTS, *found.values())}
        self._by_path["v1", "events"] = EVENTS
        self.parse = lru_cache(maxsize=256)(self._parse)  # a controller asks for the same few again and again

    def __reduce__(self) -> tuple[Any, ...]:
        return Routes, (tuple(self.by_key.values()), tuple(self.kinds.values()))

    def of(self, fields: Mapping[str, Any]) -> Route | None:
        """The kind of an object or an owner reference."""
        name, api_version = fields.get("kind"), fields.get("apiVersion")
        if not isinstance(name, str):
            return None
        if isinstance(api_version, str):
            return self._by_group.get((api_group(api_version), name))
        return next((route for route in self.by_key.values() if route.name == name), None)

    def named(self, name: str) -> Route:
        """By its key, or by its bare name if no other kind has that."""
        if isinstance(name, str) and name in self.by_key:
            return self.by_key[name]
        alike = [route for route in self.by_key.values() if route.name == name]
        if len(alike) == 1:
            return alike[0]
        words = {word: key for key, route in self.by_key.items() for word in (route.plural, route.name)}
        meant = None if alike else suggestion(str(name), list(words))
        choices = ", ".join(route.key for route in alike or self.by_key.values())
        hint = f"; did you mean {words[meant]}?" if meant else ""
        raise InputError(f"expected one of {choices}{hint}")

    def _parse(self, path: str) -> tuple[Route, Ref, str] | None:
        """The kind, the object or collection, and the subresource that a path names."""
        match path.rstrip("/").split("/"):
            case "", "api", version, *rest:
                pass
            case "", "apis", group, version, *rest:
                version = f"{group}/{version}"
            case _:
                return None
        namespace = ""
        if len(rest) > 2 and rest[0] == "namespaces":
            namespace, rest = unquote(rest[1]), rest[2:]
        route = self._by_path.get((version, rest[0])) if 0 < len(rest) <= 3 else None
        name, subresource, *_ = *rest[1:], "", ""
        if route is None or (bool(namespace) != route.namespaced and (name or namespace)):
            return None
        return route, Ref(route.key or route.name, namespace, unquote(name)), subresource
