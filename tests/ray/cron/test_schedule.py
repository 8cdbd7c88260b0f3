"""Schedules, against ticks worked out from the calendar."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from kuberay_core import InputError
from kuberay_core.ray.cron.schedule import parse_schedule


def utc(text):
    return datetime.fromisoformat(f"2026-{text}Z")


@pytest.mark.parametrize(
    ("text", "zone", "start", "expected"),
    [
        ("0 0 13 * 5", "UTC", "01-01T00:00", ["01-02T00:00", "01-09T00:00", "01-13T00:00"]),
        ("0 0 */2 * 1", "UTC", "01-01T00:00", ["01-03T00:00", "01-05T00:00", "01-07T00:00"]),
        ("0 0 *,5 * 1", "UTC", "01-01T00:00", ["01-05T00:00", "01-12T00:00"]),
        ("0 0 ? JAN-feb MON", "UTC", "02-20T00:00", ["02-23T00:00"]),
        ("0 0 * * mon/2", "UTC", "01-01T00:00", ["01-02T00:00", "01-05T00:00", "01-07T00:00"]),
        ("0 0 30 2 1", "UTC", "01-01T00:00", ["02-02T00:00"]),
        ("5/20 * * * *", "UTC", "01-01T00:00", ["01-01T00:05", "01-01T00:25", "01-01T00:45", "01-01T01:05"]),
        ("+01,,2, */90 * * *", "UTC", "01-01T00:00", ["01-01T00:01", "01-01T00:02", "01-02T00:01"]),
        ("@every 1h30m0.9s", "Asia/Taipei", "01-01T00:00:07", ["01-01T01:30:07", "01-01T03:00:07"]),
        ("@weekly", "Asia/Taipei", "01-01T00:00", ["01-03T16:00"]),
        ("30 2 * * *", "America/New_York", "03-07T00:00", ["03-07T07:30", "03-08T07:00", "03-09T06:30"]),
        ("30 1 * * *", "America/New_York", "10-31T12:00", ["11-01T05:30", "11-02T06:30"]),
        ("30 1 * * *", "America/New_York", "11-01T06:10", ["11-02T06:30"]),
        ("0 * * * *", "America/New_York", "11-01T04:30", ["11-01T05:00", "11-01T06:00", "11-01T07:00"]),
        ("0 11 23 * *", "Africa/Cairo", "04-23T09:00", ["05-23T08:00"]),
        ("0 0 * * *", "America/Santiago", "09-04T12:00", ["09-05T04:00", "09-06T04:00", "09-07T03:00"]),
        ("15 2 * * *", "Australia/Lord_Howe", "10-02T00:00", ["10-02T15:45", "10-03T15:30", "10-04T15:15"]),
        ("15,45 3 * * *", "Pacific/Chatham", "09-25T20:00", ["09-26T14:00", "09-27T13:30", "09-27T14:00"]),
        ("15,45 3 * * *", "Pacific/Chatham", "04-03T20:00", ["04-04T13:30", "04-04T15:00", "04-05T14:30"]),
    ],
)
def test_ticks(text, zone, start, expected):
    schedule, tick = parse_schedule(text, ZoneInfo(zone)), utc(start)
    assert [tick := schedule.after(tick) for _ in expected] == list(map(utc, expected))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("0 0 * * 7", "weekday must be from 0 to 6"),
        ("* * * * * *", "has 6 fields"),
        ("0 22-2 * * *", "runs backwards"),
        ("*/0 * * * *", "step of 0"),
        ("0 0 L * *", "day must be from 1 to 31"),
        ("0 0 * * 1#2", "weekday must be a list"),
        ("CRON_TZ=UTC 0 0 * * *", "spec.timeZone"),
        ("@reboot", "must be five fields"),
        (" @daily", "has 1 fields"),
        ("0 0 30 2 *", "never occurs"),
        (", * * * *", "never occurs"),
        ("@every 59s", "at least a minute"),
        ("@every 600", "at least a minute"),
        ("@every 1d", "length of time"),
    ],
)
def test_a_bad_schedule_says_why(text, why):
    with pytest.raises(InputError, match=why):
        parse_schedule(text, UTC)


@pytest.mark.parametrize("zone", ["UTC", "America/Santiago", "Australia/Lord_Howe", "Pacific/Chatham"])
@pytest.mark.parametrize("text", ["15,45 2,3 * * *", "0 * * * *", "*/20 0 * * 0", "@every 7h"])
def test_the_latest_tick_is_the_one_that_stepping_reaches(text, zone):
    """Across each zone's two clock changes."""
    schedule, chance = parse_schedule(text, ZoneInfo(zone)), random.Random(0)
    for start in map(utc, ("04-01T00:00", "09-03T00:00", "09-24T00:00", "10-01T00:00")):
        ticks = [start]
        while ticks[-1] < start + timedelta(days=7):
            ticks.append(schedule.after(ticks[-1]))
        for now in (start + timedelta(days=7) * chance.random() for _ in range(8)):
            assert schedule.latest(start, now) == max((t for t in ticks[1:] if t <= now), default=None)


def test_years_of_missed_minutes_are_not_stepped_through():
    schedule = parse_schedule("* * * * *", UTC)
    assert schedule.latest(datetime(200, 1, 1, tzinfo=UTC), utc("06-01T10:20:30")) == utc("06-01T10:20")


@pytest.mark.parametrize(("now", "tick"), [("00:59", None), ("01:00", "01:00"), ("02:30", "02:00")])
def test_an_interval_has_no_tick_until_it_has_passed_once(now, tick):
    schedule = parse_schedule("@every 1h", ZoneInfo("UTC"))
    assert schedule.latest(utc("01-01T00:00"), utc(f"01-01T{now}")) == (tick and utc(f"01-01T{tick}"))
