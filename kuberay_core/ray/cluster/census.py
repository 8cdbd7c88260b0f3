"""Which pods are a cluster's own, sorted once for every rule that needs them."""

from operator import attrgetter

from ...model import Pod, RayCluster, Store
from ...model._meta import Resource
from ...model._pod import RUNNING
from ...model.ray import keys

by_name = attrgetter("name")


def may_use(cluster: Resource, obj: Pod | Resource) -> bool:
    """A cluster finds its objects by label or name, and leaves out those that another owner controls."""
    return obj.owner_uid in (cluster.meta.uid, "")


def all_heads(objects: Store, cluster: Resource) -> list[Pod]:
    """The live ones, then those that are terminating. Unlike a `Census`, this looks at no worker."""
    heads = [pod for pod in objects.heads(cluster.meta.namespace, cluster.name) if may_use(cluster, pod)]
    return sorted(heads, key=attrgetter("terminating"))


def live_heads(objects: Store, cluster: Resource) -> list[Pod]:
    return [pod for pod in all_heads(objects, cluster) if not pod.terminating]


class Census:
    """The lists of a group are in no order, since they are usually only counted. The others are by name."""

    __slots__ = ("ailing", "heads", "leaving", "terminating", "well", "workers")

    def __init__(self, objects: Store, cluster: RayCluster) -> None:
        self.heads: list[Pod] = []  # live
        self.terminating: list[Pod] = []
        # Workers, by group. Nearly all are ready and run Ray, and no later rule need look at each of those.
        self.well: dict[str, list[Pod]] = {}
        self.ailing: dict[str, list[Pod]] = {}  # the other live ones, and the hosts of multi-host replicas
        self.leaving: dict[str, list[Pod]] = {}  # terminating
        uid, group, well = cluster.meta.uid, None, list[Pod]()
        for pod in objects.pods(cluster.meta.namespace, cluster.meta.name):
            if pod.owner_uid != uid and not may_use(cluster, pod):
                continue
            if pod.node_type != "worker":
                if pod.node_type == "head":
                    (self.heads if pod.deletion_timestamp is None else self.terminating).append(pod)
            elif pod.deletion_timestamp is not None:
                self.terminating.append(pod)
                self.leaving.setdefault(pod.group, []).append(pod)
            elif pod.readiness != "True" or pod.phase != RUNNING or pod.ray_ended or pod.replica:
                self.ailing.setdefault(pod.group, []).append(pod)
            else:
                if pod.group != group:
                    well = self.well.setdefault(group := pod.group, [])
                well.append(pod)
        self.workers = self.well  # live
        if self.ailing:
            self.workers = self.well | {
                name: self.well.get(name, []) + pods for name, pods in self.ailing.items()
            }
        if len(self.heads) > 1:
            self.heads.sort(key=by_name)
        if self.terminating:
            self.terminating.sort(key=by_name)

    @property
    def all_heads(self) -> list[Pod]:
        return self.heads + [pod for pod in self.terminating if pod.node_type == "head"]

    @property
    def unfinished_heads(self) -> list[Pod]:
        """The heads that are live, or terminating and perhaps still running."""
        return [pod for pod in self.all_heads if not (pod.terminating and pod.finished)]

    @property
    def live(self) -> list[Pod]:
        return self.heads + sorted((pod for pods in self.workers.values() for pod in pods), key=by_name)

    @property
    def empty(self) -> bool:
        return not (self.heads or self.workers or self.terminating)


def group_of(pod: Pod) -> str:
    return keys.HEAD_GROUP if pod.node_type == "head" else pod.group
