"""The queries of step, wait for an event, step: how many, and that each has an index."""

import pytest
from django.db import connection

from tests.support.queries import queries
from workflows.db.bulk import insert_rows
from workflows.engine.lifecycle.new_jobs import new_job
from workflows.engine.transaction import lock_jobs
from workflows.models import Job
from workflows.queue.sweep import sweep
from workflows.queue.work_queue import work_queues

FLOW = """
nodes:
  - {id: before, type: CALL, name: "{{ input.order }}"}
  - {id: wait, type: WAIT_FOR_EVENT, event: paid, correlationId: "{{ input.order }}", timeout: P1D, onTimeout: fail}
  - {id: nap, type: DELAY, duration: PT1H}
edges: [{from: before, to: wait}, {from: wait, to: nap}]
"""  # noqa: E501
# These have a row for each workspace, workflow, connection or process, not for each Job.
SMALL_TABLES = (
    "_installation",
    "_resumption",
    "pg_database",
    "_workspace",
    "_apikey",
    "_workflow",
    "_workflowversion",
    "_heartbeat",
    "_slacksocket",
)
# Indexes that hold pending work, and so can be read from one end.
ONLY_PENDING_ROWS = ("_due", "_unoffered")


@pytest.fixture
def life(world, partner):
    """Takes `count` Jobs from start to end, and returns the queries of each stage."""
    world.save(FLOW)

    def live(count, name):
        orders = [f"{name}-{number}" for number in range(count)]
        starts = [{"input": {"order": order}} for order in orders]
        events = [{"event": "paid", "correlationId": order} for order in orders]
        world.api.get("jobs")  # The first call in a minute records the key's use.
        for body in starts[1:]:
            world.api.post("workflows/flow/jobs", body)
        stages = {
            "start": lambda: world.api.post("workflows/flow/jobs", starts[0]),
            "first turn": work_queues["ezflow.turns"].work,
            "effect, and the turn": work_queues["ezflow.effects"].work,
            "backfill": work_queues["ezflow.listeners"].work,
            "post events": lambda: world.api.post("events", events),
            "match, and the turn": work_queues["ezflow.events"].work,
            "an hour passes": lambda: world.skip(hours=1, work=False),
            "deadline, and the turn": work_queues["ezflow.deadlines"].work,
            "sweep": sweep,
        }
        ran = {stage: queries(work) for stage, work in stages.items()}
        assert not Job.objects.exclude(status="COMPLETED").exists()
        return ran

    live(1, "fills the caches")
    return live


# PostgreSQL takes the writes to several tables in one statement.
QUERIES = {
    "start": {"postgresql": 2, "sqlite": 3},
    "first turn": {"postgresql": 3, "sqlite": 6},
    "effect, and the turn": {"postgresql": 8, "sqlite": 16},
    "backfill": {"postgresql": 3, "sqlite": 3},
    "post events": {"postgresql": 2, "sqlite": 2},
    "match, and the turn": {"postgresql": 11, "sqlite": 18},
    "an hour passes": {"postgresql": 0, "sqlite": 0},
    "deadline, and the turn": {"postgresql": 6, "sqlite": 10},
    "sweep": {"postgresql": 4, "sqlite": 4},
}


@pytest.mark.parametrize("count", [1, 20])
def test_a_batch_takes_as_many_queries_as_one_job(life, count):
    assert {stage: len(ran) for stage, ran in life(count, "order").items()} == {
        stage: counts[connection.vendor] for stage, counts in QUERIES.items()
    }


@pytest.mark.postgres
def test_every_recurring_query_has_an_index_that_narrows_it(life):
    statements = [statement for ran in life(3, "order").values() for statement in ran]
    with connection.cursor() as cursor:
        pretend_a_million_rows(cursor)
        # The tables still have few pages, which makes reading them whole look cheap.
        for plan in ("seqscan", "hashjoin", "mergejoin", "bitmapscan"):
            cursor.execute(f"SET LOCAL enable_{plan} = off")
        scans = []
        for sql, parameters in statements:
            cursor.execute(f"EXPLAIN (FORMAT JSON) {sql}", parameters)
            scans += [(sql, scan) for scan in scans_in(cursor.fetchone()[0][0]["Plan"])]
    unbounded = [
        (sql, scan.get("Index Name"))
        for sql, scan in scans
        if not ("Index Cond" in scan or scan.get("Index Name", "").endswith(ONLY_PENDING_ROWS))
    ]
    assert len(scans) > 40
    assert unbounded == []


def pretend_a_million_rows(cursor):
    """Or the plans would follow whatever other tests, and autovacuum, have left behind."""
    names = connection.introspection.table_names()
    tables = [
        name for name in names if name.startswith("ezflow") and not name.endswith(SMALL_TABLES)
    ]
    cursor.execute(f"LOCK {', '.join(tables)} IN SHARE UPDATE EXCLUSIVE MODE")
    cursor.execute("DELETE FROM pg_statistic WHERE starelid = ANY(%s::regclass[])", [tables])
    cursor.execute(
        "UPDATE pg_class SET reltuples = 1e6, relpages = greatest(pg_relation_size(oid) / 8192, 1)"
        " WHERE oid = ANY(%s::regclass[])",
        [tables],
    )


def scans_in(node):
    table = node.get("Relation Name")
    if table and "Scan" in node["Node Type"] and not table.endswith(SMALL_TABLES):
        yield node
    for child in node.get("Plans", ()):
        yield from scans_in(child)


@pytest.mark.postgres
def test_a_kept_plan_does_not_outlive_the_small_table_that_it_suited(world, partner, monkeypatch):
    job = world.start(FLOW, {"order": "first"}).job
    monkeypatch.setattr(connection.connection, "prepare_threshold", 0)

    def scans_of_a_lock():
        count = "SELECT pg_stat_get_xact_numscans('ezflow_workflows_job'::regclass)"
        with connection.cursor() as cursor:
            [before] = cursor.execute(count).fetchone()
            with lock_jobs([job.id]):
                return cursor.execute(count).fetchone()[0] - before

    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        # Other tests leave dead rows, which would make the table large already.
        cursor.execute("CLUSTER ezflow_workflows_job USING ezflow_workflows_job_pkey")
        cursor.execute("ANALYZE ezflow_workflows_job")
    assert [scans_of_a_lock() for _ in range(10)][-1] == 1
    insert_rows([new_job(job.workflow, "live", {}, "")[0] for _ in range(3000)])
    assert scans_of_a_lock() == 0
