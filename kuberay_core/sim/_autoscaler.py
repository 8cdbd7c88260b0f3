"""Ray's autoscaler, as the second writer of a cluster's spec. Events say what it wants."""

from typing import Any

from ..model import Ref
from ..model._numbers import INT32_MAX
from ..model.ray import keys
from . import _server
from ._state import Task
from ._turn import Turn
from .trees import Tree, dig, finished, label, name_of, ref_of, terminating

_ACTOR = "autoscaler"


def _named(group: Tree) -> tuple[str, ...]:
    names: tuple[str, ...] = dig(group, "scaleStrategy", "workersToDelete", default=())
    return names


def _write(turn: Turn, cluster: Tree, group: Tree, changes: dict[str, Any]) -> None:
    groups = [
        {**other, **changes} if other is group else other for other in cluster["spec"]["workerGroupSpecs"]
    ]
    _server.write(turn, _ACTOR, "update", ref_of(cluster), {"spec": {"workerGroupSpecs": groups}})


def resize(turn: Turn, cluster: Tree, group: Tree, replicas: int) -> None:
    """It keeps within the group's bounds, and to shrink it names the replicas of lowest index."""
    replicas = min(max(replicas, group.get("minReplicas", 0)), group.get("maxReplicas", INT32_MAX))
    staying: dict[int, list[str]] = {}
    for pod in turn.objects.pods(*ref_of(cluster)[1:]):
        leaving = terminating(pod) or finished(pod) or name_of(pod) in _named(group)
        if label(pod, keys.GROUP) == group["groupName"] and not leaving:
            staying.setdefault(int(label(pod, keys.REPLICA_INDEX) or 0), []).append(name_of(pod))
    victims = [
        name for index in sorted(staying)[: max(len(staying) - replicas, 0)] for name in staying[index]
    ]
    strategy = {"workersToDelete": [*_named(group), *victims]}
    _write(turn, cluster, group, {"replicas": replicas, "scaleStrategy": strategy})


def tidy(turn: Turn, task: Task) -> None:
    """It clears `workersToDelete` once every pod named there is gone."""
    cluster = turn.get(task.target)
    for group in dig(cluster, "spec", "workerGroupSpecs", default=()):
        pods = [turn.get(Ref("Pod", task.target.namespace, name)) for name in _named(group)]
        if cluster and pods and not any(pods):
            _write(turn, cluster, group, {"scaleStrategy": {}})
            turn.later("tidy", task.target)  # for the next group, on the spec as it now is
            return
