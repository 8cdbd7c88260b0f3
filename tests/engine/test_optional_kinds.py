"""A feature's kind that is missing, taken or refused shows, and holds up only what needs it."""

import attrs
import pytest

from kuberay_core import (
    KUBERAY,
    Create,
    CreatePod,
    DeletePod,
    Feature,
    Kind,
    RecordEvent,
    Settings,
    WriteStatus,
    load,
    plan,
    wire,
)
from kuberay_core.kinds import RAY_CLUSTER
from tests import builders as b

PERMIT = Kind("example.com/v1", "Permit", "permits")


def keep_permit(draft):
    return [draft.keep(PERMIT, draft.root.name, {}, "its pods need one").need()]


PERMITS = Feature(name="permits", of=RAY_CLUSTER, owns=[PERMIT], wanted=keep_permit)
OPERATOR = KUBERAY.extended(PERMITS)


def snapshot(*others, operator=OPERATOR):
    return load([b.ray_cluster(), *others], now=b.NOW, operator=operator)


def of(result, kind):
    return [action for action in result.actions if isinstance(action, kind)]


def reason(result):
    return of(result, WriteStatus)[0].status.reason


@pytest.mark.parametrize("why", ["not served", "forbidden"])
def test_a_lacking_kind_holds_up_only_new_pods(why):
    lacking = snapshot(b.head(b.ray_cluster(), phase="Failed")).without(PERMIT.key, why)
    result = plan(lacking)
    assert reason(result) == f"Permit (example.com/v1) is needed, but is {why}"
    assert "KindUnavailable" in [event.code for event in of(result, RecordEvent)]
    assert [create.target.kind for create in of(result, Create)] == ["Service"]
    assert (len(of(result, DeletePod)), of(result, CreatePod)) == (1, [])
    listed = plan(wire.apply_list(lacking, PERMIT.key, [])[0])
    assert (of(listed, Create)[0].target.kind, reason(listed)) == (PERMIT.key, "")


def test_a_root_that_does_not_use_the_kind_does_not_notice():
    operator = KUBERAY.extended(attrs.evolve(PERMITS, applies=lambda _: False))
    whole = snapshot(operator=operator)
    assert plan(whole.without(PERMIT.key)) == plan(whole.without(PERMIT.key, "not served")) == plan(whole)


def test_a_kind_that_is_not_listed_yet_or_that_a_controller_needs_is_never_taken_for_absent():
    assert plan(snapshot().without(PERMIT.key)).actions == ()
    assert plan(snapshot().without("Pod", "not served")).actions == ()


def test_a_taken_name_shows_in_the_status():
    metadata = {
        "name": b.ray_cluster()["metadata"]["name"],
        "namespace": b.ray_cluster()["metadata"]["namespace"],
    }
    result = plan(snapshot({"apiVersion": "example.com/v1", "kind": "Permit", "metadata": metadata}))
    assert "does not belong to this RayCluster" in reason(result)
    assert not of(result, CreatePod)


@pytest.mark.parametrize(
    ("reply", "said"), [((403, {"message": "no"}), "is refused: 403 no"), (None, ""), ((409, {}), "")]
)
def test_no_pod_is_created_until_the_object_is_known_to_exist(reply, said):
    def send(request):
        return reply if request.url.endswith("/permits") else (409, {"reason": "Other"})

    memory = wire.reconcile(snapshot(), send=send).memory
    later = attrs.evolve(snapshot(), memory=memory, now=b.NOW + Settings().service_poll)
    outcome = wire.reconcile(later, send=send)
    assert {r.state for r in outcome.results if isinstance(r.action, CreatePod)} <= {"skipped"}
    assert said in reason(outcome.plan)


def test_a_features_kind_is_watched_only_while_it_is_on_and_is_never_required():
    assert [watch.required for watch in wire.watches(OPERATOR) if watch.kind == PERMIT.key] == [False]
    off = KUBERAY.extended(attrs.evolve(PERMITS, enabled=lambda _: False))
    assert (wire.watches(off), off.rules()) == (wire.watches(), KUBERAY.rules())
