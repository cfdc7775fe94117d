"""Replies and bounces, handed to an `smtp` connection as raw MIME."""

import json

import pytest

from tests.channels.contract import Webhook
from tests.email.conftest import MAIL
from tests.email.incoming import KIM, answer, delivery_report
from tests.email.providers import basic
from tests.events.flows import flow
from tests.support.api import refusal
from tests.support.mail import links_in

WROTE = "On Mon, 4 Jan 2027 at 09:00, Shop <shop@example.com>"


def reply_to(post, *text, **more):
    return post.hand_in(answer(*text, to=post.last.message["Reply-To"], **more))


@pytest.mark.parametrize(
    "body",
    [
        {"text": f"No\n\n{WROTE} wrote:\n> Reply YES to confirm"},
        {"text": f"No.\n\n{WROTE}\nwrote:\n\n> Hello\n>\n> Reply YES to confirm\n"},
        {"text": "no\n> Reply YES to confirm"},
        {"text": f"{WROTE} wrote:\n> Reply YES to confirm\n\nNo"},
        {"text": "No\n\nIl giorno 4 gen 2027, alle 09:00, Shop ha scritto:\n> Reply YES"},
        {"text": "No\n\nFrom: Shop <shop@example.com>\nSent: Monday\nSubject: Hello\n\nYES"},
        {"html": f"<div>No</div><div>{WROTE} wrote:<br><blockquote>YES</blockquote></div>"},
    ],
)
def test_no_above_a_quoted_reply_yes_is_no(post, body):
    run = post.ask()
    reply_to(post, **body)
    assert run.output("answer")["action"] == "no"


@pytest.mark.parametrize(
    ("below", "chosen"),
    [
        ("-- \nK. Lee\nExample Ltd", True),
        ("Sent from my iPhone", True),
        ("Get Outlook for iOS<https://aka.ms/o0ukef>", True),
        ("Von meinem iPhone gesendet", True),
        ("Thanks,\nKim", True),
        ("Best regards\n\nKim Lee\nHead of Buying | +1 202 555 0142", True),
        ("Kim\n\nSent from my Galaxy", True),
        ("but not before May", False),
        ("Not really,\nKim", False),
        ("Thanks,\nbut on second thoughts no", False),
        ("Kim says otherwise", False),
        ("Sent from my desk, but only if it is free", False),
        ("Kim\n\nPS: only if it is free", False),
        ("Kim\n\nOn second thoughts, no.", False),
    ],
)
def test_a_signature_is_no_part_of_an_answer_and_anything_else_is(post, below, chosen):
    run, text = post.ask(), f"Yes!\n\n{below}"
    reply_to(post, f"{text}\n\n{WROTE} wrote:\n> Reply YES", From=f'"Lee, Kim" <{KIM}>')
    assert run.steps["answer"] == ("completed" if chosen else "waiting")
    if chosen:
        output = run.output("answer")
        assert (output["action"], output["payload"]["text"]) == ("yes", text)


def test_a_reply_of_nothing_but_the_quote_chooses_nothing(post):
    run = post.ask()
    reply_to(post, f"{WROTE} wrote:\n> YES")
    assert (run.steps["answer"], run.history("event")[0]["verdict"]) == ("waiting", "no_edge")


@pytest.mark.parametrize(
    "headers",
    [
        {"Auto_Submitted": "auto-replied; owner=kim"},
        {"Return_Path": "<>"},
        {"Precedence": "auto_reply"},
        {"X_Autoreply": "yes"},
        {"From": "MAILER-DAEMON@example.org"},
        {"X_Apple_Action": "VACATION"},
        {"Subject": "Automatische Antwort: Hello"},
    ],
)
def test_an_out_of_office_note_is_no_reply_and_auto_submitted_no_is_a_person(post, headers):
    run = post.send("replied")
    assert reply_to(post, "I am away", **headers).status_code == 200
    assert (run.history("event"), len(run.history("auto_reply_ignored"))) == ([], 1)
    reply_to(post, "I am back", Auto_Submitted="no", X_Auto_Response_Suppress="All")
    assert run.output("w")["payload"] == {"text": "I am back", "from": KIM, "subject": "Re: Hello"}


def test_an_emoji_reaction_is_no_reply(post):
    run = post.send("replied")
    gmail = answer("👍", to=post.last.message["Reply-To"])
    gmail.add_alternative('{"emoji": "👍", "version": 1}', subtype="vnd.google.email-reaction+json")
    post.hand_in(gmail)
    reply_to(post, "[like]  Kim Lee reacted to your message:\n________________\nFrom: Shop")
    assert (run.history("event"), len(run.history("auto_reply_ignored"))) == ([], 2)


def test_the_words_on_a_button_choose_its_action_unless_they_could_mean_another(post, world):
    labels = {"Yes, I'm in!": "join", "Leave": "stay", "Go": "leave", "Later": "a", "later": "b"}
    buttons = [{"label": label, "action": action} for label, action in labels.items()]
    decision = {"id": "ask", "type": "DECISION", "timeout": "P1D"}
    edges = " ".join(f"ask>end:{label}" for label in (*labels.values(), "default"))
    nodes = [MAIL | {"text": "Hi", "buttons": buttons}, decision, "end"]
    workflow = world.save(flow(nodes, f"mail>ask {edges}"))
    for text, action in {
        "yes, I\u2019m in\n\nSent from my iPhone": "join",
        "\u200eJoin.": "join",
        "Go": "leave",
        "Yes, I'm in, but not yet": "default",
        "Leave": "default",
        "Later": "default",
    }.items():
        run = world.start(workflow)
        reply_to(post, text)
        assert run.output("ask")["action"] == action, text


@pytest.mark.parametrize("header", ["In_Reply_To", "References"])
def test_without_a_reply_address_a_reply_is_matched_by_its_thread(post, header):
    post.connect(replyTo=None)
    runs = [post.send("replied") for _ in range(2)]
    first, second = (mail.message["Message-ID"] for mail in post.server.messages)
    thread = second if header == "In_Reply_To" else f"{first} {second} <other@example.org>"
    mail = answer(**{header: thread})
    assert [post.hand_in(mail).json()["accepted"] for _ in range(2)] == [1, 0]
    assert [run.status for run in runs] == ["WAITING", "COMPLETED"]


def test_knowing_a_messages_id_is_not_enough_to_answer_it(post):
    run = post.ask()
    id = run.output("mail")["correlationId"]
    for tag in (id, id + "a" * 14):
        post.hand_in(answer("yes", to=f"reply+{tag}@in.example.com", In_Reply_To=f"<{tag}@x>"))
    assert run.history("event") == []
    post.hand_in(answer("yes", to=post.last.message["Reply-To"].upper()))
    assert run.output("answer")["action"] == "yes"


def test_a_token_in_a_reply_is_kept_nowhere(post, world):
    post.ask()
    link = links_in(post.last)[0]
    run = post.send("replied")
    reply_to(post, f"Is {link.url} safe?", Subject=link.token)
    assert run.output("w")["payload"]["text"] == "Is http://testserver/r/[hidden] safe?"
    assert link.token[-20:] not in json.dumps(world.api.get(f"jobs/{run.id}").json())


@pytest.mark.parametrize(
    ("charset", "body", "text"),
    [("iso-8859-1", b"Sch\xf6n", "Schön"), ("nonsense", b"a\0\xff", "a\ufffd")],
)
def test_a_reply_is_read_whatever_its_charset_and_headers(post, charset, body, text):
    run = post.send("replied")
    head = f'From: "\xe9 <\nTo: {post.last.message["Reply-To"]}\nSubject: \xe9\nMessage-ID: <\n'
    post.hand_in(f"{head}Content-Type: text/plain; charset={charset}\n\n".encode("latin-1") + body)
    assert run.output("w")["payload"]["text"] == text


def test_attachments_are_passed_over_without_parsing_their_parameters(post, parsed):
    run = post.send("replied")
    mail = answer("Schön", to=post.last.message["Reply-To"])
    mail.add_attachment("Not this", filename="name" * 50, params={"a": "b" * 200})
    mail.get_payload().reverse()
    raw = mail.as_bytes()
    parsed.clear()
    post.hand_in(raw)
    assert (run.output("w")["payload"]["text"], max(parsed) < 100) == ("Schön", True)


def test_a_long_line_above_a_quote_is_kept_whole(post):
    run = post.send("replied")
    line = "2027/1/4" + " <@" * 3000
    reply_to(post, f"{line}\n\n{WROTE} wrote:\n> Hi")
    assert run.output("w")["payload"]["text"] == line


def test_a_long_reply_is_cut_and_not_lost(post):
    run = post.send("replied")
    reply_to(post, '😀"' * 50_000)
    assert len(run.output("w")["payload"]["text"]) == 10_000


@pytest.mark.parametrize(
    ("report", "status", "suppressed"),
    [
        ({"action": "failed", "status": "5.1.1"}, "COMPLETED", [KIM]),
        ({"action": "failed", "status": "5.1.1", "whole": False}, "COMPLETED", [KIM]),
        ({"action": "failed", "status": "5.1.1", "recipient": "on@example.net"}, "COMPLETED", []),
        ({"action": "failed", "status": "5.7.1"}, "COMPLETED", []),
        ({"action": "failed", "status": "5.1.8"}, "COMPLETED", []),
        ({"action": "failed", "status": "5.4.7"}, "COMPLETED", []),
        ({"action": "delayed", "status": "4.2.2"}, "WAITING", []),
    ],
)
def test_a_bounce_is_no_reply_and_only_a_hard_one_suppresses(post, report, status, suppressed):
    run = post.send("replied")
    post.hand_in(delivery_report(post.last.message["Message-ID"], **report))
    [event] = run.history("event")
    assert (run.status, event["event"]) == (status, "bounced")
    assert event["reason"] == f"{report['status']} Said the other server"
    assert [row["address"] for row in post.world.api.all("suppressions")] == suppressed


def test_the_webhook_takes_only_mail_and_only_with_its_password(post):
    run = post.send("replied")
    raw = answer(to=post.last.message["Reply-To"]).as_bytes()
    for headers in ({}, basic("ezflow:wrong")):
        assert refusal(Webhook(raw, headers).post(post.url)) == (401, "unauthenticated")
    assert refusal(post.hand_in(b'{"text": "Hi"}')) == (400, "invalid_webhook")
    post.connect(webhookPassword=None)
    for headers in ({}, basic(), basic("ezflow:"), basic("None")):
        assert Webhook(raw, headers).post(post.url).status_code == 401
    assert run.status == "WAITING"
