"""What `lint`, `diff` and `podsets` make of gated features, batch schedulers and incremental upgrades."""

import json

import pytest
from click.testing import CliRunner

from kuberay_core import Settings
from kuberay_core._cli import main
from kuberay_core.explain import diff, validate
from kuberay_core.testing.ray.incremental import service
from tests import builders as b
from tests.ray.features.gated import GATES, ON, Run, thawed
from tests.support import merged

VOLCANO = Settings(batch_scheduler="volcano")


def storage(**fields):
    return {"gcsFaultToleranceOptions": {"backend": "rocksdb", "storage": fields}}


def applying(root, patch, *others, settings=ON):
    """The effect of an edit on what has been running, and all that is said of it."""
    world = Run(root, *others, settings=settings).wait(30).world
    edited = merged(root, patch)
    metadata = {key: edited["metadata"].get(key) for key in ("name", "namespace", "labels")}
    new = {key: edited[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
    (change,) = diff(map(thawed, world.objects), [new], now=world.now, settings=settings)
    return change.effect, " ".join([*(part.message for part in change.parts), *change.notes])


@pytest.mark.parametrize(
    ("before", "after", "effect", "words"),
    [
        (storage(), storage(deletionPolicy="Retain"), "in-place", "c-gcs-pvc, which then has no owner"),
        (
            storage(deletionPolicy="Retain"),
            storage(deletionPolicy="DeleteWithCluster"),
            "in-place",
            "c-gcs-pvc, which then goes with its owner",
        ),
        (storage(size="2Gi"), storage(size="5Gi"), "in-place", "updates PersistentVolumeClaim"),
        (storage(size="2Gi"), storage(size="1Gi"), "ignored", "has 2Gi, and is used as it is"),
        ({}, GATES["RayClusterMTLS"], "ignored", "runs without TLS"),
        ({}, {"networkPolicy": {"mode": "DenyAll"}}, "in-place", "workers cannot look up the head's name"),
    ],
)
def test_diff_follows_an_edit_of_a_gated_feature(before, after, effect, words):
    found, said = applying(b.ray_cluster(b.group(), **before), {"spec": after})
    assert found == effect
    assert words in said


def test_diff_says_that_a_running_gang_stays_in_its_queue():
    old, new = ({"labels": {"volcano.sh/queue-name": queue}} for queue in "ab")
    effect, said = applying(b.ray_cluster(meta=old), {"metadata": new}, settings=VOLCANO)
    assert (effect, "suspend and resume to move it" in said) == ("ignored", True)


@pytest.mark.parametrize("build", [b.ray_cluster, b.ray_job, b.ray_service])
@pytest.mark.parametrize(
    ("scheduler", "label"),
    [
        ("volcano", "volcano.sh/queue-name"),
        ("yunikorn", "yunikorn.apache.org/queue"),
        ("kai-scheduler", "kai.scheduler/queue"),
    ],
)
def test_diff_never_says_that_a_queue_label_moves_running_pods(build, scheduler, label):
    old, new = ({"labels": {label: queue}} for queue in "ab")
    settings = Settings(batch_scheduler=scheduler)
    effect, said = applying(build(meta=old), {"metadata": new}, settings=settings)
    assert (effect, "Recreate" in said) == ("ignored", False)


def test_diff_says_that_an_upgrade_which_would_share_a_claim_is_refused():
    root = b.ray_service(rayClusterConfig=b.cluster_spec(**storage(claimName="state")))
    claim = b.resource("PersistentVolumeClaim", "state", spec={"resources": {"requests": {"storage": "1Gi"}}})
    effect, said = applying(root, {"spec": {"rayClusterConfig": {"rayVersion": "2.56.0"}}}, claim)
    assert (effect, "the upgrade is refused" in said) == ("ignored", True)


def test_diff_knows_an_incremental_upgrade():
    effect, said = applying(service(), {"spec": {"rayClusterConfig": {"rayVersion": "2.56.0"}}})
    assert (effect, "within maxSurgePercent" in said) == ("rollout", True)


@pytest.mark.parametrize("gate", GATES)
def test_lint_takes_a_gate_to_be_on_unless_it_is_told(gate):
    def off(settings):
        reports = validate(b.ray_cluster(**GATES[gate]), settings=settings)
        return [gate in report.message for report in reports if report.code == "FeatureGateOff"]

    assert (off(None), off(ON), off(Settings())) == ([], [], [True])


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        (storage(claimName="state", size="1Gi"), "gcsFaultToleranceOptions.storage.claimName"),
        ({"historyServerOptions": {}}, "historyServerOptions.collectorOptions"),
        (
            {"networkPolicy": {"workerGroups": [{"groupName": "x"}]}},
            "networkPolicy.workerGroups[0].groupName",
        ),
        (
            {"tlsOptions": {"enabled": True}, "autoscalerOptions": {"env": [{"name": "RAY_USE_TLS"}]}},
            "autoscalerOptions.env",
        ),
    ],
)
def test_lint_applies_a_features_rules_to_every_kind(spec, path):
    inner = b.cluster_spec(**spec)
    roots = {
        "spec": b.ray_cluster(**spec),
        "spec.rayClusterSpec": b.ray_job(rayClusterSpec=inner),
        "spec.rayClusterConfig": b.ray_service(rayClusterConfig=inner),
    }
    for prefix, root in roots.items():
        assert [one.path for one in validate(root) if one.level == "invalid"] == [f"{prefix}.{path}"]


def test_podsets_takes_the_operators_settings():
    def warnings(*flags):
        given = json.dumps(b.ray_cluster(**GATES["RayClusterMTLS"]))
        (found,) = json.loads(
            CliRunner().invoke(main, ["podsets", "-", "-o", "json", *flags], input=given).stdout
        )
        return [report["code"] for report in found["reports"]]

    assert (warnings(), warnings("--feature-gates=RayClusterMTLS=true")) == (["FeatureGateOff"], [])
