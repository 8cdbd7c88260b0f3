"""Kubernetes resource quantities."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuberay_core import InputError
from kuberay_core.model import Quantity

parse = Quantity.parse


@pytest.mark.parametrize(
    ("given_as", "canonical"),
    [
        (0.5, "500m"),
        ("3000m", "3"),
        ("5000", "5k"),
        ("2048", "2048"),
        ("2.5Gi", "2560Mi"),
        ("4096Ki", "4Mi"),
        ("0.25Ki", "256"),
        ("0.0000000004", "1n"),
        ("2e4", "20e3"),
        ("1e003", "1e3"),
        ("2E", "2E"),
        ("-.5", "-500m"),
        ("0Mi", "0"),
        ("9Ei", "9223372036854775807"),
    ],
)
def test_a_quantity_prints_as_kubernetes_prints_it(given_as: str | float, canonical: str) -> None:
    """Values are exact, rounded up to a billionth, and binary ones are capped at 63 bits."""
    assert str(parse(given_as)) == canonical


@pytest.mark.parametrize(
    "text", ["", "Gi", "2K", "2gi", "2GiB", "2 Gi", "2e", "2e0.5", "2_000", "\u0662", "1e999999"]
)
def test_what_a_schema_refuses_is_refused(text: str) -> None:
    """Nothing is read as zero."""
    with pytest.raises(InputError):
        parse(text)


def test_arithmetic_is_exact_and_keeps_the_left_notation() -> None:
    """Zero has no notation of its own to keep."""
    assert str(parse("2Gi") + parse("256Mi")) == "2304Mi"
    assert str(parse("1G") + parse("1Ki")) == "1000001024"
    assert str(parse("0") + parse("2Gi")) == "2Gi"
    assert parse("0.1") * 3 == parse("300m")
    assert (parse("1500u").millis, parse("1001m").units) == (2, 2)


@given(st.decimals(-1000, 1000, places=4), st.sampled_from(["", "n", "m", "k", "G", "Ki", "Gi", "e3", "e-2"]))
def test_printing_loses_nothing(number: object, suffix: str) -> None:
    """Equal amounts are equal, and hash alike, however they are spelt."""
    quantity = parse(f"{number}{suffix}")
    assert {parse(str(quantity))} == {quantity}
