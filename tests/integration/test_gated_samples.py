"""The samples that need a gate, a batch scheduler or the Gateway API, under `kuberay-core run`."""

import pytest

from kuberay_core import KUBERAY
from kuberay_core.kinds import CERTIFICATE, GATEWAY, HTTP_ROUTE, ISSUER
from kuberay_core.live._check.crds import stand_in
from kuberay_core.ray.gangs.kinds import PLUGINS_POD_GROUP, VOLCANO_POD_GROUP
from tests.samples import GATES, SCHEDULERS, documents, gates_of, is_up, sample_files, scheduler_of

from .api import collection, dig
from .operators import Installation
from .processes import until

FOREIGN = (CERTIFICATE, ISSUER, GATEWAY, HTTP_ROUTE, VOLCANO_POD_GROUP, PLUGINS_POD_GROUP)
CRDS = collection("CustomResourceDefinition")


@pytest.fixture(scope="module")
def foreign_kinds(api):
    """For this module alone, since others count on a server that lacks them."""
    for kind in FOREIGN:
        api.must("POST", CRDS, stand_in(kind))
    until(lambda: all(api.request("GET", kind.path())[0] == 200 for kind in FOREIGN), "the CRDs")
    yield
    for kind in FOREIGN:
        api.must("DELETE", f"{CRDS}/{kind.plural}.{kind.group}")
    until(lambda: all(api.request("GET", kind.path())[0] == 404 for kind in FOREIGN), "the CRDs to go")


def play_other_controllers(api):
    """cert-manager issues, and the Gateway accepts, whatever they are given."""

    def report(kind, obj, *types, parent=None):
        meta = obj["metadata"]
        status = {
            "conditions": [
                {"type": t, "status": "True", "observedGeneration": meta["generation"]} for t in types
            ]
        }
        status = {"parents": [{"parentRef": parent, **status}]} if parent else status
        if obj.get("status") != status:
            url = f"{kind.path(meta['namespace'])}/{meta['name']}/status"
            api.must("PATCH", url, {"status": status}, tolerate=(404,))

    for found in api.items(GATEWAY.key):
        report(GATEWAY, found, "Accepted", "Programmed")
    for found in api.items(HTTP_ROUTE.key):
        report(HTTP_ROUTE, found, "Accepted", "ResolvedRefs", parent=found["spec"]["parentRefs"][0])
    for found in api.items(CERTIFICATE.key):
        metadata = {"name": found["spec"]["secretName"], "labels": dig(found, "spec.secretTemplate.labels")}
        secret = {"metadata": metadata, "stringData": dict.fromkeys(("tls.crt", "tls.key", "ca.crt"), "pem")}
        api.must("POST", collection("Secret", found["metadata"]["namespace"]), secret, tolerate=(409,))
        report(CERTIFICATE, found, "Ready")


@pytest.mark.parametrize(
    "scheduler", ["", *(pytest.param(s, marks=pytest.mark.slow) for s in SCHEDULERS.values())]
)
def test_they_come_up(scheduler, shared, plane, api, namespace, node, dashboard, foreign_kinds, tmp_path):
    paths = [path for path in sample_files(shared) if scheduler_of(path) == scheduler]
    paths = [path for path in paths if scheduler or gates_of(path) or "incremental" in path.name]
    namespaces = [f"{namespace}-{number}" for number in range(len(paths))]
    for path, where in zip(paths, namespaces, strict=True):
        api.create({"kind": "Namespace", "metadata": {"name": where}})
        for obj in documents(path):
            if obj["kind"] in ("ServiceAccount", "Secret", *KUBERAY.by_root):
                obj["metadata"]["namespace"] = where
                if (made := api.create(obj))["kind"] == "RayCronJob":  # so that a tick is due
                    api.set_status(made, {"lastScheduleTime": "2020-01-01T00:00:00Z"})
    flags = [f"--watch-namespace={','.join(namespaces)}"]
    flags += [
        f"--batch-scheduler={scheduler}" if scheduler else f"--feature-gates={'=true,'.join(GATES)}=true"
    ]
    installation = Installation(plane, namespace, tmp_path, *flags)
    dashboard.job_reply = "job-get-running"

    def roots(*kinds):
        return [
            root for kind in kinds for root in api.items(kind) if root["metadata"]["namespace"] in namespaces
        ]

    def await_(condition, what):
        until(condition, what, operator.check, node.step, lambda: play_other_controllers(api), timeout=180)

    try:
        operator = installation.start("--enable-leader-election=false")
        await_(lambda: len(roots("RayCluster")) >= len(paths) > 0, "a cluster for each sample")
        await_(lambda: all(map(is_up, roots(*KUBERAY.by_root))), "every sample to come up")
        for service in roots("RayService"):
            options = {"maxSurgePercent": 50, "stepSizePercent": 25, "intervalSeconds": 1}
            edit = {
                "rayClusterConfig": {"rayVersion": "2.58.1"},
                "upgradeStrategy": {"clusterUpgradeOptions": options},
            }
            old = dig(service, "status.activeServiceStatus.rayClusterName")
            with api.history(HTTP_ROUTE.key, service["metadata"]["namespace"]) as routes:
                api.patch(service, {"spec": edit})
                await_(lambda: old not in str(roots("RayService")[0]["status"]), "the upgrade")  # noqa: B023
            weights = [
                tuple(ref["weight"] for ref in r["spec"]["rules"][0]["backendRefs"]) for _, r in routes
            ]
            steps = [step for step in dict.fromkeys(weights) if len(step) == 2]
            assert steps == [(100, 0), (75, 25), (50, 50), (25, 75), (0, 100)]
        assert installation.refusals() == []
    finally:
        installation.end()
        for cron in roots("RayCronJob"):
            api.delete(cron)
