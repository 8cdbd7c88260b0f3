"""Making, changing and planning a part of a snapshot, through the package's own functions."""

import asyncio

import pytest

from kuberay_core import InputError, load, plan, plan_clusters, plan_jobs, plan_services, update, wire
from tests import builders as b

ROOTS = [b.ray_cluster(b.group()), b.ray_job(), b.ray_service()]


@pytest.mark.parametrize(
    ("planner", "kind"), [(plan_clusters, "RayCluster"), (plan_jobs, "RayJob"), (plan_services, "RayService")]
)
def test_a_kinds_planner_gives_that_kinds_part_of_the_plan(planner, kind):
    snapshot = load(ROOTS, now=b.NOW)
    assert planner(snapshot).actions == tuple(a for a in plan(snapshot).actions if a.root.kind == kind) != ()


def test_an_update_gives_what_loading_again_would():
    scaled = b.ray_cluster(b.group(replicas=5))
    assert update(load(ROOTS, now=b.NOW), changed=[scaled], deleted=ROOTS[:2]) == load(
        [scaled, ROOTS[2]], now=b.NOW
    )


def test_of_two_versions_of_an_object_the_later_counts_in_either_order():
    old, new = (b.ray_cluster(meta={"resourceVersion": version}) for version in ("9", "10"))
    assert load([old, new], now=b.NOW) == load([new, old], now=b.NOW) == load(new, now=b.NOW)


@pytest.mark.parametrize("type_", ["BOOKMARK", "ERROR"])
def test_an_event_that_holds_no_object_changes_nothing(type_):
    snapshot = load(ROOTS[1:], now=b.NOW)
    assert wire.apply_event(snapshot, type_, ROOTS[0]) == (snapshot, set())


def test_an_awaited_pass_is_the_same_pass():
    async def send(request):
        return 201, {}

    outcome = asyncio.run(wire.reconcile_async(ROOTS, now=b.NOW, send=send))
    assert outcome == wire.reconcile(ROOTS, now=b.NOW, send=lambda request: (201, {}))
    with pytest.raises(InputError, match="now: is required"):
        wire.reconcile(ROOTS, send=print)
