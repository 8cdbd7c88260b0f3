"""Where and when pods may run: the scheduler, gang scheduling, and Kueue's gates."""

from ..model import FrozenMap, Ref, Snapshot
from ..model._numbers import INT32_MAX
from ..model.ray import keys
from ..ray.defaults import load
from ..ray.kueue.gates import pods_to_ungate
from ._state import Task
from ._turn import Turn
from .trees import Tree, dig, finished, label, name_of, owner_of, ref_of, terminating, uid_of

_GATE = FrozenMap(name=keys.KUEUE_ELASTIC)


def schedule(turn: Turn, task: Task) -> None:
    """Bind what can be bound of one cluster's pods, each to a node of its own."""
    _, namespace, name = task.target
    cluster, environment = turn.get(task.target), turn.environment
    if cluster and environment.kueue_quota is not None and _is_elastic(cluster):
        _admit(turn, cluster, environment.kueue_quota)
    if environment.scheduler == "external":
        return
    waiting = [pod for pod in turn.objects.pending(namespace, name) if schedulable(pod)]
    waiting.sort(key=lambda pod: label(pod, keys.NODE_TYPE) != "head")
    room = len(waiting)
    if environment.capacity is not None and waiting:
        room = max(environment.capacity - sum(map(_holds_room, turn.objects.of_kind("Pod"))), 0)
    if environment.scheduler == "gang" and cluster and waiting:
        placed = sum(_holds_room(pod) and not terminating(pod) for pod in turn.objects.pods(namespace, name))
        room = room if placed + min(room, len(waiting)) >= _gang_size(cluster) else 0
    for pod in waiting[:room]:
        turn.patch(
            "scheduler", pod, {"spec": {"nodeName": f"node-{turn.serial}"}, "status": {"conditions": None}}
        )
    for pod in waiting[room:]:
        unplaced = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        turn.patch("scheduler", pod, {"status": {"conditions": [unplaced]}})


def schedulable(pod: Tree) -> bool:
    spec = pod["spec"]
    return not (spec.get("nodeName") or spec.get("schedulingGates") or terminating(pod) or finished(pod))


def _holds_room(pod: Tree) -> bool:
    return bool(pod["spec"].get("nodeName")) and not finished(pod)


def _gang_size(cluster: Tree) -> int:
    spec = cluster["spec"]
    fields = ("minReplicas",) if spec.get("enableInTreeAutoscaling") else ("minReplicas", "replicas")
    sizes = (
        min(max(group.get(field, 0) for field in fields), group.get("maxReplicas", INT32_MAX))
        * group.get("numOfHosts", 1)
        for group in spec.get("workerGroupSpecs", ())
        if not group.get("suspend")
    )
    total: int = 1 + sum(sizes)
    return total


def _is_elastic(cluster: Tree) -> bool:
    return bool(dig(cluster, "metadata", "annotations", keys.KUEUE_ELASTIC) == "true")


def _admit(turn: Turn, cluster: Tree, quota: int) -> None:
    """Gate new pods, as Kueue's webhook has templates do; admit the counts that fit; ungate so many."""
    _, namespace, name = ref_of(cluster)
    for pod in turn.objects.pending(namespace, name):
        if not label(pod, keys.KUEUE_POD_SET):
            pod_set = "head" if label(pod, keys.NODE_TYPE) == "head" else label(pod, keys.GROUP).lower()
            gates = [*pod["spec"].get("schedulingGates", ()), _GATE]
            patch = {
                "metadata": {"labels": {keys.KUEUE_POD_SET: pod_set}},
                "spec": {"schedulingGates": gates},
            }
            turn.patch("kueue", pod, {**patch})

    root = turn.objects.owner(cluster, owner_of(cluster)) or cluster
    snapshot: Snapshot = load([root, cluster, *turn.objects.pods(namespace, name)], now=turn.now)
    workloads = turn.rules.pod_sets(snapshot.only(ref_of(root)))
    asked = {pod_set.name: pod_set.count for workload in workloads for pod_set in workload.pod_sets}
    had = turn.admitted.get(uid_of(cluster), FrozenMap())
    others = sum(sum(counts.values()) for counts in turn.admitted.values()) - sum(had.values())
    fits = others + sum(asked.values()) <= quota
    granted = FrozenMap(asked if fits else {key: min(count, had.get(key, 0)) for key, count in asked.items()})
    if granted != had:
        turn.admitted = turn.admitted.insert(uid_of(cluster), granted)
        counts = ", ".join(f"{key} {count}" for key, count in granted.items())
        turn.note("kueue", f"admits pod sets of {name_of(root)}: {counts}", ref_of(root))
        reconsider_all(turn)

    for decision in pods_to_ungate(snapshot.objects.pods(namespace, name), granted):
        for pod in filter(None, (turn.get(Ref("Pod", namespace, chosen)) for chosen in decision.ungate)):
            rest = [gate for gate in pod["spec"]["schedulingGates"] if gate != _GATE]
            turn.patch("kueue", pod, {"spec": {"schedulingGates": rest or None}})


def reconsider_all(turn: Turn) -> None:
    """Room has come free, and it may be anyone's."""
    if turn.environment.capacity is not None or turn.environment.kueue_quota is not None:
        for cluster in turn.objects.of_kind("RayCluster"):
            turn.later("schedule", ref_of(cluster))
