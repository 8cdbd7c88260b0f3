"""RayClusters under the example controllers, against the real API server."""

import signal
from functools import partial

import pytest

from .api import Api, Json, dig
from .control_plane import ControlPlane
from .controllers import Controller
from .node import Node
from .processes import until
from .resources import cluster_spec, resource, workers

INDEX = "ray.io/worker-group-replica-index"


def index_of(pod: Json) -> int | None:
    labels = pod["metadata"]["labels"]
    return int(labels[INDEX]) if INDEX in labels else None


def live_indices(api: Api, namespace: str) -> list[int]:
    live = [pod for pod in api.items("Pod", namespace) if not dig(pod, "metadata.deletionTimestamp")]
    return sorted(index for index in map(index_of, live) if index is not None)


def is_ready_with(api: Api, cluster: Json, count: int) -> bool:
    status = dig(api.fresh(cluster), "status") or {}
    counts = status.get("readyWorkerReplicas"), status.get("desiredWorkerReplicas")
    return status.get("state") == "ready" and counts == (count, count)


def assert_no_index_was_shared(history: list[tuple[str, Json]]) -> None:
    holders: dict[int | None, str] = {}
    for change, pod in history:
        name = pod["metadata"]["name"]
        assert holders.setdefault(index_of(pod), name) == name
        if change == "DELETED":
            del holders[index_of(pod)]
    assert holders


def test_a_stuck_pod_does_not_freeze_scaling(
    api: Api, namespace: str, controller: Controller, node: Node
) -> None:
    """The group grows and shrinks around a stuck worker, whose index is free only once it has gone."""

    def scale(replicas: int, indices: list[int]) -> None:
        api.patch(cluster, {"spec": {"workerGroupSpecs": workers(replicas)}})
        until(
            lambda: live_indices(api, namespace) == indices and is_ready_with(api, cluster, replicas),
            f"workers {indices}",
            controller.check,
            node.step,
        )

    with api.history("Pod", namespace) as history:
        cluster = api.create(resource("RayCluster", "stuck", cluster_spec(3)), namespace)
        scale(3, [0, 1, 2])
        (victim,) = [pod for pod in api.items("Pod", namespace) if index_of(pod) == 2]
        node.stuck.add(victim["metadata"]["name"])
        scale(2, [0, 1])
        scale(4, [0, 1, 3, 4])  # no event ends the 30 s wait for the pod: only the requeue does
        scale(1, [0])
        assert dig(api.fresh(victim), "metadata.deletionTimestamp")
        node.stuck.clear()
        until(lambda: api.fresh(victim) is None, "the pod to go", node.step)
        scale(3, [0, 1, 2])
    assert_no_index_was_shared(history)
    assert sum(victim["metadata"]["name"] in write for write in controller.writes()) == 1


def test_a_controller_killed_in_a_scale_up_loses_and_repeats_nothing(
    api: Api, namespace: str, controller: Controller, node: Node
) -> None:
    """After SIGKILL between two creates, a new process makes exactly the pods that are missing."""
    wanted = 150
    with api.history("Pod", namespace) as history:
        cluster = api.create(resource("RayCluster", "big", cluster_spec(wanted)), namespace)
        until(lambda: len(history) > 5, "the first workers", controller.check)
        controller.process.kill()
        assert 0 < len(live_indices(api, namespace)) < wanted
        controller.start()
        until(partial(is_ready_with, api, cluster, wanted), "every worker", controller.check, node.step)
    assert live_indices(api, namespace) == list(range(wanted))
    changes = [change for change, _ in history]
    assert (changes.count("ADDED"), changes.count("DELETED")) == (wanted + 1, 0)


def test_a_watch_that_has_expired_is_replaced_by_a_list(
    plane: ControlPlane, api: Api, namespace: str, controller: Controller, node: Node
) -> None:
    """A pod whose deletion the server can no longer report as an event is still replaced."""
    cluster = api.create(resource("RayCluster", "missed", cluster_spec(2)), namespace)
    until(partial(is_ready_with, api, cluster, 2), "both workers", controller.check, node.step)
    controller.process.signal(signal.SIGSTOP)
    plane.restart_server()
    api.delete(next(pod for pod in api.items("Pod", namespace) if index_of(pod) == 0), gracePeriodSeconds=0)
    controller.process.signal(signal.SIGCONT)
    until(lambda: live_indices(api, namespace) == [0, 1], "a new worker", controller.check)
    assert sum(line.startswith("list /api/v1/pods") for line in controller.reads()) > 1


# Named here, so that CI runs both.
@pytest.mark.parametrize("controller", ["controller.py", "async_controller.py"], indirect=True)
def test_an_edit_reaches_the_ingress(api: Api, namespace: str, controller: Controller) -> None:
    """The patch is accepted, and removes what the cluster no longer asks for."""
    manifest = resource("RayCluster", "open", cluster_spec())
    manifest["spec"]["headGroupSpec"]["enableIngress"] = True
    manifest["metadata"]["annotations"] = {"old": "1"}
    cluster = api.create(manifest, namespace)
    (ingress,) = until(lambda: api.items("Ingress", namespace), "the Ingress", controller.check)
    api.patch(cluster, {"metadata": {"annotations": {"old": None, "new": "2"}}})
    until(lambda: dig(api.fresh(ingress), "metadata.annotations.new"), "the edit", controller.check)
    annotations = dig(api.fresh(ingress), "metadata.annotations")
    assert annotations.keys() == {"new", "kuberay-core/kept-fields"}


def test_an_invalid_cluster_gets_an_event_and_no_pods(
    api: Api, namespace: str, controller: Controller
) -> None:
    """The server accepts the Event even for the longest name that a cluster can have."""
    api.create(resource("RayCluster", "a" * 199 + "-" + "b" * 53, cluster_spec(1)), namespace)
    (event,) = until(lambda: api.items("Event", namespace), "an Event", controller.check)
    assert (event["type"], event["reason"]) == ("Warning", "InvalidRayClusterMetadata")
    assert api.items("Pod", namespace) == []
