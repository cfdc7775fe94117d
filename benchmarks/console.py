"""How quickly the console's pages load with a million Jobs on PostgreSQL.

    python -m benchmarks.console [--jobs N] [--waiting PERCENT]

The engine runs one real Job of each shape. SQL then copies them over 90 days, half of them with
their steps, waits, recipients, messages and history. Copied run data does not decrypt, so the
copies keep only their input, for its size, and the Job pages that are timed are those of real Jobs.
A time is that of a whole request through Django's test client, template included.
"""

import argparse
import logging
import os
import statistics
import time
from datetime import UTC, datetime, timedelta
from typing import Any

import django
from django.conf import settings

from tests.console.stories import BATCH, BROKEN, ORDER, PAYMENT, REFUND
from tests.support.servers import PostgresServer

TARGET_MS = 300
ROUNDS = 7

# Job `n` of `total`, newest first. Ids rise with time, as real ones do.
PLAN = """
    CREATE TABLE plan AS
    SELECT n, at, (lpad(to_hex(2000000000 - n), 8, '0') || left(md5(n::text), 24))::uuid AS id,
        (CASE WHEN n %% 100 = 7 THEN %(failed)s
              WHEN (n / 4) %% 100 >= %(waiting)s THEN
                  CASE WHEN n %% 4 < 2 THEN %(approved)s ELSE %(paid)s END
              ELSE CASE WHEN n %% 4 < 2 THEN %(asking)s ELSE %(unpaid)s END END) AS model
    FROM generate_series(%(total)s, 1, -1) n,
        LATERAL (SELECT now() - n * interval '90 days' / %(total)s AS at) moment
"""
OF_JOB = "JOIN plan ON plan.model = original.job_id AND plan.n % 2 = 1"


def own_id(column: str) -> str:
    return f"(left(plan.id::text, 8) || left(md5(plan.n || {column}::text), 24))::uuid"


def copy(cursor: Any, model: Any, join: str, **values: str | None) -> None:
    """Insert the joined rows again, with `values` as SQL. None leaves a column to its default."""
    fields = model._meta.concrete_fields
    kept = {f.column: f'original."{f.column}"' for f in fields if "sealed" not in f.column}
    columns = {name: sql for name, sql in (kept | values).items() if sql}
    table, names = model._meta.db_table, ", ".join(f'"{name}"' for name in columns)
    select = f"SELECT {', '.join(columns.values())} FROM {table} original {join}"
    cursor.execute(f"INSERT INTO {table} ({names}) {select} ORDER BY plan.n DESC")


def multiply(models: dict[str, Any], total: int, waiting: int) -> None:
    from django.db import connection

    from waits.models import CommWaitPool, Message, Recipient
    from workflows.models import HistoryEntry, Job, JobStart, Step

    def then(column: str, later: str = "0") -> str:
        return f"CASE WHEN original.{column} IS NOT NULL THEN plan.at + interval '{later}' END"

    deadline = "now() + interval '1 hour' + (plan.n % 20000) * interval '1 minute'"
    with connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica")  # No foreign key checks.
        ids = {name: run.id for name, run in models.items()}
        cursor.execute(PLAN, {**ids, "total": total, "waiting": waiting})
        copy(
            cursor,
            Job,
            "JOIN plan ON plan.model = original.id",
            id="plan.id",
            named_session="'order-' || plan.n",
            created_at="plan.at",
            finished_at=then("finished_at", "5 seconds"),
        )
        copy(cursor, JobStart, OF_JOB, job_id="plan.id")
        copy(cursor, Step, OF_JOB, id=own_id("original.id"), job_id="plan.id")
        # A failure that can't be decrypted is in doubt, which gives "retry all?" its longest page.
        failure = "CASE WHEN original.kind = 'step_failed' THEN original.sealed_detail END"
        entry = {"job_id": "plan.id", "at": "plan.at", "sealed_detail": failure}
        copy(cursor, HistoryEntry, OF_JOB, id=None, **entry)
        copy(
            cursor,
            CommWaitPool,
            OF_JOB,
            id=own_id("original.id"),
            job_id="plan.id",
            step_id=own_id("original.step_id"),
            correlation_id="CASE WHEN original.kind = 'event' THEN 'INV-' || plan.n ELSE '' END",
            created_at="plan.at",
            expires_at=deadline,
            closes_at=deadline,
            due_at=f"CASE WHEN original.due_at IS NOT NULL THEN {deadline} END",
        )
        copy(
            cursor,
            Recipient,
            f"JOIN {CommWaitPool._meta.db_table} wait ON wait.id = original.wait_id "
            + OF_JOB.replace("original", "wait"),
            id=own_id("original.id"),
            wait_id=own_id("wait.id"),
            address="CASE WHEN plan.n % 8 = 1 THEN original.address "
            "ELSE 'p' || plan.n % 5000 || '@example.com' END",
            delivery="CASE WHEN plan.n % 400 = 1 THEN 'failed' ELSE original.delivery END",
            asked_at="plan.at",
        )
        copy(
            cursor,
            Message,
            OF_JOB,
            id="left(md5(plan.n::text), 26)",
            job_id="plan.id",
            recipient="'customer' || plan.n || '@example.org'",
            sent_at="plan.at",
        )
        cursor.execute("VACUUM ANALYZE")


def real_jobs(world: Any) -> dict[str, Any]:
    from tests.support.mail import links_for
    from waits.models import Message

    approved = world.start(ORDER, REFUND)
    links_for("dana@example.com")[0].press()
    world.api.post("events", {"event": "paid", "correlationId": "settled"})
    paid = world.start(PAYMENT, {"invoice": "settled"})
    receipt = {"workspace": world.workspace, "step_id": paid.id, "sent_at": paid.job.created_at}
    Message.objects.create(id="receipt", job=paid.job, **receipt)
    return {
        "approved": approved,
        "asking": world.start(ORDER, REFUND),
        "paid": paid,
        "unpaid": world.start(PAYMENT, {"invoice": "open"}),
        "failed": world.start(BROKEN),
    }


def from_now(days: int) -> str:
    return (datetime.now(UTC) + timedelta(days=days)).isoformat()


def bulk_action_visits(operator: Any) -> list[tuple[str, str, list[Any], dict[str, Any]]]:
    """Store an action on every waiting Job. No worker runs, so it stays as it is."""
    from django.contrib.auth import get_user
    from django.utils import timezone

    from workflows.engine import start_bulk_action
    from workflows.models import Job

    jobs, began = Job.objects.filter(status="WAITING"), time.perf_counter()
    who = {"user": get_user(operator.client), "actor": "operator"}
    action = start_bulk_action(operator.workspace, "cancel", jobs, shown_at=timezone.now(), **who)
    print(f"Storing a bulk action on {action.total:,} Jobs: {time.perf_counter() - began:.1f} s")
    return [
        ("bulk actions", "bulk-actions", [], {}),
        ("a bulk action's report", "bulk-action", [action.id], {"outcome": "pending"}),
        ("cancel the rest?", "jobs-cancel", [], {"all": "on", "action": action.id}),
    ]


def visits(runs: dict[str, Any], loop: Any) -> list[tuple[str, str, list[Any], dict[str, Any]]]:
    filters = [
        {},
        *({"status": each} for each in ("COMPLETED", "WAITING", "FAILED", "RUNNING", "CANCELLED")),
        {"workflow": "order"},
        {"workflow": "batch"},
        {"mode": "test"},
        {"workflow": "payment", "status": "FAILED", "mode": "live"},
        {"workflow": "order", "status": "UNFINISHED", "mode": "live"},
        {"workflow": "order", "status": "RESUMABLE", "version": 1},
        {"status": "FAILED", "mode": "live", "ended_from": from_now(days=-7)},
        {"status": "WAITING", "mode": "live", "started_from": from_now(days=-30)},
        {"until": time.strftime("%Y-%m-%d", time.gmtime(time.time() - 80 * 86_400))},
    ]
    searches = [runs["asking"].id, "order-900001", "1042", "INV-1043", "p1045@example.com"]
    searches += ["customer1043@example.org", "dana@example.com", "nothing", "#1042", "order"]
    return [
        *((f"overview, {p}", "overview", [], {"period": p}) for p in ("day", "week", "month")),
        *((f"list {query}", "jobs", [], query) for query in filters),
        *((f"search {text}", "jobs", [], {"q": text}) for text in searches),
        ("search dana, FAILED", "jobs", [], {"q": "dana@example.com", "status": "FAILED"}),
        ("search 1042, FAILED", "jobs", [], {"q": "1042", "status": "FAILED"}),
        ("open waits", "waits", [], {}),
        ("open waits, the last page", "waits", [], {"page": 1_000_000}),
        ("waits that end in a day", "waits", [], {"ends_by": from_now(days=1)}),
        ("undelivered requests", "problems", [], {"kind": "requests"}),
        ("people who can't answer", "problems", [], {"kind": "people"}),
        ("workflows", "workflows", [], {}),
        ("the editor", "workflow", ["order"], {}),
        ("members and invitations", "settings", [], {}),
        ("versions", "workflow-versions", ["order"], {}),
        *((page, f"workflow-{page}", ["order"], {}) for page in ("triggers", "pause", "disable")),
        *((page, page, [], {}) for page in ("storage", "notifications", "connections", "changes")),
        ("cancel all?", "jobs-cancel", [], {"all": "on"}),
        ("cancel all of a search?", "jobs-cancel", [], {"all": "on", "q": "order-9"}),
        ("retry all?", "jobs-retry", [], {"all": "on"}),
        ("Job, approval", "job", [runs["asking"].id], {}),
        ("Job, 10,000 items", "job", [loop.id], {}),
        ("Job, its open waits", "job-waits", [loop.id], {"page": 10}),
        ("Job, one of its items", "job", [loop.id], {"item": 9999}),
        ("Job, a node's last page", "job", [loop.id], {"node": "sort", "page": 200}),
    ]


def timed(console: Any, what: str, page: str, args: list[Any], query: dict[str, Any]) -> float:
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    with CaptureQueriesContext(connection) as queries:
        response = console.get(page, *args, **query)
    assert response.status_code == 200, what
    count, slowest = len(queries), max(float(each["time"]) for each in queries) * 1000
    samples = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        console.get(page, *args, **query)
        samples.append((time.perf_counter() - began) * 1000)
    median, size = statistics.median(samples), len(response.content) / 1000
    print(f"{median:4.0f} ms {count:3} queries, slowest {slowest:3.0f} ms {size:3.0f} kB  {what}")
    return median


def measure(total: int, waiting: int) -> float:
    from django.core.management import call_command

    from tests.console.conftest import Console
    from tests.support.world import World

    call_command("migrate", verbosity=0)
    huge, small = World(None, "huge"), World(None, "small")
    runs = real_jobs(huge)
    loop = huge.start(BATCH, {"items": ["ok"] * 9500 + ["bad", "hold"] * 250})
    for _ in range(20):
        small.start(ORDER, REFUND)
    multiply(runs, total, waiting)
    operator, neighbour = Console(huge.workspace, "operator"), Console(small.workspace, "operator")
    beside = [
        ("small: overview", "overview", [], {}),
        ("small: list", "jobs", [], {}),
        ("small: list COMPLETED", "jobs", [], {"status": "COMPLETED"}),
        ("small: search dana", "jobs", [], {"q": "dana@example.com"}),
    ]
    return max(
        *(timed(operator, *visit) for visit in visits(runs, loop)),
        timed(Console(huge.workspace, "owner"), "an owner's editor", "workflow", ["order"], {}),
        *(timed(neighbour, *visit) for visit in beside),
        *(timed(operator, *visit) for visit in bulk_action_visits(operator)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--waiting", type=int, default=20, help="percent of the Jobs")
    options = parser.parse_args()
    with PostgresServer() as server:
        os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
        os.environ["EZFLOW_TEST_DATABASE"] = "postgres"
        settings.DATABASES["default"]["PORT"] = server.port
        django.setup()
        logging.disable(logging.WARNING)
        import ezflow.server.celery  # noqa: F401 (so that the broker is the one in memory)

        slowest = measure(options.jobs, options.waiting)
    print(f"Slowest median: {slowest:.0f} ms. The target is {TARGET_MS} ms.")
    raise SystemExit(slowest > TARGET_MS)


if __name__ == "__main__":
    main()
