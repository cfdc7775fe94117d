"""Durations, timestamps and time zones, as definitions write them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from difflib import get_close_matches
from functools import lru_cache
from typing import TypeAlias
from zoneinfo import ZoneInfo

import isodate
from dateutil.relativedelta import relativedelta

from workflows.definition.timestamps import MAX_TIME_LENGTH, TimeError, to_datetime, zone_names
from workflows.errors import InvalidError

# Far past every wait's own limit, and far short of where date arithmetic overflows.
_MAX_YEARS = 100
_YEARS = range(1900, 3000)

# Narrows what isodate takes: no sign, empty part, fraction of a day, or P0001-02-03 form.
_DURATION = re.compile(
    r"P(?=.)(?P<calendar>(?:\d{1,10}[YMD]|(?P<weeks>\d{1,10})W)*)"
    r"(?:T(?P<clock>(?:\d{1,10}(?:[.,]\d{1,20})?[HMS])+))?",
    re.ASCII,
)

_DURATION_FORM = "a duration such as PT15M (15 minutes), P2D (2 days) or P2DT3H"
_TIMESTAMP_FORM = "a timestamp such as 2027-01-05 09:30:00 or 2027-01-05T09:30:00Z"


@dataclass(frozen=True)
class Duration:
    """Months and days move the calendar; `elapsed` is then added as real time."""

    text: str
    months: int
    days: int
    elapsed: timedelta
    # Those that were written as weeks. `days` includes them.
    weeks: int = 0

    @property
    def nominal(self) -> timedelta:
        """Its length with a day as 24 hours, a month as 30 days and a year as 365."""
        years, months = divmod(self.months, 12)
        return timedelta(days=years * 365 + months * 30 + self.days) + self.elapsed

    def resolve(self, start: datetime, zone: ZoneInfo) -> datetime:
        # A trip through local time would lose which of a repeated hour `start` is in.
        if self.months or self.days:
            start = start.astimezone(zone) + relativedelta(months=self.months, days=self.days)
        return start.astimezone(UTC) + self.elapsed


@dataclass(frozen=True)
class Timestamp:
    """`moment` is naive when the text gave no offset."""

    text: str
    moment: datetime

    def resolve(self, start: datetime, zone: ZoneInfo) -> datetime:
        return self.in_zone(zone)

    def in_zone(self, zone: tzinfo) -> datetime:
        """A local time that occurs twice is the first; a skipped one moves on by the gap."""
        return self.moment.replace(tzinfo=self.moment.tzinfo or zone).astimezone(UTC)


When: TypeAlias = Duration | Timestamp


@lru_cache(maxsize=256)
def read_duration(text: str) -> Duration | None:
    """Read an ISO 8601 duration, or return None. A huge one raises `OverflowError`."""
    match = _DURATION.fullmatch(_tidy(text)) if len(text) <= MAX_TIME_LENGTH else None
    if not match:
        return None
    try:
        # Read apart, since isodate can't tell P1D from PT24H.
        elapsed = isodate.parse_duration(f"PT{match['clock'] or '0S'}")
        calendar = isodate.parse_duration(
            f"P{match['calendar'] or '0D'}", as_timedelta_if_possible=False
        )
    except ValueError:
        return None
    months = int(calendar.years) * 12 + int(calendar.months)
    return Duration(match.group(), months, calendar.days, elapsed, int(match["weeks"] or 0))


def parse_duration(text: str) -> Duration:
    with suppress(OverflowError):
        if not (duration := read_duration(str(text))):
            raise _invalid_time(text, f"is not an ISO 8601 duration. Write {_DURATION_FORM}")
        if duration.months / 12 + (duration.days + duration.elapsed.days) / 365 <= _MAX_YEARS:
            return duration
    raise _invalid_time(text, f"is longer than {_MAX_YEARS} years. Write {_DURATION_FORM}")


def parse_when(text: str, zone: tzinfo | None = None) -> When:
    """Read a duration or a timestamp. `zone` is the writer's, whose abbreviations are known."""
    if _tidy(text).startswith("P"):
        return parse_duration(text)
    return _parse_timestamp(text, zone, f"Write {_DURATION_FORM}, or {_TIMESTAMP_FORM}")


def parse_instant(text: str, zone: tzinfo = UTC) -> datetime:
    """Read a timestamp as an instant. One with no zone of its own is in `zone`."""
    return _parse_timestamp(text, zone, f"Write {_TIMESTAMP_FORM}").in_zone(zone)


def _parse_timestamp(text: str, zone: tzinfo | None, advice: str) -> Timestamp:
    try:
        moment = to_datetime(text, zone=zone)
    except TimeError as error:
        raise _invalid_time(text, f"{error}. {advice}") from None
    if moment.year not in _YEARS:
        raise _invalid_time(text, f"is outside the years {_YEARS[0]} to {_YEARS[-1]}. {advice}")
    return Timestamp(_tidy(text), moment)


def parse_zone(name: str) -> ZoneInfo:
    zones, wanted = zone_names(), _tidy(name)
    if wanted in zones:
        return ZoneInfo(zones[wanted])
    spellings = {key.rpartition("/")[2]: zone for key, zone in zones.items()} | zones
    nearest = get_close_matches(wanted[:60], spellings, n=1, cutoff=0.7)
    advice = (
        f"Did you mean {spellings[nearest[0]]}?" if nearest else "Write one like Europe/Berlin."
    )
    raise InvalidError("invalid_time", f"{_quoted(name)} is not a time zone. {advice}")


def _tidy(text: object) -> str:
    # A template can hand over any JSON value.
    return str(text).strip().upper()


def _quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def _invalid_time(value: object, cause: str) -> InvalidError:
    return InvalidError("invalid_time", f"{_quoted(value)} {cause}.")
