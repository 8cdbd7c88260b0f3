"""Counting from a stored time, whatever the clock does."""

from datetime import timedelta

import pytest

from kuberay_core import load, plan
from tests import builders as b

from .gadgets import gadget, operator_of


def verdicts(clocks, *, foreign):
    """Whether 30 s have passed since NOW, in passes at these readings of our clock."""
    found, memory = [], None
    operator = operator_of(lambda d: found.append(d.due(b.NOW, timedelta(seconds=30), "", foreign=foreign)))
    for clock in clocks:
        memory = plan(
            load([gadget()], now=b.NOW + timedelta(seconds=clock), operator=operator, memory=memory)
        ).memory
    return found


@pytest.mark.parametrize(
    ("clocks", "foreign"),
    [
        ([0, 29, 30], False),
        ([10, 29, 30], False),
        ([-86400, -86371, -86370], False),  # a day back
        ([40, 69, 70], True),  # 40 s ahead of whoever stamped it
        ([-40, -11, -10], True),
        ([75, 89, 90], True),  # after a restart, no more than the possible skew is added
    ],
)
def test_a_wait_lasts_its_own_length(clocks, foreign):
    assert verdicts(clocks, foreign=foreign) == [False, False, True]
