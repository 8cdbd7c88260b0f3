"""A RayService's Gateway and HTTPRoute, and the Service of each cluster behind them.

Only the Gateway's class and the route's backends are kept. The rest of both is the user's to edit.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar

import attrs

from ..._codec.kinds import Kind
from ..._codec.kubernetes import SERVICE
from ..._codec.strict import read, write
from ...engine.draft import Draft
from ...engine.patches import parsed_record
from ...model import Condition, Document, InputError, Object, RayCluster, RayService, Store
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model._meta import holds
from ...model.ray import keys
from .. import names
from ..manifests import filled, origin_labels
from ..network.ports import serve_ports
from ..network.stable_services import selected_cluster
from .stepping import ALL

T = TypeVar("T")

_API = "gateway.networking.k8s.io/v1"
GATEWAY = Kind(_API, "Gateway", "gateways", has_status=True)
HTTP_ROUTE = Kind(_API, "HTTPRoute", "httproutes", has_status=True)
KINDS = GATEWAY, HTTP_ROUTE
_SUFFIXES = {GATEWAY: "-gateway", HTTP_ROUTE: "-httproute"}
_BACKEND = "-serve-svc"
_DEFAULT_PORT: Json = {"name": "serve", "port": 8000}


@attrs.frozen
class Weight:
    cluster: str
    percent: int


@attrs.frozen
class Split:
    """Where the traffic goes, the active cluster first, and when that last changed."""

    weights: tuple[Weight, ...] = ()
    since: datetime | None = None

    @property
    def shares(self) -> dict[str, int]:
        return {weight.cluster: weight.percent for weight in self.weights}

    @classmethod
    def of(cls, shares: Mapping[str, int], since: datetime | None = None) -> "Split":
        """Empty unless the shares are those of one or two clusters, and make a whole."""
        sound = len(shares) <= 2 and sum(shares.values()) == ALL and min(shares.values()) >= 0
        return cls(tuple(Weight(*entry) for entry in shares.items()), since) if sound else cls()


@attrs.frozen(kw_only=True)
class _Named:
    name: str = ""
    weight: int = 1


@attrs.frozen(kw_only=True)
class _Rule:
    backend_refs: tuple[_Named, ...] = ()


@attrs.frozen(kw_only=True)
class _Spec:
    parent_refs: tuple[_Named, ...] = ()
    rules: tuple[_Rule, ...] = ()


@attrs.frozen(kw_only=True)
class _Status:
    conditions: tuple[Condition, ...] = ()
    parent_ref: _Named = _Named()


@attrs.frozen(kw_only=True)
class _RouteStatus:
    parents: tuple[_Status, ...] = ()


@cached_on
def _part(obj: Object, field: str, cls: type[T]) -> T:
    """Empty if it cannot be read: then nothing counts as accepted, and the backends are written anew."""
    return _lenient(obj.document.thaw().get(field) or {}, cls)


def _lenient(value: object, cls: type[T]) -> T:
    try:
        return read(value, cls)
    except InputError:
        return cls()


def name_of(kind: Kind[Any], service: RayService) -> str:
    return service.name + _SUFFIXES[kind]


def backend_of(cluster: str) -> str:
    return cluster + _BACKEND


def own(objects: Store, service: RayService, kind: Kind[Object]) -> Object | None:
    """A service that shows no sign of having had one does not wait for the kind to be listed."""
    routed = service.status.active_service_status.traffic_routed_percent is not None
    if kind.key in objects.unavailable and not (service.spec.incremental or routed):
        return None
    found = objects.get(kind, service.meta.namespace, name_of(kind, service))
    return found if found and found.owner_uid == service.uid else None


# Reading


def _backends(route: Object) -> list[dict[str, int]]:
    """Each rule's weights, by the cluster whose Service it names."""
    return [
        {ref.name.removesuffix(_BACKEND): ref.weight for ref in rule.backend_refs}
        for rule in _part(route, "spec", _Spec).rules
    ]


def split_of(route: Object | None, clusters: Iterable[str]) -> Split:
    """Our record, unless another operator has since routed to a cluster that it lacks."""
    if route is None:
        return Split()
    record, known = _record(route), set(clusters)
    live = next((rule for rule in _backends(route) if not known.isdisjoint(rule)), {})
    return record if known.intersection(live) <= record.shares.keys() else Split.of(live)


def is_overtaken(route: Object, service: RayService) -> bool:
    """Whether another operator has moved on from our record. A person's edit does not reach the status."""
    sides = service.status.active_service_status, service.status.pending_service_status
    stated = {side.ray_cluster_name: side.traffic_routed_percent for side in sides if side.ray_cluster_name}
    recorded, live = _record(route).shares, _backends(route)
    return bool(recorded and stated) and stated in live and recorded not in live


def _record(route: Object) -> Split:
    stored = _lenient(parsed_record(route.meta.annotations.get(keys.TRAFFIC)), Split)
    return Split.of(stored.shares, stored.since)


def routes_by(route: Object, shares: Mapping[str, int]) -> bool:
    return all(rule == shares for rule in _backends(route) if not rule.keys().isdisjoint(shares)) and (
        shares in _backends(route)
    )


def weighted_clusters(route: Object | None) -> set[str]:
    return {name for rule in (_backends(route) if route else ()) for name, weight in rule.items() if weight}


def _verdicts(route: Object) -> list[tuple[Condition, ...]]:
    """Of each parent that has accepted some version of the route."""
    parents = {parent.name for parent in _part(route, "spec", _Spec).parent_refs}
    entries = _part(route, "status", _RouteStatus).parents
    return [e.conditions for e in entries if e.parent_ref.name in parents and holds(e.conditions, "Accepted")]


def lags(route: Object | None) -> bool:
    """Whether a Gateway may still be routing by an earlier version."""
    return route is not None and any(
        condition.type == "Accepted" and 0 < condition.observed_generation < route.meta.generation
        for verdict in _verdicts(route)
        for condition in verdict
    )


def awaited(gateway: Object, route: Object | None) -> tuple[Object, str] | None:
    """Which of the two is not ready, and why."""
    conditions = _part(gateway, "status", _Status).conditions
    if not holds(conditions, "Accepted"):
        return gateway, "no controller has accepted it; check gatewayClassName"
    if not holds(conditions, "Programmed"):
        return gateway, "it is not programmed"
    if route and not any(holds(verdict, "ResolvedRefs") for verdict in _verdicts(route)):
        return route, "its Gateway has not accepted it with its backends"
    return (route, "its Gateway has yet to apply the latest weights") if route and lags(route) else None


# Writing


def keep_gateway(draft: Draft[RayService], gateway_class: str) -> Object | None:
    spec = {
        "gatewayClassName": gateway_class,
        "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}],
    }
    name, reason = name_of(GATEWAY, draft.root), f"clients enter through a Gateway of class {gateway_class}"
    return draft.keep(GATEWAY, name, {"spec": spec}, reason, replace=("spec.gatewayClassName",)).found


def keep_backend(draft: Draft[RayService], cluster: RayCluster) -> bool:
    """The cluster's own serve Service, which goes with it. Returns whether that exists."""
    spec = {
        "selector": {keys.CLUSTER: cluster.name, keys.SERVE: "true"},
        "ports": serve_ports(cluster.spec) or [_DEFAULT_PORT],
        "type": draft.root.spec.ray_cluster_config.head_group_spec.service_type,
    }
    labels = {**origin_labels(cluster.name, draft.root.kind), keys.SERVE: f"{cluster.name}-serve"}
    return not cluster.terminating and bool(
        draft.keep(
            SERVICE,
            backend_of(cluster.name),
            {"metadata": {"labels": labels}, "spec": filled(spec)},
            f"the route reaches cluster {cluster.name} through it",
            replace=("spec.selector",),
            is_current=lambda found: selected_cluster(found) == cluster.name,
            owner=cluster,
        ).found
    )


def route_to_clusters(draft: Draft[RayService], split: Split, clusters: Iterable[RayCluster]) -> None:
    ports = {cluster.name: serve_ports(cluster.spec) for cluster in clusters}
    backends = [(backend_of(name), ports[name], percent) for name, percent in split.shares.items()]
    reason = ", ".join(f"{percent}% to cluster {name}" for name, percent in split.shares.items())
    _keep_route(draft, backends, Document.of(write(split)).text, f"the traffic goes {reason}")


def route_to_serve_service(draft: Draft[RayService], ports: list[Json]) -> None:
    """Once upgrades are no longer incremental, the route goes on working by following that Service."""
    name = names.serve_service(draft.root)
    _keep_route(draft, [(name, ports, ALL)], None, f"the traffic follows Service {name}")


def _keep_route(
    draft: Draft[RayService], backends: list[tuple[str, list[Json], int]], record: str | None, reason: str
) -> None:
    service, namespace = draft.root, draft.namespace
    route = own(draft.objects, service, HTTP_ROUTE)
    wanted = [
        {"name": name, "namespace": namespace, "port": _port(ports), "weight": percent}
        for name, ports, percent in backends
    ]
    rules: list[Json] = [{"matches": [{"path": {"type": "PathPrefix", "value": "/"}}]}]
    ours = [0]
    if route and (live := _backends(route)):
        rules = route.document.thaw()["spec"]["rules"]
        # A rule that the user has added is ours too if it leads to our Services.
        known = {cluster.name for cluster in draft.objects.owned(RayCluster, service)}
        known |= {*split_of(route, known).shares, names.serve_service(service).removesuffix(_BACKEND)}
        ours = [position for position, rule in enumerate(live) if not known.isdisjoint(rule)] or ours
    for position in ours:
        old = {ref.get("name"): ref for ref in rules[position].get("backendRefs") or ()}
        rules[position]["backendRefs"] = [old.get(ref["name"], {}) | ref for ref in wanted]
    spec = {"parentRefs": [{"name": name_of(GATEWAY, service), "namespace": namespace}], "rules": rules}
    draft.keep(
        HTTP_ROUTE,
        name_of(HTTP_ROUTE, service),
        {"metadata": {"annotations": {keys.TRAFFIC: record} if record else {}}, "spec": spec},
        reason,
        replace=("spec.rules", f"metadata.annotations.{keys.TRAFFIC}"),
    )


def _port(ports: list[Json]) -> int:
    number: int = min(ports, key=lambda port: port.get("name") != "serve", default=_DEFAULT_PORT)["port"]
    return number
