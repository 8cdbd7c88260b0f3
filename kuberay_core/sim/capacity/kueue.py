"""Kueue, with one quota of pods, as it gates the pods of elastic workloads."""

from typing import NamedTuple

import attrs
from rpds import HashTrieMap, HashTrieSet

from ...model import FrozenMap, Ref
from ...model.ray import keys
from ...ray.defaults import load
from ...ray.kueue.gates import pods_to_ungate
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.values import Effect, Event, Task
from ..ray import lookups
from ..trees import Tree, dig, finished, label, name_of, owner_of, phase, ref_of

WHO = "kueue"
_GATE = FrozenMap(name=keys.KUEUE_ELASTIC)
_NOTHING: FrozenMap[str, int] = FrozenMap()


class KueueState(NamedTuple):
    admitted: "HashTrieMap[Ref, FrozenMap[str, int]]" = HashTrieMap()  # by cluster, the count of each pod set
    used: int = 0  # their sum
    waiting: "HashTrieSet[Ref]" = HashTrieSet()  # the clusters that have less than they ask for


@attrs.frozen(kw_only=True)
class Reviewed(Event):
    """Some of this cluster's pods may have lost their gates."""

    cluster: Ref


def gates_pods_of(sim: Context, cluster: Tree | None) -> bool:
    elastic = dig(cluster, "metadata", "annotations", keys.KUEUE_ELASTIC) == "true"
    return elastic and sim.environment.kueue_quota is not None


def _grant(sim: Context, cluster: Ref, counts: FrozenMap[str, int], *, content: bool) -> None:
    admitted, used, waiting = sim.state(KUEUE)
    more = sum(counts.values()) - sum(admitted.get(cluster, _NOTHING).values())
    admitted = admitted.insert(cluster, counts) if counts else admitted.discard(cluster)
    waiting = waiting.discard(cluster) if content else waiting.insert(cluster)
    sim.set_state(KUEUE, KueueState(admitted, used + more, waiting))
    for other in waiting if more < 0 else ():
        sim.later(Review(other))


class Review(Task):
    """Gate new pods, as Kueue's webhook has templates do; admit the counts that fit; ungate so many."""

    prompt = True

    def run(self, sim: Context) -> None:
        cluster, quota = sim.objects.get(self.target), sim.environment.kueue_quota
        if cluster is None or quota is None or not gates_pods_of(sim, cluster):
            return
        _, namespace, name = self.target
        for pod in sorted(lookups.pods(sim.objects, namespace, name), key=name_of):
            if phase(pod) == "Pending" and not label(pod, keys.KUEUE_POD_SET):
                _gate(sim, pod)
        owner = sim.objects.owner(cluster, owner_of(cluster))
        root = owner if owner and ref_of(owner).kind in lookups.CLUSTER_SPEC_PATH else cluster
        snapshot = load([root, cluster, *lookups.pods(sim.objects, namespace, name)], now=sim.now)
        workloads = sim.rules.pod_sets(snapshot.only(ref_of(root)))
        asked = {pod_set.name: pod_set.count for workload in workloads for pod_set in workload.pod_sets}
        had = sim.state(KUEUE).admitted.get(self.target, _NOTHING)
        fits = sim.state(KUEUE).used - sum(had.values()) + sum(asked.values()) <= quota
        granted = FrozenMap(
            asked if fits else {key: min(count, had.get(key, 0)) for key, count in asked.items()}
        )
        _grant(sim, self.target, granted, content=fits)
        if granted != had:
            counts = ", ".join(f"{key} {count}" for key, count in granted.items())
            sim.note(WHO, f"admits pod sets of {name_of(root)}: {counts}", ref_of(root))
        for decision in pods_to_ungate(snapshot.objects.pods(namespace, name), granted):
            for pod in filter(
                None, (sim.objects.get(Ref("Pod", namespace, chosen)) for chosen in decision.ungate)
            ):
                rest = [gate for gate in pod["spec"]["schedulingGates"] if gate != _GATE]
                sim.patch(WHO, ref_of(pod), {"spec": {"schedulingGates": rest or None}})
        sim.signal(Reviewed(cluster=self.target))


def _gate(sim: Context, pod: Tree) -> None:
    pod_set = "head" if lookups.is_head(pod) else label(pod, keys.GROUP).lower()
    gates = [*pod["spec"].get("schedulingGates", ()), _GATE]
    sim.patch(
        WHO,
        ref_of(pod),
        {"metadata": {"labels": {keys.KUEUE_POD_SET: pod_set}}, "spec": {"schedulingGates": gates}},
    )


def _notice_pod(sim: Context, change: Effect) -> None:
    if sim.environment.kueue_quota is not None and not (
        change.before and change.after and not finished(change.after)
    ):
        sim.later(Review(lookups.cluster_ref(change.latest)))


def _notice_cluster(sim: Context, change: Effect) -> None:
    if sim.environment.kueue_quota is None:
        return
    if change.after is None:
        _grant(sim, change.target, _NOTHING, content=True)
    elif dig(change.before, "spec") is not change.after["spec"]:
        sim.later(Review(change.target))


KUEUE = Actor("Kueue", KueueState(), wakes_on={"Pod": _notice_pod, "RayCluster": _notice_cluster})
