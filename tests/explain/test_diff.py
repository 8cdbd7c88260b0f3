import copy
import json
import runpy

import pytest

from kuberay_core import InputError, Settings
from kuberay_core.explain import diff

from .. import builders as b
from ..cli.conftest import ROOT
from .test_diagnose import trimmed

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
RECREATE = {"upgradeStrategy": {"type": "Recreate"}}
GROUP, RAY = "workerGroupSpecs.0", "template.spec.containers.0"
IMAGE = {f"{GROUP}.{RAY}.image": "ray:2.55-gpu"}


def manifest_of(obj):
    metadata = {key: obj["metadata"][key] for key in ("name", "namespace")}
    return {key: copy.deepcopy(obj[key]) for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}


def edited(obj, edits, under="spec"):
    """`edits` are by dotted path. None removes, and the next index appends."""
    manifest = manifest_of(obj)
    for path, value in edits.items():
        *steps, last = (int(step) if step.isdigit() else step for step in f"{under}.{path}".split("."))
        holder = manifest
        for step in steps:
            holder = holder[step]
        if value is None:
            del holder[last]
        elif isinstance(last, int):
            holder[last : last + 1] = [value]
        else:
            holder[last] = value
    return manifest


def by_kubectl(obj):
    obj["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(manifest_of(obj))}
    return obj


def running(cluster, workers=2):
    """As KubeRay runs it: nothing bears a stamp of ours."""
    theirs = {"ray.io/kuberay-version": "v1.7.0", "ray.io/upgrade-strategy-recreate-hash": "THEIRS"}
    return [
        *b.with_head(cluster, meta={"annotations": theirs}),
        *(b.worker(cluster, n) for n in range(workers)),
    ]


def cluster_dump(**spec):
    return running(by_kubectl(b.ray_cluster(b.group(), status=b.ready_status(), **spec)))


def service_dump(config=None, **spec):
    config = b.cluster_spec(b.group(), **config or {})
    service = by_kubectl(
        b.ray_service("s-a", rayClusterConfig=config, status={"observedGeneration": 1}, **spec)
    )
    cluster = b.service_cluster(service, "s-a")
    return [service, *b.stable_services(service, "s-a"), b.endpoints(service), *running(cluster)]


def job_dump(**spec):
    job = by_kubectl(b.ray_job("Running", status={"jobStatus": "RUNNING"}, **spec))
    return [job, b.submitter_job(job), *running(b.job_cluster(job))]


def change(dump, edits, under="spec", **options):
    (found,) = diff(dump, [edited(dump[0], edits, under)], now=b.NOW, **options)
    return found


def result(found):
    return found.effect, found.pods_created, found.pods_deleted


def words(found):
    return "\n".join([*(part.message for part in found.parts), *found.notes])


CLUSTER_EDITS = {
    "nothing": ({}, {}, ("none", 0, 0)),
    "a default written out": (
        RECREATE,
        {f"{GROUP}.numOfHosts": 1, f"{GROUP}.rayStartParams": {}},
        ("none", 0, 0),
    ),
    "an amount spelt anew": (RECREATE, {f"{GROUP}.{RAY}.resources.limits.cpu": "1000m"}, ("none", 0, 0)),
    "an image": ({}, IMAGE, ("ignored", 0, 0)),
    "an image under Recreate": (RECREATE, IMAGE, ("restart", 3, 3)),
    "an image and Recreate at once": ({}, IMAGE | RECREATE, ("restart", 3, 3)),
    "an image as Recreate goes": (RECREATE, IMAGE | {"upgradeStrategy": None}, ("in-place", 0, 0)),
    "Recreate alone": ({}, RECREATE, ("in-place", 0, 0)),
    "a toleration": (RECREATE, {f"{GROUP}.template.spec.tolerations": [{"key": "a"}]}, ("ignored", 0, 0)),
    "more replicas": (RECREATE, {f"{GROUP}.replicas": 5}, ("scale", 3, 0)),
    "fewer replicas": ({}, {f"{GROUP}.replicas": 1}, ("scale", 0, 1)),
    "fewer under autoscaling": (
        {"enableInTreeAutoscaling": True},
        {f"{GROUP}.replicas": 1},
        ("ignored", 0, 0),
    ),
    "a higher bound": ({"enableInTreeAutoscaling": True}, {f"{GROUP}.maxReplicas": 9}, ("in-place", 0, 0)),
    "a floor above replicas": ({}, {f"{GROUP}.minReplicas": 4}, ("scale", 2, 0)),
    "more than one pass creates": ({}, {f"{GROUP}.replicas": 602}, ("scale", 600, 0)),
    "another group": ({}, {"workerGroupSpecs.1": b.group("h", 3)}, ("scale", 3, 0)),
    "another group under Recreate": (RECREATE, {"workerGroupSpecs.1": b.group("h", 3)}, ("restart", 6, 3)),
    "no groups": ({}, {"workerGroupSpecs": None}, ("scale", 0, 2)),
    "more hosts": ({}, {f"{GROUP}.numOfHosts": 2}, ("restart", 4, 2)),
    "suspension": (RECREATE, {"suspend": True}, ("scale", 0, 3)),
    "autoscaling turned on": ({}, {"enableInTreeAutoscaling": True}, ("ignored", 0, 0)),
    "an Ingress": ({}, {"headGroupSpec.enableIngress": True}, ("in-place", 0, 0)),
    "bounds that cross": ({}, {f"{GROUP}.minReplicas": 5, f"{GROUP}.maxReplicas": 1}, ("invalid", 0, 0)),
    "a misspelt field": ({}, {f"{GROUP}.replica": 5}, ("invalid", 0, 0)),
    "a wrong type": ({}, {f"{GROUP}.replicas": "5"}, ("invalid", 0, 0)),
    "a gate that is off": ({}, {"tlsOptions": {}}, ("invalid", 0, 0)),
    "an immutable field": (
        {"managedBy": "ray.io/kuberay-operator"},
        {"managedBy": "kueue.x-k8s.io/multikueue"},
        ("invalid", 0, 0),
    ),
}


@pytest.mark.parametrize("case", CLUSTER_EDITS)
def test_an_edit_of_a_cluster_that_kuberay_runs(case):
    spec, edits, expected = CLUSTER_EDITS[case]
    assert result(change(cluster_dump(**spec), edits)) == expected


CONFIG = "rayClusterConfig"
SERVICE_EDITS = {
    "nothing": ({}, {}, ("none", 0, 0)),
    "the Serve config": ({}, {"serveConfigV2": b.SERVE_CONFIG.replace("main", "next")}, ("in-place", 0, 0)),
    "an image": ({}, {f"{CONFIG}.{GROUP}.{RAY}.image": "ray:2.55-gpu"}, ("rollout", 3, 3)),
    "an image with upgrades off": (
        {"upgradeStrategy": {"type": "None"}},
        {f"{CONFIG}.{GROUP}.{RAY}.image": "ray:2.55-gpu"},
        ("ignored", 0, 0),
    ),
    "replicas": ({}, {f"{CONFIG}.{GROUP}.replicas": 3}, ("scale", 1, 0)),
    "a bound": ({}, {f"{CONFIG}.{GROUP}.maxReplicas": 3}, ("in-place", 0, 0)),
    "a group appended": ({}, {f"{CONFIG}.workerGroupSpecs.1": b.group("h", 1)}, ("scale", 1, 0)),
    "a group removed": ({}, {f"{CONFIG}.workerGroupSpecs": None}, ("rollout", 1, 3)),
    "suspension": ({}, {"suspend": True}, ("scale", 0, 3)),
    "a field with no effect": ({}, {"serviceUnhealthySecondThreshold": 9}, ("ignored", 0, 0)),
}


@pytest.mark.parametrize("whole", [True, False], ids=["a whole dump", "the resource alone"])
@pytest.mark.parametrize("case", SERVICE_EDITS)
def test_an_edit_of_a_service(case, whole):
    spec, edits, expected = SERVICE_EDITS[case]
    assert result(change(service_dump(**spec)[: None if whole else 1], edits)) == expected


@pytest.mark.parametrize("whole", [True, False], ids=["a whole dump", "the resource alone"])
@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"entrypoint": "python other.py"}, ("ignored", 0, 0)),
        ({f"rayClusterSpec.{GROUP}.replicas": 5}, ("ignored", 0, 0)),
        ({"ttlSecondsAfterFinished": 60}, ("in-place", 0, 0)),
        ({"suspend": True}, ("scale", 0, 3)),
        ({"activeDeadlineSeconds": 1}, ("scale", 0, 3)),
        ({"backoffLimit": -1}, ("invalid", 0, 0)),
    ],
)
def test_an_edit_of_a_running_job(edits, expected, whole):
    assert result(change(job_dump(shutdownAfterJobFinishes=True)[: None if whole else 1], edits)) == expected


@pytest.mark.parametrize(
    "dump", [cluster_dump(), service_dump(), job_dump()], ids=lambda dump: dump[0]["kind"]
)
def test_a_resource_that_is_not_there_is_new(dump):
    (found,) = diff([], [manifest_of(dump[0])], now=b.NOW)
    assert result(found) == ("new", 3, 0)


def test_a_rollout_says_what_room_it_needs():
    found = change(service_dump(), {f"{CONFIG}.{GROUP}.{RAY}.resources.limits.cpu": "4"})
    assert "3 pods and needs room for cpu 9, memory 6Gi" in words(found)
    assert {part.effect for part in found.parts} == {"rollout"}


def test_an_upgrade_that_is_under_way_is_counted_only_if_the_edit_changes_it():
    dump = service_dump()
    serving = copy.deepcopy(dump[0])
    dump[0]["spec"] = edited(dump[0], {f"{CONFIG}.rayVersion": "2.55.1"})["spec"]
    dump[0]["status"]["pendingServiceStatus"]["rayClusterName"] = "s-b"
    dump += running(b.service_cluster(dump[0], "s-b"))
    assert result(change(dump, {"rayClusterDeletionDelaySeconds": 5})) == ("in-place", 0, 0)
    assert result(diff(dump, [manifest_of(serving)], now=b.NOW)[0]) == ("scale", 0, 3)


def test_each_part_keeps_its_own_effect():
    found = change(cluster_dump(), IMAGE | {f"{GROUP}.replicas": 3})
    assert {part.effect for part in found.parts} == {"ignored", "scale"}
    assert "containers[ray].image goes from ray:2.55 to ray:2.55-gpu" in words(found)


def test_only_what_the_last_manifest_had_is_removed():
    dump = cluster_dump(**RECREATE)
    dump[0]["spec"]["suspend"] = False
    dump[0]["spec"]["headGroupSpec"]["serviceType"] = "ClusterIP"  # set by hand, so it stays
    assert change(dump, {"suspend": None, "headGroupSpec.serviceType": None}).effect == "none"
    assert change(dump, {"rayVersion": None}).effect == "restart"
    del dump[0]["metadata"]["annotations"]
    assert change(dump, {"rayVersion": None}).effect == "none"


def test_an_unchanged_manifest_undoes_a_scaling_by_hand():
    dump = cluster_dump()
    dump[0]["spec"]["workerGroupSpecs"][0]["replicas"] = 3
    assert result(change([*dump, b.worker(dump[0], 2)], {f"{GROUP}.replicas": 2})) == ("scale", 0, 1)


def test_switching_to_recreate_acts_on_an_earlier_edit():
    dump = cluster_dump()
    dump[0]["spec"] = edited(dump[0], IMAGE)["spec"]
    assert result(change(dump, RECREATE)) == ("restart", 3, 3)


def test_what_the_dump_was_going_to_do_anyway_is_not_counted():
    dump = cluster_dump()
    dump[-1]["status"]["phase"] = "Failed"
    found = change(dump, {f"{GROUP}.replicas": 3})
    assert result(found) == ("scale", 1, 0)
    assert "the dump lacks 1 pod" in words(found)


@pytest.mark.parametrize("dump", [cluster_dump(), job_dump()], ids=["cluster", "job"])
def test_a_dump_that_cannot_be_read_does_not_pass_for_harmless(dump):
    dump[-1]["status"]["phase"] = 5
    with pytest.raises(InputError, match=r"Pod ml/\S+ cannot be read: status.phase"):
        change(dump, {"suspend": False, "managedBy": "ray.io/kuberay-operator"})


def test_an_account_that_was_left_out_holds_no_pod_back():
    dump = cluster_dump(enableInTreeAutoscaling=True, **RECREATE)
    dump[0]["spec"]["headGroupSpec"]["template"]["spec"]["serviceAccountName"] = "mine"
    assert result(change(dump, IMAGE)) == ("restart", 3, 3)


def test_pods_that_would_be_refused_make_a_restart_invalid():
    found = change(cluster_dump(**RECREATE), {f"{GROUP}.{RAY}.resources.requests": {"cpu": "2"}})
    assert {part.effect for part in found.parts} == {"restart", "invalid"}


@pytest.mark.parametrize(
    ("dump", "edits", "difference"),
    [
        (cluster_dump(), {"workerGroupSpecs": None}, "leaves the pods of a removed group running"),
        (cluster_dump(**RECREATE), {f"{GROUP}.suspend": True}, "restarts every pod"),
        (cluster_dump(), {"headGroupSpec.serviceType": "NodePort"}, "leaves an existing Service"),
        (service_dump(), {f"{CONFIG}.{GROUP}.replicas": 3}, "ignores an edit of sizes"),
    ],
)
def test_it_says_where_kuberay_differs(dump, edits, difference):
    assert f"KubeRay v1.7.0 {difference}" in words(change(dump, edits))
    assert "KubeRay" not in words(change(cluster_dump(), {f"{GROUP}.replicas": 3}))


def test_no_text_that_may_be_a_secret_is_shown():
    dump = service_dump()
    for spec in (dump[0]["spec"][CONFIG], dump[4]["spec"]):
        spec["headGroupSpec"]["template"]["spec"]["containers"][0]["env"] = [
            {"name": "KEY", "value": "old-s3cr3t"}
        ]
    head = f"{CONFIG}.headGroupSpec"
    edits = {
        f"{head}.{RAY}.env.0.value": "new-s3cr3t",
        f"{head}.{RAY}.args": ["--key=s3cr3t"],
        f"{head}.rayStartParams": {"redis-password": "s3cr3t", "image": "s3cr3t"},
        "serveConfigV2": b.SERVE_CONFIG + "  runtime_env: {env_vars: {KEY: s3cr3t}}\n",
    }
    said = words(change(dump, edits))
    assert "containers[ray].env[KEY].value is changed" in said
    assert "s3cr3t" not in said


def test_a_manifest_with_no_namespace_goes_to_the_dumps():
    dump = cluster_dump()
    manifest = edited(dump[0], {f"{GROUP}.replicas": 3})
    del manifest["metadata"]["namespace"]
    (found,) = diff(dump, [manifest], now=b.NOW)
    assert (found.root.namespace, found.effect) == ("ml", "scale")


def test_two_overlays_are_each_applied_alone_and_older_manifests_do_for_a_dump():
    old = manifest_of(cluster_dump(**RECREATE)[0])
    new = [edited(old, IMAGE), {"kind": "ConfigMap"}, edited(old, {f"{GROUP}.replicas": 3})]
    assert list(map(result, diff([old], new, now=b.NOW))) == [("restart", 3, 3), ("scale", 1, 0)]


def test_a_gate_is_on_if_the_settings_or_the_dump_say_so():
    gated, more = {"networkPolicy": {}}, {f"{GROUP}.replicas": 3}
    settings = Settings(feature_gates={"RayClusterNetworkPolicy": True})
    assert change(cluster_dump(), gated, settings=settings).effect == "in-place"
    assert change(cluster_dump(**gated), more).effect == "scale"


@pytest.mark.parametrize(
    ("example", "kind", "spec", "edits", "expected"),
    [
        ("pool", "Pool", {"image": "a", "replicas": 2}, {"replicas": 5}, ("scale", 3, 0)),
        ("pool", "Pool", {"image": "a", "replicas": 2}, {"image": "b"}, ("ignored", 0, 0)),
        ("pool", "Pool", {"image": "a", "replicas": 2}, {"replicas": -1}, ("invalid", 0, 0)),
        ("workspace", "Workspace", {"image": "a", "gpus": 2}, {"gpus": 1}, ("scale", 0, 1)),
    ],
)
def test_a_kind_of_the_users_own(example, kind, spec, edits, expected):
    operator = runpy.run_path(str(ROOT / "docs" / "examples" / f"{example}.py"))["operator"]
    live = b.resource(kind, "own", spec=spec) | {"apiVersion": "example.com/v1"}
    assert result(change([live], edits, operator=operator)) == expected


@pytest.mark.parametrize("more", [(), ("ownerReferences",)])
def test_a_trimmed_dump_gives_the_same_change(more):
    assert result(change(trimmed(cluster_dump(**RECREATE), *more), IMAGE)) == ("restart", 3, 3)
    job = trimmed(job_dump(shutdownAfterJobFinishes=True), *more)
    assert result(change(job, {"suspend": True})) == ("scale", 0, 3)


@pytest.mark.parametrize(
    "edits",
    [
        {f"rayClusterSpec.headGroupSpec.{RAY}.env": [{"name": "TOKEN=hunter2"}]},
        {"rayClusterSpec.headGroupSpec.rayStartParams": {"--redis-password=hunter2": "true"}},
        {"runtimeEnvYAML": "env_vars: {TOKEN=hunter2}"},
    ],
)
def test_a_value_written_into_its_name_is_not_shown(edits):
    said = words(change(job_dump(), edits))
    assert "TOKEN" in said or "redis-password" in said
    assert "hunter2" not in said


def test_a_rollout_from_manifests_does_not_list_what_comes_and_goes_with_the_clusters():
    service = manifest_of(service_dump()[0])
    (found,) = diff([service], [edited(service, IMAGE, "spec.rayClusterConfig")], now=b.NOW)
    assert found.effect == "rollout"
    assert [part.message for part in found.parts if "Service" in part.message] == []
