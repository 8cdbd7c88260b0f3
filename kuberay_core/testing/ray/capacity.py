"""Histories on real nodes: one that is lost with many pods, a full cluster, Kueue, and Ray's autoscaler."""

from collections.abc import Iterator
from typing import Any

import attrs

from ...model._frozen import Json
from ...sim import NodePool, Queue, Scenario, World, ray
from ...sim import events as e
from ...sim.ray.lookups import CLUSTER_SPEC_PATH, QUEUE, clusters_of
from ...sim.stored import Tree, dig, name_of, node_of, ref_of, terminating
from .._histories import ENVIRONMENT, seconds
from .._suite import Aspect, Choose
from . import truth
from .manifests import plain_cluster, plain_job

_AMPLE = {"cpu": "1k", "memory": "1Pi", "nvidia.com/gpu": "1k", "google.com/tpu": "1k"}


def _with(scenario: Scenario, root: Json, *timed: tuple[float, e.Event], **environment: Any) -> Scenario:
    return attrs.evolve(
        scenario,
        objects=[root, *scenario.objects[1:]],
        events=[*scenario.events, *((seconds(at), event) for at, event in timed)],
        environment=attrs.evolve(scenario.environment, **environment),
    )


def _on_nodes(
    scenario: Scenario, nodes: int, pods: int, *timed: tuple[float, e.Event], **others: Any
) -> Scenario:
    pool = NodePool(name="node", nodes=nodes, resources={**_AMPLE, "pods": pods})
    return _with(scenario, scenario.objects[0].thaw(), *timed, pools=[pool], placement="pack", **others)


def _queued(scenario: Scenario, evicted_at: float) -> Scenario:
    root = scenario.objects[0].thaw()
    root["metadata"].setdefault("labels", {})[QUEUE] = "team"
    if root["kind"] == "RayJob":  # as Kueue requires
        root["spec"].pop("deletionStrategy", None)
        root["spec"]["shutdownAfterJobFinishes"] = True
    eviction = evicted_at, e.EvictWorkload(name="demo")
    return _with(scenario, root, eviction, queues=[Queue(name="team", quota={"pods": 100})])


def _under_demand(scenario: Scenario, *demands: tuple[float, int]) -> Scenario:
    root = scenario.objects[0].thaw()
    spec = dig(root, *CLUSTER_SPEC_PATH[root["kind"]])
    spec["enableInTreeAutoscaling"] = True
    spec["headGroupSpec"].setdefault("rayStartParams", {})["num-cpus"] = "0"
    for group in spec.get("workerGroupSpecs", ()):
        group.setdefault("rayStartParams", {})["num-cpus"] = "1"
        group.pop("numOfHosts", None)  # of which the autoscaler knows nothing
    # The autoscaler finds its nodes by their labels, so a stranger's pod with them would keep it resizing.
    roots = [obj for obj in scenario.objects if obj.thaw()["kind"] != "Pod"]
    scenario = attrs.evolve(scenario, objects=roots)
    timed = ((at, e.Demand(name="demo", tasks=tasks)) for at, tasks in demands)
    return _with(scenario, root, *timed, scheduler="gang")


def _vary(choose: Choose, scenario: Scenario) -> Scenario:
    at, root = choose([30, 8, 0.025, 70]), scenario.objects[0].thaw()
    if dig(root, "spec", "clusterSelector"):
        return scenario
    match choose(["crowded", "full", "queued", *["demand"] * (root["kind"] == "RayCluster")]):
        case "crowded":
            outage = choose([e.LoseNode(node="node-0"), e.DrainNode(node="node-0")])
            return _on_nodes(scenario, 4, 110, (at, outage))
        case "full":
            return _on_nodes(scenario, 2, choose([2, 1, 3]))
        case "queued":
            return _queued(scenario, at)
    return _under_demand(scenario, (at, choose([3, 1, 4])), (at + choose([60, 5]), choose([1, 0, 4])))


def _openings() -> Iterator[Scenario]:
    def alone(root: Json) -> Scenario:
        return Scenario(objects=[root], environment=ENVIRONMENT)

    yield _on_nodes(
        alone(plain_cluster()), 2, 110, (30, e.LoseNode(node="node-0")), (31, e.Scale(replicas=3))
    )
    yield _on_nodes(alone(plain_cluster()), 1, 3, (30, e.Scale(replicas=4)), (60, e.Scale(replicas=1)))
    yield _queued(alone(plain_job()), 30)
    demanded = _under_demand(alone(plain_cluster()), (20, 2), (60, 3))
    yield _with(demanded, demanded.objects[0].thaw(), (30, e.LoseNode(index=0)))


def _waits_for_room(world: World, root: Tree) -> bool:
    """A cluster is judged all the same, by the pods that it has been given."""
    if not world.environment.pools or ref_of(root).kind == "RayCluster":
        return False
    pods = (pod for cluster in clusters_of(world.objects, root) for pod in truth.pods_of(world, cluster))
    return any(not node_of(pod) and not terminating(pod) for pod in pods)


def _holds_up_the_autoscaler(world: World, root: Tree) -> Iterator[str]:
    """It writes nothing more until each pod that it has named is being deleted."""
    if ref_of(root) in world.state(ray.SCALING).scalers and not terminating(root):
        groups = truth.groups(root["spec"]).values()
        named = {
            name for group in groups for name in dig(group, "scaleStrategy", "workersToDelete", default=())
        }
        for pod in truth.pods_of(world, root):
            if name_of(pod) in named and not terminating(pod):
                yield f"its autoscaler waits for pod {name_of(pod)} to be deleted"


ASPECT = Aspect(
    name="capacity",
    kinds=["RayCluster", "RayJob", "RayService"],
    vary=_vary,
    openings=_openings,
    excuses=_waits_for_room,
    shortfalls=_holds_up_the_autoscaler,
)
