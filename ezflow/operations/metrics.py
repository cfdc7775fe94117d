"""/metrics. All of it is read from the database, so every web process gives the same answer."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from http import HTTPStatus
from itertools import product
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db.models import F, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from approvals.slack.socket_status import SocketState, socket_statuses
from ezflow.operations.health import probe
from waits.deadlines import DEADLINES, LATE_TIMERS, PAUSE_AFTER_ERROR
from waits.models import CommWaitPool
from workflows.db import clock
from workflows.engine.effects import effect_kinds
from workflows.models import FAILED_CLEAN_UP, STALLED, CleanUp, Job, MetricCounter, Workflow
from workflows.models.monitoring import (
    BUDGET_REFUSALS,
    EFFECT_FAILURES,
    EFFECT_RETRIES,
    JOB_FAILURES,
)
from workflows.models.pauses import why_all_paused
from workflows.queue.sweep import last_sweep
from workflows.queue.work_queue import work_queues
from workflows.workspaces.budget import Spender
from workflows.workspaces.models import Mode

# Counting is the one cost that would grow with a backlog, so it stops here.
MAX_COUNTED = 100_000

_TOTALS = {
    JOB_FAILURES: "Jobs that failed.",
    LATE_TIMERS: "Deadlines that fired more than a second late.",
}
_TOTALS_BY_KIND = {
    EFFECT_FAILURES: "Calls and messages that failed for good.",
    EFFECT_RETRIES: "Attempts that failed, and are to be made again.",
}


@probe
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.EZFLOW_METRICS_TOKEN:
        raise Http404
    scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
    is_valid = constant_time_compare(token.strip(), settings.EZFLOW_METRICS_TOKEN)
    if not (is_valid and scheme.lower() == "bearer"):
        why = "Send `Authorization: Bearer <EZFLOW_METRICS_TOKEN>`.\n"
        challenge = {"WWW-Authenticate": "Bearer"}
        return HttpResponse(why, "text/plain", HTTPStatus.UNAUTHORIZED, headers=challenge)
    try:
        return HttpResponse(generate_latest(_DatabaseCollector()), CONTENT_TYPE_PLAIN_0_0_4)
    except DatabaseError:
        why = "The database does not answer.\n"
        return HttpResponse(why, "text/plain", HTTPStatus.SERVICE_UNAVAILABLE)


class _DatabaseCollector:
    def collect(self) -> Iterator[Metric]:
        now = clock.now()
        yield from _backlogs(now)
        for name, (meaning, value) in _gauges(now).items():
            yield GaugeMetricFamily(f"ezflow_{name}", meaning, value)
        yield _slack_sockets()
        yield from _totals()


def _backlogs(now: datetime) -> Iterator[Metric]:
    backlog = GaugeMetricFamily("ezflow_backlog", "Work that is due.", labels=["chore"])
    oldest = GaugeMetricFamily(
        "ezflow_oldest_due_seconds", "How long it has been due.", labels=["chore"]
    )
    for task, queue in sorted(work_queues.items()):
        label = [task.removeprefix("ezflow.")]
        backlog.add_metric(label, _count(queue.backlog(now)))
        oldest.add_metric(label, _age(queue.waiting_since(), now))
    yield from (backlog, oldest)


def _gauges(now: datetime) -> dict[str, tuple[str, float]]:
    swept_at = last_sweep()
    stalled = Job.objects.filter(STALLED)
    refused = CleanUp.objects.filter(due_at__isnull=False).exclude(refusal="")
    return {
        "open_waits": ("Waits that have not ended.", work_queues[DEADLINES].pending.count()),
        "timer_lateness_seconds": ("How late the latest deadline is now.", _lateness(now)),
        "stalled_jobs": ("Jobs that a fault keeps from going on.", _count(stalled)),
        "clean_ups_refused": ("onAbort runs that can't start.", _count(refused)),
        "clean_ups_failed": (
            "onAbort runs that failed, until they are retried or deleted.",
            _count(Job.objects.filter(FAILED_CLEAN_UP)),
        ),
        "all_paused": ("1 while everything is paused.", int(why_all_paused() is not None)),
        "paused_workflows": (
            "Workflows that are paused on their own.",
            _count(Workflow.objects.filter(paused_at__isnull=False)),
        ),
        "sweep_age_seconds": (
            "Time since the last sweep.",
            _age(swept_at, now) if swept_at else float("inf"),
        ),
    }


def _slack_sockets() -> Metric:
    counts = Counter((row.mode, status.state) for row, status in socket_statuses().items())
    family = GaugeMetricFamily(
        "ezflow_slack_sockets", "Connections that use Socket Mode.", labels=["mode", "state"]
    )
    for labels in product(Mode.values, SocketState):
        family.add_metric([str(label) for label in labels], counts[labels])
    return family


def _lateness(now: datetime) -> float:
    """Measure how late the most overdue deadline is, counting those that an error has postponed."""
    soon = CommWaitPool.objects.filter(due_at__gt=now, due_at__lte=now + PAUSE_AFTER_ERROR)
    postponed = soon.filter(closes_at__lt=F("due_at")).order_by("due_at")
    deadlines = postponed.values_list("closes_at", flat=True)[:MAX_COUNTED]
    return max(_age(at, now) for at in (work_queues[DEADLINES].next_due(), *deadlines))


def _totals() -> Iterator[Metric]:
    """Yield every counter, even at zero, or Prometheus would miss its first rise."""
    stored = {(row.name, row.label): row.total for row in MetricCounter.objects.all()}
    for name, meaning in _TOTALS.items():
        yield CounterMetricFamily(f"ezflow_{name}", meaning, stored.get((name, ""), 0))
    for name, meaning in _TOTALS_BY_KIND.items():
        family = CounterMetricFamily(f"ezflow_{name}", meaning, labels=["kind"])
        for kind in effect_kinds():
            family.add_metric([kind], stored.get((name, kind), 0))
        yield family
    refusals = CounterMetricFamily(
        f"ezflow_{BUDGET_REFUSALS}", "Requests that a budget refused.", labels=["mode", "spender"]
    )
    for labels in product(Mode.values, (Spender.CALL, Spender.WEBHOOK, Spender.ANSWER)):
        refusals.add_metric(labels, stored.get((BUDGET_REFUSALS, " ".join(labels)), 0))
    yield refusals


def _count(rows: QuerySet[Any]) -> int:
    return rows.values("pk")[:MAX_COUNTED].count()


def _age(moment: datetime | None, now: datetime) -> float:
    return max((now - moment).total_seconds(), 0) if moment else 0
