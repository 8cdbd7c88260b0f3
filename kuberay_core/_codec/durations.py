"""Lengths of time as Kubernetes' users write them."""

import re
from datetime import timedelta

from ..model._errors import InputError
from ..model._numbers import INT32_MAX

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_TERM = re.compile(rf"({_NUMBER})({'|'.join(_SECONDS)})")


def read_duration(value: object, _: object = None) -> timedelta:
    """Whole seconds, or a duration such as `1h30m`."""
    text = f"{value:f}s" if isinstance(value, float) else str(value).removeprefix("+")
    text += "s" if text.isdecimal() else ""
    if not 0 < len(text) <= 100 or _TERM.sub("", text):
        raise InputError("expected a length of time, such as 90s, 5m or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text))
    return timedelta(seconds=min(seconds, INT32_MAX))


def write_duration(length: timedelta) -> str:
    return f"{length.total_seconds():f}".rstrip("0").rstrip(".") + "s"
