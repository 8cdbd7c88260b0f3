"""Lengths of time as Kubernetes' users write them."""

import re
from contextlib import suppress
from datetime import timedelta

import durationpy

from ..model._errors import InputError
from ..model._numbers import INT32_MAX

# durationpy also reads days, weeks, months (`mm`) and years, which Go, and so KubeRay, refuses.
_IN_GO_UNITS = re.compile(r"\+?([0-9.]+([nuµμm]?s|m|h))+")


def read_duration(value: object, _: object = None) -> timedelta:
    """Whole seconds, or a duration such as `1h30m`."""
    text = f"{value:f}s" if isinstance(value, float) else str(value)
    text += "s" if text.removeprefix("+").isdecimal() else ""
    with suppress(durationpy.DurationError):
        if _IN_GO_UNITS.fullmatch(text):
            return min(durationpy.from_str(text), timedelta(seconds=INT32_MAX))
    raise InputError("expected a length of time, such as 90s, 5m or 1h30m")


def write_duration(length: timedelta) -> str:
    """Always in seconds, so that a program can read a trace with no parser of durations."""
    return f"{length.total_seconds():f}".rstrip("0").rstrip(".") + "s"
