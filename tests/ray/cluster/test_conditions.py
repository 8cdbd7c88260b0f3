"""The conditions, counts and addresses in a cluster's status."""

import pytest

from tests import builders as b
from tests.support import merged, new_status, planned


def said(objects, type_):
    found = {found.type: found for found in new_status(planned(objects)).conditions}[type_]
    return f"{found.status}/{found.reason}"


def ready(status, reason=""):
    return {"conditions": [{"type": "Ready", "status": status, "reason": reason}]}


def waiting(reason):
    return {"containerStatuses": [{"name": "ray", "state": {"waiting": {"reason": reason}}}]}


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (ready("True"), "True/HeadPodRunningAndReady"),
        ({"conditions": []}, "False/Unknown"),
        (ready("Unknown", "NodeLost"), "Unknown/NodeLost"),
        (ready("False", "ContainersNotReady") | waiting("CrashLoopBackOff"), "False/CrashLoopBackOff"),
        (ready("False", "ContainersNotReady") | waiting(""), "False/ContainersNotReady"),
        (ready("False", "GatesNotReady") | waiting("CrashLoopBackOff"), "False/GatesNotReady"),
        (None, "False/HeadPodNotFound"),
    ],
)
def test_head_pod_ready_follows_the_pod(status, expected):
    cluster = b.ray_cluster()
    heads = [merged(b.head(cluster), {"status": status})] if status else []
    assert said([cluster, *heads], "HeadPodReady") == expected


@pytest.mark.parametrize(
    ("workers", "expected"),
    [
        ([{}, {}], "True/AllPodRunningAndReadyFirstTime"),
        ([{}, {"ready": False}], "False/RayClusterPodsProvisioning"),
        ([{}, {"phase": "Pending"}], "False/RayClusterPodsProvisioning"),
        ([{}], "False/RayClusterPodsProvisioning"),
    ],
)
def test_a_cluster_is_provisioned_once_every_pod_that_it_wants_is_ready(workers, expected):
    cluster = b.ray_cluster(b.group())
    pods = [b.worker(cluster, index, **options) for index, options in enumerate(workers)]
    assert said([*b.with_head(cluster), *pods], "RayClusterProvisioned") == expected


def test_a_suspension_goes_through_its_conditions():
    def conditions(pods, *stored):
        cluster = b.ray_cluster(suspend=True, status={"conditions": list(map(b.condition, stored))})
        objects = b.with_head(cluster) if pods else [cluster]
        return {found.type for found in new_status(planned(objects)).conditions if found.status == "True"}

    up = {"HeadPodReady", "RayClusterProvisioned"}
    assert conditions(True) == conditions(True, "RayClusterSuspending") == up | {"RayClusterSuspending"}
    assert conditions(False, "RayClusterSuspending", "RayClusterProvisioned") == {"RayClusterSuspended"}


def test_workers_are_counted_by_phase_and_readiness():
    cluster = b.ray_cluster(b.group(replicas=3))
    pods = b.worker(cluster, 0), b.worker(cluster, 1, ready=False), b.worker(cluster, 2, phase="Pending")
    status = new_status(planned([*b.with_head(cluster), *pods]))
    counts = status.desired_worker_replicas, status.available_worker_replicas, status.ready_worker_replicas
    assert counts == (3, 2, 1)


@pytest.mark.parametrize(("address", "shown"), [("None", "192.0.2.1"), ("192.0.2.9", "192.0.2.9")])
def test_the_heads_addresses_and_ports(address, shown):
    cluster = b.ray_cluster()
    ports = [
        {"name": "a", "port": 1, "targetPort": 2, "nodePort": 3},
        {"name": "b", "port": 4, "targetPort": "web"},
        {"name": "c", "port": 5},
        {"port": 6, "targetPort": 7},
    ]
    service = merged(b.head_service(cluster), {"spec": {"clusterIP": address, "ports": ports}})
    status = new_status(planned([cluster, service, b.head(cluster)]))
    assert (status.head.pod_ip, status.head.service_ip) == ("192.0.2.1", shown)
    assert dict(status.endpoints) == {"a": "3", "b": "web"}
