"""The front page: what is happening, and what needs a person."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.http import HttpResponse

from ezflow.console.jobs.activity import MAX_COUNTED, PERIODS, activity_of
from ezflow.console.jobs.problems import KINDS, RECENT, mode_of, problem_at_end, why_failed
from ezflow.console.jobs.queries import JobQuery, Number, favouring_indexes
from ezflow.console.jobs.wait_list import WaitQuery
from ezflow.console.shell import Page, Visit
from ezflow.operations import health
from ezflow.templatetags.ezflow_console import span
from workflows.db import clock
from workflows.models import Job
from workflows.queue.work_queue import work_queues
from workflows.workspaces.models import Mode

ROWS = 6
_MAX_DELAY = timedelta(seconds=30)


class Panel(NamedTuple):
    """The first rows of a list, and how many it has."""

    title: str
    rows: list[Any]
    total: Number

    @property
    def not_shown(self) -> int:
        return max(self.total.value - len(self.rows), 0)


def overview(visit: Visit) -> HttpResponse:
    now, mode, workspace = clock.now(), mode_of(visit), visit.workspace
    period = PERIODS.get(visit.request.GET.get("period", ""), PERIODS["day"])
    tomorrow = now + timedelta(days=1)
    context = {
        "title": "Overview",
        "mode": mode,
        "modes": Mode.choices,
        "period": period,
        "periods": PERIODS,
        "activity": activity_of(visit, JobQuery(workspace, mode=mode), period),
        "max_counted": f"{MAX_COUNTED:,}",
        "health": {**health.run_checks(), "backlog": _backlog(now)},
        "oldest": _waits(visit, "Open waits, oldest first", WaitQuery(workspace, mode)),
        "closing": _waits(visit, "Deadlines in the next day", WaitQuery(workspace, mode, tomorrow)),
        "problems": [panel for name in KINDS if (panel := _problems(visit, name, mode))],
        "failed": _failed(visit, mode, now - RECENT),
    }
    return visit.render("jobs/overview.html", context)


def _waits(visit: Visit, title: str, query: WaitQuery) -> Panel:
    waits = query.waits()
    with favouring_indexes():
        return Panel(title, list(waits[:ROWS]), Number(waits.count(), query.url(visit)))


def _problems(visit: Visit, name: str, mode: str) -> Panel | None:
    found = KINDS[name].find(visit.workspace, mode)
    if not (total := len(found)):
        return None
    url = f"{visit.url('problems')}?kind={name}&mode={mode}"
    return Panel(KINDS[name].title, found[:ROWS], Number(total, url))


def _failed(visit: Visit, mode: str, since: datetime) -> Panel:
    query = JobQuery(visit.workspace, mode=mode, status=Job.Status.FAILED, ended_from=since)
    latest = query.jobs().order_by("-finished_at").prefetch_related("workflow")[:ROWS]
    rows = [problem_at_end(job, job.error_code, why_failed(job)) for job in latest]
    return Panel("Failed this week", rows, query.number(visit))


def _backlog(now: datetime) -> str:
    times = (queue.waiting_since() for queue in work_queues.values())
    oldest = min(filter(None, times), default=now)
    if now - oldest <= _MAX_DELAY:
        return health.OK
    return f"Work has been due for {span(now - oldest)}. Are all the workers running?"


PAGES = [Page("", overview, "overview")]
