"""A clock that runs only in a workflow's working hours."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Annotated, Self, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from workflows.definition.error_messages import quoted
from workflows.definition.fields import ListOf, Schema, parsed_by
from workflows.definition.times import Duration
from workflows.definition.timestamps import read_date
from workflows.errors import InvalidError

MAX_HOLIDAYS = 1000

_DAY = timedelta(days=1)
_WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _weekday(text: str) -> int:
    word = text.strip().lower()
    for number, name in enumerate(_WEEK):
        if word == str(number + 1) or (len(word) >= 3 and name.startswith(word)):
            return number
    raise ValueError(
        f'{quoted(text)} is not a day. Write one like "mon", or a range like "mon-fri".'
    )


def _weekdays(text: str) -> frozenset[int]:
    days: set[int] = set()
    for part in text.split(",", len(_WEEK)):
        first, dash, last = part.replace("\N{EN DASH}", "-").partition("-")
        start, end = _weekday(first), _weekday(last if dash else first)
        days.update((start + step) % 7 for step in range((end - start) % 7 + 1))
    return frozenset(days)


def _time_of_day(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,2})(?::([0-5][0-9])(?::00)?)?", text.strip())
    if match and (since := timedelta(hours=int(match[1]), minutes=int(match[2] or 0))) <= _DAY:
        return since
    raise ValueError(f'{quoted(text)} is not a time from "00:00" to "24:00".')


def _holiday(text: str) -> date:
    # A number such as 20271225 is a date here.
    if day := read_date(re.sub(r"^\s*(\d{4})(\d\d)(\d\d)\s*$", r"\1-\2-\3", text)):
        return day
    raise ValueError(f"{quoted(text)} is not a date, written like 2027-12-25.")


_Weekdays: TypeAlias = Annotated[frozenset[int], parsed_by(_weekdays)]
Days: TypeAlias = Annotated[ListOf[_Weekdays], Field(min_length=1, max_length=len(_WEEK))]
TimeOfDay: TypeAlias = Annotated[timedelta, parsed_by(_time_of_day)]
_Holiday: TypeAlias = Annotated[date, parsed_by(_holiday)]


class WeeklyHours(Schema):
    """The same hours on some days of each week. A subclass describes the fields."""

    days: Days | None = None
    opens: TimeOfDay = Field(alias="from")
    closes: TimeOfDay = Field(alias="to")

    @model_validator(mode="after")
    def _is_ever_open(self) -> Self:
        if self.opens == self.closes or self.opens == _DAY:
            raise ValueError('No time lies between "from" and "to". A whole day is 00:00 to 24:00.')
        return self

    @property
    def daily_length(self) -> timedelta:
        return (self.closes - self.opens) % _DAY or _DAY


class BusinessHours(WeeklyHours):
    """Hours that pass midnight belong to the day on which they begin."""

    days: Days | None = None
    """Names (`mon`, `Monday`), numbers (1 is Monday) or ranges (`sun-thu`). By default
    `mon-fri`."""
    opens: TimeOfDay = Field(alias="from")
    """From `00:00`, in the workflow's zone."""
    closes: TimeOfDay = Field(alias="to")
    """Up to `24:00`."""
    holidays: Annotated[ListOf[_Holiday], Field(max_length=MAX_HOLIDAYS)] | None = None
    """Dates, written like `2027-12-25`."""

    @cached_property
    def _weekdays(self) -> frozenset[int]:
        return frozenset().union(*self.days) if self.days else frozenset(range(5))

    def length(self, duration: Duration) -> timedelta:
        """Convert to working time. A day is one day's hours, and a week is one week's."""
        if duration.months:
            message = "Business hours can't count months or years. Write weeks, days or hours."
            raise InvalidError("invalid_value", f'"{duration.text}": {message}')
        days = duration.days - duration.weeks * (len(_WEEK) - len(self._weekdays))
        return days * self.daily_length + duration.elapsed

    def fits(self, duration: Duration, limit: timedelta) -> bool:
        """Tell whether it always passes within `limit`, holidays and clock changes apart."""
        weeks, rest = divmod(limit.days, len(_WEEK))
        fewest = min(
            sum((first + step) % 7 in self._weekdays for step in range(rest)) for first in range(7)
        )
        return self.length(duration) <= (weeks * len(self._weekdays) + fewest) * self.daily_length

    def after(
        self, duration: Duration, start: datetime, zone: ZoneInfo, limit: timedelta
    ) -> datetime | None:
        """Return when that much working time has passed, or None if that is beyond `limit`."""
        left, holidays = self.length(duration), set(self.holidays or ())
        if not left:
            return start
        yesterday = start.astimezone(zone).date() - _DAY
        for day in (yesterday + step * _DAY for step in range(limit.days + 3)):
            if day.weekday() not in self._weekdays or day in holidays:
                continue
            opens = datetime.combine(day, time(), zone) + self.opens
            # Adding in the zone moves the wall clock. Subtracting in UTC gives real time.
            begin = max(start, opens.astimezone(UTC))
            available = max((opens + self.daily_length).astimezone(UTC) - begin, timedelta())
            if left <= available:
                return begin + left if begin + left - start <= limit else None
            left -= available
        return None
