from datetime import timedelta

import pytest
from attrs import evolve

from kuberay_core.sim import World, events
from kuberay_core.testing import INVARIANTS, SMALL_WORLDS, explore
from kuberay_core.testing._canonical import Canon
from tests.testing import broken

CLUSTER, JOB, SERVICE = SMALL_WORLDS[:3]
NO_LAG = evolve(CLUSTER, lagging=())
SETTLED = [invariant for invariant in INVARIANTS if invariant.when == "settled"]


def test_our_planners_have_no_wedge_in_a_small_world():
    """`nox -s harness` explores them all."""
    found = explore(SERVICE)
    assert found.exhausted
    assert found.counterexample is None
    assert found.transitions > found.states > 200


@pytest.mark.parametrize(
    ("world", "planner", "invariant", "words"),
    [
        (
            NO_LAG,
            broken.no_delete_timeout,
            "stuck-pod-never-freezes-scaling",
            "gets a finalizer",
        ),
        (JOB, broken.sidecar_ignored_while_initializing, "every-wait-ends", "submitter fails"),
        (
            evolve(NO_LAG, warm=False, faults=()),
            broken.create_delete_loop,
            "every-wait-ends",  # its replacements back off, so it is silent for most of the time
            "creates pod",
        ),
    ],
    ids=["stuck pod", "sidecar", "create-delete loop"],
)
def test_a_wedge_is_found(world, planner, invariant, words):
    found = explore(world, planner, invariants=SETTLED)
    assert found.exhausted
    assert found.counterexample.invariant == invariant
    assert words in found.counterexample.story


def test_a_race_is_found_with_the_steps_that_lead_to_it():
    story = explore(CLUSTER, broken.no_expectations).counterexample.story
    assert 2 <= story.count("\n  ") <= 12
    assert "The controller" in story


def test_stopping_at_the_bound_is_said_and_is_no_wedge():
    found = explore(evolve(CLUSTER, most_states=50))
    assert (found.exhausted, found.counterexample) == (False, None)


def test_states_that_differ_by_names_and_time_are_one():
    def settled(seed, start):
        world = World.start([obj.thaw() for obj in CLUSTER.objects], seed=seed, now=start)
        return world.advance(start + timedelta(minutes=2))

    key, start = Canon(timedelta(seconds=60)).key, World.start().now
    one, other = settled(1, start), settled(2, start + timedelta(days=3))
    assert one.list("Pod") != other.list("Pod")
    assert key(one) == key(other)
    assert key(one) != key(other.apply(events.PinPod()))
