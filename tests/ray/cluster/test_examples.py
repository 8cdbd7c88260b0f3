"""The RayCluster planner, by example."""

from datetime import timedelta

import pytest

from kuberay_core import Create, CreatePod, DeletePod, Patch, Settings, plan
from kuberay_core.model.ray.cluster import ClusterStatus
from tests import builders as b
from tests.builders import Json
from tests.support import Api, codes, deleted, new_status, of_type, planned, snapshot

CLEANUP = "ray.io/gcs-ft-redis-cleanup-finalizer"


def test_a_new_cluster_gets_its_service_head_and_workers_at_once() -> None:
    """Workers do not wait for the head."""
    result = planned([b.ray_cluster(b.group())])
    assert [action.target.name for action in of_type(result, Create)] == ["c-head-svc"]
    assert [(a.group, a.index) for a in of_type(result, CreatePod)] == [
        ("headgroup", None),
        ("g", 0),
        ("g", 1),
    ]


def test_a_manifest_not_yet_applied_plans_as_it_would_once_applied() -> None:
    """It needs no UID, namespace or defaults."""
    bare = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "c"}}
    result = planned([bare | {"spec": b.cluster_spec(b.group(replicas=1))}])
    assert [action.root.namespace for action in of_type(result, CreatePod)] == ["default", "default"]


def test_a_settled_cluster_gets_no_writes() -> None:
    """Once its status is stored, all that is left is the routine check."""
    cluster = b.ray_cluster(b.group(replicas=1))
    api = Api([*b.with_head(cluster), b.worker(cluster, 0)])
    outcome = api.run(60, memory=api.run().memory)
    assert api.objects[0]["status"]["state"] == "ready"
    assert api.requests == []
    assert outcome.requeue_after == timedelta(seconds=300)
    assert not outcome.memory.roots


def test_a_stuck_worker_is_replaced_under_a_new_index() -> None:
    """The plan says who holds the index that was passed over."""
    cluster = b.ray_cluster(b.group(replicas=3))
    pods = [b.worker(cluster, 0, deleted=-900), b.worker(cluster, 1), b.worker(cluster, 2)]
    (create,) = of_type(planned([*b.with_head(cluster), *pods]), CreatePod)
    assert create.index == 3
    assert "index 0 is held by terminating pod c-g-0" in create.reason


def test_a_stuck_worker_does_not_keep_a_cluster_from_being_ready() -> None:
    """Only live pods are counted."""
    cluster = b.ray_cluster(b.group(replicas=1))
    status = new_status(
        planned([*b.with_head(cluster), b.worker(cluster, 0, deleted=-900), b.worker(cluster, 1)])
    )
    assert (status.state, status.ready_worker_replicas) == ("ready", 1)


def test_a_grace_period_beyond_32_bits_does_not_freeze_the_cluster() -> None:
    """Kubernetes holds the period in 64 bits, and people set huge ones to mean "never kill it"."""
    cluster = b.ray_cluster(b.group(replicas=1))
    result = planned([*b.with_head(cluster), b.worker(cluster, 0, deleted=-60, grace=9_000_000_000)])
    assert [action.index for action in of_type(result, CreatePod)] == [1]
    assert [wait.since for wait in result.waits] == [b.NOW - timedelta(seconds=60)]


@pytest.mark.parametrize(
    ("terminating", "later", "blocked"), [(True, 30, True), (True, 31, False), (False, 3600, True)]
)
def test_a_delete_expectation_expires_only_once_deletion_has_begun(
    terminating: bool, later: int, blocked: bool
) -> None:
    """A pod that still looks live means that the cache is behind, however long that takes."""
    cluster = b.ray_cluster(b.group(replicas=1))
    memory = Api([*b.with_head(cluster), b.worker(cluster, 0, phase="Failed")]).run().memory
    old = b.worker(cluster, 0, phase="Failed", deleted=0 if terminating else None)
    result = planned([*b.with_head(cluster), old], later, memory=memory)
    assert bool(of_type(result, CreatePod)) != blocked
    assert (
        ("c-g-0", "delete", "g") in [(w.target.name, w.awaiting, w.group) for w in result.waits]
    ) == blocked
    assert not deleted(result)


def test_a_blocked_group_wakes_when_its_wait_ends() -> None:
    """Nothing else would tell the controller that an expected pod is not coming."""
    cluster = b.ray_cluster(b.group(replicas=1))
    api = Api(b.with_head(cluster))
    assert api.run(10, memory=api.run().memory).plan.requeue_after == timedelta(seconds=20)


def test_scale_down_takes_the_unready_and_then_the_highest_index() -> None:
    """The least work is lost, and indices stay dense."""
    cluster = b.ray_cluster(b.group(replicas=2))
    pods = [b.worker(cluster, index, ready=index != 1) for index in range(4)]
    assert [a.name for a in of_type(planned([*b.with_head(cluster), *pods]), DeletePod)] == ["c-g-1", "c-g-3"]


def test_under_autoscaling_only_named_workers_go() -> None:
    """The autoscaler knows which workers are idle, and the planner does not."""
    group = b.group(replicas=0, scaleStrategy={"workersToDelete": ["c-g-0", "c-head"]})
    cluster = b.ray_cluster(group, enableInTreeAutoscaling=True)
    result = planned([*b.with_head(cluster), b.worker(cluster, 0), b.worker(cluster, 1)])
    assert deleted(result) == {"c-g-0"}
    assert codes(result) == ["ForeignWorkerToDelete", "SurplusWorkers"]


@pytest.mark.parametrize(("age", "victims"), [(30, set()), (31, {"c-g-0-0"})])
def test_an_incomplete_replica_gets_thirty_seconds(age: int, victims: set[str]) -> None:
    """Its other hosts may only be missing from the cache."""
    cluster = b.ray_cluster(b.group(replicas=1, numOfHosts=2))
    lone = b.worker(cluster, 0, host=0, meta={"creationTimestamp": b.at(-age)})
    result = planned([*b.with_head(cluster), lone])
    assert deleted(result) == victims
    assert not of_type(result, CreatePod)


@pytest.mark.parametrize("hosts", [1, 4, 10_000])
def test_a_huge_target_plans_a_bounded_batch(hosts: int) -> None:
    """The batch holds whole replicas, and the status counts saturate."""
    result = planned(b.with_head(b.ray_cluster(b.group(replicas=2**31 - 1, numOfHosts=hosts))))
    assert len(of_type(result, CreatePod)) == max(Settings().max_creates_per_group, hosts)
    assert new_status(result).desired_worker_replicas == 2**31 - 1


@pytest.mark.parametrize(("phase", "replaced"), [("Running", False), ("Failed", True)])
def test_a_stuck_head_is_replaced_only_if_it_has_stopped(phase: str, replaced: bool) -> None:
    """Two running heads would split the cluster. Workers are handled either way."""
    result = planned(b.with_head(b.ray_cluster(b.group(replicas=1)), phase=phase, deleted=-900))
    assert [action.group for action in of_type(result, CreatePod)] == ["headgroup"] * replaced + ["g"]


def test_an_extra_head_is_reported_and_not_deleted() -> None:
    """The planner cannot know which one the workers have joined."""
    cluster = b.ray_cluster()
    result = planned([*b.with_head(cluster), b.head(cluster, name="second")])
    assert codes(result) == ["MultipleHeadPods"]
    assert not deleted(result)


def test_recreate_adopts_unstamped_pods_and_then_notices_an_edit() -> None:
    """Taking over from KubeRay restarts nothing."""
    cluster = b.ray_cluster(b.group(replicas=1), upgradeStrategy={"type": "Recreate"})
    api = Api([*b.with_head(cluster), b.worker(cluster, 0)])
    assert not deleted(api.run().plan)
    api.objects[0]["spec"]["workerGroupSpecs"][0]["replicas"] = 2
    assert not deleted(api.run().plan)
    api.objects[0]["spec"]["rayVersion"] = "2.56.0"
    assert deleted(api.run().plan) == {"c-head", "c-g-0"}


def test_an_invalid_cluster_gets_only_suspend_and_status() -> None:
    """A bad edit must not stop someone from turning the cluster off. A new one only says why."""
    bad = b.group(minReplicas=3, maxReplicas=1)
    new = planned([b.ray_cluster(bad)])
    assert [(report.level, report.path) for report in new.reports] == [
        ("invalid", "spec.workerGroupSpecs[0].minReplicas")
    ]
    assert new_status(new) == ClusterStatus(
        reason="spec.workerGroupSpecs[0].minReplicas: is 3, above maxReplicas 1"
    )
    assert not of_type(new, Create) + of_type(new, CreatePod)
    suspending = b.ray_cluster(
        bad, suspend=True, status={"conditions": [b.condition("RayClusterSuspending")]}
    )
    assert deleted(planned(b.with_head(suspending))) == {"c-head"}


@pytest.mark.parametrize("feature", [{"tlsOptions": {}}, {"networkPolicy": {}}, {"historyServerOptions": {}}])
def test_an_unsupported_cluster_is_left_alone_until_it_is_deleted(feature: Json) -> None:
    """The report names the field, and deletion still releases our finalizer."""
    result = planned([b.ray_cluster(**feature)])
    assert [(report.level, report.path) for report in result.reports] == [
        ("unsupported", f"spec.{next(iter(feature))}")
    ]
    assert not result.actions
    going = b.ray_cluster(meta={"deletionTimestamp": b.at(0), "finalizers": [CLEANUP]}, **feature)
    assert [type(action) for action in planned([going]).actions] == [Patch]


def test_a_bad_object_is_its_own_problem() -> None:
    """Its report has the field's path, and its neighbour is still planned."""
    result = plan(snapshot([b.ray_cluster(b.group() | {"replicas": "two"}, name="bad"), b.ray_cluster()]))
    assert [str(report) for report in result.reports] == [
        'spec.workerGroupSpecs[0].replicas: expected an integer, got "two"'
    ]
    assert {action.root.name for action in result.actions} == {"c"}
