"""The order contract, back-off, and what memory keeps of each reply."""

from datetime import timedelta

import pytest

from kuberay_core import Create, CreatePod, DeletePod, Memory, Plan, RecordEvent, Ref
from kuberay_core.model import Document
from kuberay_core.wire import Reply, Request, reconcile
from tests import builders as b
from tests.support import Api, codes, new_status, of_type

FORBIDDEN = 403, {"reason": "Forbidden", "message": "exceeded quota"}
UID = "uid-raycluster-c"


def groups_sent(api: Api) -> list[str]:
    return [request.body["metadata"]["labels"]["ray.io/group"] for request in api.sent("POST", "/pods")]


def refuse_group_g(request: Request) -> Reply:
    return FORBIDDEN if request.body["metadata"]["labels"]["ray.io/group"] == "g" else (201, {})


def test_one_groups_failure_does_not_starve_the_next() -> None:
    """The refused group stops at its first refusal, and the rest of the pass goes on."""
    api = Api(b.with_head(b.ray_cluster(b.group("g", 3), b.group("h", 2))), {"POST /pods": refuse_group_g})
    api.run()
    assert groups_sent(api) == ["g", "h", "h"]
    assert api.sent("PATCH", "/status")


def test_a_failed_action_cancels_those_that_need_it() -> None:
    """Pods need their token's Secret. The head Service does not."""
    api = Api([b.ray_cluster(b.group(), authOptions={"mode": "token"})], {"POST /secrets": FORBIDDEN})
    outcome = api.run()
    assert [result.state for result in outcome.results if isinstance(result.action, CreatePod)] == [
        "skipped"
    ] * 3
    assert not api.sent("POST", "/pods")
    assert api.sent("POST", "/services")


def test_a_write_carries_the_version_that_the_last_one_returned() -> None:
    """Adding the finalizer and an annotation must not make the status write of the same pass conflict."""
    api = Api([b.ray_cluster(gcsFaultToleranceOptions={"redisAddress": "redis:6379"})])
    api.run()
    versions = [request.body["metadata"]["resourceVersion"] for request in api.sent("PATCH", "/c")]
    assert versions == ["1", "2", "3"]


def test_a_delete_carries_the_uid() -> None:
    """A stale view must not delete a newer pod of the same name."""
    api = Api(b.with_head(b.ray_cluster(), phase="Failed"))
    api.run()
    assert [request.body["preconditions"] for request in api.sent("DELETE", "/pods")] == [
        {"uid": "uid-pod-c-head"}
    ]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ((201, {}), True),
        ((409, {"reason": "AlreadyExists"}), True),
        (None, True),
        ((504, ""), True),
        (FORBIDDEN, False),
    ],
)
def test_a_create_is_expected_unless_it_was_refused(reply: Reply, expected: bool) -> None:
    """With no reply the pod may exist all the same."""
    outcome = Api(b.with_head(b.ray_cluster(b.group(replicas=1))), {"POST /pods": reply}).run()
    assert ("create" in [entry.verb for entry in outcome.memory.of(UID).expectations]) == expected


def test_a_name_that_exists_and_never_appears_is_reported() -> None:
    """Otherwise the plan would wait for it in silence."""
    cluster = b.ray_cluster()
    api = Api([cluster, b.head(cluster)], {"POST /services": (409, {"reason": "AlreadyExists"})})
    memory = api.run().memory
    assert codes(api.run(29, memory=memory).plan) == []
    assert codes(api.run(31, memory=memory).plan) == ["NameTaken"]


def test_back_off_doubles_up_to_five_minutes_and_ends_with_success() -> None:
    """No retry is sent early, the plan wakes for each, and the status says what is failing."""
    api = Api(b.with_head(b.ray_cluster(b.group(replicas=1))), {"POST /pods": FORBIDDEN})
    memory, clock, delays = Memory(), 0.0, []
    for _ in range(18):
        memory = api.run(clock, memory=memory).memory
        assert groups_sent(api) == ["g"]
        early = api.run(clock, memory=memory)
        assert groups_sent(api) == []
        (wait,) = [wait for wait in early.plan.waits if wait.awaiting == "retry"]
        assert wait.until
        assert early.requeue_after
        delays.append(wait.until - b.NOW - timedelta(seconds=clock))
        assert early.requeue_after <= delays[-1]
        memory, clock = early.memory, (wait.until - b.NOW).total_seconds()
    assert delays == [min(timedelta(milliseconds=5 * 2**n), timedelta(minutes=5)) for n in range(18)]
    assert "FailedCreateWorkerPod" in [found["reason"] for found in api.objects[0]["status"]["conditions"]]
    api.replies.clear()
    assert api.run(clock, memory=memory).memory.of(UID).backoffs == ()


def test_an_edit_earns_a_retry_at_once() -> None:
    """The edit may be the cure."""
    api = Api(b.with_head(b.ray_cluster(b.group(replicas=1))), {"POST /pods": FORBIDDEN})
    memory = api.run().memory
    api.objects[0]["metadata"]["generation"] = 2
    api.run(memory=memory)
    assert groups_sent(api) == ["g"]


def test_a_refused_delete_backs_off_alone() -> None:
    """The pod that cannot be deleted is replaced all the same."""
    cluster = b.ray_cluster(b.group(replicas=1))
    api = Api([*b.with_head(cluster), b.worker(cluster, 0, phase="Failed")], {"DELETE c-g-0": FORBIDDEN})
    first = api.run()
    assert not of_type(first.plan, CreatePod)
    second = api.run(1, memory=first.memory).plan
    assert [action.name for action in of_type(second, DeletePod)] == ["c-g-0"]
    assert [action.index for action in of_type(second, CreatePod)] == [1]
    assert "ReplicaFailure" in [condition.type for condition in new_status(second).conditions]


def test_an_event_that_is_held_back_holds_back_no_other() -> None:
    """One old cluster cannot be annotated. The other's deadline is still announced."""
    service = b.ray_service("s-a")
    clusters = [b.service_cluster(service, name) for name in ("s-a", "s-old1", "s-old2")]
    api = Api([service, *clusters[:2], *b.stable_services(service, "s-a")], {"PATCH /s-old1": FORBIDDEN})
    memory = api.run().memory
    api.objects.append(clusters[2])
    assert ["s-old2" in event.reason for event in of_type(api.run(memory=memory).plan, RecordEvent)] == [True]


def test_a_warning_becomes_an_event_once() -> None:
    """It stays in every plan's reports."""
    cluster = b.ray_cluster()
    api = Api([*b.with_head(cluster), b.head(cluster, name="second")])
    first = api.run()
    second = api.run(5, memory=first.memory)
    assert [len(of_type(outcome.plan, RecordEvent)) for outcome in (first, second)] == [1, 0]
    assert codes(second.plan) == ["MultipleHeadPods"]


@pytest.mark.parametrize(
    ("message", "state"),
    [("Precondition failed: UID", "gone"), ('admission webhook "w" denied the request', "refused")],
)
def test_a_pod_that_outlives_a_409_does_not_block_its_group(message: str, state: str) -> None:
    cluster = b.ray_cluster(b.group("g", 0))
    api = Api([*b.with_head(cluster), b.worker(cluster, 0)], {"DELETE /c-g-0": (409, {"message": message})})
    first = api.run()
    assert [result.state for result in first.results if isinstance(result.action, DeletePod)] == [state]
    assert of_type(api.run(31, memory=first.memory).plan, DeletePod)


@pytest.mark.parametrize(
    ("reason", "state"), [("AlreadyExists", "exists"), ("Conflict", "refused"), ("Forbidden", "refused")]
)
def test_a_409_to_a_create_means_that_it_exists_only_if_it_says_so(reason: str, state: str) -> None:
    outcome = Api([b.ray_cluster()], {"POST /pods": (409, {"reason": reason})}).run()
    assert [result.state for result in outcome.results if isinstance(result.action, CreatePod)] == [state]


def test_under_recreate_a_refused_delete_does_not_keep_the_new_head_away() -> None:
    cluster = b.ray_cluster(b.group("g", 0), upgradeStrategy={"type": "Recreate"})
    stamp = {"kuberay-core/hash-version": "1", "kuberay-core/spec-hash": "old"}
    api = Api([cluster, b.worker(cluster, 0, meta={"annotations": stamp})], {"DELETE /c-g-0": FORBIDDEN})
    again = api.run(1, memory=api.run().memory)
    assert groups_sent(api) == ["headgroup"]
    assert len(of_type(again.plan, DeletePod)) == 1


def test_a_create_of_the_callers_own_is_sent_as_given_or_refused() -> None:
    root, given = Ref("RayCluster", b.NAMESPACE, "c"), {"stringData": {"mine": "x"}}
    creates = [
        Create(root=root, target=root._replace(kind=kind), manifest=Document.of(given), reason="", step=kind)
        for kind in ("ConfigMap", "Secret")
    ]
    api = Api([b.ray_cluster()])
    outcome = reconcile(api.objects, now=b.NOW, send=api, planner=lambda _: Plan(actions=creates))
    assert [result.state for result in outcome.results] == ["refused", "done"]
    assert [request.body for request in api.sent("POST", "/secrets")] == [given]


def test_retain_drops_the_memory_of_other_roots() -> None:
    memory = Api([b.ray_cluster()]).run().memory
    assert (memory.retain({UID}), memory.retain({"other"})) == (memory, Memory())
    assert memory != Memory()


def test_after_two_writes_to_an_object_the_version_between_them_is_stale_too() -> None:
    cluster = b.ray_cluster(gcsFaultToleranceOptions={"redisAddress": "redis:6379"})
    memory = Api([cluster]).run().memory  # versions 1 to 3 are replaced in turn
    for version, waits in (("1", True), ("2", True), ("3", True), ("4", False)):
        cluster["metadata"]["resourceVersion"] = version
        result = Api([cluster]).run(1, memory=memory).plan
        assert any(wait.awaiting == "update" for wait in result.waits) == waits
