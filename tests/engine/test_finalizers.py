"""Our finalizer is in place before anything is created, and never keeps a resource for good."""

import pytest

from kuberay_core import CreatePod, DeletePod, Patch
from tests import builders as b
from tests.ray.features.support import head_built_for
from tests.support import Api, codes, of_type, planned

TOLERANT = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}
DELETED = {"deletionTimestamp": b.at(-5)}
GUARDED = {"finalizers": ["ray.io/gcs-ft-redis-cleanup-finalizer"], **DELETED}


@pytest.mark.parametrize("code", [403, 409])
def test_nothing_is_created_while_the_finalizer_cannot_be_added(code):
    api = Api([b.ray_cluster(b.group(), **TOLERANT)], {"PATCH /c": (code, {})})
    first = api.run()
    again = api.run(0.001, memory=first.memory)
    assert of_type(first.plan, CreatePod)
    assert [r.action for o in (first, again) for r in o.results if r.state == "done" and r.action.needs] == []
    assert not api.sent("POST", "/pods")


def test_a_refused_finalizer_holds_back_no_delete():
    cluster = b.ray_cluster(b.group("g", 0), **TOLERANT)
    outcome = Api([*b.with_head(cluster), b.worker(cluster, 0)], {"PATCH /c": (403, {})}).run()
    assert [result.state for result in outcome.results if isinstance(result.action, DeletePod)] == ["done"]


def test_an_unreadable_dependent_does_not_keep_the_finalizer():
    cluster, job = b.ray_cluster(meta=GUARDED, **TOLERANT), b.ray_job("Running", meta=DELETED)
    bad_pod, bad_cluster = b.head(cluster) | {"status": {"phase": 3}}, b.job_cluster(job) | {"spec": 3}
    for result in (planned([cluster, bad_pod]), planned([job, bad_cluster])):
        assert codes(result) == ["DependsOnUnreadable"]
        assert [patch.patch.thaw() for patch in of_type(result, Patch)] == [{"metadata": {"finalizers": []}}]


@pytest.mark.parametrize(("phase", "cleans"), [("Failed", True), ("Running", False)])
def test_redis_is_cleared_once_a_stuck_head_has_stopped(phase, cleans):
    cluster = b.ray_cluster(meta=GUARDED, **TOLERANT)
    result = planned([cluster, head_built_for(b.ray_cluster(**TOLERANT), phase=phase, deleted=-60)])
    assert any(action.step.startswith("create Job") for action in result.actions) == cleans
