"""Throttling that Meta reports by webhook, after it has accepted the send."""

import pytest

from tests.channels.test_whatsapp import YES_NO, alone, asking, awaiting
from tests.events.flows import flow
from tests.support.whatsapp import graph_error
from waits.models import Message


def throttle(whatsapp, message=None, code=130429):
    whatsapp.report(whatsapp.status("failed", message, errors=[{"code": code, "title": "Rate"}]))


@pytest.mark.parametrize("code", [130429, 131056])
def test_it_is_sent_again_once_and_can_be_answered(world, whatsapp, code):
    run = world.start(asking(buttons=YES_NO))
    [first] = whatsapp.sent
    throttle(whatsapp, code=code)
    throttle(whatsapp, code=code)
    world.skip(seconds=10)
    throttle(whatsapp, first, code)
    world.skip(minutes=10)

    assert [each | {"wamid": ""} for each in whatsapp.sent] == [first | {"wamid": ""}] * 2
    assert (len(run.history("attempt_failed")), run.history("event")) == (1, [])
    whatsapp.report(whatsapp.text("Yes"))
    world.work()
    assert run.output("wait")["action"] == "yes"


@pytest.mark.parametrize(("code", "sent"), [(130429, 1), (131056, 2)])
def test_only_the_accounts_limit_holds_back_other_messages(world, whatsapp, code, sent):
    world.start(alone())
    throttle(whatsapp, code=code)
    world.start(alone())
    assert len(whatsapp.sent) == sent
    for _ in range(2):
        world.skip(seconds=10)
    assert len(whatsapp.sent) == 3


def test_a_status_that_outruns_the_send_is_sent_again(world, whatsapp):
    world.start(alone())
    Message.objects.update(provider_id="")
    throttle(whatsapp)
    world.skip(seconds=10)
    assert len(whatsapp.sent) == 2


def test_a_cancelled_job_sends_no_more(world, whatsapp):
    run = world.start(awaiting("read"))
    throttle(whatsapp)
    assert world.api.post(f"jobs/{run.id}/cancel", {}).status_code == 200
    world.skip(minutes=1)
    assert len(whatsapp.sent) == 1


def test_a_refusal_of_the_second_send_ends_the_wait(world, whatsapp):
    run = world.start(awaiting("read"))
    throttle(whatsapp)
    whatsapp.script(graph_error(132001, "No template"))
    world.skip(minutes=1)
    assert "No template" in run.output("wait")["reason"]


def test_it_is_given_up_in_the_end(world, whatsapp, monkeypatch):
    monkeypatch.setattr("waits.channels.whatsapp.throttling._MAX_RESENDS", 2)
    run = world.start(awaiting("read"))
    for _ in range(3):
        throttle(whatsapp)
        world.skip(minutes=1)
    assert (len(whatsapp.sent), run.output("wait")["payload"]["code"]) == (3, 130429)


@pytest.mark.usefixtures("partner")
@pytest.mark.parametrize(
    ("minutes", "code"), [(1, ""), (50, "delivery_failed"), (70, "delivery_failed")]
)
def test_a_question_that_was_held_back_does_not_pass_for_silence(world, whatsapp, minutes, code):
    [send] = alone(buttons=YES_NO)["nodes"]
    decision = {"id": "ask", "type": "DECISION", "timeout": "PT1H", "replies": []}
    nodes = [send, decision, "keep", {"id": "pay", "type": "CALL", "name": "pay"}]
    run = world.start(flow(nodes, "send>ask ask>keep:no ask>pay:timeout"))
    throttle(whatsapp)
    world.skip(minutes=minutes, work=False)
    world.work()
    world.skip(hours=2)
    assert (run.error["code"] or "", run.status == "COMPLETED") == (code, not code)


def test_a_number_that_was_stored_without_its_plus_still_gets_its_reply(world, whatsapp):
    run = world.start(awaiting("replied"))
    Message.objects.update(recipient=whatsapp.sent[0]["to"].removeprefix("+"), sealed_request=None)
    whatsapp.report(whatsapp.text("Hello"))
    world.work()
    assert run.output("wait")["payload"]["text"] == "Hello"
