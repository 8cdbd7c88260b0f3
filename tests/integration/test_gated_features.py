"""Policies and claims as the real API server stores them."""

from datetime import UTC, datetime

from kuberay_core import Settings
from kuberay_core.wire import Request, reconcile

from .api import Api, dig
from .resources import cluster_spec, resource

SETTINGS = Settings(feature_gates={"RayClusterNetworkPolicy": True, "GCSFaultToleranceEmbeddedStorage": True})
KINDS = ("RayCluster", "Pod", "Service", "Secret", "NetworkPolicy.networking.k8s.io", "PersistentVolumeClaim")
RULES = [
    {"from": [], "ports": [{"port": 80}]},
    {
        "from": [
            {"namespaceSelector": {"matchLabels": {}}},
            {"ipBlock": {"cidr": "192.0.2.0/24", "except": []}},
        ]
    },
    {},
]


def test_a_policy_and_a_claim_settle_and_the_claim_is_let_go(api: Api, namespace: str) -> None:
    def one_pass() -> list[str]:
        def send(request: Request) -> tuple[int, object]:
            reply = api.request(request.method, request.url, request.body)
            assert reply[0] < 300, reply
            sent.append(request.url)
            return reply

        sent: list[str] = []
        objects = [
            obj | {"kind": kind.partition(".")[0]} for kind in KINDS for obj in api.items(kind, namespace)
        ]
        reconcile(objects, now=datetime.now(UTC), send=send, settings=SETTINGS)
        return sent

    api.create({"kind": "ServiceAccount", "metadata": {"name": "default"}}, namespace)
    storage = {"backend": "rocksdb", "storage": {"size": "1024Mi"}}
    policy = {"mode": "DenyAllIngress", "head": {"ingressRules": RULES}}
    spec = cluster_spec(1, networkPolicy=policy, gcsFaultToleranceOptions=storage)
    cluster = api.create(resource("RayCluster", "gated", spec), namespace)
    assert [one_pass() for _ in range(5)][-1] == []
    assert len(api.items("Pod", namespace)) == 2
    assert dig(api.get("PersistentVolumeClaim", namespace, "gated-gcs-pvc"), "metadata.ownerReferences")

    api.patch(cluster, {"spec": {"gcsFaultToleranceOptions": {"storage": {"deletionPolicy": "Retain"}}}})
    assert [one_pass() for _ in range(3)][-1] == []
    assert not dig(api.get("PersistentVolumeClaim", namespace, "gated-gcs-pvc"), "metadata.ownerReferences")
