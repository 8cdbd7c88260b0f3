"""The RayService planner."""

from datetime import timedelta
from typing import Any

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuberay_core import CallRay, Create, Memory, Patch, RecordEvent, plan
from kuberay_core.model import RayService
from tests import builders as b
from tests.builders import Json
from tests.support import SERVING, Api, deleted, first_root, new_status, of_type, planned

DELAY = "rayClusterDeletionDelaySeconds"
RUNNING: Json = {"GET /applications/": (200, {"applications": {"app": {"status": "RUNNING"}}})}


def switched(**spec: Any) -> list[Json]:
    """Traffic has just moved from s-old to s-new."""
    service = b.ray_service("s-new", **spec)
    new = b.with_head(b.service_cluster(service, "s-new"))
    return [service, b.service_cluster(service, "s-old"), *new, *b.stable_services(service, "s-new")]


def upgrading(**spec: Any) -> list[Json]:
    """s-old serves an earlier spec, and s-new is up with today's."""
    service = b.ray_service("s-old", "s-new", **spec)
    old, new = b.service_cluster(service, "s-old"), b.service_cluster(service, "s-new")
    old["spec"]["rayVersion"] = "2.54.0"
    return [service, *b.with_head(old), *b.stable_services(service, "s-old"), *b.with_head(new)]


def repointed(objects: list[Json], **options: Any) -> list[str]:
    patches = of_type(planned(objects, **options), Patch)
    return [p.target.name for p in patches if p.target.kind == "Service" and "s-new" in p.patch.text]


@given(
    delay=st.none() | st.integers(0, 120),
    passes=st.lists(st.tuples(st.floats(0.01, 50), st.booleans(), st.booleans()), max_size=6),
)
def test_no_old_cluster_goes_before_its_delay(
    delay: int | None, passes: list[tuple[float, bool, bool]]
) -> None:
    """Through restarts and refused writes, the delay counts from when the traffic really moved."""
    api = Api(upgrading(**{DELAY: delay}), RUNNING)
    clock, memory, moved, wait = 0.0, Memory(), None, 60 if delay is None else delay
    for step, restart, refuse in [*passes, *[(121, False, False)] * 4]:
        clock += step
        api.replies = RUNNING | (
            {"PATCH /s-serve-svc": (403, {}), "PATCH /status": (409, {})} if refuse else {}
        )
        outcome = api.run(clock, memory=None if restart else memory)
        if victims := deleted(outcome.plan):
            assert victims == {"s-old"}
            assert moved is not None
            assert clock >= moved + wait
            return
        front = next(obj for obj in api.objects if obj["metadata"]["name"] == "s-serve-svc")
        moved = moved or (clock if front["spec"]["selector"]["ray.io/cluster"] == "s-new" else None)
        memory = outcome.memory
    pytest.fail("the old cluster was never deleted")


@pytest.mark.parametrize(("spec", "seconds"), [({}, 60), ({DELAY: 0}, 0), ({DELAY: 7}, 7)])
def test_the_delay_defaults_to_sixty_and_survives_a_restart(spec: Json, seconds: int) -> None:
    """No pass here has any memory. Zero is a real value."""
    api = Api(switched(**spec), RUNNING)
    assert not deleted(api.run().plan)
    assert seconds == 0 or not deleted(api.run(seconds - 0.001).plan)
    assert deleted(api.run(seconds).plan) == {"s-old"}


def test_the_deadline_is_announced_once_and_sets_the_requeue() -> None:
    """Neither a restart nor an edit of the delay announces or moves it."""
    api = Api(switched(), RUNNING)
    first = api.run()
    api.objects[0]["spec"][DELAY] = 5
    later = [api.run(2, memory=first.memory), api.run(59.5)]
    events = [[event.code for event in of_type(outcome.plan, RecordEvent)] for outcome in (first, *later)]
    assert events == [["ScheduledRayClusterDeletion"], [], []]
    assert later[-1].plan.requeue_after == timedelta(seconds=0.5)


def test_a_negative_delay_is_invalid_and_sets_no_deadline() -> None:
    """Also on a value built in Python, which no schema has checked."""
    valid = first_root(switched())
    service = valid.objects.get(RayService, b.NAMESPACE, "s")
    assert service
    built = attrs.evolve(service, spec=attrs.evolve(service.spec, ray_cluster_deletion_delay_seconds=-1))
    for result in (
        planned(switched(**{DELAY: -1})),
        plan(attrs.evolve(valid, objects=valid.objects.put(built))),
    ):
        assert [(report.level, report.path) for report in result.reports] == [("invalid", f"spec.{DELAY}")]
        assert not of_type(result, Patch)
        assert not deleted(result)


@pytest.mark.parametrize("owned", [True, False])
@pytest.mark.parametrize("role", ["serve", "head"])
def test_a_cluster_that_a_service_selects_is_never_deleted(role: str, owned: bool) -> None:
    """Even when the status has forgotten it, its deadline has passed, and the Service has lost its owner."""
    service = b.ray_service()
    old = b.service_cluster(service, "s-old", **{"kuberay-core/delete-after": b.at(-60)})
    (front,) = [found for found in b.stable_services(service, "s-old") if role in found["metadata"]["name"]]
    if not owned:
        del front["metadata"]["ownerReferences"]
    assert deleted(planned([service, old])) == {"s-old"}
    assert not deleted(planned([service, old, front]))


def test_the_serve_service_switches_first_and_the_status_follows() -> None:
    """If that write fails, nothing else claims that the switch was made."""
    assert repointed(upgrading(), ray=SERVING) == ["s-serve-svc", "s-head-svc"]
    assert new_status(planned(upgrading(), ray=SERVING)).active_service_status.ray_cluster_name == "s-new"
    api = Api(upgrading(), RUNNING | {"PATCH /s-serve-svc": (403, {})})
    api.run()
    assert not api.sent("PATCH", "s-head-svc") + api.sent("PATCH", "/status")


def test_traffic_does_not_move_without_a_pod_to_take_it() -> None:
    """Running applications are not enough, and neither is not having asked."""
    assert repointed(upgrading(excludeHeadPodFromServeSvc=True), ray=SERVING) == []
    assert repointed(upgrading()) == []


def test_a_new_serve_config_goes_only_to_the_new_cluster() -> None:
    """It may need the new image, and the answer that predates it cannot cause a switch."""
    objects = upgrading()
    objects[0]["spec"]["serveConfigV2"] += "  route_prefix: /v2\n"
    assert ["s-new" in call.url for call in of_type(planned(objects, ray=SERVING), CallRay)] == [True]
    assert repointed(objects, ray=SERVING) == []


def test_taking_over_plans_no_upgrade_but_notices_the_next_edit() -> None:
    """A cluster that KubeRay built is stamped with today's hash."""
    api = Api(switched(), RUNNING)
    api.run()
    assert api.objects[0]["status"]["pendingServiceStatus"]["rayClusterName"] == ""
    api.objects[0]["spec"]["rayClusterConfig"] = b.cluster_spec(rayVersion="2.56.0")
    pending = new_status(api.run(1).plan).pending_service_status.ray_cluster_name
    assert [action.target.name for action in of_type(api.run(2).plan, Create)] == [pending]


def test_a_new_worker_group_is_added_in_place() -> None:
    """What the autoscaler wrote to the existing groups is kept."""
    api = Api(switched(rayClusterConfig=b.cluster_spec(b.group("g", 1))), RUNNING)
    api.run()
    api.objects[2]["spec"] = b.cluster_spec(b.group("g", 9))
    api.objects[0]["spec"]["rayClusterConfig"] = b.cluster_spec(b.group("g", 1), b.group("h", 2))
    api.run(1)
    assert [group["replicas"] for group in api.objects[2]["spec"]["workerGroupSpecs"]] == [9, 2]
    assert api.objects[0]["status"]["pendingServiceStatus"]["rayClusterName"] == ""
