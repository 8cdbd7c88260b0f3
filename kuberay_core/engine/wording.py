"""How reasons spell counts and lengths of time."""

from collections.abc import Sequence
from datetime import timedelta


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def duration(length: timedelta) -> str:
    """The two largest units, as kubectl gives ages: `45s`, `12m30s`, `3d4h`."""
    rest, parts = abs(round(length.total_seconds())), list[str]()
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def listed(names: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
