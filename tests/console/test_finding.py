"""The overview and run history."""

import html
import re

import pytest

from tests.console.conftest import Console, url, words
from tests.console.stories import BROKEN, ORDER, PAYMENT, REFUND
from tests.events.conftest import channel  # noqa: F401
from tests.outbound.test_callback_request import flow
from tests.support.http import drop
from waits.models import CommWaitPool
from workflows.catalog import drain_workflow, enable_workflow
from workflows.models.monitoring import EffectsHeartbeat
from workflows.queue.sweep import sweep
from workflows.workspaces.tenants import create_workspace


def found(console, **query):
    return [job.id for job in console.get("jobs", **query).context["found"].jobs]


def test_one_box_finds_a_job_by_whatever_is_known_of_it(world, operator, channel):  # noqa: F811
    order = world.start(ORDER, REFUND, session="order-1042")
    payment = world.start(PAYMENT, {"invoice": "INV-7"})
    mailed = world.start("nodes: [{id: mail, type: MAIL}]")
    texted = world.start("nodes: [{id: chat, type: CHAT}]")
    texted.job.messages.update(recipient="+12025550142")
    clues = {
        texted: ["+1 (202) 555-0142", "12025550142"],
        order: [order.id, order.job.tracking_id, " order-1042 ", "1042", "Dana@Example.com"],
        payment: ["INV-7", CommWaitPool.objects.get(job_id=payment.id).id],
        mailed: ["kim@example.org", channel.message(mailed, "mail").id],
    }
    for run, texts in clues.items():
        assert [found(operator, q=text) for text in texts] == [[run.id]] * len(texts)
    assert set(found(operator, q="-")) == {order.id, payment.id}
    assert found(operator, q="%") == found(operator, q="1042", status="FAILED") == []


def test_a_whole_match_hides_no_partial_one(world, operator):
    stop = "stopOn: [{event: refunded, correlationId: '{{ input.key }}'}]"
    stoppable = f"slug: stoppable\n{stop}\nnodes: [{{id: nap, type: DELAY, duration: P1D}}]"
    whole = {
        world.start(BROKEN, session="1042").id,
        world.start(BROKEN, session="#1042").id,
        world.start(PAYMENT, {"invoice": 1042}).id,
        world.start(stoppable, {"key": 1042}).id,
        world.start(stoppable, {"key": "1042"}, mode="test").id,
    }
    in_part = {
        world.start(BROKEN, session="order-1042").id,
        world.start(BROKEN, subject="shop.order:1042").id,
        world.start(PAYMENT, {"invoice": "INV-1042"}).id,
    }
    world.start(stoppable, {"key": 1043})
    world.api.post("events", {"event": "refunded", "correlationId": 1042})
    world.work()
    for text in ("1042", "#1042", "# 1042"):
        assert set(found(operator, q=text)) == whole | in_part
        assert set(found(operator, q=text, whole="on")) == whole


def test_a_filter_takes_a_partial_search_to_older_jobs(world, operator, monkeypatch):
    monkeypatch.setattr("ezflow.console.jobs.search.PARTIAL_SEARCH_DEPTH", 1)
    old = world.start(BROKEN, session="order-1042")
    world.skip(days=1)
    world.start(BROKEN)
    assert found(operator, q="1042") == []
    assert found(operator, q="1042", until="2027-01-04") == [old.id]


def test_filters_combine(world, operator):
    monday = world.start(BROKEN)
    world.skip(days=1)
    waiting = world.start(ORDER, REFUND)
    world.skip(hours=1)
    trial = world.start(BROKEN, mode="test")
    assert found(operator) == [trial.id, waiting.id, monday.id]
    assert found(operator, workflow="order") == found(operator, status="WAITING") == [waiting.id]
    assert found(operator, status="FAILED", mode="live") == [monday.id]
    assert found(operator, until="2027-01-04") == [monday.id]
    assert found(operator, since="2027-01-05", workflow="broken") == [trial.id]


def test_pages_miss_no_job_of_the_same_instant(world, operator):
    workflow = world.save(BROKEN)
    started = {world.start(workflow, work=False).id for _ in range(60)}
    first = operator.get("jobs", status="QUEUED")
    older = html.unescape(re.search(r'rel="next" href="(.*?)"', first.text)[1])
    second = operator.client.get(url(world.workspace, "jobs") + older)
    listed = [job.id for page in (first, second) for job in page.context["found"].jobs]
    assert (len(listed), set(listed)) == (60, started)
    assert 'rel="next"' not in second.text


@pytest.mark.parametrize(
    "query",
    [{"q": "a\0b"}, {"workflow": "none"}, {"until": "9999-12-31"}, {"before": "0001-01-01"}],
)
def test_a_bad_filter_is_named(operator, query):
    response = operator.get("jobs", **query)
    assert (response.status_code, 'role="alert"' in response.text) == (400, True)


def test_the_overview_counts_jobs_in_the_hour_that_they_started(world, operator):
    world.start(BROKEN)
    world.skip(days=2)
    world.start(BROKEN)
    world.start(BROKEN, mode="test")
    world.skip(hours=2)
    world.start(ORDER, REFUND)
    day = operator.get("overview").context["activity"]
    assert {bar.label: bar.counts for bar in day.bars if bar.counts} == {
        "09:00": {"FAILED": 1},
        "11:00": {"WAITING": 1},
    }
    assert operator.get("overview", period="week").context["activity"].totals["FAILED"].value == 2
    assert operator.get("overview", mode="test").context["activity"].totals["WAITING"].value == 0


def test_the_chart_says_where_it_stopped_counting(world, operator, monkeypatch):
    monkeypatch.setattr("ezflow.console.jobs.activity.MAX_COUNTED", 2)
    for _ in range(3):
        world.start(BROKEN)
        world.skip(minutes=1)
    page = operator.get("overview")
    assert page.context["activity"].totals["FAILED"].value == 2
    assert "those since 2027-01-04 09:01:00 UTC" in words(page)


def test_the_overview_lists_old_waits_and_near_deadlines(world, operator):
    order = world.start(ORDER, REFUND)
    world.start(PAYMENT, {"invoice": "expires"})
    world.skip(hours=6)
    payment = world.start(PAYMENT, {"invoice": "7"})
    page = operator.get("overview").context
    assert [wait.job_id for wait in page["oldest"].rows] == [order.id, payment.id]
    assert [wait.job_id for wait in page["closing"].rows] == [payment.id]


def test_a_clean_up_shows_when_it_cannot_start_and_when_it_fails(world, operator):
    undo = world.save("{slug: undo, nodes: [{id: stop, type: FAIL, message: Not revoked}]}")
    workflow = world.save(f"{BROKEN}onAbort: undo")
    drain_workflow(undo)
    run = world.start(workflow)
    assert "“undo” can't start: workflow draining." in operator.read("overview")
    enable_workflow(undo)
    world.skip(minutes=2)
    assert re.search("Clean-up failed.*Not revoked", operator.read("overview"))
    assert "Its clean-up ran as a Job of “undo”" in operator.read("job", run.id)


def test_the_overview_says_when_the_engine_is_behind(world, operator):
    sweep()
    EffectsHeartbeat().record()
    assert set(operator.get("overview").context["health"].values()) == {"ok"}
    world.start(BROKEN, work=False)
    world.skip(minutes=5, work=False)
    page = operator.read("overview")
    assert "The last sweep was 300 s ago" in page
    assert "Work has been due for 5 min" in page


def test_a_failed_callback_request_shows_while_its_job_still_waits(world, operator, http_server):
    http_server.script(drop)
    run = world.start(flow(http_server.url))
    assert run.status == "WAITING"
    assert re.search("Not delivered.*The request failed", operator.read("overview"))
    assert "Not delivered" not in operator.read("overview", mode="test")
    assert "Not delivered" not in Console(create_workspace("other"), "owner").read("overview")
    world.skip(days=8)
    assert "Not delivered" not in operator.read("overview")


def test_the_list_names_a_job_by_its_session_or_else_by_the_id_that_commands_take(world, operator):
    world.start(BROKEN, session="order-1042")
    world.skip(seconds=1)
    unnamed = world.start(BROKEN)

    page = operator.get("jobs").text

    assert re.findall(r'<a class="job-name".*?>(.*?)</a>', page) == [str(unnamed.id), "order-1042"]
