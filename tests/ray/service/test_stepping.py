"""The steps of an incremental upgrade, on the numbers alone."""

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from kuberay_core.ray.service.stepping import Finish, Hold, Resize, Share, Shift, next_step


def shares(old_capacity, new_capacity, new_traffic):
    return (
        Share(name="old", old=True, capacity=old_capacity, traffic=100 - new_traffic),
        Share(name="new", old=False, capacity=new_capacity, traffic=new_traffic),
    )


def walk(state, *, surge, step, back=False, **trouble):
    """Each (old capacity, new capacity, new traffic) until the end. `trouble` is the giver's."""
    while True:
        giver, receiver = shares(*state)[:: -1 if back else 1]
        match next_step(evolve(giver, **trouble), receiver, surge=surge, step=step, applied=True):
            case Resize(share, capacity, _):
                state = (capacity, *state[1:]) if share.old else (state[0], capacity, state[2])
            case Shift(share, traffic, _):
                state = (*state[:2], 100 - traffic if share.old else traffic)
            case end:
                assert isinstance(end, Finish)
                return
        yield state


def test_the_steps_are_kuberays():
    assert list(walk((100, 0, 0), surge=50, step=25)) == [
        *[(100, 50, 0), (100, 50, 25), (100, 50, 50), (50, 50, 50)],
        *[(50, 100, 50), (50, 100, 75), (50, 100, 100), (0, 100, 100)],
    ]


@given(
    st.lists(st.tuples(st.integers(1, 100), st.integers(1, 100), st.integers(0, 30)), min_size=1, max_size=4)
)
def test_every_walk_keeps_its_bounds_and_ends_however_often_it_turns(legs):
    """Each leg has a surge and a step of its own, and goes the other way."""
    state, widest = (100, 0, 0), max(surge for surge, _, _ in legs)
    for number, (surge, step, length) in enumerate(legs):
        states = [state, *walk(state, surge=surge, step=min(step, surge), back=number % 2)]
        assert states[-1] == ((100, 0, 0) if number % 2 else (0, 100, 100))
        for old, new, traffic in states:
            assert old >= 100 - traffic
            assert new >= traffic
            assert old + new <= 100 + widest
        state = states[min(length, len(states) - 1)]


def test_a_rollback_never_cuts_below_the_routed_share():
    assert next(walk((10, 100, 90), surge=30, step=30, back=True)) == (10, 90, 90)


def test_no_capacity_changes_before_the_gateway_has_applied_the_weights():
    assert next_step(*shares(100, 50, 50), surge=50, step=25, applied=False) == Hold(None)


@pytest.mark.parametrize("back", [False, True])
def test_traffic_waits_for_a_ready_receiver(back):
    giver, receiver = shares(100, 100, 50)[:: -1 if back else 1]
    receiver = evolve(receiver, obstacle="deploying")
    assert next_step(giver, receiver, surge=100, step=25, applied=True) == Hold(receiver, "deploying")


def test_a_giver_that_cannot_be_shrunk_does_not_keep_the_other_from_growing():
    stuck = {"in_doubt": True, "out_of_reach": True}
    assert list(walk((80, 40, 20), surge=20, step=20, back=True, **stuck))[-1] == (100, 0, 0)
    old, new = shares(80, 20, 20)
    assert isinstance(next_step(evolve(new, in_doubt=True), old, surge=20, step=20, applied=True), Hold)


def test_a_lost_cluster_gives_up_its_traffic_at_once_after_the_other_has_grown():
    lost = {"serving": False, "lost": True}
    assert list(walk((50, 75, 50), surge=25, step=5, back=True, **lost)) == [(100, 75, 50), (100, 75, 0)]


def test_an_untried_cluster_is_no_refuge_until_its_applications_run():
    old, new = shares(100, 100, 0)
    old, new = evolve(old, serving=False, lost=True), evolve(new, obstacle="DEPLOY_FAILED")
    assert next_step(old, new, surge=100, step=25, applied=True) == Hold(new, "DEPLOY_FAILED")


def test_a_rollback_ends_although_neither_cluster_serves():
    down = {"serving": False, "lost": True, "out_of_reach": True, "accepted": False, "obstacle": "no head"}
    old, new = (evolve(share, **down) for share in shares(100, 50, 50))
    assert next_step(new, old, surge=50, step=25, applied=True) == Shift(old, 100, urgent=True)


LOST = {"serving": False, "lost": True}


@pytest.mark.parametrize(
    ("back", "old", "new", "expected"),
    [
        (False, {}, LOST, (Shift, "old", 100)),
        (False, {"capacity": 75}, LOST, (Resize, "old", 100)),
        (False, {"accepted": False}, LOST, (Hold, "old", "")),
        (False, LOST, {}, (Resize, "new", 100)),
        # A cluster that cannot serve gets no more traffic, unless that is all that is left of a rollback.
        (False, {"serving": False, "out_of_reach": True}, LOST | {"obstacle": "down"}, (Hold, "new", "down")),
        (True, LOST | {"obstacle": "down"}, LOST, (Hold, "old", "down")),
        (True, LOST | {"out_of_reach": True}, LOST, (Shift, "old", 100)),
        (False, {}, {"capacity": 10}, (Resize, "new", 25)),
    ],
)
def test_when_a_cluster_fails_the_other_gets_full_capacity_and_then_all_the_traffic(back, old, new, expected):
    pair = [evolve(share, **trouble) for share, trouble in zip(shares(100, 50, 25), (old, new), strict=True)]
    step = next_step(*pair[:: -1 if back else 1], surge=50, step=25, applied=True)
    assert (type(step), step.share.name, step[1]) == expected
