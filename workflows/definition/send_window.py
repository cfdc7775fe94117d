"""`sendWindow`: the hours in which a message may leave."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import Field

from workflows.definition.business_hours import Days, TimeOfDay, WeeklyHours
from workflows.definition.fields import Templated, parsed_by
from workflows.definition.times import parse_zone
from workflows.definition.values import Json

# The key under which a call's request holds its `Window`.
_KEY = "sendWindow"
_DAY, _MINUTE = timedelta(days=1), timedelta(minutes=1)


class SendWindow(WeeklyHours):
    """The hours in which a message may leave. Those past midnight belong to the day before."""

    days: Days | None = None
    """Names (`mon`, `Monday`), numbers (1 is Monday) or ranges (`mon-fri`). By default every
    day."""
    opens: TimeOfDay = Field(alias="from")
    """From `00:00`."""
    closes: TimeOfDay = Field(alias="to")
    """Up to `24:00`. Nothing leaves at this time or after it."""
    timezone: Templated[Annotated[ZoneInfo, parsed_by(parse_zone, "time zone")]] | None = None
    """Such as `Europe/Berlin`, or the recipient's, from a template. By default the workflow's."""


def within(window: SendWindow | None, default_zone: ZoneInfo) -> dict[str, Json]:
    """Return what to add to a call's request, so that it leaves only within the window."""
    if window is None:
        return {}
    stored = Window(
        days=sorted(frozenset().union(*window.days) if window.days else range(7)),
        opens=window.opens // _MINUTE,
        length=window.daily_length // _MINUTE,
        zone=(window.timezone or default_zone).key,
    )
    return {_KEY: asdict(stored)}


@dataclass(frozen=True)
class Window:
    """A send window as it is stored. It is open whenever the zone's wall clock is within it."""

    # 0 is Monday.
    days: list[int]
    # Both in minutes of the wall clock.
    opens: int
    length: int
    zone: str

    @classmethod
    def of(cls, request: Json) -> Self | None:
        stored = request.get(_KEY) if isinstance(request, dict) else None
        return cls(**stored) if stored else None

    def next_opening(self, now: datetime) -> datetime | None:
        """Return when the window opens next, or None if it is open now."""
        if self._is_open(now):
            return None
        return next(at for at in self._possible_openings(now) if at > now and self._is_open(at))

    def _is_open(self, moment: datetime) -> bool:
        wall_clock = moment.astimezone(ZoneInfo(self.zone)).replace(tzinfo=None)
        # Moved back by the opening time, each window begins at its own day's midnight.
        moved = wall_clock - self.opens * _MINUTE
        return moved.weekday() in self.days and moved.hour * 60 + moved.minute < self.length

    def _possible_openings(self, now: datetime) -> Iterator[datetime]:
        zone = ZoneInfo(self.zone)
        yesterday = now.astimezone(zone).date() - _DAY
        # Two weeks, since the clocks may skip the whole of one week's only window.
        for day in (yesterday + step * _DAY for step in range(17)):
            opens = datetime.combine(day, time(), zone) + self.opens * _MINUTE
            # They differ if the clocks skip or repeat that time. The change lies between them.
            first, last = sorted(opens.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
            yield from (first + step * _MINUTE for step in range((last - first) // _MINUTE + 1))
