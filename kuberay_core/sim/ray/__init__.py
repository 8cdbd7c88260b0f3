"""What an invariant can know of Ray in a world."""

from datetime import datetime

from ...model import Ref
from ...ray.kueue.values import Workload
from .._housekeeping import served_cluster
from .._objects import Objects
from .._state import Attempt, Head
from .._world import World
from ..trees import Tree, cluster_spec, uid_of

__all__ = [
    "Attempt",
    "Head",
    "attempt_of",
    "cluster_spec",
    "deselected_at",
    "heads",
    "memory_of",
    "pod_sets_of",
    "pods",
    "served_cluster",
]


def heads(objects: Objects, namespace: str, cluster: str) -> list[Tree]:
    return objects.heads(namespace, cluster)


def pods(objects: Objects, namespace: str, cluster: str) -> list[Tree]:
    return objects.pods(namespace, cluster)


def memory_of(world: World, head: Tree) -> Head:
    return world._state.heads.get(uid_of(head), Head())


def attempt_of(world: World, job: Tree) -> Attempt:
    return world._state.attempts.get(uid_of(job), Attempt())


def deselected_at(world: World, cluster: Ref) -> datetime | None:
    return world._state.deselected.get(cluster)


def pod_sets_of(world: World, root: Tree) -> tuple[Workload, ...]:
    return world._pod_sets(root)
