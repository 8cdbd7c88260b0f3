"""Ray's autoscaler, as the second writer of a cluster's spec. Events say what it wants.

Its state is what it wants and has yet to write: for each cluster, replicas by group.
"""

from collections.abc import Mapping
from itertools import filterfalse
from typing import Any

from rpds import HashTrieMap

from ...model import FrozenMap, Ref
from ...model._numbers import INT32_MAX
from ...model.ray import keys
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.values import Effect, Task
from .._user import chosen_root, number
from ..trees import Tree, dig, finished, label, name_of, ref_of, terminating
from . import lookups

WHO = "autoscaler"


def _named(group: Tree) -> tuple[str, ...]:
    names: tuple[str, ...] = dig(group, "scaleStrategy", "workersToDelete", default=())
    return names


def _groups(cluster: Tree) -> tuple[Tree, ...]:
    groups: tuple[Tree, ...] = cluster["spec"].get("workerGroupSpecs", ())
    return groups


def _is_blocked(sim: Context, cluster: Tree) -> bool:
    """It writes nothing, for any group, while a list names a live pod of the cluster."""
    ref = ref_of(cluster)
    named = (
        sim.objects.get(Ref("Pod", ref.namespace, name))
        for group in _groups(cluster)
        for name in _named(group)
    )
    return any(pod and not terminating(pod) and lookups.cluster_ref(pod) == ref for pod in named)


def _is_version_1(cluster: Tree) -> bool:
    return bool(dig(cluster, "spec", "autoscalerOptions", "version") == "v1")


def _resized(group: Tree, live: list[Tree], wanted: int | None) -> Mapping[str, Any]:
    """A list of names is replaced, never added to. To shrink it names the replicas of lowest index."""
    pods = [pod for pod in live if label(pod, keys.GROUP) == group["groupName"]]
    staying: dict[int, list[str]] = {}
    if wanted is None:  # so `replicas` that a user has lowered are raised again
        wanted = max(group.get("replicas", 0), len(pods) // max(group.get("numOfHosts", 1), 1))
    else:
        for pod in filterfalse(finished, pods):
            staying.setdefault(number(pod, keys.REPLICA_INDEX), []).append(name_of(pod))
    replicas = min(max(wanted, group.get("minReplicas", 0)), group.get("maxReplicas", INT32_MAX))
    victims = [
        name for index in sorted(staying)[: max(len(staying) - replicas, 0)] for name in staying[index]
    ]
    strategy = {"scaleStrategy": {"workersToDelete": victims}} if victims or _named(group) else {}
    return {**group, "replicas": replicas, **strategy}


class Resize(Task):
    """One loop of the autoscaler. Version 2 leaves a finished list of names as it is until its next patch."""

    def run(self, sim: Context) -> None:
        cluster, wishes = sim.objects.get(self.target), sim.state(AUTOSCALER)
        if cluster is None or _is_blocked(sim, cluster):
            return
        sim.set_state(AUTOSCALER, wishes.discard(self.target))
        if wanted := wishes.get(self.target):
            live = [pod for pod in lookups.pods(sim.objects, *self.target[1:]) if not terminating(pod)]
            groups = [_resized(group, live, wanted.get(group["groupName"])) for group in _groups(cluster)]
        elif _is_version_1(cluster) and any(map(_named, _groups(cluster))):
            emptied = {"scaleStrategy": {"workersToDelete": ()}}
            groups = [{**group, **emptied} if _named(group) else group for group in _groups(cluster)]
        else:
            return
        sim.patch(WHO, self.target, {"spec": {"workerGroupSpecs": groups}})


def _want(sim: Context, event: events.Autoscale) -> bool:
    root = chosen_root(sim, event)
    for cluster in lookups.clusters_of(sim.objects, root) if root else ():
        group = lookups.worker_group(cluster["spec"], event.group)
        if group and cluster["spec"].get("enableInTreeAutoscaling"):
            ref, wishes = ref_of(cluster), sim.state(AUTOSCALER)
            wanted = FrozenMap({**wishes.get(ref, FrozenMap()), group["groupName"]: event.replicas})
            sim.set_state(AUTOSCALER, wishes.insert(ref, wanted))
            Resize(ref).run(sim)
            return True
    return False


def _wake(sim: Context, ref: Ref) -> None:
    cluster = sim.objects.get(ref)
    if cluster is None:
        sim.set_state(AUTOSCALER, sim.state(AUTOSCALER).discard(ref))
    elif cluster["spec"].get("enableInTreeAutoscaling") and (
        ref in sim.state(AUTOSCALER) or (_is_version_1(cluster) and any(map(_named, _groups(cluster))))
    ):
        sim.later(Resize(ref))


def _notice_pod(sim: Context, change: Effect) -> None:
    if change.after is None or terminating(change.after):
        _wake(sim, lookups.cluster_ref(change.latest))


def _notice_cluster(sim: Context, change: Effect) -> None:
    _wake(sim, change.target)


AUTOSCALER: "Actor[HashTrieMap[Ref, FrozenMap[str, int]]]" = Actor(
    "Ray's autoscaler",
    HashTrieMap(),
    wakes_on={"Pod": _notice_pod, "RayCluster": _notice_cluster},
    handles={events.Autoscale: _want},
)
