"""Cron schedules as KubeRay's users write them.

No Python library accepts the same strings as Go's, so each field is spelt out here and cronsim finds the
ticks. A daily time that a clock change skips fires when the gap ends, and one that it repeats fires once.
"""

import re
from datetime import UTC, datetime, timedelta, tzinfo

import attrs
from cronsim import CronSim, CronSimError

from ..._codec.durations import read_duration
from ...model import InputError

_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = (
    ("minute", range(60), ()),
    ("hour", range(24), ()),
    ("day", range(1, 32), ()),
    ("month", range(1, 13), _MONTHS),
    ("weekday", range(7), _DAYS),
)
_ITEM = re.compile(r"(?:([*?])(?:-[^/]*)?|(\+?\w+)(?:-(\+?\w+))?)(?:/\+?(\d{1,18}))?", re.ASCII)
_SHORTEST = timedelta(minutes=1)  # a job is named after the minute of its tick


@attrs.frozen
class Schedule:
    """Either five fields in a time zone, or a fixed interval."""

    fields: str = ""
    zone: tzinfo = UTC
    every: timedelta | None = None

    def after(self, time: datetime) -> datetime:
        """The first tick after a time, which for an interval is the tick before."""
        if self.every:
            return time + self.every
        ticks = (tick.astimezone(UTC) for tick in CronSim(self.fields, time.astimezone(self.zone)))
        return next((tick for tick in ticks if tick > time), datetime.max.replace(tzinfo=UTC))

    def latest(self, previous: datetime, now: datetime) -> datetime | None:
        """The last tick after `previous` that has come, if any has."""
        if self.every:
            passed = (now - previous) // self.every
            return previous + passed * self.every if passed > 0 else None
        found, horizon = None, now
        while (following := self.after(found or previous)) <= now:  # by halves: years may have been missed
            middle = following + (horizon - following) / 2
            later = self.after(middle)
            found, horizon = (max(later, following), horizon) if later <= now else (following, middle)
        return found


def parse_schedule(text: str, zone: tzinfo) -> Schedule:
    if "TZ" in text:
        raise InputError("must not name a time zone; use spec.timeZone")
    if text.startswith("@every "):
        return Schedule(every=_interval(text.removeprefix("@every ")))
    if text.startswith("@") and text not in _DESCRIPTORS:
        raise InputError(f"must be five fields, `@every` and a duration, or one of {', '.join(_DESCRIPTORS)}")
    written = _DESCRIPTORS.get(text, text).split()
    if len(written) != len(_FIELDS):
        raise InputError(f"has {len(written)} fields, and needs five: minute, hour, day, month and weekday")
    fields = " ".join(_spelt_out(field, *meaning) for field, meaning in zip(written, _FIELDS, strict=True))
    try:
        CronSim(fields, datetime.min)  # noqa: DTZ901 (only the fields are checked)
    except CronSimError:
        raise InputError("never occurs: none of its months has such a day") from None
    return Schedule(fields, zone)


def _interval(text: str) -> timedelta:
    every = read_duration(text) if text[-1:].isalpha() else timedelta(0)  # a bare number has no unit
    if every < _SHORTEST:
        raise InputError("`@every` needs a duration of at least a minute, such as 90m")
    return timedelta(seconds=int(every.total_seconds()))


def _spelt_out(field: str, noun: str, bounds: range, names: tuple[str, ...]) -> str:
    """`*` if the field leaves the choice of days to the other one, and otherwise each of its values."""

    def number(word: str) -> int:
        if word.lower() in names:
            return bounds[names.index(word.lower())]
        if word.lstrip("+").isdecimal() and len(word) < 20 and int(word) in bounds:
            return int(word)
        raise InputError(f"its {noun} must be from {bounds[0]} to {bounds[-1]}")

    values: set[int] = set()
    any_value = False
    for item in filter(None, field.split(",")):
        if not (match := _ITEM.fullmatch(item)):
            raise InputError(
                f"its {noun} must be a list of *, a value or a range, each with an optional /step"
            )
        star, first, last, step = match.groups()
        start = bounds[0] if star else number(first)
        end = number(last) if last else bounds[-1] if star or step else start
        if start > end or int(step or 1) == 0:
            raise InputError(f"its {noun} has a step of 0, or a range that runs backwards")
        any_value |= bool(star) and int(step or 1) == 1
        values.update(range(start, end + 1, int(step or 1)))
    if not values:
        raise InputError(f"never occurs: its {noun} has no value")
    return "*" if any_value else ",".join(map(str, sorted(values)))
