"""Kubernetes resource quantities, held exactly."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Literal

import attrs

from ._errors import InputError

Notation = Literal["binary", "decimal", "exponent"]

_NANO = 10**9
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIX = {power: suffix for suffix, power in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
# Digit counts are bounded so that `1e999999999` cannot make a huge integer.
_GRAMMAR = re.compile(
    r"([-+]?)(\d{1,64}\.?\d{0,64}|\.\d{1,64})(?:[eE]([-+]?0{0,62}\d{1,2})|([KMGTPE]i|[numkMGTPE]?))", re.ASCII
)


@attrs.frozen(order=True, repr=False)
class Quantity:
    """An amount such as `500m` or `2Gi`. Equal amounts are equal however they are spelt."""

    nanos: int = 0
    notation: Notation = attrs.field(default="decimal", eq=False)

    @classmethod
    def parse(cls, text: str | float) -> "Quantity":
        return cls._parsed(str(text))

    @classmethod
    @lru_cache(maxsize=1024)  # a fleet has few amounts between its containers
    def _parsed(cls, text: str) -> "Quantity":
        match = _GRAMMAR.fullmatch(text.strip())
        if not match:
            raise InputError("expected a quantity such as 2, 500m or 4Gi")
        sign, number, exponent, suffix = match.groups()
        notation: Notation
        if suffix and suffix in _BINARY:
            amount = min(Fraction(number) * 1024 ** _BINARY.index(suffix), Fraction(2**63 - 1))
            notation = "binary" if amount >= 1 else "decimal"
        else:
            amount = Fraction(number) * Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])
            notation = "exponent" if exponent else "decimal"
        nanos = math.ceil(amount * _NANO)
        return cls(-nanos if sign == "-" else nanos, notation)

    @property
    def units(self) -> int:
        """Whole cores or bytes, rounded up."""
        return -(-self.nanos // _NANO)

    @property
    def millis(self) -> int:
        """Thousandths, rounded up."""
        return -(-self.nanos // 10**6)

    def __bool__(self) -> bool:
        return self.nanos != 0

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nanos + other.nanos, (self if self.nanos else other).notation)

    def __mul__(self, count: int) -> "Quantity":
        return Quantity(self.nanos * count, self.notation)

    def __str__(self) -> str:
        """The canonical spelling."""
        if not self.nanos:
            return "0"
        whole, fraction = divmod(self.nanos, _NANO)
        if self.notation == "binary" and not fraction and abs(whole) >= 1024:
            steps = min(((whole & -whole).bit_length() - 1) // 10, len(_BINARY) - 1)  # by its trailing zeros
            return f"{whole // 1024**steps}{_BINARY[steps]}"
        mantissa, power = self.nanos, -9
        while mantissa % 1000 == 0:
            mantissa, power = mantissa // 1000, power + 3
        if power and (self.notation == "exponent" or power not in _DECIMAL_SUFFIX):
            return f"{mantissa}e{power}"
        return f"{mantissa}{_DECIMAL_SUFFIX[power]}"

    def __repr__(self) -> str:
        return f"Quantity.parse({str(self)!r})"


ZERO = Quantity()
