"""Bounces and complaints in the formats of different mail systems, over an `smtp` connection."""

from itertools import count

import pytest

from tests.email.conftest import MAIL
from tests.events.flows import flow, wait

DAEMON = "From: MAILER-DAEMON@mx.example.org\nSubject: failure notice"
RETURNED = ("message/rfc822", "Message-ID: {id}\nSubject: Hello\n\nNo such user, says our text.")


def multipart(head, subtype, *parts):
    body = "".join(f"--b\nContent-Type: {type}\n\n{text}\n" for type, text in parts)
    return f"{head}\nContent-Type: multipart/{subtype}; boundary=b\n\n{body}--b--\n"


def notice(text, head=DAEMON):
    return f"{head}\n\n{text}\n\n--- Below this line is a copy.\n\nMessage-ID: {{id}}\n"


def report(status, answer, subtype="report"):
    fields = f"Final-Recipient: rfc822; {{to}}\nAction: failed\nStatus: {status}\n"
    fields = f"Reporting-MTA: dns; mx\n\n{fields}Diagnostic-Code: smtp; {answer}\n"
    return multipart(DAEMON, subtype, ("message/delivery-status", fields), RETURNED)


def feedback(type):
    fields = ("message/feedback-report", f"Feedback-Type: {type}\nVersion: 1\n")
    return multipart("From: abuse@example.org", "report", fields, RETURNED)


@pytest.fixture
def outcome(post, world):
    """Sends to a new address, hands in a mail, and gives what came of it."""
    nodes = [MAIL | {"to": "{{ input.to }}", "text": "Hi"}, wait("w", "replied", key=None)]
    workflow, numbers = world.save(flow(nodes, "mail>w")), count()

    def outcome(template):
        to = f"kim{next(numbers)}@example.org"
        run = world.start(workflow, {"to": to})
        sent = post.last.message
        post.hand_in(template.format(to=to, id=sent["Message-ID"], back=sent["Reply-To"]).encode())
        listed = world.api.get(f"suppressions?address={to}").json()["results"]
        events = [event["event"] for event in run.history("event")]
        return events, run.status, [row["reason"] for row in listed]

    return outcome


def test_a_dead_mailbox_is_suppressed(outcome):
    gateway = "From: scanner@example.org\nSubject: Mail could not be delivered"
    for mail in (
        report("5.1.1", "550 5.1.1 No such user", "mixed"),
        report("5.1.351", "550 5.1.351 The far server reports an unknown recipient"),
        report("5.4.310", "550 5.4.310 DNS domain gone.example does not exist"),
        notice("Hi. This is the qmail-send program.\n\n<{to}>:\nSorry, no mailbox here. (#5.1.1)"),
        notice("{to}\n  Unrouteable address", "From: mx@example.org\nX-Failed-Recipients: {to}"),
        notice("Unzustellbar an {to}: Empfänger unbekannt", "From: Post <>\nSubject: Fehler"),
        multipart(gateway, "mixed", ("text/plain", "<{to}>: 550 unknown user"), RETURNED),
        notice("For {to}:\n550 No such user", "From: postmaster@example.org\nSubject: Re: Hello"),
        report("5.0.0", "User Kim Lee ({to}) not listed in Domino Directory"),
    ):
        assert outcome(mail) == (["bounced"], "COMPLETED", ["bounced"]), mail


def test_any_other_refusal_ends_the_wait_and_suppresses_nobody(outcome):
    sieve = ("text/plain", "Your message to <{to}> was automatically rejected:\nQuota exceeded")
    full = ("text/plain", "Postilaatikko on täynnä.\nCould not be delivered to <{to}>.")
    for mail in (
        report("5.2.1", "550 5.2.1 This user is receiving mail at a rate that stops more for now"),
        report("5.1.1", "550 5.1.1 Your address is on a blocklist"),
        report("5.0.0", "550 Invalid address in From header"),
        report("5.0.0", "550 Sending account is disabled"),
        notice("Unable to deliver to <{to}>: the mailbox is full."),
        notice("Your message\n  Subject: Unknown user\ndid not reach {to}, and is undeliverable."),
        multipart(DAEMON, "report; report-type=disposition-notification", sieve, RETURNED),
        multipart("From: no-reply@example.org\nSubject: Virhe", "mixed", full, RETURNED),
    ):
        assert outcome(mail) == (["bounced"], "COMPLETED", []), mail


def test_a_delay_leaves_the_wait_open(outcome):
    mail = notice("Your message to {to} has not yet been delivered. We will keep trying.")
    assert outcome(mail) == (["bounced"], "WAITING", [])


def test_a_complaint_unsubscribes(outcome):
    outlook = "From: staff@example.org\nSubject:  complaint about message from 192.0.2.1"
    for mail in (feedback("abuse"), multipart(outlook, "mixed", RETURNED)):
        assert outcome(mail) == (["unsubscribed"], "COMPLETED", ["unsubscribed"]), mail
    for type in ("not-spam", "auth-failure"):
        assert outcome(feedback(type)) == ([], "WAITING", [])


def test_a_person_who_writes_of_a_failure_has_replied(outcome):
    head = "From: {to}\nTo: {back}\nSubject: "
    forwarded = ("message/rfc822", report("5.1.1", "550 No such user"))
    for mail in (
        f"{head}Delivery failed\n\nMy parcel could not be delivered. Write to lee@example.org.",
        f"{head}Re: Hello\n\nMail to lee@example.org says: 550 5.1.1 user unknown",
        multipart(f"{head}Fwd: failure notice", "mixed", ("text/plain", "See this"), forwarded),
    ):
        assert outcome(mail) == (["replied"], "COMPLETED", []), mail
