"""Ray's autoscaler, as the second writer of a cluster's spec. `Autoscale` says what it wants.

Its state is what it wants and has yet to write: for each cluster, replicas by group.
"""

from collections.abc import Mapping
from itertools import filterfalse
from typing import Any

from rpds import HashTrieMap

from ...engine.wording import counted
from ...model import FrozenMap, Ref
from ...model._numbers import INT32_MAX
from ...model.ray import keys
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.values import Effect, Task
from .._user import chosen_root, number
from ..stored import Tree, dig, finished, label, name_of, ref_of, terminating
from . import lookups

WHO = "autoscaler"


def _named(group: Tree) -> tuple[str, ...]:
    names: tuple[str, ...] = dig(group, "scaleStrategy", "workersToDelete", default=())
    return names


def _groups(cluster: Tree) -> tuple[Tree, ...]:
    groups: tuple[Tree, ...] = cluster["spec"].get("workerGroupSpecs", ())
    return groups


def is_blocked(sim: Context, cluster: Tree) -> bool:
    """It writes nothing, for any group, while a list names a live pod of the cluster."""
    ref = ref_of(cluster)
    named = (
        sim.objects.get(Ref("Pod", ref.namespace, name))
        for group in _groups(cluster)
        for name in _named(group)
    )
    return any(pod and not terminating(pod) and lookups.cluster_ref(pod) == ref for pod in named)


def is_version_1(cluster: Tree) -> bool:
    return bool(dig(cluster, "spec", "autoscalerOptions", "version") == "v1")


def hosts_of(group: Tree) -> int:
    return int(max(group.get("numOfHosts", 1), 1))


def _clamped(group: Tree, replicas: int) -> int:
    return int(min(max(replicas, group.get("minReplicas", 0)), group.get("maxReplicas", INT32_MAX)))


def change_sizes(
    sim: Context,
    cluster: Tree,
    live: Mapping[str, int],
    more: Mapping[str, int],
    named: Mapping[str, list[str]],
) -> None:
    """One patch. By group: the live pods, how many more are wanted, and those that are to go.

    Version 2 counts from the stored `replicas` if that is more, and so raises what a user has lowered.
    A list of names is replaced, never added to, and a finished one is emptied.
    """
    groups = []
    for group in _groups(cluster):
        name, hosts = group["groupName"], hosts_of(group)
        stored = 0 if is_version_1(cluster) else max(group.get("replicas", 0), group.get("minReplicas", 0))
        victims = named.get(name, [])
        pods = max(stored * hosts, live.get(name, 0)) + more.get(name, 0) - len(victims)
        groups.append(_resized(group, pods // hosts, victims))
    _write(sim, cluster, groups)


def _resized(group: Tree, replicas: int, victims: list[str]) -> Mapping[str, Any]:
    strategy = {"scaleStrategy": {"workersToDelete": victims}} if victims or _named(group) else {}
    return {**group, "replicas": _clamped(group, replicas), **strategy}


def _write(sim: Context, cluster: Tree, groups: list[Mapping[str, Any]]) -> None:
    changes = [
        f"sets group {new['groupName']} to {counted(new['replicas'], 'replica')}"
        for old, new in zip(_groups(cluster), groups, strict=True)
        if old.get("replicas") != new.get("replicas")
    ]
    sim.patch(WHO, ref_of(cluster), {"spec": {"workerGroupSpecs": groups}}, ", ".join(changes))


def begin_loop(sim: Context, cluster: Tree) -> bool:
    """Returns whether the loop goes on. Version 1 skips it, or empties the lists, while any holds a name."""
    if not (is_version_1(cluster) and any(map(_named, _groups(cluster)))):
        return True
    if is_blocked(sim, cluster):
        return False
    emptied = {"scaleStrategy": {"workersToDelete": ()}}
    _write(sim, cluster, [{**group, **emptied} if _named(group) else group for group in _groups(cluster)])
    return True


def _as_asked(group: Tree, live: list[Tree], wanted: int | None) -> Mapping[str, Any]:
    """To shrink it names the replicas of lowest index, which the operator would not have chosen."""
    pods = [pod for pod in live if label(pod, keys.GROUP) == group["groupName"]]
    if wanted is None:  # so `replicas` that a user has lowered are raised again
        return _resized(group, max(group.get("replicas", 0), len(pods) // hosts_of(group)), [])
    staying: dict[int, list[str]] = {}
    for pod in filterfalse(finished, pods):
        staying.setdefault(number(pod, keys.REPLICA_INDEX), []).append(name_of(pod))
    surplus = sorted(staying)[: max(len(staying) - _clamped(group, wanted), 0)]
    return _resized(group, wanted, [name for index in surplus for name in staying[index]])


class Resize(Task):
    """One loop that carries out `Autoscale`. Version 2 leaves a finished list until its next patch."""

    def run(self, sim: Context) -> None:
        cluster, wishes = sim.objects.get(self.target), sim.state(AUTOSCALER)
        if cluster is None or is_blocked(sim, cluster):
            return
        sim.set_state(AUTOSCALER, wishes.discard(self.target))
        if wanted := wishes.get(self.target):
            live = [pod for pod in lookups.pods(sim.objects, *self.target[1:]) if not terminating(pod)]
            groups = [_as_asked(group, live, wanted.get(group["groupName"])) for group in _groups(cluster)]
            sim.patch(WHO, self.target, {"spec": {"workerGroupSpecs": groups}})
            if is_version_1(cluster):  # which comes back to empty the list
                sim.set_state(AUTOSCALER, wishes.insert(self.target, FrozenMap()))
        else:
            begin_loop(sim, cluster)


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
    elif cluster["spec"].get("enableInTreeAutoscaling") and ref in sim.state(AUTOSCALER):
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
