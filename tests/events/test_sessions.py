"""WAKEUP_TIMER, DECISION and session events."""

from datetime import datetime

import pytest

from tests.definition.kinds import errors_of, only_error, reader
from tests.events.flows import flow, loop, verdicts, wait
from waits.events.messages import press_event, reply_event, stage_event
from workflows.definition.checks import check_definition

MAIL = {"id": "mail", "type": "MAIL", "buttons": [{"action": "yes"}, {"action": "no"}]}


def timer(id="timer", **fields):
    return {"id": id, "type": "WAKEUP_TIMER", "duration": "P2D", **fields}


def alarm(id="timer", **fields):
    return timer(id, sleepImmediately=False, **fields)


def decision(id="ask", **fields):
    return {"id": id, "type": "DECISION", **fields}


def taken(run, *node_ids):
    return [id for id in node_ids if run.steps.get(id) == "completed"]


OPT_IN = flow(
    [alarm(), MAIL, decision(), "confirmed", "declined"],
    "timer>mail mail>ask ask>confirmed:yes ask>declined:no timer>declined:timeout",
)
SLEEP = flow([timer(), "on", "cancel", "oops"], "timer>on timer>cancel:cancel timer>oops:error")


@pytest.mark.parametrize(
    ("start", "when", "wake_at"),
    [
        ("2027-01-04T09:00Z", "PT15M", "2027-01-04T09:15:00.000Z"),
        ("2027-01-04T09:00Z", "PT20.12S", "2027-01-04T09:00:20.120Z"),
        ("2027-03-27T09:00Z", "P2D", "2027-03-29T08:00:00.000Z"),
        ("2027-03-27T09:00Z", "PT48H", "2027-03-29T09:00:00.000Z"),
        ("2027-10-30T09:00Z", "P2DT3H4M", "2027-11-01T13:04:00.000Z"),
        ("2028-02-29T09:00Z", "P2Y", "2030-02-28T09:00:00.000Z"),
        ("2027-01-31T09:00Z", "P3M", "2027-04-30T08:00:00.000Z"),
        ("2027-03-01T09:00Z", "P4W", "2027-03-29T08:00:00.000Z"),
        ("2026-12-31T09:00Z", "P1Y2M3D", "2028-03-03T09:00:00.000Z"),
        ("2027-01-04T09:00Z", "P1Y2M3W4D", "2028-03-29T08:00:00.000Z"),
        ("2027-01-04T09:00Z", "2027-07-01 12:00:00", "2027-07-01T10:00:00.000Z"),
    ],
)
def test_a_timer_wakes_at_the_right_instant_in_berlin(world, start, when, wake_at):
    world.clock.move_to(datetime.fromisoformat(start))
    run = world.start(flow([timer(duration=when)], timezone="Europe/Berlin"))
    world.skip(days=800)
    assert run.job.finished_at == datetime.fromisoformat(wake_at)
    expected = {"timedOut": True, "action": "next", "wakeAt": wake_at, "payload": None}
    assert run.output("timer") == expected


@pytest.mark.parametrize("when", ["P11Y", "2027-02-30 09:00:00", "2040-01-01 00:00:00", "-P1D", 15])
def test_an_impossible_or_absurd_wakeup_fails_the_step_and_is_quoted(world, when):
    run = world.start(flow([timer()]), context={"wakeup": when})
    assert run.error["message"].startswith("context.wakeup: ")
    assert str(when) in run.error["message"]


def test_context_replaces_the_duration_and_input_never_does(world):
    overrides = {"wakeup": "PT1H", "action": "cancel"}
    by_context, by_input = world.start(SLEEP, context=overrides), world.start(SLEEP, overrides)
    world.skip(hours=1)
    assert (taken(by_context, "on", "cancel"), by_input.status) == (["on"], "WAITING")
    world.skip(days=2)
    assert taken(by_input, "on", "cancel") == ["on"]


@pytest.mark.parametrize(
    ("action", "path"),
    [("cancel", "cancel"), ("other", "on"), (None, "on"), ("error", "on"), ("timeout", "on")],
)
def test_a_session_event_wakes_a_sleeping_timer(world, post, action, path):
    edges = "timer>on timer>cancel:cancel timer>oops:error timer>late:timeout"
    run = world.start(flow([timer(), "on", "cancel", "oops", "late"], edges), session="kim")
    post(session="kim", action=action, payload={"n": 1})
    assert taken(run, "on", "cancel", "oops", "late") == [path]
    assert (run.output("timer")["timedOut"], run.output("timer")["payload"]) == (False, {"n": 1})


REMINDER = "timer>late:timeout timer>cancel:cancel"


@pytest.mark.parametrize(("then", "path"), [(None, "late"), ("cancel", "cancel")])
def test_a_mistyped_action_does_not_drop_a_timers_timeout(world, post, then, path):
    run = world.start(flow([timer(), "late", "cancel"], REMINDER), session="kim")
    post(session="kim", action="cancle")
    assert (run.status, verdicts(run)) == ("WAITING", ["no_edge"])
    if then:
        post(session="kim", action=then)
    world.skip(days=2)
    assert taken(run, "late", "cancel") == [path]


@pytest.mark.parametrize(
    ("nodes", "edges", "action"),
    [
        ([], "timer>late:timeout", "paid"),
        (["cancel"], REMINDER, None),
        (["cancel"], REMINDER, "next"),
        (["cancel", MAIL], f"mail>timer {REMINDER}", "yes"),
        (["cancel", decision(timeout="P1D"), "ok"], f"{REMINDER} ask>ok:paid", "paid"),
    ],
)
def test_an_event_that_the_workflow_expects_ends_a_timers_branch(
    world, channel, post, nodes, edges, action
):
    run = world.start(flow([timer(), "late", *nodes], edges), session="kim")
    post(session="kim", action=action)
    assert (run.status, taken(run, "timer", "late", "cancel")) == ("COMPLETED", ["timer"])


def test_a_sleeping_timers_timeout_edges_take_its_deadline(world):
    run = world.start(flow([timer(), "on", "late"], "timer>on timer>late:timeout"))
    world.skip(days=2)
    assert taken(run, "on", "late") == ["late"]


@pytest.mark.parametrize(("answer", "path"), [("yes", "confirmed"), ("no", "declined")])
def test_double_opt_in_follows_the_button(world, channel, answer, path):
    run = world.start(OPT_IN)
    channel.report(press_event(channel.message(run, "mail"), answer))
    world.skip(days=3)
    assert taken(run, "confirmed", "declined") == [path]
    assert (run.output("ask")["action"], run.output("ask")["timedOut"]) == (answer, False)


def test_double_opt_in_declines_at_the_timers_time(world, channel):
    assert not check_definition(OPT_IN).warnings
    run = world.start(OPT_IN)
    world.skip(days=2, seconds=-1)
    assert "declined" not in run.steps
    world.skip(seconds=1)
    channel.report(press_event(channel.message(run, "mail"), "yes"))
    assert (taken(run, "confirmed", "declined"), verdicts(run)) == (
        ["declined"],
        ["after_deadline"],
    )


def test_what_follows_a_timers_timeout_edge_may_read_its_decision(world):
    nodes = [alarm(), decision(), "ok", reader("late", "steps.ask.timedOut")]
    run = world.start(flow(nodes, "timer>ask ask>ok:yes timer>late:timeout"))
    world.skip(days=2)
    assert run.output("late") == {"seen": True}


@pytest.mark.parametrize(("hours", "path"), [(47, "ok"), (49, "late")])
def test_a_decision_reached_after_its_time_ends_on_arrival(world, post, hours, path):
    nodes = [alarm(), {"id": "nap", "type": "DELAY", "duration": "P3D"}, decision(), "ok", "late"]
    run = world.start(flow(nodes, "timer>nap nap>ask ask>ok:yes ask>late:timeout"), session="kim")
    world.skip(hours=hours)
    post(session="kim", action="yes")
    world.skip(hours=72 - hours)
    assert taken(run, "ok", "late") == [path]


def test_with_no_timeout_edge_a_decision_follows_its_timers_action_or_fails(world):
    definition = flow([alarm(action="no"), decision(), "declined"], "timer>ask ask>declined:no")
    acting = world.start(definition)
    failing = world.start(flow([alarm(), decision(), "declined"], "timer>ask ask>declined:no"))
    world.skip(days=2)
    assert acting.output("ask") == {"action": "no", "timedOut": True, "payload": None}
    assert (acting.steps["declined"], failing.error["code"]) == (
        "completed",
        "timeout_edge_missing",
    )


def test_the_earlier_of_its_own_timeout_and_its_timers_ends_a_decision(world):
    nodes = [alarm(), decision(timeout="PT1H"), "ok", "late"]
    run = world.start(flow(nodes, "timer>ask ask>ok:yes ask>late:timeout"))
    world.skip(hours=1)
    assert taken(run, "ok", "late") == ["late"]


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("YES!! ", "ok"),
        ("yes。", "ok"),
        (" Call  me.\n", "call"),
        ("yes, but no", "other"),
        *((question, "other") for question in ("Yes?", "yes?!", "Yes\uff1f", "yes\u061f", "Yes:")),
        ("Timeout", "other"),
        ("", "other"),
    ],
)
def test_a_replys_whole_text_is_its_action(world, channel, text, path):
    definition = flow(
        [MAIL, decision(timeout="P1D", replies="call me"), "ok", "call", "other", "late"],
        "mail>ask ask>ok:yes ask>other:default ask>late:timeout",
    )
    definition["edges"].append({"from": "ask", "to": "call", "label": "call me"})
    run = world.start(definition)
    channel.report(reply_event(channel.message(run, "mail"), text))
    assert taken(run, "ok", "call", "other", "late") == [path]
    assert run.output("ask")["payload"] == {"text": text}


def test_an_answer_with_no_edge_is_recorded_and_the_wait_goes_on(world, channel, post):
    run = world.start(OPT_IN, session="kim")
    message = channel.message(run, "mail")
    post(*({"session": "kim", "action": action} for action in ("maybe", "timeout", "error")))
    channel.report(stage_event(message, "clicked"), reply_event(message, "Who is this?"))
    assert run.status == "WAITING"
    post(event="replied", correlationId=message.id, payload={"text": "Yes."})
    assert taken(run, "confirmed", "declined") == ["confirmed"]
    assert sorted(verdicts(run)) == ["counted", *["no_edge"] * 4, "not_awaited"]


def test_answering_the_first_question_twice_leaves_the_second_waiting(world, channel):
    second = [MAIL | {"id": "mail2"}, decision("ask2", timeout="P1D"), "done"]
    edges = "mail>ask ask>mail2:yes mail2>ask2 ask2>done:yes"
    run = world.start(flow([MAIL, decision(timeout="P1D"), *second], edges))
    for _ in range(2):
        channel.report(reply_event(channel.message(run, "mail"), "yes"))
    assert (run.steps["ask2"], verdicts(run)) == ("waiting", ["counted", "another_message"])


def test_a_reply_reaches_only_its_own_loop_item(world, channel):
    body = [MAIL, decision(timeout="P1D"), "ok"]
    items = loop("each", [0, 1], body, "mail>ask ask>ok:yes", batchSize=2, allowWaits=True)
    run = world.start(flow([items]))
    channel.report(reply_event(channel.message(run, "mail", 1), "yes"))
    assert (run.steps["ask", 0], run.steps["ask", 1]) == ("waiting", "completed")


@pytest.mark.parametrize("answered", ["mail", "chat"])
def test_either_of_two_messages_sent_side_by_side_can_be_answered(world, channel, answered):
    nodes = [MAIL, MAIL | {"id": "chat", "type": "CHAT"}, decision(timeout="P1D"), "ok"]
    run = world.start(flow(nodes, "mail>ask chat>ask ask>ok:yes"))
    channel.report(press_event(channel.message(run, answered), "yes"))
    assert run.steps["ok"] == "completed"


def test_a_reply_is_a_stage_for_one_wait_and_an_answer_once(world, channel):
    nodes = [MAIL, wait("w", "replied", key=None), decision(timeout="P1D"), timer()]
    run = world.start(flow(nodes, "mail>w w>ask ask>timer:yes"))
    channel.report(reply_event(channel.message(run, "mail"), "yes"))
    assert run.steps["timer"] == "waiting"
    assert verdicts(run) == ["counted", "counted", "already_used"]


def test_a_decision_that_ignores_an_event_leaves_it_to_its_rivals(world, post):
    nodes = [{"id": "race", "type": "FIRST_OF"}, decision(timeout="P1D"), timer(), wait("w"), "ok"]
    definition = flow(nodes, "race>ask race>timer race>w ask>ok:yes")
    for action, winner in ("yes", "ask"), ("snooze", "timer"):
        run = world.start(definition, session="kim")
        post(session="kim", action=action)
        assert taken(run, "ask", "timer", "w") == [winner]


@pytest.mark.parametrize(
    ("nodes", "edges", "words"),
    [
        ([decision()], "", "needs a deadline"),
        ([timer(), decision()], "timer>ask", "needs a deadline"),
        ([alarm(), decision(), decision("b")], "timer>ask ask>b:yes", "needs a deadline"),
        ([alarm(), "a"], "timer>a:timeout", "leads to none"),
        ([alarm(), decision(), decision("b")], "timer>ask timer>b", '"ask", "b"'),
        ([alarm(), "a", decision()], "timer>a timer>a:timeout a>ask", "cycle"),
        ([decision(timeout="P1D"), "a"], "ask>a", "needs a label"),
        ([timer(action="error")], "", "can't be an action"),
        ([timer(sleepImmediately="perhaps"), decision()], "timer>ask", "perhaps"),
        (
            [{"id": "race", "type": "FIRST_OF"}, alarm(), decision()],
            "race>timer timer>ask",
            "can't race",
        ),
        (
            [alarm(), alarm("other"), decision(join="any"), "a"],
            "timer>ask other>ask timer>a:timeout",
            'different "timeout" edges',
        ),
    ],
)
def test_saving_refuses_a_timer_or_decision_that_cannot_work(nodes, edges, words):
    assert words in only_error(flow(nodes, edges)).message


def test_a_timer_and_its_decision_may_both_have_the_same_timeout_edge():
    edges = "timer>ask ask>ok:yes ask>late:timeout timer>late:timeout"
    assert not errors_of(flow([alarm(), decision(), "ok", "late"], edges))
