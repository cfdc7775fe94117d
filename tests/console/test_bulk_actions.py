"""Cancelling and retrying many Jobs, with batches and pages that are smaller than the choice."""

import html
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from ezflow import tasks
from tests.console.conftest import Console, url, words
from tests.console.stories import BROKEN, PAYMENT
from tests.support.forms import form_in
from tests.support.world import World
from workflows.catalog import disable_workflow, enable_workflow
from workflows.engine import advance_bulk_actions, cancel_job, delete_job, lock_jobs, retry_job
from workflows.engine.effects import EffectError, FailureKind
from workflows.engine.lifecycle import bulk_actions
from workflows.models import BulkAction, BulkItem, HistoryEntry, Job
from workflows.workspaces.models import Change, Member

OPERATOR = "operator@default.example"
NAP = "{slug: nap, nodes: [{id: nap, type: DELAY, duration: P200D}]}"
PAY = "{slug: pay, nodes: [{id: pay, type: CALL, name: '{{ job.session }}'}]}"
BRANCHES = """
slug: branches
nodes:
  - {id: a, type: CALL, name: a, retry: {attempts: 2, backoff: PT1M}}
  - {id: nap, type: DELAY, duration: PT2S}
  - {id: b, type: CALL, name: b}
edges: [{from: nap, to: b}]
"""
CUT_OFF, PERMANENT = FailureKind.CUT_OFF, FailureKind.PERMANENT


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(bulk_actions, "JOBS_PER_BATCH", 3)
    monkeypatch.setattr(bulk_actions, "SECONDS_PER_BATCH", 3600)


def start(world, source, *sessions):
    """The last of them is the newest, so an action reaches it first."""
    workflow, runs = world.save(source), []
    for session in sessions:
        runs.append(world.start(workflow, session=session, work=False))
        if world.clock:
            world.skip(seconds=1, work=False)
    world.work()
    return runs


def statuses(runs):
    return [run.status for run in runs]


def report(console, **query):
    return console.read("bulk-action", BulkAction.objects.latest("created_at", "id").id, **query)


def in_doubt(response):
    return re.findall(r'name="despite_doubt".*?_blank">(.*?)<', response.text)


def test_all_that_match_is_every_page_and_no_newer_job(world, operator, monkeypatch):
    monkeypatch.setattr("ezflow.console.jobs.listing.PAGE_SIZE", 3)
    runs = start(world, NAP, *"abcdefgh")
    [other], [failed] = (
        start(world, PAYMENT.replace("input.invoice", "1"), "x"),
        start(world, BROKEN, "y"),
    )
    older = re.search('rel="next" href="(.*?)"', operator.get("jobs", workflow="nap").text)[1]
    second = operator.client.get(url(world.workspace, "jobs") + html.unescape(older))
    assert "8 Jobs" in words(second)
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', second.text))
    asked = operator.get("jobs-cancel", all="on", **hidden)
    assert re.search(r"Cancel 8 Jobs\?.*h, g, f", words(asked))
    world.skip(seconds=1)
    [unseen] = start(world, NAP, "unseen")

    assert "Cancelled 3 of 8 Jobs so far." in words(form_in(asked).send(follow=True))
    assert "has reached 3 of 8 Jobs" in operator.read("jobs")
    [newer] = start(world, NAP, "newer")

    assert "Cancelled 8 Jobs." in report(operator)
    assert {tuple(entry["actor"] for entry in run.history("job_cancelled")) for run in runs} == {
        (OPERATOR,)
    }
    assert statuses([other, failed, unseen, newer]) == ["WAITING", "FAILED", "WAITING", "WAITING"]
    assert "Cancelled 8 Jobs." in operator.read("bulk-actions")
    assert Change.objects.filter(actor=OPERATOR, description__contains="bulk cancel").count() == 1


def test_all_that_match_a_search(world, operator, monkeypatch):
    monkeypatch.setattr("ezflow.console.jobs.listing.MAX_SEARCH_COUNTED", 2)
    runs = start(world, NAP, "7", "a-7", "b-7", "c-7", "8")
    assert "Over 2 Jobs" in operator.read("jobs", q="7")
    form_in(operator.get("jobs-cancel", all="on", q="7")).send()
    world.work()
    assert statuses(runs) == ["CANCELLED"] * 4 + ["WAITING"]


def test_jobs_that_end_or_go_meanwhile_are_reported_as_skipped(world, operator):
    ended, erased, *_ = start(world, NAP, "ended", "erased", *"abc")
    start(world, BROKEN, "failed")
    asked = operator.get("jobs-cancel", all="on")
    assert "Left alone1 with another status" in words(asked)
    form_in(asked).send()
    cancel_job(ended.job)
    cancel_job(erased.job)
    delete_job(erased.job)
    world.work()
    page = report(operator)
    assert re.search("Cancelled 3 of 5 Jobs. .*Done3 Skipped2 Refused0 Not reached0", page)
    assert re.search("Skipped: 2 .*ended.*It was already cancelled. 1 Job has been deleted", page)


def test_a_refusal_is_named_and_holds_up_no_other(world, operator):
    [stopped] = start(world, BROKEN, "stopped")
    disable_workflow(stopped.job.workflow)
    enable_workflow(stopped.job.workflow)
    [first] = start(world, BROKEN, "twice")
    second, free, unticked = start(world, BROKEN, "twice", "free", "unticked")
    runs = [stopped, first, second, free]
    form_in(operator.get("jobs-retry", job=[run.id for run in runs])).send()
    advance_bulk_actions()
    assert statuses([*runs, unticked]) == ["FAILED", "FAILED", "RUNNING", "RUNNING", "FAILED"]
    page = report(operator)
    assert re.search("Retried 2 of 4 Jobs. .*Done2 Skipped0 In doubt0 Refused2", page)
    assert re.search("twice.*Session 'twice' already has.*stopped.*has been disabled", page)


def test_an_error_inside_ezflow_refuses_only_its_job(world, operator, monkeypatch):
    def finish_jobs(tx, jobs, *arguments, **options):
        real(tx, jobs, *arguments, **options)
        if any(job.session == "bad" for job in jobs):
            raise ValueError

    real = bulk_actions.finish_jobs
    monkeypatch.setattr(bulk_actions, "finish_jobs", finish_jobs)
    runs = start(world, NAP, "a", "bad", "c")
    page = words(form_in(operator.get("jobs-cancel", all="on")).send(follow=True))
    assert re.search("Cancelled 2 of 3 Jobs. .*Refused: 1 .*bad.*inside EzFlow", page)
    assert statuses(runs) == ["CANCELLED", "WAITING", "CANCELLED"]


def test_a_worker_that_dies_in_a_batch_loses_and_repeats_nothing(world, operator, monkeypatch):
    def die(*_):
        raise SystemExit

    runs = start(world, NAP, *"abcdefg")
    form_in(operator.get("jobs-cancel", all="on")).send()
    with monkeypatch.context() as patch:
        patch.setattr(bulk_actions, "_store", die)
        with pytest.raises(SystemExit):
            advance_bulk_actions()
    assert statuses(runs).count("CANCELLED") == 3
    world.skip(minutes=1, work=False)
    assert "Are the workers running?" in report(operator)
    world.work()
    assert "Cancelled 7 Jobs." in report(operator)
    assert HistoryEntry.objects.filter(kind="job_cancelled").count() == 7


def test_it_can_be_stopped_and_taken_up_again(world, operator):
    runs = start(world, NAP, *"abcde")
    running = form_in(operator.get("jobs-cancel", all="on")).send(follow=True)
    stopped = words(form_in(running).send(follow=True))
    world.work()
    assert re.search(f"Cancelled 3 of 5 Jobs. {OPERATOR} stopped it.*Not reached2", stopped)
    assert statuses(runs) == ["WAITING"] * 2 + ["CANCELLED"] * 3
    start(world, NAP, "newer")
    rest = operator.get("bulk-action", BulkAction.objects.get().id, outcome="pending")
    done = form_in(operator.client.get(rest.context["again"])).send(follow=True)
    assert ("Cancelled 2 Jobs." in words(done), set(statuses(runs))) == (True, {"CANCELLED"})


def test_it_stops_when_its_operator_loses_the_role(world, operator):
    runs = start(world, NAP, *"abcde")
    form_in(operator.get("jobs-cancel", all="on")).send()
    Member.objects.filter(email=OPERATOR).update(role="approver")
    world.work()
    assert statuses(runs).count("WAITING") == 2
    assert "may no longer operate Jobs" in report(Console(world.workspace, "owner"))


def test_actions_take_turns(world, operator):
    start(world, NAP, *"abcdefghijkl")
    start(world, BROKEN, *"abcde")
    for page in ("jobs-cancel", "jobs-retry"):
        form_in(operator.get(page, all="on")).send()
        world.skip(seconds=1, work=False)
    advance_bulk_actions()
    advance_bulk_actions()
    assert {each.kind: each.reached for each in BulkAction.objects.all()} == {
        "cancel": 6,
        "retry": 5,
    }


def test_a_call_in_doubt_is_repeated_only_if_it_was_ticked(world, operator, partner):
    partner.script.update(ticked=[CUT_OFF], unticked=[CUT_OFF], plain=[PERMANENT])
    ticked, *_ = runs = start(world, PAY, "ticked", "unticked", "plain")
    asked = operator.get("jobs-retry", all="on")
    assert in_doubt(asked) == ["unticked", "ticked"]
    assert re.search("2 of them are in doubt.*Retry 1 Job and those ticked", words(asked))
    partner.calls.clear()
    form_in(asked).send(despite_doubt=str(ticked.id))
    world.work()
    assert sorted(partner.calls) == ["plain", "ticked"]
    assert statuses(runs) == ["COMPLETED", "FAILED", "COMPLETED"]
    assert re.search("In doubt: 1 .*unticked.*“pay” may have acted already", report(operator))


def test_a_tick_does_not_cover_a_later_failure(world, operator, partner):
    partner.script["a"] = [CUT_OFF, CUT_OFF]
    [run] = start(world, PAY, "a")
    form = form_in(operator.get("jobs-retry", all="on"))
    world.skip(seconds=1)
    retry_job(run.job)
    world.work()
    page = words(form.send(despite_doubt=str(run.id), follow=True))
    world.work()
    assert ("It failed after the Jobs were shown." in page, partner.calls) == (True, ["a", "a"])


def test_more_of_an_action_than_a_question_reads_is_reached_all_the_same(
    world, operator, partner, monkeypatch
):
    monkeypatch.setattr("ezflow.console.jobs.bulk.MAX_ITEMS_READ", 2)
    partner.script.update({name: [CUT_OFF] for name in "abc"})
    runs = start(world, PAY, *"abc")
    form_in(operator.get("jobs-retry", all="on")).send()
    again = operator.get("bulk-action", BulkAction.objects.get().id).context["again"]
    world.skip(seconds=1)

    asked = operator.client.get(again)
    assert "Retry up to 3 Jobs?" in words(asked)
    assert in_doubt(asked) == ["c", "b"]
    form_in(asked).send(despite_doubt=str(runs[1].id))
    world.work()
    assert statuses(runs) == ["FAILED", "COMPLETED", "FAILED"]
    assert "Retried 1 of 3 Jobs." in report(operator)


def test_doubt_behind_another_error_is_found_even_past_what_the_page_examines(
    world, operator, partner, monkeypatch
):
    def time_out():
        raise EffectError(CUT_OFF, "http_timeout", "No answer came.")

    world.save(PAY.replace("{{ job.session }}", "child"))
    partner.script.update(child=[CUT_OFF], a=[time_out], b=[PERMANENT], plain=[PERMANENT])
    # Its call `a` is cut off, and waits for another attempt when `b` fails the Job.
    [earlier] = start(world, BRANCHES, "earlier")
    world.skip(seconds=2)
    parent = "{slug: parent, nodes: [{id: run, type: RUN_WORKFLOW, workflow: pay, timeout: P1D}]}"
    [above] = start(world, parent, "above")
    world.skip(seconds=1)
    [plain] = start(world, PAY.replace("slug: pay", "slug: own"), "plain")
    assert earlier.error["code"] == "partner_fault"
    ticks = [earlier.id, above.id, plain.id]
    assert in_doubt(operator.get("jobs-retry", job=ticks)) == ["above", "earlier"]

    monkeypatch.setattr("ezflow.console.jobs.bulk.MAX_EXAMINED", 1)
    asked = operator.get("jobs-retry", all="on")
    assert "earlier" not in in_doubt(asked)
    partner.calls.clear()
    form_in(asked).send()
    world.work()
    assert partner.calls == ["plain"]
    assert re.search("In doubt: 3 .*earlier", report(operator))


def test_a_bulk_action_needs_a_choice(world, operator):
    [run] = start(world, NAP, "a")
    assert "Choose at least one unfinished Job." in operator.read("jobs-cancel")
    assert "Choose at least one failed Job." in operator.read("jobs-retry", all="on")
    for fields in ({}, {"jobs": "1042"}, {"jobs": run.id, "shown_at": "soon"}):
        assert operator.post("jobs-cancel", **fields).status_code == 400
    form = form_in(operator.get("jobs-cancel", all="on"))
    cancel_job(run.job)
    assert "no Job matches any more" in words(form.send())
    assert not BulkAction.objects.exists()


def test_old_actions_are_pruned_and_their_jobs_are_not(world, operator):
    start(world, NAP, *"abcde")
    form_in(form_in(operator.get("jobs-cancel", all="on")).send(follow=True)).send()
    tasks.prune()
    assert BulkItem.objects.count() == 5
    world.skip(days=91, work=False)
    tasks.prune()
    assert [model.objects.count() for model in (BulkAction, BulkItem, Job)] == [0, 0, 2]


@pytest.mark.postgres
def test_two_workers_act_once_and_wait_for_no_locked_job(transactional_db):
    def on_own_connection(work):
        try:
            return work()
        finally:
            connection.close()

    def hold():
        with transaction.atomic(), lock_jobs([held.id]):
            locked.set()
            assert released.wait(60)

    def drain():
        while advance_bulk_actions():
            pass

    world = World(clock=None)
    *others, held = start(world, NAP, *"abcdefghij")
    locked, released = threading.Event(), threading.Event()
    with ThreadPoolExecutor(3) as pool:
        holder = pool.submit(on_own_connection, hold)
        try:
            assert locked.wait(60)
            form_in(Console(world.workspace, "operator").get("jobs-cancel", all="on")).send()
            list(pool.map(on_own_connection, [drain, drain], timeout=60))
            assert (set(statuses(others)), held.status) == ({"CANCELLED"}, "WAITING")
        finally:
            released.set()
        holder.result()
    BulkAction.objects.update(due_at=held.job.created_at)
    drain()
    assert BulkAction.objects.get(due_at=None).counts == {"done": 10}
    assert HistoryEntry.objects.filter(kind="job_cancelled").count() == 10
