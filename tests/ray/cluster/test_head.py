"""The head: never two, and never a silent failure."""

from datetime import timedelta

import pytest

from kuberay_core import CreatePod, DeletePod
from kuberay_core.ray.cluster.census import all_heads, live_heads
from tests import builders as b
from tests.support import Api, codes, new_status, of_type, planned, snapshot


def earlier_head(kind="RayCluster", **options):
    return b.head(b.resource(kind, "c", meta={"uid": "earlier"}), name="old", **options)


@pytest.mark.parametrize(
    ("old", "waits"),
    [
        (earlier_head(), True),
        (earlier_head(deleted=-86400), True),
        (earlier_head(deleted=-5, phase="Failed"), False),
        (earlier_head("ReplicaSet"), False),
    ],
)
def test_no_head_is_created_while_that_of_an_earlier_cluster_may_run(old, waits):
    result = planned([b.ray_cluster(), old])
    assert len(of_type(result, CreatePod)) == (0 if waits else 1)
    assert codes(result) == ["EarlierHead"] * waits
    assert [wait.target.name for wait in result.waits] == ["old"] * waits
    assert not of_type(result, DeletePod)


def test_a_live_head_with_no_owner_is_the_clusters():
    result = planned(b.with_head(b.ray_cluster(), meta={"ownerReferences": []}))
    assert (of_type(result, CreatePod), new_status(result).head.pod_name) == ([], "c-head")


def test_a_head_that_was_never_shown_keeps_its_name_even_across_a_suspension():
    api = Api([b.ray_cluster()])
    first = api.run()
    api.objects[0]["spec"]["suspend"] = True
    memory = api.run(31, memory=first.memory).memory
    api.objects[0]["spec"]["suspend"] = False
    memory = api.run(32, memory=memory).memory
    memory = api.run(32, memory=memory).memory
    (again,) = of_type(api.run(33, memory=memory).plan, CreatePod)
    assert again.name == of_type(first.plan, CreatePod)[0].name


def test_a_head_that_keeps_dying_is_deleted_at_once_and_replaced_later():
    cluster = b.ray_cluster()
    api, memory, names = Api([cluster, b.head_service(cluster)]), None, set()
    for now in range(0, 50, 10):
        outcome = api.run(now, memory=memory)
        (new,) = of_type(outcome.plan, CreatePod)
        names.add(new.name)
        api.objects.append(b.head(cluster, name=new.name, phase="Failed"))
        outcome = api.run(now + 1, memory=outcome.memory)
        assert [(a.name, a.cause) for a in of_type(outcome.plan, DeletePod)] == [(new.name, "unhealthy")]
        memory = outcome.memory
        api.objects.pop()
    held = api.run(41.5, memory=memory)
    assert (of_type(held.plan, CreatePod), held.requeue_after) == ([], timedelta(seconds=0.5))
    assert len(of_type(api.run(42, memory=held.memory).plan, CreatePod)) == 1
    assert len(names) == 5


@pytest.mark.parametrize(
    ("has_head", "reason"), [(False, "FailedCreateHeadPod"), (True, "FailedCreateWorkerPod")]
)
def test_a_create_that_gets_a_5xx_shows_in_replica_failure(has_head, reason):
    objects = b.with_head(b.ray_cluster(b.group(replicas=int(has_head))))[: 2 + has_head]
    api, memory = Api(objects, {"POST /pods": (500, {"message": "failed calling webhook"})}), None
    for after in (0, 1, 20, 31, 32):
        memory = api.run(after, memory=memory).memory
        failures = [c for c in api.objects[0]["status"]["conditions"] if c["type"] == "ReplicaFailure"]
        assert [(c["reason"], "webhook" in c["message"]) for c in failures] == [(reason, True)] * bool(after)


def test_heads_are_found_without_the_workers():
    cluster = b.ray_cluster(b.group())
    pods = [
        b.head(cluster, name="a", deleted=0),
        b.head(cluster, name="b"),
        earlier_head(),
        b.worker(cluster, 0),
    ]
    loaded = snapshot([cluster, *pods])
    objects, (root,) = loaded.objects, loaded.objects.root_objects()
    assert [pod.name for pod in all_heads(objects, root)] == ["b", "a"]
    (head,) = live_heads(objects, root)
    assert live_heads(objects.remove(head.ref), root) == []


def test_a_head_with_a_fixed_name_waits_for_the_pod_that_has_it():
    cluster = b.ray_cluster(headGroupSpec={"template": b.template() | {"metadata": {"name": "c-head"}}})
    result = planned(b.with_head(cluster, phase="Failed", deleted=-900))
    assert of_type(result, CreatePod) == []
    assert ("c-head", "delete") in [(wait.target.name, wait.awaiting) for wait in result.waits]


def test_a_heads_delete_that_gets_a_5xx_shows_in_replica_failure_while_it_is_awaited():
    api = Api(b.with_head(b.ray_cluster(), phase="Failed"), {"DELETE /c-head": (500, {"message": "broken"})})
    api.run(1, memory=api.run().memory)
    reasons = {found["type"]: found["reason"] for found in api.objects[0]["status"]["conditions"]}
    assert reasons["ReplicaFailure"] == "FailedDeleteHeadPod"
