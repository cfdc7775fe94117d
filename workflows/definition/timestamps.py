"""The one reader of dates and times. A text that could mean two instants is refused.

dateutil's parser is not used, since it guesses: at 05/01/2027, at missing parts, and at "CST".
"""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from workflows.definition.numbers import read_number

MAX_TIME_LENGTH = 200

_MONTHS = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE", "JULY", "AUGUST"),
    *("SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER"),
)
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_UTC_NAMES = ("Z", "UT", "UTC", "GMT")
# Abbreviations that have one meaning, under a zone that uses them. CST, IST and AST have several.
_ABBREVIATIONS = {
    "Europe/Lisbon": "WET WEST",
    "Europe/Berlin": "CET CEST",
    "Europe/Athens": "EET EEST",
    "Europe/Moscow": "MSK",
    "Africa/Johannesburg": "SAST",
    "Asia/Hong_Kong": "HKT",
    "Asia/Seoul": "KST",
    "Asia/Tokyo": "JST",
    "Australia/Perth": "AWST",
    "Australia/Adelaide": "ACST ACDT",
    "Australia/Sydney": "AEST AEDT",
    "Pacific/Auckland": "NZST NZDT",
    "Pacific/Honolulu": "HST",
    "America/Anchorage": "AKST AKDT",
    "America/Los_Angeles": "PST PDT",
    "America/Denver": "MST MDT",
    "America/New_York": "EST EDT",
}
_ZONE_OF = {name: zone for zone, names in _ABBREVIATIONS.items() for name in names.split()}

_YEAR = r"(?P<year>\d{4})"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)}|SEPT|{'|'.join(name[:3] for name in _MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:ST|ND|RD|TH|\.)?"
_WEEKDAY = rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)})[A-Z]{{0,6}}\.?,? )?"
_SECOND = r"(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?"
_ISO_CLOCK = rf"(?P<hour>\d\d)(?::?(?P<minute>\d\d)(?::?{_SECOND})?)?"
_CLOCK = (
    rf"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::{_SECOND})?|(?= ?[AP]\.?M))"
    r"(?: ?(?P<half>[AP])\.?M\.?)?"
)
_ZONE = (
    r"(?: ?(?:UTC ?|GMT ?)?(?P<sign>[+-])(?P<hours>\d\d?)(?:(?::|(?<=\d\d))(?P<minutes>[0-5]\d))?)?"
    r"(?: ?(?P<name>(?![AP]M\b)[A-Z]{1,5}|[A-Z]+/[\w/+-]+))?"
    # RFC 9557's zone, or a comment as in mail and in JavaScript.
    r"(?: ?\[!?(?P<bracketed>[\w/+-]+)\]| \((?P<comment>[^()]+)\))?"
)
_TIME_AFTER_DATE = rf"(?:(?:T|,? (?:AT )?){_CLOCK}{_ZONE})?"
_LAYOUTS = (
    rf"(?P<iso>\d{{4}}-\d\d-\d\d|\d{{4}}-W\d\d-\d|\d{{8}}(?=T))(?:[T ]{_ISO_CLOCK}{_ZONE})?",
    rf"{_WEEKDAY}{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?){_TIME_AFTER_DATE}",
    # Mail and HTTP: Tue, 05 Jan 2027 09:30:00 GMT
    rf"{_WEEKDAY}{_DAY}[ /-]{_MONTH},?[ /-]{_YEAR}{_TIME_AFTER_DATE}",
    # JavaScript: Tue Jan 05 2027 09:30:00 GMT+0100
    rf"{_WEEKDAY}{_MONTH} {_DAY},? {_YEAR}{_TIME_AFTER_DATE}",
    # Unix's `date`: Tue Jan 5 09:30:00 UTC 2027
    rf"{_WEEKDAY}{_MONTH} {_DAY} {_CLOCK}{_ZONE} {_YEAR}",
    # PayPal: 09:30:00 Jan 05, 2027 PST
    rf"{_CLOCK} {_MONTH} {_DAY},? {_YEAR}{_ZONE}",
)
_HAS_YEAR = re.compile(r"\d{4}", re.ASCII)
_YEAR_LAST = re.compile(r"\d\d?[./-] ?\d\d?[./-] ?\d{2,4}\b.*", re.ASCII)
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d", re.ASCII)
_EIGHT_DIGITS = re.compile(r"\d{8}", re.ASCII)
_DOT_NET = re.compile(r"/DATE\((-?\d{1,14})(?:[+-]\d{4})?\)/", re.ASCII)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# By its digits, a number from 2001 to 2286 is in seconds, milli-, micro- or nanoseconds.
_UNITS_PER_SECOND = {10: 1, 13: 10**3, 16: 10**6, 19: 10**9}


class TimeError(ValueError):
    """A value is no time. The message completes a sentence about it, and never quotes it."""


def read_time(text: str) -> datetime | None:
    """Read text that is written as a date or time, or return None. A number is neither."""
    try:
        parts = _split(text)
        return _assemble(parts, None) if parts else None
    except TimeError:
        return None


def read_date(text: str) -> date | None:
    """Read a date that has no time of day, or return None."""
    parts = _split(text)
    moment = read_time(text) if parts and not parts.get("hour") else None
    return moment.date() if moment else None


def to_datetime(
    value: object, *, zone: tzinfo | None = None, surely_a_time: bool = False
) -> datetime:
    """Read a date, a time or Unix time. It is naive if it has no zone. Raises `TimeError`.

    `zone` is the writer's own, whose abbreviations are then known. With `surely_a_time` a small
    number is read too; elsewhere 3600 was more likely meant as a duration.
    """
    text = str(value).strip()
    # As text, eight digits are a day even if there is no such day, and never a time in 1970.
    day = _EIGHT_DIGITS if isinstance(value, str) else _COMPACT_DATE
    if surely_a_time and day.fullmatch(text):
        text += "T00"
    if parts := _split(text):
        return _assemble(parts, zone)
    if match := _DOT_NET.fullmatch(text.upper()):
        return _EPOCH + timedelta(milliseconds=int(match[1]))
    if (number := read_number(text)) is not None:
        return _unix_time(number, surely_a_time)
    if _YEAR_LAST.fullmatch(text):
        raise TimeError("is not a time: countries disagree on whether day or month comes first")
    raise TimeError("is not a time")


@cache
def zone_names() -> dict[str, str]:
    """Map the names of the time zones, in upper case, to their spellings."""
    # "localtime" would mean something else on each machine.
    names = (name for name in available_timezones() if not name.endswith(("localtime", "Factory")))
    return {name.upper(): name for name in sorted(names)}


def _unix_time(number: Decimal, allow_small: bool) -> datetime:
    digits = len(str(int(abs(number))))
    if allow_small and digits <= 10:
        per_second = 1
    elif number > 0 and digits in _UNITS_PER_SECOND:
        per_second = _UNITS_PER_SECOND[digits]
    else:
        raise TimeError("is not a time: Unix time has 10 digits in seconds, or 13 in milliseconds")
    return _EPOCH + timedelta(microseconds=int(number * 10**6 / per_second))


@cache
def _layouts() -> list[re.Pattern[str]]:
    return [re.compile(layout, re.ASCII) for layout in _LAYOUTS]


def _split(text: str) -> dict[str, str] | None:
    """Match a text against the layouts, and return the parts that it has."""
    if len(text) > MAX_TIME_LENGTH or not _HAS_YEAR.search(text):
        return None
    tidy = " ".join(text.upper().replace("\N{MINUS SIGN}", "-").split())
    for layout in _layouts():
        if match := layout.fullmatch(tidy):
            return {name: part for name, part in match.groupdict().items() if part}
    return None


def _assemble(parts: dict[str, str], zone: tzinfo | None) -> datetime:
    try:
        day = _day(parts)
        local = datetime.combine(day, time()) + _time_of_day(parts)
        offset = _offset(parts, local, zone)
        return local if offset is None else local.replace(tzinfo=timezone(offset))
    except TimeError:
        raise
    except (ValueError, OverflowError):
        raise TimeError("is not a real date and time") from None


def _day(parts: dict[str, str]) -> date:
    if "iso" in parts:
        return date.fromisoformat(parts["iso"])
    month = parts["month"]
    number = int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3]) + 1
    day = date(int(parts["year"]), number, int(parts["day"]))
    if "weekday" in parts and parts["weekday"] != _WEEKDAYS[day.weekday()]:
        raise TimeError("names a weekday on which its date doesn't fall")
    return day


def _time_of_day(parts: dict[str, str]) -> timedelta:
    hour, minute, second = (int(parts.get(name, 0)) for name in ("hour", "minute", "second"))
    # RFC 3339 allows a leap second.
    if hour > 23 or minute > 59 or second > 60 or ("half" in parts and not 1 <= hour <= 12):
        raise ValueError
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"] == "P" else 0)
    microseconds = int(parts.get("fraction", "")[:6].ljust(6, "0"))
    return timedelta(hours=hour, minutes=minute, seconds=second, microseconds=microseconds)


def _offset(parts: dict[str, str], local: datetime, zone: tzinfo | None) -> timedelta | None:
    """Work out the offset from UTC. A written offset counts before a zone's name."""
    name = parts.get("name") or parts.get("bracketed") or parts.get("comment")
    if "sign" in parts:
        offset = timedelta(hours=int(parts["hours"]), minutes=int(parts.get("minutes", 0)))
        if offset and parts.get("name") in _UTC_NAMES:
            raise TimeError("has two offsets")
        return -offset if parts["sign"] == "-" else offset
    if name is None:
        return None
    if name in _UTC_NAMES:
        return timedelta()
    if "/" in name and name in zone_names():
        return local.replace(tzinfo=ZoneInfo(zone_names()[name])).utcoffset()
    # "CET" in July may mean summer time or not, so a zone must use the abbreviation on that day.
    usual_zone = ZoneInfo(_ZONE_OF[name]) if name in _ZONE_OF else None
    for candidate in filter(None, (zone, usual_zone)):
        for fold in (0, 1):
            if (moment := local.replace(tzinfo=candidate, fold=fold)).tzname() == name:
                return moment.utcoffset()
    raise TimeError("has a time zone that is unknown, or has several meanings")
