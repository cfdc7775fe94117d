"""The overview's chart: the Jobs started in each hour or day, by their status now."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from django.db.models import Count, Value
from django.utils import timezone

from ezflow.console.jobs.queries import JobQuery, Number, favouring_indexes
from ezflow.console.jobs.search import created_at_of_nth
from ezflow.console.shell import Visit
from workflows.models import Job

# Counting is the one cost that would grow with the table, so it stops at this many Jobs.
MAX_COUNTED = 100_000

# From the bottom of a bar to its top.
STACKED = ("COMPLETED", "WAITING", "RUNNING", "QUEUED", "CANCELLED", "FAILED")


class Period(NamedTuple):
    label: str
    bars: int
    step: timedelta
    format: str


PERIODS = {
    "day": Period("24 hours", 24, timedelta(hours=1), "%H:%M"),
    "week": Period("7 days", 28, timedelta(hours=6), "%a %H:%M"),
    "month": Period("30 days", 30, timedelta(days=1), "%d %b"),
}


class Block(NamedTuple):
    """Part of a bar, placed in percent of the chart's height."""

    status: str
    jobs: int
    top: str
    height: str


@dataclass
class Bar:
    start: datetime
    end: datetime
    label: str
    counts: Counter[str] = field(default_factory=Counter)
    blocks: list[Block] = field(default_factory=list)
    url: str = ""

    @property
    def total(self) -> int:
        return self.counts.total()


@dataclass
class Activity:
    bars: list[Bar]
    totals: dict[str, Number]
    peak: int
    # Set if there were too many to count: Jobs older than this are left out.
    counted_since: datetime | None


@favouring_indexes()
def activity_of(visit: Visit, query: JobQuery, period: Period) -> Activity:
    bars = _empty_bars(period)
    edge = created_at_of_nth(replace(query, started_from=bars[0].start).jobs(), MAX_COUNTED)
    counted_from = edge or bars[0].start
    queries = [
        replace(query, started_from=max(bar.start, counted_from), started_before=bar.end)
        for bar in bars
    ]
    # A range of the index for each bar, which is far quicker than a date function on each row.
    first, *rest = (
        each.jobs().values_list("status").annotate(bar=Value(number), jobs=Count("*"))
        for number, each in enumerate(queries)
    )
    for status, number, count in first.union(*rest, all=True):
        bars[number].counts[status] = count
    peak = max(bar.total for bar in bars)
    for bar, each in zip(bars, queries, strict=True):
        bar.blocks, bar.url = _stack(bar.counts, peak), each.url(visit)
    totals = {
        status: Number(
            sum(bar.counts[status] for bar in bars),
            replace(query, status=status, started_from=counted_from).url(visit),
        )
        for status in Job.Status.values
    }
    return Activity(bars, totals, peak, edge)


def _empty_bars(period: Period) -> list[Bar]:
    now = timezone.localtime()
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    last = midnight + (now - midnight) // period.step * period.step
    # Longer bars follow the wall clock, so that a day begins at midnight after a clock change too.
    if period.step == timedelta(hours=1):
        last = last.replace(fold=now.fold).astimezone(UTC)
    edges = [(last + ahead * period.step).astimezone(UTC) for ahead in range(1 - period.bars, 2)]
    return [
        Bar(start, end, timezone.localtime(start).strftime(period.format))
        for start, end in pairwise(edges)
    ]


def _stack(counts: Counter[str], peak: int) -> list[Block]:
    blocks, top = [], 100.0
    for status in filter(counts.get, STACKED):
        # One failure among thousands must still be seen.
        height = max(counts[status] / peak * 94, 1.2)
        top -= height
        blocks.append(Block(status, counts[status], f"{top:.2f}%", f"{height:.2f}%"))
    return blocks
