"""Histories of incremental upgrades, and what must hold of their traffic and capacity."""

from collections.abc import Iterator

import attrs

from ...model import Ref
from ...model._frozen import Json
from ...model.ray import keys
from ...sim import Scenario, Verb, World, ray
from ...sim import events as e
from ...sim.ray.gateway import HTTP_ROUTE, applied_weights, weights_of
from ...sim.stored import Tree, condition, dig, label, name_of, owner_of, ref_of, terminating, uid_of
from .._histories import ENVIRONMENT, SETTINGS, seconds
from .._invariant import Invariant, Step, Verdicts
from .._suite import Aspect, Choose, SmallWorld
from . import truth
from .manifests import plain_cluster_spec, resource, serve_config

_UPGRADE, _REVERT, _THIRD = (e.SetImage(image=f"ray:{version}") for version in (2, 1, 3))
_ALL = 100


def strategy(surge: int, step: int, interval: int = 5) -> Json:
    options = {"maxSurgePercent": surge, "stepSizePercent": step, "intervalSeconds": interval}
    return {"type": truth.INCREMENTAL, "clusterUpgradeOptions": {**options, "gatewayClassName": "any"}}


def service(surge: int = 50, step: int = 25, interval: int = 5) -> Json:
    spec = {
        "serveConfigV2": serve_config(1),
        "rayClusterConfig": {**plain_cluster_spec(0), "enableInTreeAutoscaling": True},
        "rayClusterDeletionDelaySeconds": 0,
        "upgradeStrategy": strategy(surge, step, interval),
    }
    return resource("RayService", spec)


def history(*events: tuple[float, e.Event], root: Json | None = None) -> Scenario:
    """An upgrade that begins after 30 s."""
    timed = [(seconds(at), event) for at, event in sorted([(30, _UPGRADE), *events], key=lambda p: p[0])]
    return Scenario(objects=[root or service()], events=timed, environment=ENVIRONMENT, settings=SETTINGS)


def openings() -> Iterator[Scenario]:
    yield history((62, e.StallGateway(lasting=seconds(40))), (85, e.RestartController()))
    yield history((85, _REVERT), (86, e.CrashController()))
    yield history((70, e.EvictPod(group="head")), root=service(100, 50, 30))


def vary(choose: Choose, scenario: Scenario) -> Scenario:
    root, *others = (document.thaw() for document in scenario.objects)
    if root["kind"] != "RayService":
        return scenario
    surge, step = choose([(50, 25), (100, 100), (100, 40), (60, 60), (40, 30)])
    chosen, start = strategy(surge, step, choose([5, 1, 15])), choose([25, 40])
    root["spec"]["rayClusterConfig"]["enableInTreeAutoscaling"] = True
    root["spec"].pop("upgradeStrategy", None)
    kind = choose(["HTTPRoute", "Gateway"])
    midway: list[e.Event] = [
        _REVERT,
        _REVERT,
        _THIRD,
        e.RestartController(),
        e.CrashController(after=choose([1, 2])),
        e.StallGateway(lasting=seconds(choose([30, 90]))),
        e.DeleteOwned(kind=kind),
        e.LagCache(kind=kind),
        e.LoseReply(kind=choose([kind, "Ray", "RayCluster"])),
        e.RefuseRequests(kind=choose([kind, "RayService", "RayCluster"]), lasting=seconds(30)),
        e.EvictPod(group="head"),
        e.Remove(cluster=True),
    ]
    events = [_UPGRADE, *(choose(midway) for _ in range(choose([1, 2, 3])))]
    change = choose(["", "", "", "", "to", "from"])
    if change != "to":
        root["spec"]["upgradeStrategy"] = chosen
    if change:
        events.append(e.Edit(patch={"spec": {"upgradeStrategy": chosen if change == "to" else None}}))
    times = [start, *(start + choose([30, 45, 60, 80, 3, 20.035]) for _ in events[1:])]
    drawn = [(at, _autoscaled(event)) for at, event in scenario.events]
    timed = sorted([*zip(map(seconds, times), events, strict=True), *drawn], key=lambda pair: pair[0])
    environment = attrs.evolve(scenario.environment, gateway_apply=seconds(choose([2, 0, 25])))
    return attrs.evolve(scenario, objects=[root, *others], events=timed, environment=environment)


def _autoscaled(event: e.Event) -> e.Event:
    return e.Autoscale(**attrs.asdict(event)) if isinstance(event, e.Scale) else event


# What is true of a route's clusters


def _capacity(world: World, namespace: str, cluster: str) -> float | None:
    """None unless its head is ready and has a Serve config."""
    heads = (head for head in ray.heads(world.objects, namespace, cluster) if _is_ready(head))
    return next((ray.memory_of(world, head).target_capacity for head in heads), None)


def _is_ready(pod: Tree | None) -> bool:
    return pod is not None and condition(pod, "Ready") and not terminating(pod)


def _serves(pod: Tree | None) -> bool:
    return pod is not None and _is_ready(pod) and label(pod, keys.SERVE) == "true"


def _has_failed(step: Step, namespace: str, cluster: str) -> bool:
    """Whether it has gone, has no pod to take requests, or has ever lost one or its head."""
    found = step.before.get("RayCluster", cluster, namespace)
    if (
        not found
        or terminating(found)
        or not any(map(_serves, ray.pods(step.before.objects, namespace, cluster)))
    ):
        return True
    changes = (c for c in step.history if c.target[:2] == ("Pod", namespace) and c.before)
    return any(
        label(change.latest, keys.CLUSTER) == cluster
        and any(was(change.before) and not was(change.after) for was in (_serves, _is_ready))
        for change in changes
    )


def _judged(world: World, route: Tree) -> list[Tree]:
    """The versions of its RayService, if each is incremental and leaves the capacity to the upgrade."""
    owners = truth.owner_versions(world, route) if owner_of(route).get("kind") == "RayService" else []
    plain = all(
        truth.is_incremental(s) and "target_capacity" not in s["spec"].get("serveConfigV2", "")
        for s in owners
    )
    return owners if plain else []


def _resized(step: Step) -> Iterator[tuple[Tree, str, float, float]]:
    """Each route's clusters that had a Serve config, and have been given another capacity."""
    if step.after.objects.count_of_kind(HTTP_ROUTE) and any(c.verb == Verb.CALL for c in step.effects):
        for route in step.after.objects.of_kind(HTTP_ROUTE):
            namespace = ref_of(route).namespace
            clusters = {**applied_weights(step.after, ref_of(route)), **weights_of(route)}
            for cluster in clusters if _judged(step.before, route) else ():
                was, now = (_capacity(world, namespace, cluster) for world in (step.before, step.after))
                if was is not None and now is not None and was != now:
                    yield route, cluster, was, now


def _raised(step: Step) -> Iterator[tuple[Ref, int, list[str]]]:
    """Each cluster that is given more traffic, its new weight, and those that give it."""
    for effect in step.done("update", HTTP_ROUTE):
        was, now = weights_of(effect.before), weights_of(effect.after)
        givers = [name for name, weight in was.items() if weight > now.get(name, 0)]
        for name, weight in now.items() if _judged(step.before, effect.latest) else ():
            if weight > was.get(name, 0):
                yield Ref("RayCluster", effect.target.namespace, name), weight, givers


def traffic_is_within_capacity(step: Step) -> Verdicts:
    for route, cluster, was, now in _resized(step):
        weight = max(
            w.get(cluster, 0) for w in (weights_of(route), applied_weights(step.after, ref_of(route)))
        )
        cut = now < was and now < weight
        yield f"cluster {cluster} is cut to {now:g}% while it gets {weight}% of the traffic" if cut else None
    for (_, namespace, cluster), weight, givers in _raised(step):
        capacity = _capacity(step.after, namespace, cluster)
        if capacity is not None and any(step.before.get("RayCluster", name, namespace) for name in givers):
            short = capacity < weight
            yield (
                f"cluster {cluster} is given {weight}% of the traffic at {capacity:g}% capacity"
                if short
                else None
            )


def capacity_is_within_the_surge(step: Step) -> Verdicts:
    for route, cluster, was, now in _resized(step):
        namespace, clusters = ref_of(route).namespace, weights_of(route)
        options = (s["spec"]["upgradeStrategy"]["clusterUpgradeOptions"] for s in _judged(step.before, route))
        limit = _ALL + max(given.get("maxSurgePercent", _ALL) for given in options)
        total = sum(_capacity(step.after, namespace, name) or 0 for name in clusters)
        if (
            now > was
            and total > limit
            and not any(_has_failed(step, namespace, n) for n in clusters if n != cluster)
        ):
            yield f"cluster {cluster} grows to {now:g}%, which makes {total:g}% in all; the limit is {limit}%"
        else:
            yield None


def weight_goes_to_a_serving_cluster(step: Step) -> Verdicts:
    world = step.before
    for (_, namespace, name), weight, givers in _raised(step):
        cluster = world.get("RayCluster", name, namespace)
        states = [
            ray.memory_of(world, head).serve_status for head in ray.heads(world.objects, namespace, name)
        ]
        has_pod = cluster is not None and any(map(_serves, truth.lately_seen_pods(world, cluster)))
        if ("RUNNING" in states and has_pod) or all(_has_failed(step, namespace, giver) for giver in givers):
            yield None
        else:
            lack = "has no pod to take it" if "RUNNING" in states else "is not running its applications"
            yield f"cluster {name} is given {weight}% of the traffic, and {lack}"


def upgrades_end(step: Step) -> Verdicts:
    world = step.after
    for root in filter(truth.is_incremental, world.list("RayService")):
        clusters = truth.owned(world, uid_of(root), "RayCluster")
        waits = root["spec"].get("suspend") or any(truth.head_is_stuck(world, c) for c in clusters)
        unready = any(
            not _is_ready(pod) for c in clusters for pod in ray.heads(world.objects, *ref_of(c)[1:])
        )
        unready = unready or any(truth.unschedulable(p) for c in clusters for p in truth.pods_of(world, c))
        waits = waits or truth.invalid(root) or ray.cluster_spec(root).get("suspend")
        if clusters and not (waits or unready or terminating(root) or step.waits_on_purpose(root)):
            yield next((f"RayService {name_of(root)} {words}" for words in _unfinished(world, root)), None)


def _unfinished(world: World, root: Tree) -> Iterator[str]:
    namespace, weights = ref_of(root).namespace, applied_weights(world, truth.route_of(root))
    if list(weights.values()) != [_ALL]:
        yield f"stays at the weights {dict(weights)}"
    elif "target_capacity" not in dig(root, "spec", "serveConfigV2", default=""):
        capacities = (_capacity(world, namespace, cluster) for cluster in weights)
        yield from (f"stays at {capacity}% capacity" for capacity in capacities if capacity != _ALL)
    yield from (f"keeps {c} true" for c in ("UpgradeInProgress", "RollbackInProgress") if condition(root, c))


_OWN_CAPACITY = "a Serve config with a `target_capacity` of its own"
ASPECT = Aspect(
    name="incremental",
    kinds=["RayService"],
    vary=vary,
    openings=openings,
    invariants=[
        Invariant(
            name="traffic-within-capacity",
            statement=(
                "In an incremental upgrade no cluster is given more traffic than it has capacity, "
                "nor cut below what the Gateway still sends it."
            ),
            judge=traffic_is_within_capacity,
            exemptions=("the traffic of a cluster that has been deleted", _OWN_CAPACITY),
        ),
        Invariant(
            name="capacity-within-surge",
            statement="No cluster grows so that the two exceed 100% by more than `maxSurgePercent`.",
            judge=capacity_is_within_the_surge,
            exemptions=("growth beside a cluster that has lost a pod", _OWN_CAPACITY),
        ),
        Invariant(
            name="weight-to-serving-cluster",
            statement="A route gives more weight only to a cluster whose applications run, on a ready pod.",
            judge=weight_goes_to_a_serving_cluster,
            exemptions=("traffic that is taken from a cluster which has lost a pod", _OWN_CAPACITY),
        ),
        Invariant(
            name="upgrade-ends",
            statement=(
                "An incremental upgrade ends or rolls back, whenever the controller restarts: "
                "one cluster gets all the traffic, at full capacity."
            ),
            judge=upgrades_end,
            when="settled",
            exemptions=(
                "a spec that is invalid or suspended",
                "a `DeliberateWait` that holds",
                "a head that is stuck, or a pod that cannot start",
            ),
        ),
    ],
)

WORLD = SmallWorld(
    name="incremental",
    objects=[service(50, 50, 1)],
    faults=(_UPGRADE,),
    lagging=(),
    warm=True,
)
