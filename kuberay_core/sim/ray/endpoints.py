"""The endpoints of the Services that select a cluster's Serve proxies. No other Service gets any.

Its state is when such a Service, or a route, last let go of each cluster.
"""

from datetime import datetime

from rpds import HashTrieMap

from ...model import Ref
from ...model.ray import keys
from .._kernel.actor import Actor
from .._kernel.context import Context, View
from .._kernel.values import Effect, Task
from ..stored import EMPTY, Tree, condition, dig, label, owner_of, ref_of, terminating, uid_of
from . import lookups

WHO = "kubernetes"


def served_cluster(service: Tree | None) -> str:
    """The cluster that a RayService's serve Service selects. Empty for any other Service."""
    selector = dig(service, "spec", "selector", default=EMPTY)
    name: str = selector.get(keys.CLUSTER, "") if keys.SERVE in selector else ""
    return name


def is_behind_a_route(service: Tree) -> bool:
    """A cluster's own serve Service gets only the requests that a route sends it."""
    return bool(owner_of(service).get("kind") == "RayCluster")


def deselect(sim: Context, cluster: Ref) -> None:
    if sim.objects.get(cluster):
        sim.set_state(ENDPOINTS, sim.state(ENDPOINTS).insert(cluster, sim.now))


def deselected_at(view: View, cluster: Ref) -> datetime | None:
    return view.state(ENDPOINTS).get(cluster)


class ListEndpoints(Task):
    prompt = True

    def run(self, sim: Context) -> None:
        service = sim.objects.get(self.target)
        if service is None:
            return
        _, namespace, name = self.target
        selector = dig(service, "spec", "selector", default=EMPTY).items()
        endpoints = [
            {
                "addresses": [pod["status"].get("podIP", "")],
                "targetRef": {"uid": uid_of(pod)},
                "conditions": {"ready": True},
            }
            for pod in lookups.pods(sim.objects, namespace, served_cluster(service))
            if selector <= pod["metadata"].get("labels", EMPTY).items()
            and condition(pod, "Ready")
            and not terminating(pod)
        ]
        owner = {
            "apiVersion": "v1",
            "kind": "Service",
            "name": name,
            "uid": uid_of(service),
            "controller": True,
        }
        metadata = {"labels": {keys.SLICE_OF: name}, "ownerReferences": [owner]}
        ref = Ref("EndpointSlice", namespace, name)
        write = sim.patch if sim.objects.get(ref) else sim.create
        write(WHO, ref, {"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints})


def _notice_pod(sim: Context, change: Effect) -> None:
    if label(change.latest, keys.SERVE):
        for service in lookups.services(sim.objects, *lookups.cluster_ref(change.latest)[1:]):
            if served_cluster(service):
                sim.later(ListEndpoints(ref_of(service)))


def _notice_service(sim: Context, change: Effect) -> None:
    was, now = served_cluster(change.before), served_cluster(change.after)
    if now:
        sim.later(ListEndpoints(change.target))
    if was not in ("", now) and not is_behind_a_route(change.latest):
        deselect(sim, Ref("RayCluster", change.target.namespace, was))


def _notice_cluster(sim: Context, change: Effect) -> None:
    if change.after is None:
        sim.set_state(ENDPOINTS, sim.state(ENDPOINTS).discard(change.target))


ENDPOINTS: "Actor[HashTrieMap[Ref, datetime]]" = Actor(
    "Serve's endpoints",
    HashTrieMap(),
    wakes_on={"Pod": _notice_pod, "Service": _notice_service, "RayCluster": _notice_cluster},
)
