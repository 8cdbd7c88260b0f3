"""What restarts a Recreate cluster, and what never does."""

import pytest

from kuberay_core import CreatePod, DeletePod, Patch
from tests import builders as b
from tests.support import Api, deleted, of_type, planned

RECREATE = {"upgradeStrategy": {"type": "Recreate"}}
IDLE = {"idleTerminationOptions": {"timeoutSeconds": 600}}
AUTOSCALING = {"enableInTreeAutoscaling": True}
IDLE_FINALIZER = "ray.io/idle-termination-cleanup-finalizer"

# What the first release stamped on the pods of `old_cluster()`.
FIRST_STAMP = {"kuberay-core/hash-version": "1", "kuberay-core/spec-hash": "7e3d67a6be488a7fe684d9345910ead2"}


def old_cluster(**spec):
    cluster = b.ray_cluster(b.group(replicas=1, numOfHosts=0), tomorrow=1, **AUTOSCALING, **IDLE, **spec)
    meta = {"annotations": FIRST_STAMP}
    return Api([*b.with_head(cluster, meta=meta), b.worker(cluster, 0, meta=meta)])


def causes(api, passes=3):
    return {(a.name, a.cause) for _ in range(passes) for a in of_type(api.run().plan, DeletePod)}


EVERY_POD = {("c-head", "outdated"), ("c-g-0", "outdated")}


@pytest.mark.parametrize("strategy", [RECREATE, {}])
def test_a_first_version_stamp_is_renewed_before_the_spec_is_mended(strategy):
    api = old_cluster(**strategy)
    assert [
        a.target.name for a in of_type(api.run().plan, Patch) if a.target.kind in ("Pod", "RayCluster")
    ] == ["c-head", "c-g-0"]
    assert causes(api) == set()
    assert api.objects[0]["spec"]["workerGroupSpecs"][0]["numOfHosts"] == 1
    api.objects[0]["spec"] |= {**RECREATE, "tomorrow": 2}
    assert causes(api) == set()
    api.objects[0]["spec"]["rayVersion"] = "2.56.0"
    assert causes(api) == EVERY_POD


def test_a_first_version_stamp_that_covered_only_idle_suspend_is_renewed():
    stamp = FIRST_STAMP | {"kuberay-core/spec-hash": "d84dc12a37ad74dc46b488ce146174bd"}
    api = Api(b.with_head(b.ray_cluster(idleSuspend=False, **RECREATE), meta={"annotations": stamp}))
    assert causes(api) == set()
    del api.objects[0]["spec"]["idleSuspend"]
    assert causes(api) == set()


def test_an_edit_made_before_the_migration_is_noticed():
    assert causes(old_cluster(**RECREATE, rayVersion="2.56.0")) == EVERY_POD


@pytest.mark.parametrize(
    ("path", "restarts"),
    [
        ((), False),
        (("headGroupSpec",), False),
        (("workerGroupSpecs", 0), False),
        (("autoscalerOptions",), False),
        (("workerGroupSpecs", 0, "template", "spec"), True),
    ],
)
def test_an_unknown_field_is_reported_and_restarts_nothing_unless_it_is_a_pods(path, restarts):
    cluster = b.ray_cluster(b.group(replicas=1), autoscalerOptions={"image": "x"}, **RECREATE)
    api = Api([*b.with_head(cluster), b.worker(cluster, 0)])
    assert not api.run().plan.reports
    part = api.objects[0]["spec"]
    for key in path:
        part = part[key]
    part["tomorrow"] = "on"
    result = api.run().plan
    assert bool(deleted(result)) == restarts
    assert [(r.code, r.path.rpartition(".")[2]) for r in result.reports] == [("UnknownField", "tomorrow")] * (
        not restarts
    )


def test_idle_termination_restarts_nothing():
    api = Api(b.with_head(b.ray_cluster(**RECREATE, **AUTOSCALING)))
    api.run()
    api.objects[0]["spec"] |= {**IDLE, "idleSuspend": False}
    assert causes(api) == set()


@pytest.mark.parametrize(("spec", "hosts"), [(AUTOSCALING, [1, 2]), ({}, [0, 2])])
def test_zero_hosts_is_mended_only_for_the_autoscaler(spec, hosts):
    api = Api(b.with_head(b.ray_cluster(b.group(numOfHosts=0), b.group("h", numOfHosts=2), **spec)))
    api.run()
    assert [group["numOfHosts"] for group in api.objects[0]["spec"]["workerGroupSpecs"]] == hosts


def test_a_new_head_tells_kuberay_that_another_built_it():
    head, worker = of_type(planned([b.ray_cluster(b.group(replicas=1))]), CreatePod)
    versions = [
        a.manifest.thaw()["metadata"]["annotations"].get("ray.io/kuberay-version") for a in (head, worker)
    ]
    assert versions == ["kuberay-core", None]


@pytest.mark.parametrize("version", [None, "v1.7.0"])
def test_so_does_a_stamped_head_of_the_first_release_or_one_that_kuberay_has_held_since(version):
    api = Api(b.with_head(b.ray_cluster(**RECREATE)))
    api.run()
    api.objects[2]["metadata"]["annotations"] |= {
        "kuberay-core/hash-version": "1",
        "ray.io/kuberay-version": version,
    }
    assert causes(api) == set()
    assert api.objects[2]["metadata"]["annotations"]["ray.io/kuberay-version"] == "kuberay-core"
    assert not api.sent("PATCH", "pods")


@pytest.mark.parametrize("spec", [{}, {"tlsOptions": {}}])
def test_the_idle_finalizer_is_released_only_on_deletion_and_alone(spec):
    api = Api(
        [
            b.ray_cluster(
                meta={"finalizers": ["example.com/other", IDLE_FINALIZER]}, **AUTOSCALING, **IDLE, **spec
            )
        ]
    )
    api.run()
    assert api.objects[0]["metadata"]["finalizers"] == ["example.com/other", IDLE_FINALIZER]
    api.objects[0]["metadata"]["deletionTimestamp"] = b.at(0)
    api.run()
    assert api.objects[0]["metadata"]["finalizers"] == ["example.com/other"]


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        (IDLE, "spec.idleTerminationOptions"),
        (
            {"idleTerminationOptions": {"policy": "delete"}, **AUTOSCALING},
            "spec.idleTerminationOptions.policy",
        ),
    ],
)
def test_idle_options_that_ray_would_ignore_are_reported(spec, path):
    assert [(r.level, r.path) for r in planned([b.ray_cluster(**spec)]).reports] == [("warning", path)]
