"""docs/examples/pool.py and workspace.py, each run by `kuberay-core run` under the RBAC that it derives."""

import pytest

from .api import collection, dig
from .control_plane import EXAMPLES, documents
from .processes import until


@pytest.fixture
def start(install, api, namespace, monkeypatch):
    """Runs an example and applies its manifest. Gives the operator's process and the resource's URL."""
    monkeypatch.syspath_prepend(EXAMPLES)
    installations = []

    def started(example):
        for definition in documents(EXAMPLES / "crds.yaml"):
            api.must("POST", collection("CustomResourceDefinition"), definition, tolerate=(409,))
        url = f"/apis/example.com/v1/namespaces/{namespace}/{example}s"
        until(lambda: api.request("GET", url)[0] == 200, "the CRD")
        installations.append(install(f"--operator={example}:operator", f"--watch-namespace={namespace}"))
        operator = installations[-1].start().ready()
        made = api.must("POST", url, documents(EXAMPLES / f"{example}.yaml")[0])
        return operator, f"{url}/{made['metadata']['name']}"

    yield started
    assert [installation.refusals() for installation in installations] == [[]]


def test_a_pool_scales_past_a_stuck_pod_and_does_not_reuse_its_index(start, api, namespace, node):
    operator, url = start("pool")

    def indexed():
        pods = api.items("Pod", namespace)
        return sorted(
            (int(p["metadata"]["labels"]["example.com/pool-index"]), p["metadata"]["name"]) for p in pods
        )

    def settles_at(ready, indices):
        def settled():
            status = dig(api.must("GET", url), "status.readyReplicas")
            return (status, [index for index, _ in indexed()]) == (ready, indices)

        until(settled, f"{ready} ready pods, and the indices {indices}", node.step, operator.check)

    settles_at(3, [0, 1, 2])
    stuck = dict(indexed())[1]
    node.stuck.add(stuck)
    api.delete(api.get("Pod", namespace, stuck), gracePeriodSeconds=1)
    api.must("PATCH", url, {"spec": {"replicas": 4}})
    settles_at(4, [0, 1, 2, 3, 4])
    api.must("PATCH", url, {"spec": {"replicas": 2}})
    settles_at(2, [0, 1, 2])
    assert dict(indexed())[1] == stuck

    node.stuck.clear()
    settles_at(2, [0, 2])
    api.must("PATCH", url, {"spec": {"replicas": 3}})
    settles_at(3, [0, 1, 2])


def test_a_workspace_follows_its_spec_and_budget_and_outlives_its_cluster(start, api, namespace, node):
    operator, url = start("workspace")

    def settles_at(phase, pods):
        def settled():
            return (dig(api.must("GET", url), "status.phase"), len(api.items("Pod", namespace))) == (
                phase,
                pods,
            )

        until(settled, f"{phase}, with {pods} pods", node.step, operator.check)

    settles_at("Ready", 3)
    claim = api.get("PersistentVolumeClaim", namespace, "research")
    assert dig(claim, "spec.resources.requests.storage") == "50Gi"
    assert claim["metadata"]["ownerReferences"][0]["uid"] == api.must("GET", url)["metadata"]["uid"]
    api.must("PATCH", url, {"spec": {"gpus": 3}})
    settles_at("Ready", 4)
    api.must("PATCH", f"{url}/status", {"status": {"gpuSeconds": 100 * 3600}})
    settles_at("OverBudget", 0)

    # No garbage collector runs here, so only the example can have deleted the cluster.
    assert api.must("DELETE", url)["metadata"]["finalizers"] == ["example.com/workspace"]
    until(lambda: api.request("GET", url)[0] == 404, "the finalizer's release", operator.check)
    assert api.items("RayCluster", namespace) == []
