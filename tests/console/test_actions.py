import re
from datetime import timedelta

import pytest

from tests.console.conftest import words
from tests.console.stories import BROKEN, CHOICE, ORDER, PAYMENT, REFUND
from tests.support.mail import links_for, mails
from waits.models import CommWaitPool, Event
from workflows.catalog import disable_workflow
from workflows.engine.effects.kinds import FailureKind
from workflows.workspaces.members import add_member

OPERATOR = "operator@default.example"
CALL = "nodes: [{id: pay, type: CALL, name: pay}]"


def wait_of(run):
    return CommWaitPool.objects.get(job_id=run.id)


def actors(run, kind):
    return [entry["actor"] for entry in run.history(kind)]


@pytest.fixture
def order(world):
    return world.start(ORDER, REFUND)


def test_cancelling_asks_first_and_says_who_did_it(operator, order):
    assert "Cancel this Job?" in operator.read("job-cancel", order.id)
    assert order.status == "WAITING"
    assert f"Cancelled by {OPERATOR}" in words(operator.post("job-cancel", order.id))
    assert order.status == "CANCELLED"


def test_retrying_runs_the_failed_step_again(world, operator, partner):
    partner.script["pay"] = [FailureKind.PERMANENT]
    run = world.start(CALL)
    assert f"Retried by {OPERATOR}" in words(operator.post("job-retry", run.id))
    world.work()
    again = operator.post("job-retry", run.id)
    assert (again.status_code, "is COMPLETED" in words(again)) == (409, True)


def test_retry_is_offered_only_where_it_is_allowed(world, operator):
    def is_offered(run):
        page = operator.get("job", run.id)
        offered = "/retry/" in page.text
        assert ("It can't be retried" in words(page)) != offered
        assert operator.get("job-retry", run.id).status_code == (200 if offered else 409)
        return offered

    failed = world.start("slug: payment\nnodes: [{id: stop, type: FAIL, message: No}]", session="7")
    assert is_offered(failed)
    rival = world.start(PAYMENT, {"invoice": "7"}, session="7")
    assert not is_offered(failed)
    assert f"already has the unfinished Job {rival.id}" in operator.read("job", failed.id)
    assert "Retry selected" not in operator.read("jobs", status="WAITING")
    assert "Cancel selected" not in operator.read("jobs", status="FAILED")
    operator.post("job-cancel", rival.id)
    assert is_offered(failed)
    disable_workflow(failed.job.workflow)
    assert not is_offered(failed)
    world.save("{slug: tidy, nodes: [{id: set, type: SET, values: {}}]}")
    assert not is_offered(world.start(f"{BROKEN}onAbort: tidy"))


def test_expiring_follows_the_timeout_edge_once(world, operator, order):
    wait = wait_of(order)
    assert "it goes on to “chase”" in operator.read("wait-expire", wait.id)
    assert f"expired by {OPERATOR}" in words(operator.post("wait-expire", wait.id))
    world.work()
    assert order.steps["chase"] == "completed"
    assert "already ended" in words(operator.post("wait-expire", wait.id))


def test_extending_keeps_a_refused_value_in_the_form(operator, order):
    wait = wait_of(order)
    refused = operator.post("wait-extend", wait.id, when="P90D")
    assert (refused.status_code, 'value="P90D"' in refused.text) == (400, True)
    page = words(operator.post("wait-extend", wait.id, when="PT4H"))
    assert wait_of(order).expires_at == wait.expires_at + timedelta(hours=4)
    assert f"moved to 2027-01-06 13:00:00 UTC by {OPERATOR}" in page


def test_resending_and_reassigning(world, operator, order):
    wait, [first, _] = wait_of(order), links_for("dana@example.com")
    operator.post("wait-resend", wait.id)
    world.work()
    assert len(mails("dana@example.com")) == 2
    outsider = operator.post("wait-reassign", wait.id, absent="dana@example.com", to="x@else.org")
    assert (outsider.status_code, "x@else.org" in words(outsider)) == (400, True)
    add_member(world.workspace, "lee@example.com")
    page = operator.post("wait-reassign", wait.id, absent="dana@example.com", to="lee@example.com")
    assert "Waiting for lee@example.com to approve" in words(page)
    assert first.open().status_code == 404
    assert actors(order, "wait_resent") == actors(order, "wait_reassigned") == [OPERATOR]


def test_a_test_job_takes_events_from_the_console(world, operator):
    one, two = (world.start(PAYMENT, {"invoice": "7"}, mode="test") for _ in range(2))
    choice, live = world.start(CHOICE, mode="test"), world.start(PAYMENT, {"invoice": "7"})
    bad = operator.post("wait-event", wait_of(one).id, event="paid", payload="{a: ")
    assert (bad.status_code, "{a:" in bad.text) == (400, True)
    operator.post("wait-event", wait_of(one).id, event="paid", payload='{"cents": 5}')
    operator.post("job-event", choice.id, action="yes")
    world.work()
    assert one.output("ship") == {"got": {"cents": 5}}
    assert (two.status, choice.status) == ("WAITING", "COMPLETED")
    operator.post("job-event", two.id, event="paid", correlation_id="7")
    world.work()
    assert (two.status, live.status) == ("COMPLETED", "WAITING")
    assert actors(one, "event")[0] == OPERATOR


def test_a_mistyped_test_event_is_not_sent_and_stays_in_the_form(world, operator):
    stopping = f"{PAYMENT}stopOn: {{event: gone, correlationId: '9'}}"
    run, choice = (
        world.start(stopping, {"invoice": "7"}, mode="test"),
        world.start(CHOICE, mode="test"),
    )
    payment = "the event “paid” with correlation id “7”"
    for page, id, typed, awaited in [
        ("wait-event", wait_of(run).id, {"event": "payd"}, payment),
        ("job-event", run.id, {"event": "payd", "correlation_id": "7"}, payment),
        ("job-event", run.id, {"event": "paid", "correlation_id": "8"}, payment),
        ("job-event", run.id, {"action": "paid"}, payment),
        ("wait-event", wait_of(choice).id, {"action": "yse"}, "a decision: “yes”"),
        ("job-event", choice.id, {"action": "yse"}, "a decision: “yes”"),
    ]:
        refused = operator.post(page, id, **typed)
        assert re.search(f"Nothing was sent.* It waits for {awaited}", words(refused)), typed
        assert all(f'value="{value}"' in refused.text for value in typed.values())
    assert not Event.objects.exists()
    early = operator.post("job-event", run.id, event="later", correlation_id="7", anyway="on")
    assert "stored, but nothing in this Job waits for it now" in words(early)
    assert "sent to “ask”" in words(operator.post("job-event", choice.id, action="yes"))
    assert "stopOn" in words(operator.post("job-event", run.id, event="gone", correlation_id="9"))
    world.work()
    assert (run.status, choice.status) == ("COMPLETED", "COMPLETED")


def test_a_live_job_takes_none(world, operator):
    run = world.start(PAYMENT, {"invoice": "7"})
    assert "/event/" not in operator.get("job", run.id).text
    for page, id in (("job-event", run.id), ("wait-event", wait_of(run).id)):
        assert operator.post(page, id, event="paid", correlation_id="7").status_code == 403
    assert not Event.objects.exists()
