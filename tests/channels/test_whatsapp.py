import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tests.support.api import Api, refusal
from tests.support.budget import spend_everything
from tests.support.http import drop, reply
from tests.support.whatsapp import KIM, KIM_USER_ID, graph_error
from workflows.errors import EzFlowError

YES_NO = [{"label": "Yes", "action": "yes"}, {"label": "No", "action": "no"}]
TEMPLATE = {"name": "welcome", "language": "en_US"}
WINDOW_CLOSED = {"code": 131047, "title": "Re-engagement", "error_data": {"details": "Too late."}}


def send(**fields):
    content = {} if "template" in fields else {"text": "Hello"}
    node = {"id": "send", "type": "SEND_WHATSAPP", "connection": "whatsapp", "to": KIM}
    return node | content | fields


def alone(**fields):
    return {"slug": "flow", "nodes": [send(**fields)]}


def awaiting(event, **fields):
    wait = {"id": "wait", "type": "WAIT_FOR_EVENT", "event": event, "timeout": "P1D"}
    nodes = [send(**fields), wait | {"onTimeout": "continue"}]
    return {"slug": "flow", "nodes": nodes, "edges": [{"from": "send", "to": "wait"}]}


def asking(**fields):
    labels = ("yes", "no")
    replies = {} if "buttons" in fields else {"replies": list(labels)}
    nodes = [send(**fields), {"id": "wait", "type": "DECISION", "timeout": "P1D", **replies}]
    nodes += [{"id": f"said_{label}", "type": "SET", "values": {}} for label in labels]
    edges = [{"from": "wait", "to": f"said_{label}", "label": label} for label in labels]
    return {"slug": "flow", "nodes": nodes, "edges": [{"from": "send", "to": "wait"}, *edges]}


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("+1 (202) 555-0142", {"to": f"+{KIM}"}),
        ("0049 (0)30 901820", {"to": "+4930901820"}),
        (int(KIM), {"to": f"+{KIM}"}),
        ("\u2066+1 202 555 0142\u2069", {"to": f"+{KIM}"}),
        (KIM_USER_ID, {"recipient": KIM_USER_ID}),
    ],
)
def test_a_text_goes_to_a_number_as_people_type_it_or_to_a_user_id(world, whatsapp, typed, sent):
    run = world.start(alone(to="{{ input.to }}"), {"to": typed})

    assert whatsapp.requests[0].json == sent | {
        "messaging_product": "whatsapp",
        "type": "text",
        "text": {"body": "Hello"},
        "biz_opaque_callback_data": run.output("send")["correlationId"],
    }


def test_a_template_gets_its_parameters_as_text_and_its_buttons_their_actions(world, whatsapp):
    parameters = [{"type": "text", "text": "{{ input.amount }}"}]
    template = TEMPLATE | {"components": [{"type": "body", "parameters": parameters}]}
    run = world.start(asking(template=template, buttons=YES_NO), {"amount": 70})

    body, _, no = whatsapp.sent[0]["template"]["components"]
    assert whatsapp.sent[0]["template"]["language"] == {"code": "en_US"}
    assert (body["parameters"][0]["text"], no["index"]) == ("70", "1")

    tapped = {"payload": no["parameters"][0]["payload"], "text": "Nein"}
    whatsapp.report(whatsapp.inbound("button", tapped))
    world.work()
    assert run.output("wait")["action"] == "no"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"to": "0171 555"}, "country code"),
        ({"to": "(646) 555-0123"}, "country code"),
        ({"text": "x" * 4097}, "4,096"),
        ({"text": " "}, "empty"),
        ({"text": "Hi", "template": TEMPLATE}, "either"),
        ({"text": "x" * 1025, "buttons": YES_NO}, "1,024"),
        ({"buttons": [{"label": n, "action": n} for n in range(4)]}, "3 buttons"),
        ({"buttons": [{"label": "x" * 21, "action": "a"}]}, "20 characters"),
        ({"buttons": [YES_NO[0], {"label": "Yes", "action": "b"}]}, "same label"),
        ({"buttons": [{"label": "Yes", "action": "x" * 65}]}, "64"),
        ({"buttons": [{"label": "Later", "action": "timeout"}]}, "No button can choose"),
    ],
)
def test_what_whatsapp_would_refuse_is_refused_on_saving(world, fields, words):
    with pytest.raises(EzFlowError, match=words):
        world.save(alone(**fields))


def test_a_rendered_value_past_a_limit_fails_the_step_before_any_send(world, whatsapp):
    run = world.start(alone(text="{{ input.text }}", buttons=YES_NO), {"text": "x" * 1025})

    assert "1,024" in run.error["message"]
    assert not whatsapp.requests


def test_throttling_that_comes_as_a_400_is_retried_and_a_missing_template_is_not(world, whatsapp):
    whatsapp.script(graph_error(131056, "Pair rate limit hit"), graph_error(132001, "No template"))
    run = world.start(alone(template=TEMPLATE))
    world.skip(minutes=5)

    assert len(whatsapp.requests) == 2
    assert run.error["code"] == "whatsapp_error"
    assert "No template (132001)" in run.error["message"]


def test_a_200_without_a_message_id_is_no_success(world, whatsapp):
    whatsapp.script(reply(200, "<html>"))

    assert "apiUrl" in world.start(alone()).error["message"]


def test_a_send_that_was_cut_off_is_not_repeated_once_a_status_shows_it_left(world, whatsapp):
    whatsapp.script(lambda request: whatsapp.accept(request) and drop)
    run = world.start(alone())
    whatsapp.report(whatsapp.status("sent"))
    world.skip(minutes=1)

    assert (run.status, len(whatsapp.requests)) == ("COMPLETED", 1)


def test_the_handshake_answers_with_the_bare_challenge_only_to_the_verify_token(whatsapp):
    def shake(token):
        query = {"hub.mode": "subscribe", "hub.verify_token": token, "hub.challenge": "<b>7"}
        return Client().get(whatsapp.webhook_url, query)

    answer = shake("the-verify-token")
    assert (answer.status_code, answer.content) == (200, b"<b>7")
    assert answer["Content-Type"] == "text/plain"
    assert refusal(shake("güess")) == refusal(shake("")) == (401, "unauthenticated")


def test_read_before_the_send_has_returned_its_id_ends_the_wait_for_read(
    transactional_db, world, whatsapp
):
    def read_first(request):
        answer = whatsapp.accept(request)
        whatsapp.report(whatsapp.status("read"))
        connection.close()
        return answer

    whatsapp.script(read_first)

    assert world.start(awaiting("read")).output("wait")["result"] is True


@pytest.mark.parametrize(
    ("status", "ends"), [("sent", False), ("delivered", True), ("read", True), ("played", True)]
)
def test_which_statuses_prove_delivery(world, whatsapp, status, ends):
    run = world.start(awaiting("delivered"))
    whatsapp.report(whatsapp.status(status, biz_opaque_callback_data=None))
    world.work()

    assert (run.status == "COMPLETED") is ends


def test_a_failure_after_the_200_ends_the_wait_with_its_reason(world, whatsapp):
    run = world.start(awaiting("read"))
    whatsapp.report(whatsapp.status("failed", errors=[WINDOW_CLOSED]))
    world.work()

    output = run.output("wait")
    assert (output["result"], output["reason"]) == (False, "Re-engagement (131047). Too late.")


def test_updates_for_another_number_or_connection_or_mode_count_for_nothing(world, whatsapp):
    run = world.start(awaiting("read"))
    updates = whatsapp.status("read"), whatsapp.text("Hi")

    assert whatsapp.report(*updates, number_id="5550002")["accepted"] == 0
    for api, name in [(world.api, "other"), (Api(world.workspace, "test"), "whatsapp")]:
        whatsapp.connect(api, name)
        assert whatsapp.report(*updates)["accepted"] == 0
    world.work()
    assert run.status == "WAITING"


def test_an_unreadable_update_holds_up_no_other(world, whatsapp):
    run = world.start(awaiting("replied"))
    broken = [{"status": 7}, whatsapp.status("read", id="\x00"), {"type": "text"}]
    odd = whatsapp.text("Hi \ud83d", sender={"from": KIM, "from_user_id": "\x00"})

    assert whatsapp.report(*broken, odd)["accepted"] == 1
    world.work()
    assert run.output("wait")["payload"]["text"] == "Hi ?"


def test_a_thousand_updates_in_three_megabytes_take_few_queries(world, whatsapp):
    loop = {"id": "all", "type": "FOR_EACH", "items": list(range(12025550100, 12025550150))}
    loop |= {"batchSize": 50, "nodes": [send(to="{{ item }}")]}
    world.start({"slug": "flow", "nodes": [loop]})
    updates = []
    for message in whatsapp.sent:
        to = message["to"]
        known = {"recipient_id": to, "recipient_user_id": f"US.{to}"}
        updates += [whatsapp.status(each, message, **known) for each in ("read", "delivered")]
        updates += [whatsapp.text("x" * 3200, sender={"from": to}) for _ in range(18)]

    with CaptureQueriesContext(connection) as queries:
        assert whatsapp.report(*updates) == {"accepted": 1000, "repeated": 0}
    # SQLite takes the events in a dozen inserts.
    assert len(queries) < 30
    assert whatsapp.report(*updates) == {"accepted": 0, "repeated": 1000}


def test_the_first_tap_ends_a_messages_other_buttons(world, whatsapp):
    run = world.start(asking(buttons=YES_NO))

    assert whatsapp.report(whatsapp.tap("No"))["accepted"] == 1
    assert whatsapp.report(whatsapp.tap("Yes"))["accepted"] == 0
    world.work()
    assert run.output("wait")["action"] == "no"


@pytest.fixture
def two_questions(world, whatsapp):
    first = world.start(asking(buttons=YES_NO))
    world.skip(minutes=1)
    return first, world.start(asking(buttons=YES_NO))


def answered(world, runs):
    world.work()
    return [run.status == "COMPLETED" for run in runs]


def test_an_unquoted_reply_answers_the_last_message_to_that_person(world, whatsapp, two_questions):
    world.skip(minutes=1)
    runs = [*two_questions, world.start(asking(to="12025550177"))]
    whatsapp.report(whatsapp.text("YES!"))

    assert answered(world, runs) == [False, True, False]
    assert runs[1].output("wait")["action"] == "yes"


def test_a_quote_answers_the_message_that_it_quotes(world, whatsapp, two_questions):
    whatsapp.report(whatsapp.text("yes", quoting={"wamid": "wamid.NOT_OURS"}))
    whatsapp.report(whatsapp.text("yes", quoting=whatsapp.sent[0]))

    assert answered(world, two_questions) == [True, False]


def test_a_tap_that_names_no_context_answers_its_own_message(world, whatsapp, two_questions):
    whatsapp.report(whatsapp.tap("Yes", whatsapp.sent[0]))

    assert answered(world, two_questions) == [True, False]


def test_a_reply_that_was_held_up_answers_no_later_message(world, whatsapp):
    first, held_up = world.start(asking()), whatsapp.text("yes")
    world.skip(minutes=1)
    second = world.start(asking())
    whatsapp.report(held_up)

    assert answered(world, [first, second]) == [True, False]


def test_a_message_that_nobody_saw_takes_no_reply(world, whatsapp, two_questions):
    whatsapp.report(whatsapp.status("failed", errors=[WINDOW_CLOSED]))
    whatsapp.report(whatsapp.status("sent", recipient_id=KIM))
    world.skip(minutes=1)
    whatsapp.script(graph_error(132001, "No template"))
    world.start(alone(template=TEMPLATE))
    whatsapp.report(whatsapp.text("yes"))

    assert answered(world, two_questions) == [True, False]


def test_a_message_reported_failed_before_its_send_returned_takes_no_reply(
    transactional_db, world, whatsapp
):
    def fail_first(request):
        answer = whatsapp.accept(request)
        whatsapp.report(whatsapp.status("failed", errors=[WINDOW_CLOSED]))
        connection.close()
        return answer

    first = world.start(asking())
    world.skip(minutes=1)
    whatsapp.contacts[KIM] = {"wa_id": KIM, "user_id": KIM_USER_ID}
    whatsapp.script(fail_first)
    second = world.start(asking())
    whatsapp.report(whatsapp.text("yes", sender={"from": KIM, "from_user_id": KIM_USER_ID}))

    assert answered(world, [first, second]) == [True, False]


@pytest.mark.parametrize("quotes_it", [False, True])
def test_a_message_still_being_sent_takes_only_a_reply_that_quotes_it(
    transactional_db, world, whatsapp, quotes_it
):
    def reply_first(request):
        answer = whatsapp.accept(request) if quotes_it else graph_error(132001, "No template")
        whatsapp.report(whatsapp.text("yes", quoting=quotes_it and whatsapp.sent[-1]))
        connection.close()
        return answer

    first = world.start(asking())
    world.skip(minutes=1)
    whatsapp.script(reply_first)
    second = world.start(asking())

    assert answered(world, [first, second]) == [not quotes_it, quotes_it]


def test_a_reply_without_a_phone_number_is_matched_by_a_user_id_seen_earlier(
    world, whatsapp, two_questions
):
    whatsapp.report(whatsapp.status("read", whatsapp.sent[0], recipient_user_id=KIM_USER_ID))
    whatsapp.report(whatsapp.text("yes", sender={"from_user_id": KIM_USER_ID}))

    assert answered(world, two_questions) == [False, True]


def test_a_reply_may_come_from_another_form_of_the_number(world, whatsapp):
    whatsapp.contacts["+5511987650142"] = {"wa_id": "551187650142"}
    run = world.start(asking(to="+55 11 98765-0142"))
    whatsapp.report(whatsapp.text("no", sender={"from": "551187650142"}))

    assert answered(world, [run]) == [True]


def test_a_photo_is_a_reply_and_a_reaction_is_not(world, whatsapp):
    run = world.start(awaiting("replied"))
    whatsapp.report(whatsapp.inbound("reaction", {"emoji": "👍"}))
    whatsapp.report(whatsapp.inbound("image", {"id": "7", "caption": "The receipt"}))
    world.work()

    assert run.output("wait")["payload"] == {"type": "image", "text": "The receipt"}


def test_a_batch_over_the_whole_budget_takes_what_is_left_and_is_not_lost(world, whatsapp):
    run = world.start(awaiting("replied"))
    spend_everything(world.workspace, answers_left=3)
    assert whatsapp.report(*(whatsapp.text("Hi") for _ in range(4)))["accepted"] == 4
    world.work()
    assert run.status == "COMPLETED"

    more = [whatsapp.text("Again") for _ in range(4)]
    with pytest.raises(AssertionError, match="budget_exceeded"):
        whatsapp.report(*more)
    world.skip(seconds=61)
    assert whatsapp.report(*more)["accepted"] == 4
