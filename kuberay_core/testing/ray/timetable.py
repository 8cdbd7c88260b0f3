"""The judge's own reading of a cron schedule. Of what it cannot read, it claims nothing."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

_ITEM = re.compile(r"(?:\*|(\d\d?)-(\d\d?))(?:/([1-9]\d?))?|(\d\d?)", re.ASCII)
_EVERY = re.compile(r"@every ([1-9]\d{0,2})m", re.ASCII)
_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)


def _values(field: str, count: int) -> set[int] | None:
    values = set[int]()
    for match in map(_ITEM.fullmatch, field.split(",")):
        if match is None:
            return None
        first, last, step, only = match.groups()
        values.update(range(int(only or first or 0), int(only or last or count - 1) + 1, int(step or 1)))
    return values


def _times(schedule: str, zone: str | None, near: datetime) -> tuple[set[int], set[int], ZoneInfo] | None:
    """Minutes, hours and their zone. Around a change of the clocks a tick may rightly move."""
    fields = schedule.split()
    try:
        local = ZoneInfo("UTC" if zone in (None, "", "Local") else str(zone))
    except (KeyError, ValueError, OSError):
        return None
    if len(fields) != 5 or len({(near + days * _DAY).astimezone(local).utcoffset() for days in (-1, 2)}) > 1:
        return None
    minutes, hours = _values(fields[0], 60), _values(fields[1], 24)
    return (minutes, hours, local) if minutes and hours else None


def may_tick(schedule: str, zone: str | None, at: datetime) -> bool:
    """By its minute and hour."""
    if (times := _times(schedule, zone, at)) is None:
        return True
    minutes, hours, local = times
    return at.astimezone(local).minute in minutes and at.astimezone(local).hour in hours


@lru_cache(maxsize=64)
def next_tick(schedule: str, zone: str | None, last: datetime) -> datetime | None:
    """Of an interval in minutes, or of a schedule that ticks every day."""
    if every := _EVERY.fullmatch(schedule):
        return last + int(every[1]) * _MINUTE
    if schedule.split()[2:] != ["*"] * 3 or (times := _times(schedule, zone, last)) is None:
        return None
    minutes, hours, local = times
    coming = (last.replace(second=0, microsecond=0) + n * _MINUTE for n in range(1, _DAY // _MINUTE + 1))
    return next(
        (at for at in coming if (on := at.astimezone(local)).minute in minutes and on.hour in hours), None
    )
