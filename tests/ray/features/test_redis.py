"""The clean-up clears what the last head used, and nothing that another cluster uses."""

import pytest

from kuberay_core import Settings
from tests import builders as b
from tests.support import SERVING, Api, codes, deleted, merged, planned

from .support import FINALIZER, created, from_secret, head_built_for, patched, patches, ray_env

RELEASE = {"metadata": {"finalizers": []}}


def tolerant(namespace="shop", address="redis:6379", *, meta=None, options=None, **spec):
    options = {"redisAddress": address, "externalStorageNamespace": namespace, **(options or {})}
    meta = {"finalizers": [FINALIZER], **(meta or {})}
    return b.ray_cluster(meta=meta, status=b.ready_status(), gcsFaultToleranceOptions=options, **spec)


def having_run(cluster):
    """The cluster, once a pass has seen its head."""
    return patched(cluster, planned([cluster, head_built_for(cluster)]))


def going(cluster, *finalizers, at=0):
    return merged(
        cluster, {"metadata": {"deletionTimestamp": b.at(at), "finalizers": [FINALIZER, *finalizers]}}
    )


def cleanup_pod(result):
    job = created(result, "Job")
    return job and job["spec"]["template"]


def cleared(result):
    pod = cleanup_pod(result)
    return pod and (ray_env(pod)["RAY_REDIS_ADDRESS"], ray_env(pod)["RAY_external_storage_namespace"])


def released(result):
    return any(
        FINALIZER not in p["metadata"].get("finalizers", [FINALIZER]) for p in patches(result, "RayCluster")
    )


def cleanup_job(cluster, verdict=""):
    labels = {"ray.io/cluster": "c", "ray.io/node-type": "redis-cleanup"}
    status = {"conditions": [b.condition(verdict)] if verdict else []}
    return b.resource("Job", "c-redis-cleanup", owner=cluster, meta={"labels": labels}, status=status)


@pytest.mark.parametrize(
    "edit",
    [
        {"gcsFaultToleranceOptions": {"externalStorageNamespace": "other", "redisAddress": "other:6379"}},
        {"gcsFaultToleranceOptions": None},
        {"workerGroupSpecs": [b.group(minReplicas=5, maxReplicas=1)]},
        {"headGroupSpec": {"template": {"spec": {"containers": []}}}},
    ],
)
def test_what_the_last_head_used_is_cleared_whatever_was_edited_since(edit):
    cluster = having_run(tolerant(options={"redisPassword": {"valueFrom": from_secret("redis", "password")}}))
    result = planned([going(merged(cluster, {"spec": edit}))])
    assert cleared(result) == ("redis:6379", "shop")
    assert ray_env(cleanup_pod(result))["REDIS_PASSWORD"] == from_secret("redis", "password")
    assert cleanup_pod(result)["spec"]["containers"][0]["image"] == "ray:2.55"


def test_the_record_holds_no_credential_and_the_cleanup_still_has_them():
    address = "rediss://me:hunter2@redis:6379"
    cluster = having_run(tolerant(address=address, options={"redisPassword": {"value": "hunter3"}}))
    assert cluster["metadata"]["annotations"] == {
        "kuberay-core/redis-used": '{"env":{"RAY_REDIS_ADDRESS":{"value":"rediss://redis:6379"},'
        '"RAY_external_storage_namespace":{"value":"shop"}},"image":"ray:2.55"}'
    }
    env = ray_env(cleanup_pod(planned([going(cluster)])))
    assert (env["RAY_REDIS_ADDRESS"], env["REDIS_PASSWORD"]) == (address, "hunter3")


@pytest.mark.parametrize("record", [None, "{", "[]", '{"env":{"RAY_REDIS_ADDRESS":3}}'])
def test_without_a_head_or_a_readable_record_the_spec_tells(record):
    cluster = tolerant(meta={"annotations": {"kuberay-core/redis-used": record} if record else {}})
    assert cleared(planned([going(cluster)])) == ("redis:6379", "shop")


def test_a_cluster_that_never_had_a_head_clears_nothing():
    new = tolerant(suspend=True, meta={"finalizers": []}) | {"status": {}}
    result = planned([going(patched(new, planned([new])))])
    assert (cleared(result), released(result)) == (None, True)


@pytest.mark.parametrize(
    ("other", "spared"),
    [
        (tolerant(name="d"), True),
        (tolerant(name="d", address="redis://REDIS.ml.svc", meta={"namespace": "far"}), True),
        (merged(having_run(tolerant(name="d")), {"spec": {"gcsFaultToleranceOptions": None}}), True),
        (having_run(tolerant(name="d")) | {"spec": 3}, True),
        (tolerant(name="d", address="another:6379"), False),
        (tolerant(name="d", address="redis:6380"), False),
        (tolerant("own", name="d"), False),
        (going(tolerant(name="d")), False),
        (going(tolerant(name="d"), "orphan"), True),
    ],
)
def test_a_namespace_that_another_cluster_uses_is_spared(other, spared):
    result = planned([going(having_run(tolerant())), other])
    assert (cleared(result) is None, released(result)) == (spared, spared)


@pytest.mark.parametrize("spec", [3, b.cluster_spec()])
def test_a_namespace_is_spared_for_a_head_that_neither_a_spec_nor_a_record_tells_of(spec):
    other = tolerant(name="d", meta={"finalizers": []})
    result = planned([going(having_run(tolerant())), other | {"spec": spec}, head_built_for(other)])
    assert (cleared(result), released(result)) == (None, True)


def test_an_orphaning_delete_leaves_the_pods_and_the_keys():
    cluster = having_run(tolerant())
    head = head_built_for(cluster)
    orphan = merged(head, {"metadata": {"ownerReferences": None}})
    for objects in ([going(cluster, "orphan"), head], [going(cluster), orphan]):
        result = planned(objects)
        assert (deleted(result), cleared(result), released(result)) == (set(), None, True)
    assert deleted(planned([going(cluster), head])) == {"c-head"}


def test_nothing_is_cleared_without_the_finalizer_or_with_the_setting_off():
    cluster = going(having_run(tolerant()))
    assert not planned([merged(cluster, {"metadata": {"finalizers": ["example.com/x"]}})]).actions
    off = planned([cluster], settings=Settings(redis_cleanup=False))
    assert (cleared(off), patches(off, "RayCluster")) == (None, [RELEASE])


def test_after_a_foreground_delete_the_cleanup_needs_nothing_that_has_gone():
    cluster = having_run(tolerant(enableInTreeAutoscaling=True, authOptions={}))
    assert cleared(planned([going(cluster, "foregroundDeletion")])) is None
    pod = cleanup_pod(planned([going(cluster)]))
    assert "serviceAccountName" not in pod["spec"]
    assert not [name for name in ray_env(pod) if "AUTH" in name]
    left = [b.resource(kind, "c", owner=cluster) for kind in ("Secret", "ServiceAccount")]
    pod = cleanup_pod(planned([going(cluster), *left]))
    assert (pod["spec"]["serviceAccountName"], ray_env(pod)["RAY_AUTH_TOKEN"]) == ("c", from_secret("c"))


def test_the_cleanup_pod_has_no_probe_or_hook_and_can_always_be_found():
    template = b.template(
        startupProbe={"tcpSocket": {"port": 1}}, lifecycle={"preStop": {"sleep": {"seconds": 1}}}
    )
    template["metadata"] = {"labels": {"app.kubernetes.io/created-by": "me"}}
    job = created(planned([going(tolerant(headGroupSpec={"template": template}))]), "Job")
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert set(container) == {"name", "image", "command", "args", "env", "ports", "resources", "volumeMounts"}
    assert job["metadata"]["labels"]["app.kubernetes.io/created-by"] == "kuberay-operator"


def test_a_stuck_head_has_its_grace_period_and_then_the_timeout():
    cluster = having_run(tolerant())
    api = Api([going(cluster), head_built_for(cluster, deleted=0, grace=600)])
    memory, held = None, []
    for after in (0, 599, 600, 899, 900):
        outcome = api.run(after, memory=memory)
        memory = outcome.memory
        held.append(api.objects[0]["metadata"]["finalizers"] == [FINALIZER])
    assert held == [True, True, True, True, False]
    assert [str(report.message) for report in outcome.plan.reports] == [
        "gave up after 5m. Redis may still hold the keys of storage namespace shop"
    ]


def test_the_timeout_starts_when_the_head_has_gone_and_outlasts_a_restart():
    cluster = going(having_run(tolerant()), at=-9000)
    first = planned([cluster])
    assert (cleared(first), released(first)) == (("redis:6379", "shop"), False)
    objects = [patched(cluster, first), cleanup_job(cluster)]
    assert [released(planned(objects, after)) for after in (299, 300)] == [False, True]


@pytest.mark.parametrize(("verdict", "reported"), [("Complete", []), ("Failed", ["RedisCleanupFailed"])])
def test_a_finished_cleanup_outranks_the_timeout(verdict, reported):
    cluster = going(having_run(tolerant()))
    result = planned([patched(cluster, planned([cluster])), cleanup_job(cluster, verdict)], 9000)
    assert (codes(result), released(result)) == (reported, True)


def fixed_by_option(image):
    options = {"redisAddress": "redis:6379", "externalStorageNamespace": "shop"}
    return b.cluster_spec(
        headGroupSpec={"template": b.template(image=image)}, gcsFaultToleranceOptions=options
    ), {}


def fixed_by_annotation(image):
    template = b.template(image=image, env=[{"name": "RAY_REDIS_ADDRESS", "value": "redis:6379"}])
    annotations = {"ray.io/ft-enabled": "true", "ray.io/external-storage-namespace": "shop"}
    return b.cluster_spec(headGroupSpec={"template": template}), annotations


def fixed_by_env(image):
    spec, _ = fixed_by_annotation(image)
    variable = {"name": "RAY_external_storage_namespace", "value": "shop"}
    spec["headGroupSpec"]["template"]["spec"]["containers"][0]["env"].append(variable)
    return spec, {"ray.io/ft-enabled": "true"}


@pytest.mark.parametrize("fixed", [fixed_by_option, fixed_by_annotation, fixed_by_env])
def test_an_upgrades_cleanup_never_clears_the_keys_of_the_cluster_that_serves(fixed):
    def service(image, *sides):
        spec, annotations = fixed(image)
        return b.ray_service(*sides, rayClusterConfig=spec, meta={"annotations": annotations})

    def cluster_made(name, *objects):
        manifest = created(planned(list(objects), ray=SERVING), "RayCluster")
        return merged(b.resource("RayCluster", name), manifest)

    old = cluster_made("s-old", service("ray:1", "", "s-old"))
    new = cluster_made("s-new", service("ray:2", "s-old", "s-new"), old)
    used = [ray_env(head_built_for(cluster))["RAY_external_storage_namespace"] for cluster in (old, new)]
    assert used == ["shop", "shop-s-new"]
    assert cleared(planned([going(having_run(old)), having_run(new)])) == ("redis:6379", "shop")
    # An upgrade that began before the takeover has two clusters in one namespace.
    twin = merged(old, {"metadata": {"name": "s-twin", "uid": "twin"}})
    assert cleared(planned([going(having_run(old)), twin])) is None


def test_a_namespace_that_another_heads_own_variables_name_is_spared_even_if_its_address_is_unknown():
    env = [
        {"name": "RAY_external_storage_namespace", "value": "shop"},
        {"name": "RAY_REDIS_ADDRESS", "valueFrom": from_secret("redis", "address")},
    ]
    head = {"template": b.template(env=env)}
    head["template"]["spec"]["containers"].append({"name": "sidecar"})
    other = b.ray_cluster(name="d", meta={"annotations": {"ray.io/ft-enabled": "true"}}, headGroupSpec=head)
    result = planned([going(having_run(tolerant())), other])
    assert (cleared(result), released(result)) == (None, True)
