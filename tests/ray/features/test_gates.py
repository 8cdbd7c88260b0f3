"""What holds for every gated feature."""

import re
from datetime import timedelta

import attrs
import pytest

from kuberay_core import KUBERAY, Settings, wire
from kuberay_core.sim import events
from tests import builders as b
from tests.support import planned

from .gated import GATES, ON, Run

BACKEND = [{"name": "STORAGE_BACKEND", "value": "gcs"}, {"name": "GCS_BUCKET", "value": "logs"}]
EVERYTHING = {key: value for fields in GATES.values() for key, value in fields.items()} | {
    "historyServerOptions": {"collectorOptions": {"image": "collector:1", "env": BACKEND}}
}


@pytest.mark.parametrize("gate", GATES)
def test_a_spec_that_needs_a_gate_which_is_off_names_it_and_is_left_alone(gate):
    spec, off = b.cluster_spec(**GATES[gate]), Settings(feature_gates={"AllAlpha": False})
    roots = b.ray_cluster(**GATES[gate]), b.ray_job(rayClusterSpec=spec), b.ray_service(rayClusterConfig=spec)
    for root, path in zip(roots, ("spec.", "spec.rayClusterSpec.", "spec.rayClusterConfig."), strict=True):
        result = planned([root], settings=off)
        (report,) = result.reports
        assert (report.code, result.actions) == ("FeatureGateOff", ())
        assert gate in report.message
        assert report.path.startswith(path + next(iter(GATES[gate])))


def granted(settings):
    return {(name, verb) for r in KUBERAY.rules(settings) for name in r["resources"] for verb in r["verbs"]}


@pytest.mark.parametrize(
    ("settings", "watched", "others"),
    [
        (Settings(feature_gates={"RayClusterMTLS": True}), {"issuers", "certificates"}, {"secrets"}),
        (Settings(feature_gates={"RayClusterNetworkPolicy": True}), {"networkpolicies"}, set()),
        (
            Settings(feature_gates={"GCSFaultToleranceEmbeddedStorage": True}),
            {"persistentvolumeclaims"},
            set(),
        ),
        (Settings(feature_gates={"RayClusterHistoryServer": True}), set(), set()),
        (Settings(feature_gates={"SidecarSubmitterRestart": True}), set(), set()),
        (Settings(openshift=True), {"routes"}, {"routes/custom-host"}),
    ],
)
def test_a_feature_is_watched_and_granted_only_while_it_is_on(settings, watched, others):
    more = set(wire.watches(settings=settings)) - set(wire.watches())
    assert {KUBERAY.kinds[watch.kind].plural for watch in more} == watched
    assert not any(watch.required for watch in more)
    assert {name for name, _ in granted(settings) - granted(Settings())} == watched | others


def test_whatever_has_its_owners_changed_may_be_deleted_as_admission_asks():
    run, changed = Run(b.ray_cluster(b.group(), **EVERYTHING)), set()
    for policy in ("DeleteWithCluster", "Retain"):
        run.edit(gcsFaultToleranceOptions={"storage": {"deletionPolicy": policy}}).wait()
        for effect in run.world.effects:
            if effect.actor == "controller" and effect.verb == "update":
                old, new = (obj["metadata"].get("ownerReferences") for obj in (effect.before, effect.after))
                changed |= {KUBERAY.kinds[effect.target.kind].plural} if old != new else set()
    assert changed == {"secrets", "persistentvolumeclaims"}
    assert {(name, "delete") for name in changed} <= granted(ON)
    assert ("delete", "PersistentVolumeClaim") not in KUBERAY.writes["RayCluster"]


def test_a_takeover_restarts_and_deletes_nothing_and_then_falls_silent():
    cluster = b.ray_cluster(b.group(), upgradeStrategy={"type": "Recreate"}, **EVERYTHING)
    cluster["spec"]["headGroupSpec"]["enableIngress"] = True
    settings = attrs.evolve(ON, openshift=True)
    run = Run(cluster, settings=settings).wait()
    pods = run.names("Pod")
    assert run.running() == 3
    assert {verb for verb, _ in run.taken_over(settings).wait().writes} == {"update"}
    assert (run.wait(700).writes, run.names("Pod")) == ([], pods)


@pytest.mark.parametrize(
    ("gate", "kind"),
    [
        ("RayClusterMTLS", "Certificate"),
        ("RayClusterNetworkPolicy", "NetworkPolicy"),
        ("GCSFaultToleranceEmbeddedStorage", "PersistentVolumeClaim"),
    ],
)
@pytest.mark.parametrize(("before", "type_"), [(0, "Ready"), (60, "UpgradeInProgress")])
def test_a_service_says_what_its_cluster_is_refused_until_that_is_mended(gate, kind, before, type_):
    def said(run):
        conditions = run.world.list("RayService")[0]["status"]["conditions"]
        return {one["type"]: one["message"] for one in conditions}

    run = Run(b.ray_service()).do(events.RefuseRequests(kind=kind, lasting=timedelta(seconds=100)))
    (run.wait(before) if before else run).edit(rayClusterConfig=GATES[gate]).wait(30)
    assert re.search(rf"{kind} \S+ is refused", said(run)[type_])
    assert "refused" not in str(said(run.wait(240)))


def _let_in(*peers):
    return {"networkPolicy": {"mode": "DenyAllIngress", "head": {"ingressRules": [{"from": list(peers)}]}}}


def _collector(**fields):
    return {"historyServerOptions": {"collectorOptions": {"image": "collector:1", "env": BACKEND, **fields}}}


def _storage(**fields):
    return {"gcsFaultToleranceOptions": {"backend": "rocksdb", "storage": fields}}


OPERATOR = {"podSelector": {"matchLabels": {"app": "operator"}}}


@pytest.mark.parametrize(
    ("before", "after", "upgrades"),
    [
        ({}, {"networkPolicy": {}}, True),
        ({"networkPolicy": {}}, {"networkPolicy": {"mode": "DenyAll", "head": {"ingressRules": []}}}, False),
        (_let_in(OPERATOR | {"namespaceSelector": {}}), _let_in(OPERATOR), True),
        (_let_in({"namespaceSelector": {}}), _let_in({"podSelector": {}}), True),
        (_let_in({"podSelector": {}}), _let_in({"podSelector": {"matchLabels": {}}}), False),
        (_collector(), _collector(resources={}), True),
        (_storage(), _storage(storageClassName=""), True),
    ],
)
def test_an_empty_value_that_means_something_is_an_edit_of_a_service(before, after, upgrades):
    run = Run(b.ray_service(rayClusterConfig=b.cluster_spec(**before))).wait(30)
    run.edit(rayClusterConfig=after).wait(10)
    assert len(run.names("RayCluster")) == 1 + upgrades
