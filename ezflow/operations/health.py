"""/healthz and /readyz. Anyone may call them, so they give causes but no addresses."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from http import HTTPStatus

from django.contrib.auth.decorators import login_not_required
from django.db import Error as DatabaseError
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from kombu.exceptions import OperationalError

from approvals.slack.socket_status import SocketState, socket_statuses
from ezflow.operations.write_probe import DiskFullError, probe_writes
from workflows.db import clock
from workflows.db.errors import describe_error
from workflows.models.monitoring import EffectsHeartbeat
from workflows.models.pauses import why_all_paused
from workflows.queue.sweep import last_sweep
from workflows.queue.wakeups import celery_app

OK = "ok"
MAX_SWEEP_AGE = timedelta(seconds=10)
MAX_EFFECTS_AGE = timedelta(seconds=15)
BROKER_TIMEOUTS = {"socket_connect_timeout": 1, "socket_timeout": 1}
# Anyone may call /readyz, so a process repeats a write probe that passed only this often.
PROBE_INTERVAL = timedelta(seconds=5)

_probe_passed_at: datetime | None = None


def probe(view: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Make a view read-only, uncached, and free of a host's login and transaction."""
    return non_atomic_requests(login_not_required(require_safe(never_cache(view))))


@probe
def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": OK})


@probe
def readyz(request: HttpRequest) -> JsonResponse:
    checks = run_checks()
    body: dict[str, object] = {"checks": checks}
    # A paused installation is ready: it must go on getting starts and answers.
    with suppress(DatabaseError):
        if checks["database"] == OK and (cause := why_all_paused()):
            body["paused"] = vars(cause)
        # One workspace's refused token is no reason to call the installation unready.
        if checks["database"] == OK and (statuses := socket_statuses()):
            counts = Counter(status.state for status in statuses.values())
            body["slackSockets"] = {state: counts[state] for state in SocketState}
    if all(result == OK for result in checks.values()):
        return JsonResponse({"status": OK, **body})
    return JsonResponse({"status": "unavailable", **body}, status=HTTPStatus.SERVICE_UNAVAILABLE)


def run_checks() -> dict[str, str]:
    """Check the database, the workers and the broker. Each result is `OK` or what is wrong."""
    try:
        sweep = check_sweep()
        effects = _check_effects(sweep)
        checks = {"database": _check_writes(), "sweep": sweep, "effects": effects}
    except DatabaseError as error:
        cause = describe_error(error)
        checks = {
            "database": f"The database does not answer, or is not migrated. {cause}.",
            **dict.fromkeys(("sweep", "effects"), "Unknown without the database."),
        }
    return {**checks, "broker": _check_broker()}


def _check_writes() -> str:
    global _probe_passed_at
    now = clock.now()
    if _probe_passed_at and timedelta(0) <= now - _probe_passed_at < PROBE_INTERVAL:
        return OK
    try:
        probe_writes()
    except DatabaseError as error:
        return f"The database refuses new work. {describe_error(error)}."
    except DiskFullError:
        return "The database's disk is full."
    _probe_passed_at = now
    return OK


def _check_effects(sweep: str) -> str:
    last = EffectsHeartbeat.last()
    age = clock.now() - last if last else None
    if age is not None and age <= MAX_EFFECTS_AGE:
        return OK
    if sweep != OK:
        return "Unknown without the sweep."
    when = "has run yet" if age is None else f"has run for {age.total_seconds():.0f} s"
    return f"No effects process {when}. Mail, calls and Python steps wait for one."


def check_sweep() -> str:
    last = last_sweep()
    if last is None:
        return "No sweep has run yet. Are beat and a worker running?"
    age = clock.now() - last
    if age > MAX_SWEEP_AGE:
        return f"The last sweep was {age.total_seconds():.0f} s ago. Are beat and a worker running?"
    return OK


def _check_broker() -> str:
    if (app := celery_app()) is None:
        return "There is no Celery app."
    try:
        with app.connection_for_write(transport_options=BROKER_TIMEOUTS) as connection:
            connection.ensure_connection(max_retries=0)
    except OperationalError:
        return "The broker does not answer."
    return OK
