"""A Gateway controller. It takes time to apply a route's weights, and reports only what it has applied.

Its state is the weights by which each route truly sends requests.
"""

from rpds import HashTrieMap

from ...model import FrozenMap, Ref
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context, View, put_in_force
from .._kernel.objects import Index
from .._kernel.routes import Route
from .._kernel.shapes import whole
from .._kernel.values import Effect, Task
from ..stored import Tree, dig, name_of, ref_of, uid_of
from .endpoints import deselect

WHO = "gateway"
_GROUP = "gateway.networking.k8s.io"
GATEWAY, HTTP_ROUTE = f"Gateway.{_GROUP}", f"HTTPRoute.{_GROUP}"
_NO_WEIGHTS: FrozenMap[str, int] = FrozenMap()


def weights_of(route: Tree | None) -> FrozenMap[str, int]:
    """What its first rule asks for, by the cluster whose Service each backend names."""
    rules = dig(route, "spec", "rules", default=())
    backends = rules[0].get("backendRefs", ()) if rules else ()
    return FrozenMap(
        (ref.get("name", "").removesuffix("-serve-svc"), ref.get("weight", 1)) for ref in backends
    )


def applied_weights(view: View, route: Ref) -> FrozenMap[str, int]:
    return view.state(GATEWAYS).get(route, _NO_WEIGHTS)


def _named(route: Tree) -> list[Ref]:
    """Its Gateways and its Services."""
    namespace, spec = route["metadata"]["namespace"], route.get("spec", {})
    backends = (ref for rule in spec.get("rules", ()) for ref in rule.get("backendRefs", ()))
    return [
        Ref(kind, ref.get("namespace", namespace), ref.get("name", ""))
        for kind, refs in ((GATEWAY, spec.get("parentRefs", ())), ("Service", backends))
        for ref in refs
    ]


_ROUTES = Index("routes by their Gateways and Services", HTTP_ROUTE, _named)


def _conditions(obj: Tree, **holding: bool) -> list[dict[str, object]]:
    common = {"observedGeneration": obj["metadata"].get("generation", 1), "message": ""}
    return [
        {"type": type_, "status": str(true), "reason": type_, **common} for type_, true in holding.items()
    ]


def _apply(sim: Context, route: Ref, weights: FrozenMap[str, int]) -> None:
    for cluster, weight in applied_weights(sim, route).items():
        if weight and not weights.get(cluster):
            deselect(sim, Ref("RayCluster", route.namespace, cluster))
    state = sim.state(GATEWAYS)
    sim.set_state(GATEWAYS, state.insert(route, weights) if weights else state.discard(route))


class ProgramGateway(Task):
    def run(self, sim: Context) -> None:
        if (gateway := sim.objects.get(self.target, self.detail)) and not sim.fault(events.StallGateway):
            conditions = _conditions(gateway, Accepted=True, Programmed=True)
            sim.patch_status(WHO, self.target, {"conditions": conditions})


class ApplyRoute(Task):
    def run(self, sim: Context) -> None:
        route = sim.objects.get(self.target, self.detail)
        if route is None or sim.fault(events.StallGateway):
            return
        named, weights = _named(route), weights_of(route)
        parents = [ref for ref in named if ref.kind == GATEWAY and sim.objects.get(ref)]
        resolved = all(sim.objects.get(ref) for ref in named if ref.kind == "Service")
        if parents and weights != applied_weights(sim, self.target):
            shares = ", ".join(f"{weight}% to {name}" for name, weight in weights.items())
            sim.note(WHO, f"route {name_of(route)} sends {shares}", self.target)
        _apply(sim, self.target, weights if parents else _NO_WEIGHTS)
        conditions = _conditions(route, Accepted=True, ResolvedRefs=resolved)
        entries = [
            {
                "parentRef": {"name": ref.name},
                "controllerName": "example.com/gateway",
                "conditions": conditions,
            }
            for ref in parents
        ]
        sim.patch_status(WHO, self.target, {"parents": entries})


def _consider(sim: Context, obj: Tree) -> None:
    task = ProgramGateway if ref_of(obj).kind == GATEWAY else ApplyRoute
    sim.later(task(ref_of(obj), uid_of(obj)), sim.environment.gateway_apply)


def _notice_own(sim: Context, change: Effect) -> None:
    if change.after and change.after.get("spec") != dig(change.before, "spec"):
        _consider(sim, change.after)
    elif change.after is None and change.target.kind == HTTP_ROUTE:
        _apply(sim, change.target, _NO_WEIGHTS)
    _notice_named(sim, change)


def _notice_named(sim: Context, change: Effect) -> None:
    if change.before is None or change.after is None:
        for route in sim.objects.find(_ROUTES, change.target):
            _consider(sim, route)


def _resume(sim: Context) -> None:
    for obj in (*sim.objects.of_kind(GATEWAY), *sim.objects.of_kind(HTTP_ROUTE)):
        _consider(sim, obj)


_REFERENCE = {"name": str, "namespace": str, "weight": whole}
GATEWAYS: "Actor[HashTrieMap[Ref, FrozenMap[str, int]]]" = Actor(
    "Gateway controller",
    HashTrieMap(),
    wakes_on={GATEWAY: _notice_own, HTTP_ROUTE: _notice_own, "Service": _notice_named},
    handles={events.StallGateway: put_in_force},
    indexes=[_ROUTES],
    shapes={HTTP_ROUTE: {"spec": {"parentRefs": (_REFERENCE,), "rules": ({"backendRefs": (_REFERENCE,)},)}}},
    routes=[
        Route(f"{_GROUP}/v1", "Gateway", "gateways", has_status=True, key=GATEWAY),
        Route(f"{_GROUP}/v1", "HTTPRoute", "httproutes", has_status=True, key=HTTP_ROUTE),
    ],
    recovers=_resume,
)
