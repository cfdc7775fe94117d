"""A batch fetches and writes only so many bytes, and later batches do the rest."""

import pytest

from waits.deadlines import expire_due
from waits.events.dispatch import backfill_listeners, dispatch_events
from waits.models import CommWaitPool
from workflows.db import statements
from workflows.engine import batch_bytes, settled_steps, turns
from workflows.engine.effects.results import run_effects
from workflows.engine.lifecycle.clean_ups import start_clean_ups
from workflows.engine.turns import take_turns
from workflows.models import Job, Step

LIMIT, JOBS = 100_000, 12
LARGE = "x" * 40_000

COPY = "nodes: [{id: copy, type: SET, values: {copy: '{{ input.text }}'}}]"
PAID = """
nodes: [{id: wait, type: WAIT_FOR_EVENT, event: paid, correlationId: k, timeout: P1D,
         onTimeout: fail, lookback: PT1H}]
"""
DETAILS = [{"label": "Part", "value": "{{ input.text }}"}] * 10
ASK = f"""
nodes: [{{id: ask, type: WAIT_FOR_APPROVAL, approvers: [ann@example.com], message: Pay,
          timeout: PT1H, details: {DETAILS}}}]
"""


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for module in (batch_bytes, turns):
        monkeypatch.setattr(module, "MAX_BATCH_BYTES", LIMIT)


@pytest.fixture
def fetched(monkeypatch):
    """Runs some work, and returns how many sealed bytes its prepared statements fetched."""
    execute, sizes = statements.execute, []

    def measuring(*arguments, **options):
        result = execute(*arguments, **options)
        sizes.extend(len(value) for row in result.rows for value in row if type(value) is bytes)
        return result

    def fetched(work):
        sizes.clear()
        work()
        return sum(sizes)

    monkeypatch.setattr(statements, "execute", measuring)
    return fetched


def start_all(world, source, text=LARGE):
    workflow = world.save(source)
    return [world.start(workflow, {"text": text}, work=False) for _ in range(JOBS)]


def count(status):
    return Job.objects.filter(status=status).count()


def test_a_turn_fetches_only_the_inputs_that_it_uses(world, fetched):
    runs = start_all(world, COPY)
    assert len(LARGE) < fetched(take_turns) < LIMIT
    assert count("COMPLETED") == 1
    world.work()
    assert [run.output("copy") for run in runs] == [{"copy": LARGE}] * JOBS


def test_a_loop_that_writes_much_takes_several_turns(world, monkeypatch):
    monkeypatch.setattr(turns, "MAX_VALUE_BYTES", LIMIT)
    run = world.start(
        """
        nodes:
          - {id: each, type: FOR_EACH, items: [1, 2, 3, 4, 5, 6],
             nodes: [{id: copy, type: SET, values: {copy: "{{ input }}"}}]}
        """,
        LARGE,
        work=False,
    )
    take_turns()
    assert Step.objects.filter(node_id="copy").count() == 1
    world.work()
    assert run.output("each")["results"] == [{"copy": {"copy": LARGE}}] * 6


def test_large_outputs_are_fetched_only_for_a_template_that_asks(world, fetched, monkeypatch):
    source = """
    nodes:
      - {id: wait, type: WAIT_FOR_EVENT, event: paid, correlationId: k, timeout: P1D,
          onTimeout: fail}
      - {id: size, type: SET, values: {size: "{{ steps.wait.payload | size }}"}}
    edges: [{from: wait, to: size}]
    """
    runs = start_all(world, source, "")
    world.work()
    world.api.post("events", {"event": "paid", "correlationId": "k", "payload": LARGE})
    with monkeypatch.context() as patch:
        patch.setattr(turns, "advance_woken_jobs", lambda tx: None)
        while dispatch_events():
            pass
    assert 0 < fetched(take_turns) // len(LARGE) == count("COMPLETED") <= 3
    world.work()
    assert [run.output("size") for run in runs] == [{"size": len(LARGE)}] * JOBS


def test_unread_outputs_still_count_towards_a_loops_limit(world, monkeypatch):
    monkeypatch.setattr("workflows.engine.interpreter.loops.MAX_RESULTS_BYTES", 60_000)
    run = world.start(
        """
        nodes:
          - {id: each, type: FOR_EACH, items: [1, 2, 3], nodes: [
              {id: wait, type: WAIT_FOR_EVENT, event: paid, correlationId: "{{ item }}",
               timeout: P1D, onTimeout: fail}]}
        """
    )
    monkeypatch.setattr(turns, "advance_woken_jobs", lambda tx: None)
    for key in "12":
        world.api.post("events", {"event": "paid", "correlationId": key, "payload": LARGE})
    world.work()
    assert run.job.error_code == "output_too_large"


def test_jobs_with_many_settled_steps_share_out_the_batches(world, partner, monkeypatch):
    monkeypatch.setattr(
        settled_steps, "_OF_A_BATCH", statements.Statement(settled_steps._PENDING, 10)
    )
    source = """
    nodes: [{id: each, type: FOR_EACH, items: [1, 2, 3], batchSize: 3,
             nodes: [{id: call, type: CALL, name: x}]}]
    """
    start_all(world, source, "")
    take_turns()
    while run_effects():
        pass
    take_turns()
    assert count("COMPLETED") == 3
    world.work()
    assert count("COMPLETED") == JOBS


@pytest.mark.parametrize("early", [False, True])
def test_a_large_event_reaches_its_waits_a_few_at_a_time(world, early):
    start_all(world, PAID, "")
    take_turns()
    world.api.post("events", {"event": "paid", "correlationId": "k", "payload": LARGE})
    (backfill_listeners if early else dispatch_events)()
    assert CommWaitPool.objects.filter(already_executed=True).count() == 3
    world.work()
    assert count("COMPLETED") == JOBS


def test_large_waits_time_out_a_few_at_a_time(world, fetched):
    start_all(world, ASK, "x" * 2_000)
    world.work()
    world.skip(hours=1, work=False)
    assert fetched(expire_due) < 2 * LIMIT
    assert 0 < CommWaitPool.objects.filter(already_executed=True).count() < JOBS
    world.work()
    assert CommWaitPool.objects.filter(already_executed=True).count() == JOBS


def test_clean_ups_with_large_inputs_start_a_few_at_a_time(world):
    world.save("slug: undo\n" + COPY.replace("input.", "input.input."))
    start_all(world, "onAbort: undo\nnodes: [{id: stop, type: FAIL, message: No way}]")
    take_turns()
    start_clean_ups()
    assert count("QUEUED") == 3
    world.work()
    assert count("COMPLETED") == JOBS
