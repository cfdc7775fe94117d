"""The stages of tracked messages."""

import pytest

from tests.definition.kinds import errors_of, only_error
from tests.events.flows import flow, loop, verdicts, wait
from waits.events.messages import Outbox, failure_event, set_provider_id, stage_event
from waits.nodes.messages import STAGES
from workflows.engine.effects.kinds import EffectError, FailureKind

MAIL = {"id": "mail", "type": "MAIL"}
CHAT = {"id": "chat", "type": "CHAT"}


def stage(id, event, **fields):
    return wait(id, event, key=None, **fields)


def awaiting(event, **fields):
    nodes = [MAIL, stage("w", event, onTimeout="branch", **fields), "ok", "late"]
    return flow(nodes, "mail>w w>ok w>late:timeout")


@pytest.mark.parametrize(
    ("came", "proven"),
    [
        ("delivered", {"delivered"}),
        ("opened", {"opened", "delivered"}),
        ("read", {"read", "delivered"}),
        ("clicked", {"clicked", "opened", "read", "delivered"}),
        ("replied", {"replied", "opened", "read", "delivered"}),
        ("unsubscribed", {"unsubscribed"}),
    ],
)
def test_a_stage_proves_those_before_it_and_no_other(world, channel, came, proven):
    edges = " ".join(f"mail>{name}" for name in STAGES)
    run = world.start(flow([MAIL, *(stage(name, name) for name in STAGES)], edges))
    channel.report(stage_event(channel.message(run, "mail"), came))
    ended = [name for name in STAGES if run.steps[name] == "completed"]
    assert {name for name in ended if not run.output(name)["timedOut"]} == proven


def test_a_stage_is_never_used_up(world, channel):
    rounds = loop("each", [0, 1], [stage("again", "opened")])
    run = world.start(flow([MAIL, stage("w", "delivered"), rounds], "mail>w w>each"))
    channel.report(stage_event(channel.message(run, "mail"), "clicked"))
    assert run.output("again", 1)["result"] is True


def test_without_a_message_type_a_stages_name_is_a_business_event(world, post):
    run = world.start(flow([wait("a", "delivered"), wait("b", "delivered")], "a>b"))
    post(*({"event": e, "correlationId": "order-7"} for e in ("opened", "failed", "delivered")))
    assert (run.output("a")["event"], run.steps["b"]) == ("delivered", "waiting")


def test_a_report_that_comes_before_the_send_has_returned_ends_the_wait(world, channel):
    channel.while_sending = lambda message: channel.report(stage_event(message, "read"))
    run = world.start(flow([CHAT, stage("w", "read")], "chat>w"))
    assert (run.output("w")["result"], verdicts(run)) == (True, ["not_awaited", "counted"])


def test_a_machine_made_open_is_recorded_and_the_persons_click_ends_the_wait(world, channel):
    run = world.start(awaiting("opened"))
    message = channel.message(run, "mail")
    channel.report(stage_event(message, "opened", machine_reason="Apple's privacy proxy"))
    assert run.status == "WAITING"
    channel.report(stage_event(message, "clicked"))
    assert (run.steps["ok"], verdicts(run)) == ("completed", ["machine_made", "counted"])
    assert run.history("event")[0]["reason"] == "Apple's privacy proxy"


def test_a_report_with_an_outsize_id_is_stored_once(world, channel):
    run = world.start(awaiting("opened"))
    report = stage_event(channel.message(run, "mail"), "opened", id="<long>" * 100)
    channel.report(report)
    channel.report(report)
    assert verdicts(run) == ["counted"]


def test_count_machines_counts_a_machine_made_open(world, channel):
    run = world.start(awaiting("opened", countMachines=True))
    channel.report(stage_event(channel.message(run, "mail"), "opened", machine_reason="A proxy"))
    assert run.steps["ok"] == "completed"


def test_an_open_a_second_before_the_deadline_counts_though_the_workers_are_down(world, channel):
    run = world.start(awaiting("opened"))
    world.skip(days=1, seconds=-1)
    channel.report(stage_event(channel.message(run, "mail"), "opened"), work=False)
    world.skip(hours=1, work=False)
    world.work()
    assert run.output("w")["result"] is True


def test_only_a_permanent_failure_ends_the_wait_as_a_timeout_would(world, channel):
    run = world.start(awaiting("clicked"))
    message = channel.message(run, "mail")
    channel.report(failure_event(message, "bounced", permanent=False, reason="Mailbox full"))
    assert run.status == "WAITING"
    channel.report(failure_event(message, "bounced", permanent=True, reason="No such user"))
    assert (run.steps["ok"], run.steps["late"]) == ("skipped", "completed")
    assert (run.output("w")["result"], run.output("w")["reason"]) == (False, "No such user")


def test_a_bounce_fails_a_wait_that_a_timeout_would_fail(world, channel):
    run = world.start(flow([MAIL, stage("w", "opened", onTimeout="fail")], "mail>w"))
    message = channel.message(run, "mail")
    channel.report(failure_event(message, "failed", permanent=True, reason="Blocked"))
    assert (run.error["code"], "Blocked" in run.error["message"]) == ("wait_timeout", True)


def test_a_bounce_goes_to_the_rival_that_waits_for_it(world, channel):
    nodes = [MAIL, {"id": "race", "type": "FIRST_OF"}, stage("a", "opened"), stage("b", "bounced")]
    run = world.start(flow(nodes, "mail>race race>a race>b"))
    message = channel.message(run, "mail")
    channel.report(failure_event(message, "bounced", permanent=True, reason="No such user"))
    assert (run.steps["a"], run.output("b")["result"]) == ("cancelled", True)


@pytest.mark.parametrize("more", [{}, {"communicationType": "email"}])
def test_a_stage_posted_through_the_api_behaves_the_same(world, channel, post, more):
    run = world.start(awaiting("opened", correlationId="{{ steps.mail.correlationId }}"))
    key = run.output("mail")["correlationId"]
    post(event="clicked", correlationId=key, payload={"machineReason": "A scanner"}, **more)
    post(event="bounced", correlationId=key, payload={"reason": "Gone"}, **more)
    assert (run.steps["late"], run.output("w")["reason"]) == ("completed", "Gone")


def test_a_message_sent_by_someone_else_has_stages_too(world, post):
    run = world.start(flow([wait("w", "read", "theirs", communicationType="whatsapp")]))
    post(event="replied", correlationId="theirs", communicationType="whatsapp")
    assert run.output("w")["event"] == "replied"


@pytest.mark.parametrize(
    ("chats", "fields", "meant"),
    [(True, {}, "chat"), (False, {}, "mail"), (True, {"communicationType": "email"}, "mail")],
)
def test_the_nearest_message_is_one_that_really_ran(world, channel, chats, fields, meant):
    nodes = [MAIL, {"id": "if", "type": "IF", "condition": "input.chats"}, CHAT]
    edges = "mail>if if>chat:true if>w:false chat>w"
    run = world.start(flow([*nodes, stage("w", "delivered", **fields)], edges), {"chats": chats})
    (shown,) = world.api.all("waits")
    assert shown["correlationId"] == run.output(meant)["correlationId"]


def test_a_wait_whose_only_message_was_skipped_fails(world, channel):
    nodes = [{"id": "if", "type": "IF", "condition": "false"}, MAIL, stage("w", "opened")]
    run = world.start(flow(nodes, "if>mail:true if>w:false mail>w"))
    assert run.error["code"] == "message_missing"


def test_saving_refuses_a_wait_for_a_stage_of_no_message(channel):
    assert only_error(flow([MAIL, stage("w", "opened")])).field == "correlationId"
    chat_wait = stage("w", "read", communicationType="whatsapp")
    assert "no whatsapp" in only_error(flow([MAIL, chat_wait], "mail>w")).message
    assert not errors_of(flow([MAIL, loop("each", [0], [stage("w", "opened")])], "mail>each"))


def test_a_message_keeps_its_id_across_attempts_and_is_found_three_ways(world, channel):
    ids = []

    def fail_once(message):
        ids.append(message.id)
        if len(ids) == 1:
            raise EffectError(FailureKind.UNSENT, "down", "No connection.")
        set_provider_id(message, f"wamid.{len(ids)}")

    channel.while_sending = fail_once
    first = world.start(flow([CHAT]))
    world.skip(minutes=1)
    second = world.start(flow([CHAT]))
    outbox = Outbox(world.workspace.id, "live", "main")
    assert ids[0] == ids[1] != ids[2]
    assert outbox.by_id(ids[0]).job_id == outbox.by_provider_id("wamid.2").job_id == first.id
    assert outbox.by_any_id(["wamid.3", "\0"])["wamid.3"].job_id == second.id
    assert outbox.by_id("\0") is outbox.by_provider_id("") is None
    assert Outbox(world.workspace.id, "test", "main").by_id(ids[0]) is None
