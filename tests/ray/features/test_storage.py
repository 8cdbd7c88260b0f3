"""Embedded GCS storage, and the claim that holds it."""

import pytest

from kuberay_core import CreatePod
from kuberay_core.explain import validate
from kuberay_core.sim import events
from tests import builders as b
from tests.support import codes, of_type

from .gated import Run, faults, planned_on
from .support import FINALIZER, created, patches

CLAIM = "PersistentVolumeClaim"


def stored(**storage):
    return {"gcsFaultToleranceOptions": {"backend": "rocksdb", "storage": storage}}


def claim(name="c-gcs-pvc", size="1Gi", **more):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return b.resource(CLAIM, name, spec=spec, **more)


def size_of(run):
    return run.get(CLAIM, "c-gcs-pvc")["spec"]["resources"]["requests"]["storage"]


def test_a_claim_that_was_there_before_is_used_and_never_owned():
    run = Run(b.ray_cluster(**stored()), claim()).wait()
    assert (run.running(), run.codes()) == (1, ["ClaimNotOwned"])
    assert run.do(events.Remove()).wait().names(CLAIM) == ["c-gcs-pvc"]


@pytest.mark.parametrize("last", ["Retain", "DeleteWithCluster"])
def test_a_claim_that_kuberay_made_follows_the_policy_back_and_forth(last):
    run = Run(b.ray_cluster(**stored())).wait().taken_over()
    run.edit(**stored(deletionPolicy="Retain")).wait().edit(**stored(deletionPolicy=last)).wait()
    assert run.do(events.Remove()).wait().names(CLAIM) == ["c-gcs-pvc"] * (last == "Retain")


def test_retaining_a_claim_keeps_its_other_owners():
    cluster = b.ray_cluster(**stored(deletionPolicy="Retain"))
    ours, backup = claim(owner=cluster), {"apiVersion": "v1", "kind": "ConfigMap", "name": "b", "uid": "b"}
    ours["metadata"]["ownerReferences"].append(backup)
    assert patches(planned_on([cluster, ours]), CLAIM)[0]["metadata"]["ownerReferences"] == [backup]


@pytest.mark.parametrize(
    "old", [claim(meta={"deletionTimestamp": b.at(-1)}), claim(owner=b.ray_cluster(meta={"uid": "earlier"}))]
)
def test_no_head_starts_on_a_claim_that_is_going_or_is_an_earlier_clusters(old):
    result = planned_on([b.ray_cluster(**stored()), old])
    assert (of_type(result, CreatePod), patches(result, CLAIM)) == ([], [])
    assert any("c-gcs-pvc" in str(said) for said in (*result.waits, *result.reports))


def test_a_missing_claim_is_reported_and_the_head_starts_when_it_comes():
    run = Run(b.ray_cluster(**stored(claimName="mine"))).wait()
    assert (run.codes(), len(run.pods()), run.running()) == (["ClaimNotFound"], 1, 0)
    assert (run.do(events.Apply(manifest=claim("mine"))).wait().running(), run.codes()) == (1, [])


def test_a_named_claim_that_would_go_with_another_cluster_is_reported():
    cluster = b.ray_cluster(**stored(claimName="old-gcs-pvc"))
    for kind, said in (("RayCluster", ["ClaimOfAnother"]), ("ConfigMap", [])):
        result = planned_on([cluster, claim("old-gcs-pvc", owner=b.resource(kind, "old"))])
        assert (codes(result), len(of_type(result, CreatePod)), patches(result, CLAIM)) == (said, 1, [])


def test_a_suspension_lets_a_service_take_its_claim_to_a_new_cluster():
    service = b.ray_service(rayClusterConfig=b.cluster_spec(**stored(claimName="mine")))
    run = Run(service, claim("mine")).wait().edit(rayClusterConfig={"rayVersion": "2.56.0"}).wait()
    run.edit(suspend=True).wait().edit(suspend=False).wait()
    versions = [cluster["spec"]["rayVersion"] for cluster in run.world.list("RayCluster")]
    assert (versions, run.running(), run.names(CLAIM)) == (["2.56.0"], 1, ["mine"])


def test_a_manifest_need_not_bring_its_claim_to_be_valid():
    assert validate(b.ray_cluster(**stored(claimName="mine"))) == ()


def test_a_raised_size_is_applied_and_a_lowered_one_is_reported():
    run = Run(b.ray_cluster(**stored())).wait().edit(**stored(size="5Gi")).wait()
    assert (size_of(run), run.codes()) == ("5Gi", [])
    run.edit(**stored(size="2Gi")).wait(700)
    assert (size_of(run), run.codes()) == ("5Gi", ["ClaimDiffers"])
    assert sum("is not applied" in event for event in run.events) == 1


def test_a_takeover_resizes_nothing_until_the_next_edit():
    cluster = b.ray_cluster(**stored(size="5Gi"))
    run = Run(cluster, claim(owner=cluster)).wait()
    assert (size_of(run), run.codes()) == ("1Gi", ["ClaimDiffers"])
    assert size_of(run.edit(**stored(size="6Gi")).wait()) == "6Gi"


def test_retaining_each_claim_of_a_job_is_reported_once():
    run = Run(b.ray_job(rayClusterSpec=b.cluster_spec(**stored(deletionPolicy="Retain")))).wait(700)
    assert sum("leaves a claim behind" in event for event in run.events) == 1


def test_an_upgrade_that_would_share_the_claim_is_refused_and_the_old_cluster_serves_on():
    service = b.ray_service(rayClusterConfig=b.cluster_spec(**stored(claimName="mine")))
    run = Run(service, claim("mine"), claim("next")).wait()
    before = run.names("RayCluster")
    run.do(events.SetImage(image="ray:2.56")).wait()
    assert (run.names("RayCluster"), run.running()) == (before, 1)
    assert "UpgradeSharesClaim" in run.codes()
    (after,) = run.edit(rayClusterConfig=stored(claimName="next")).wait(200).names("RayCluster")
    assert [after] != before


def test_it_has_no_finalizer_and_loses_that_of_redis_at_once():
    assert patches(planned_on([b.ray_cluster(**stored())]), "RayCluster") == []
    result = planned_on(
        [b.ray_cluster(meta={"deletionTimestamp": b.at(0), "finalizers": [FINALIZER]}, **stored())]
    )
    assert patches(result, "RayCluster") == [{"metadata": {"finalizers": []}}]
    assert (created(result, "Job"), codes(result)) == (None, [])


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ({"redisAddress": "redis:6379"}, "redisAddress"),
        ({"redisPassword": {}}, "redisPassword"),
        ({"storage": {"claimName": "mine", "storageClassName": ""}}, "storage.claimName"),
        ({"storage": {"deletionPolicy": "retain"}}, "storage.deletionPolicy"),
    ],
)
def test_an_invalid_spec_is_reported_with_its_path(options, path):
    cluster = b.ray_cluster(gcsFaultToleranceOptions={"backend": "rocksdb", **options})
    assert faults(cluster)[0][0] == f"spec.gcsFaultToleranceOptions.{path}"
