"""An unreadable object stops only the roots that may own or select it."""

import pytest

from kuberay_core import plan
from tests import builders as b
from tests.support import snapshot

A, B = b.ray_cluster(name="a"), b.ray_cluster(name="b")
FAR = b.ray_cluster(name="far", meta={"namespace": "far"})


def service(**meta):
    return b.resource("Service", "other", meta=meta)


@pytest.mark.parametrize(
    ("bad", "stopped"),
    [
        (service(labels={"version": 1}), set()),
        (service(annotations={"a": 1}, creationTimestamp="soon"), set()),
        (service(labels={"version": 1, "ray.io/cluster": "a"}), {"a"}),
        (service(name="b-head-svc", labels={"version": 1}), {"b"}),
        (service(labels={"ray.io/cluster": 1}), {"a", "b"}),
        (service(labels=["a"]), {"a", "b"}),
        (service(namespace=7, labels={"ray.io/cluster": "far"}), {"far"}),
        (b.worker(A, 0) | {"status": {"phase": 3}}, {"a"}),
        (b.pod(A, "p", {"version": 1}), {"a"}),
        ({"kind": "Pod", "metadata": "p"}, {"a", "b", "far"}),
    ],
)
def test_it_goes_by_whatever_can_be_read(bad, stopped):
    result = plan(snapshot([A, B, FAR, bad]))
    assert {r.root.name for r in result.reports if r.code == "DependsOnUnreadable"} == stopped
    assert {action.root.name for action in result.actions} == {"a", "b", "far"} - stopped
    assert "Unreadable" in [report.code for report in result.reports]


def test_two_copies_that_disagree_stop_the_roots_of_both():
    copies = [b.pod(cluster, "p", {"ray.io/node-type": "worker"}) for cluster in (A, B)]
    assert {action.root.name for action in plan(snapshot([A, B, FAR, *copies])).actions} == {"far"}
