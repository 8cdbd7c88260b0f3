"""Durations against Go's `time.ParseDuration`, and merge patches against RFC 7386."""

import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuberay_core import InputError
from kuberay_core._codec.durations import read_duration, write_duration
from kuberay_core._codec.merge import replacement
from tests.support import merged


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *[("0", 0), ("+5s", 5), ("1h30m", 5400), ("1.5h", 5400), (".5m", 30), ("5.s", 5), ("10s1m10s", 80)],
        *[("300ms", 0.3), ("2us", 2e-6), ("2µs", 2e-6), ("2μs", 2e-6), ("3000ns", 3e-6)],
        *[(90, 90), ("90", 90), (1.5, 1.5), ("2000000h", 2**31 - 1)],
    ],
)
def test_what_is_a_duration(value, seconds):
    assert read_duration(value) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    "value",
    [
        "",
        "s",
        ".s",
        "1.2.3s",
        "1h30",
        "1h 30m",
        "1H",
        "1d",
        "1w",
        "5mm",
        "1y",
        "-5s",
        "1e3s",
        "9" * 400,
        True,
        None,
    ],
    ids=lambda value: str(value)[:10],
)
def test_what_is_not(value):
    with pytest.raises(InputError, match="expected a length of time"):
        read_duration(value)


@given(st.timedeltas(timedelta(0), timedelta(days=3650)))
def test_a_duration_is_read_back_as_it_was_written(length):
    assert read_duration(write_duration(length)) == length


KEYS = st.sampled_from("abc")
TREES = st.recursive(
    st.sampled_from([0, 1, True, False, "", [], [None]]),
    lambda tree: st.dictionaries(KEYS, tree),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, TREES), st.dictionaries(KEYS, TREES))
def test_a_replacement_turns_the_old_into_the_new(old, new):
    assert json.dumps(merged(old, replacement(old, new)), sort_keys=True) == json.dumps(new, sort_keys=True)


def test_a_replacement_has_a_fixed_order_and_tells_true_from_one():
    patch = replacement({"z": 1, "y": 1, "x": 1, "on": 1, "same": 2}, {"on": True, "same": 2})
    assert json.dumps(patch) == '{"z": null, "y": null, "x": null, "on": true, "same": 2}'
