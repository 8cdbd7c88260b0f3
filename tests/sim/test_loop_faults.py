"""The faults of the loop itself. A loop with the matching guard taken out must be caught."""

from datetime import timedelta

import pytest

from kuberay_core.sim import Scenario, Verb, World
from kuberay_core.sim import events as e
from kuberay_core.testing import CheckFailed, check_scenario
from kuberay_core.wire._loop import election, feeds
from tests import builders as b

CLUSTER = {key: value for key, value in b.ray_cluster(b.group()).items() if key != "status"}
CLUSTER["metadata"] = {"name": "demo"}


def seconds(count):
    return timedelta(seconds=count)


def scaled_under(fault):
    events = [(seconds(30), fault), (seconds(31), e.Scale(replicas=4))]
    return Scenario(objects=[CLUSTER], events=events)


@pytest.mark.parametrize(
    ("fault", "earliest", "latest"),
    [
        (e.ExpireWatch(kind=""), 1, 1.1),
        (e.BreakList(kind="Pod"), 1, 2),
        (e.SilenceWatch(kind="RayCluster"), 25, 27),
        (e.ThrottleWatch(kind="Pod", lasting=seconds(12)), 12, 22),
        (e.LoseLease(), 1, 1.1),
        (e.PauseController(lasting=seconds(5)), 5, 5.1),
        (e.PauseController(lasting=seconds(12)), 12, 12.1),
        (e.PauseController(lasting=seconds(40)), 15, 17),
    ],
    ids=str,
)
def test_a_scale_up_is_made_once_and_as_soon_as_it_safely_can_be(fault, earliest, latest):
    world = World.start([CLUSTER])
    start = world.now + seconds(30)
    world = world.advance(start).apply(fault).advance(start + seconds(1)).apply(e.Scale(replicas=4))
    world = world.advance(start + seconds(120))
    made = [x.at - start for x in world.effects if (x.verb, x.target.kind) == (Verb.CREATE, "Pod")]
    assert len(made) == 2
    assert seconds(earliest) <= made[0] <= seconds(latest)
    assert all(task.routine for _, task in world.tasks)
    check_scenario(scaled_under(fault))


def test_between_two_leaders_nobody_writes():
    world = World.start([CLUSTER])
    start = world.now + seconds(30)
    world = world.advance(start).apply(e.LoseLease()).advance(start + seconds(11)).apply(e.Scale(replicas=4))
    assert len(world.advance(start + seconds(14.9)).list("Pod")) == 3
    assert len(world.advance(start + seconds(17)).list("Pod")) == 5


def _no_term(monkeypatch):
    monkeypatch.setattr(election, "check_term", lambda step: None)


def _first_page_only(monkeypatch):
    def page(step, feed, watcher, body, whole=feeds._page):
        whole(step, feed, watcher, {**body, "metadata": {**body["metadata"], "continue": ""}})

    monkeypatch.setattr(feeds, "_page", page)


@pytest.mark.parametrize(
    ("breakage", "scenario"),
    [
        (_first_page_only, scaled_under(e.BreakList())),
        (
            _no_term,
            Scenario(
                objects=[CLUSTER],
                events=[(seconds(30), e.Scale(replicas=4)), (seconds(30), e.PauseController())],
            ),
        ),
    ],
    ids=["a page is taken for the list", "it writes after its term"],
)
def test_a_broken_loop_is_caught(monkeypatch, breakage, scenario):
    check_scenario(scenario)
    breakage(monkeypatch)
    with pytest.raises(CheckFailed, match=r"indices-never-reused|nothing-created-twice"):
        check_scenario(scenario)
