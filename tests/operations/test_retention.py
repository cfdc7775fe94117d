import pytest
from django.contrib.sessions.models import Session

from ezflow import tasks
from ezflow.models import LoginAttempt
from ezflow.operations import retention
from tests.operations.conftest import LATER, QUICK, approve, post_event
from tests.support.queries import queries
from tests.support.world import World
from waits.models import Event, Message
from workflows.catalog import disable_workflow, enable_workflow
from workflows.engine.effects.attempts import claim, perform
from workflows.engine.effects.results import record
from workflows.engine.lifecycle.cancel import cancel_job
from workflows.engine.turns import take_turns
from workflows.models import Job

PAID = 'event: paid, correlationId: "{{ input.key }}"'


def events():
    return sorted(Event.objects.values_list("name", "correlation_id"))


def test_jobs_go_after_90_days_and_events_after_30(world, order, ezflow):
    order()
    approve(world)
    world.skip(days=29)
    assert ezflow("prune", "--json") == {}
    world.skip(days=2)
    assert ezflow("prune", "--json") == {"events": 1}
    young = world.start(QUICK)
    world.skip(days=60)
    assert ezflow("prune", "--json") == {"jobs": 1}
    assert [job.id for job in Job.objects.all()] == [young.id]


def test_waits_that_add_up_to_71_days_outlast_a_retention_of_30(world, ezflow, settings):
    settings.EZFLOW_KEEP_JOBS_DAYS = 30
    flow = """
    nodes:
      - {id: first, type: SET, values: {text: "{{ input.text }}"}}
      - {id: a, type: DELAY, duration: P30D}
      - {id: b, type: DELAY, duration: P41D}
      - {id: paid, type: WAIT_FOR_EVENT, event: paid, correlationId: o7, timeout: PT1M, onTimeout: fail}
      - {id: last, type: SET, values: {text: "{{ steps.first.text }}", paid: "{{ steps.paid.payload }}"}}
    edges: [{from: first, to: a}, {from: a, to: b}, {from: b, to: paid}, {from: paid, to: last}]
    """  # noqa: E501
    run = world.start(flow, {"text": "x" * 2000})
    post_event(world, "paid", "o7", payload=7)
    for _ in range(71):
        tasks.prune()
        world.skip(days=1)
    assert run.output("last") == {"text": "x" * 2000, "paid": 7}


def test_an_ancient_job_keeps_only_the_events_that_it_could_use(world, ezflow):
    post_event(world, "paid", "before its lookback")
    world.skip(days=3)
    post_event(world, "paid", "within its lookback")
    world.skip(days=1)
    run = world.start(LATER % f"{PAID}, lookback: P2D", {"key": "mine"})
    post_event(world, "paid", "not mine")
    post_event(world, "shipped", "mine")
    post_event(World(world.clock, "other"), "paid", "mine")
    world.skip(days=40)
    ezflow("prune")
    assert events() == [("paid", "not mine"), ("paid", "within its lookback")]

    world.skip(days=61)
    ezflow("prune")
    assert (run.steps["wait"], events()) == ("waiting", [])


@pytest.mark.parametrize(
    ("wait", "event"),
    [
        ('event: "{{ input.event }}", correlationId: k, lookback: P9D', {"event": "paid"}),
        ('event: paid, correlationId: k, lookback: "{{ input.back }}"', {"event": "paid"}),
        (
            "event: opened, correlationId: k, lookback: P9D",
            {"event": "clicked", "communicationType": "email"},
        ),
    ],
)
def test_a_template_or_an_implied_stage_loses_no_event(world, ezflow, wait, event):
    post_event(world, key="k", **event)
    world.skip(days=8)
    run = world.start(LATER % wait, {"event": "paid", "back": "P9D"})
    world.skip(days=99)
    ezflow("prune")
    world.skip(days=1)
    assert run.status == "COMPLETED"


def test_a_loop_keeps_the_events_of_its_later_rounds(world, ezflow):
    wait = {"id": "w", "type": "WAIT_FOR_EVENT", "event": "paid", "correlationId": "{{ item }}"}
    body = [wait | {"timeout": "P1Y", "onTimeout": "fail"}]
    loop = {"id": "each", "type": "FOR_EACH", "items": ["a", "b"], "nodes": body}
    run = world.start({"slug": "loop", "nodes": [loop]})
    post_event(world, "paid", "b")
    world.skip(days=40)
    ezflow("prune")
    post_event(world, "paid", "a")
    assert run.status == "COMPLETED"


def test_what_is_still_pending_after_a_long_outage_is_kept(world, ezflow):
    stops = "stopOn: [{event: gone, correlationId: k}]" + LATER % PAID
    queued = world.start(stops, work=False)
    world.api.post("events", [{"event": e, "correlationId": "k"} for e in ("gone", "unoffered")])
    Event.objects.filter(name="gone").update(due_at=None)
    world.skip(days=40, work=False)
    assert ezflow("prune", "--json") == {}
    world.work()
    assert queued.status == "COMPLETED"


def test_a_sessions_events_last_as_long_as_its_job(world, ezflow):
    flow = """
    nodes:
      - {id: nap, type: DELAY, duration: P50D}
      - {id: ask, type: DECISION, timeout: P1D}
      - {id: go, type: SET, values: {went: true}}
    edges: [{from: nap, to: ask}, {from: ask, to: go, label: go}]
    """
    run = world.start(flow, session="s")
    world.api.post("events", {"session": "s", "action": "go"})
    world.skip(days=49)
    ezflow("prune")
    world.skip(days=1)
    assert run.output("go") == {"went": True}


def test_a_stage_that_another_job_awaits_outlives_the_job_that_sent_the_mail(world, order, ezflow):
    order()
    message = Message.objects.get().id
    run = world.start(LATER % f"event: opened, correlationId: {message}")
    post_event(world, "opened", message)
    world.skip(days=99)
    assert ezflow("prune", "--json")["jobs"] == 1
    world.skip(days=1)
    assert run.status == "COMPLETED"


def test_a_job_is_kept_while_its_call_or_clean_up_is_not_over(world, ezflow, partner):
    undo = world.save("slug: undo\nnodes: [{id: nap, type: DELAY, duration: P10D}]")
    disable_workflow(undo)
    run = world.start("onAbort: undo\nnodes: [{id: pay, type: CALL, name: pay}]", work=False)
    plain = world.start("slug: plain\nnodes: [{id: pay, type: CALL, name: pay}]", work=False)
    take_turns()
    calls = claim(2)
    cancel_job(run.job)
    cancel_job(plain.job)
    world.skip(days=91, work=False)
    assert ezflow("prune", "--json") == {}

    record(list(map(perform, calls)))
    world.work()
    assert ezflow("prune", "--json") == {"jobs": 1}
    enable_workflow(undo)
    world.skip(days=1)
    assert ezflow("prune", "--json") == {}
    world.skip(days=10)
    assert ezflow("prune", "--json") == {}
    world.skip(days=91)
    assert ezflow("prune", "--json") == {"jobs": 2}


def test_expired_sessions_and_login_attempts_go(world, ezflow, client, admin_user):
    client.post("/login/", {"username": "admin", "password": "wrong"})
    client.force_login(admin_user)
    assert ezflow("prune", "--json") == {}
    world.skip(days=15)
    assert ezflow("prune", "--json").keys() == {"sessions", "login attempts"}
    assert (Session.objects.count(), LoginAttempt.objects.count()) == (0, 0)


def test_a_pass_goes_in_stretches_and_gets_past_the_events_that_it_keeps(world, monkeypatch):
    world.start(LATER % PAID, {"key": "k"})
    for name in ["paid"] * 5 + ["shipped"] * 5:
        post_event(world, name, "k")
        world.start(QUICK)
    world.skip(days=91)
    for name, value in {"SECONDS_PER_CALL": 0, "_ROWS_PER_BATCH": 2, "BATCH_SIZE": 3}.items():
        monkeypatch.setattr(retention, name, value)
    asked = []
    monkeypatch.setattr(tasks.prune, "apply_async", asked.append)
    monkeypatch.setattr(tasks, "PAUSE_SECONDS", 0)

    tasks.prune()
    assert (Job.objects.count(), Event.objects.count()) == (8, 10)
    while asked:
        tasks.prune(*asked.pop())
    assert (Job.objects.count(), events()) == (1, [("paid", "k")] * 5)


def test_with_nothing_to_prune_a_pass_is_one_query_for_each_kind_of_data(world, order):
    order()
    assert len(queries(tasks.prune)) == 19


def test_a_long_prune_shows_its_progress(world, ezflow, monkeypatch, capsys):
    world.start(QUICK)
    world.skip(days=91)
    monkeypatch.setattr(retention, "SECONDS_PER_CALL", 0)

    assert ezflow("prune", "--json") == {"jobs": 1}
    assert "Deleted so far: jobs: 1" in capsys.readouterr().err
