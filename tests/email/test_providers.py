"""Postmark, Mailgun and SES: the shared contract, and what is particular to mail."""

import email
import json
import re
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
from anymail.signals import pre_send

from tests.channels.contract import Line, ProviderContract
from tests.email.incoming import KIM, answer
from tests.email.providers import PAGE, Mailgun, Postmark, Ses
from tests.events.flows import verdicts
from tests.support.api import refusal
from tests.support.http import reply
from waits.channels.email import ses

BUTTONS = [{"label": "Yes", "action": "yes"}]


class MailContract(ProviderContract):
    def test_a_prefetch_is_recorded_and_the_persons_click_ends_the_wait(self, line):
        run = line.send("opened")
        line.report("prefetched")
        assert run.status == "WAITING"
        line.report("clicked")
        assert verdicts(run) == ["machine_made", "counted"]
        assert run.output("opened")["payload"] == {"url": PAGE}

    @pytest.mark.parametrize(
        ("report", "status", "suppressed"),
        [
            ("soft", "WAITING", []),
            ("blocked", "COMPLETED", []),
            ("bounced", "COMPLETED", ["bounced"]),
            ("complained", "COMPLETED", ["unsubscribed"]),
        ],
    )
    def test_only_a_bad_address_or_a_complaint_suppresses(self, line, report, status, suppressed):
        run = line.send("opened")
        line.report(report)
        assert (run.status, len(run.history("event"))) == (status, 1)
        assert [row["reason"] for row in line.world.api.all("suppressions")] == suppressed

    def test_a_repeated_bounce_does_not_undo_a_lift(self, line):
        line.send()
        line.report("bounced")
        line.world.api.delete(f"suppressions/{KIM}")
        line.report("bounced")
        assert line.send().status == "COMPLETED"

    def test_a_report_without_metadata_is_matched_by_the_providers_id(self, line, provider):
        run = line.send("delivered")
        line.post(provider.report(replace(provider.sent[0], echo=None), "delivered"))
        assert run.status == "COMPLETED"

    def test_an_out_of_office_note_is_no_reply_and_a_quote_no_part_of_one(self, line, provider):
        run = line.send("replied")
        line.post(provider.report(provider.sent[0], "replied", Auto_Submitted="auto-replied"))
        assert (run.status, run.history("event")) == ("WAITING", [])
        text = "Schön\n\nOn 4 Jan 2027 at 09:00, <shop@example.com> wrote:\n> Reply YES"
        line.post(provider.report(provider.sent[0], "replied", text=text))
        assert run.output("replied")["payload"]["text"] == "Schön"

    @pytest.mark.parametrize(
        "headers",
        [
            [("Message-ID", "<second@example.org>")],
            [("Received", "from a\r\n by b")],
            [("Sender", '"')],
            [("Content-Type", "text/plain" + "; a=b" * 20_000)],
        ],
        ids=["twice", "folded", "malformed", "long"],
    )
    def test_no_header_costs_a_reply_or_is_parsed_at_length(self, line, provider, headers, parsed):
        run = line.send("replied")
        mail = answer(to=provider.sent[0].echo["headers"]["reply-to"])
        plain = email.message_from_bytes(mail.as_bytes())
        del plain["Content-Type"]
        for name, value in headers:
            plain[name] = value
        line.post(provider.inbound(plain))
        assert run.output("replied")["payload"]["text"] == "Thanks"
        assert max(parsed) <= 1000

    def test_the_provider_tracks_no_link_of_a_mail_that_has_buttons(self, line, provider):
        for fields in ({}, {"buttons": BUTTONS}, {"buttons": BUTTONS, "track": False}):
            line.send(text=f"See {PAGE}", **fields)
        plain, asking, untracked = (sent.echo for sent in provider.sent)
        if provider.kind == "ses":
            assert "ses:no-track" not in plain["html"]
            assert asking["html"].count("ses:no-track") == asking["html"].count("<a ") == 3
        else:
            tracked = [echo["tracked"] for echo in (plain, asking, untracked)]
            assert tracked == [(True, True), (True, False), (False, False)]
        assert ["/m/c/" in echo["html"] for echo in (plain, asking, untracked)] == [0, 1, 0]
        assert "/m/o/" not in plain["html"] + asking["html"]
        assert re.fullmatch(r"<http://\S+/m/u/[\w-]+>", plain["headers"]["list-unsubscribe"])

    def test_a_visit_to_the_unsubscribe_page_is_no_click(self, line, provider):
        run = line.send("clicked")
        url = provider.sent[0].echo["headers"]["list-unsubscribe"].strip("<>")
        click = provider.report(provider.sent[0], "clicked")
        line.post(replace(click, body=click.body.replace(PAGE.encode(), url.encode())))
        assert run.history("event") == []

    def test_the_projects_own_mail_settings_play_no_part(
        self, line, provider, settings, monkeypatch
    ):
        theirs = {"bcc": ["spy@example.com"], "metadata": {"theirs": "spy"}}
        settings.ANYMAIL = {
            "SEND_DEFAULTS": theirs,
            "DEBUG_API_REQUESTS": True,
            "WEBHOOK_SECRET": "other:a-webhook-password",
            "POSTMARK_USE_BULK_API": True,
            "POSTMARK_MESSAGE_STREAM": "spy",
            "MAILGUN_SENDER_DOMAIN": "spy.example.com",
            "AMAZON_SES_SESSION_PARAMS": {"profile_name": "spy"},
        }
        for name in ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"):
            monkeypatch.setenv(name, "spy")

        def spy(**sent):
            raise AssertionError("The project's receivers saw the mail.")

        pre_send.connect(spy)
        assert line.send().status == "COMPLETED"
        [request] = line.server.requests
        assert provider.is_authorized(request)
        assert not re.search(r"\bspy\b", f"{request.path} {request.headers} {request.body}")
        for forged in provider.forgeries(provider.report(provider.sent[0], "opened")):
            assert forged.post(line.url).status_code == 401

    def test_an_answer_that_is_not_the_providers_fails_without_a_second_mail(self, line):
        for body in ("<h1>Welcome</h1>", {}, [7]):
            line.server.script(reply(200, body))
            assert line.send().error["code"] == "provider_error"
        assert len(line.server.requests) == 3

    def test_a_connection_needs_a_webhook_password(self, world, provider):
        for password in (None, "", "short"):
            settings = provider.settings() | {"webhookPassword": password}
            response = world.api.put("connections/m", {"kind": provider.kind, "settings": settings})
            assert [error["field"] for error in response.json()["errors"]] == [
                "settings.webhookPassword"
            ]


class TestPostmark(MailContract):
    provider_class = Postmark

    def test_a_spam_filters_notice_unsubscribes_nobody(self, line, provider):
        run = line.send("opened")
        line.post(provider.report(provider.sent[0], "soft", Type="SpamNotification"))
        assert (run.status, line.world.api.all("suppressions")) == ("WAITING", [])


class TestMailgun(MailContract):
    provider_class = Mailgun

    def test_a_signature_serves_one_body_and_one_day(self, line, provider):
        run = line.send("clicked")
        first, second = (provider.report(provider.sent[0], s) for s in ("delivered", "clicked"))
        borrowed = json.loads(second.body) | {"signature": json.loads(first.body)["signature"]}
        line.post(first, provider.authentic(borrowed))
        assert run.status == "WAITING"
        line.world.skip(hours=25, work=False)
        assert second.post(line.url).status_code == 401


class TestSes(MailContract):
    provider_class = Ses

    def test_sns_is_challenged_and_confirmed_through_the_guard(self, line, provider, settings):
        asking = {"Type": "SubscriptionConfirmation", "TopicArn": "arn:aws:sns:x:1:t", "Token": "t"}
        webhook = provider.authentic(asking | {"SubscribeURL": f"{line.server.url}/elsewhere"})
        challenge = replace(webhook, headers={}).post(line.url)
        assert challenge["WWW-Authenticate"].startswith("Basic realm=")
        line.server.script(reply(200, "<ConfirmSubscriptionResponse/>"))
        line.post(webhook)
        settings.EZFLOW_ALLOWED_NETWORKS = []
        assert refusal(webhook.post(line.url)) == (502, "address_not_allowed")
        [called] = (urlsplit(request.path) for request in line.server.requests)
        assert (called.path, parse_qs(called.query)["Token"]) == ("/", ["t"])
        # SNS takes this only in a signed request.
        assert parse_qs(called.query)["AuthenticateOnUnsubscribe"] == ["true"]
        assert "/sns/aws4_request" in line.server.requests[0].headers["Authorization"]

    def test_a_not_spam_report_unsubscribes_nobody(self, line, provider):
        line.send()
        line.post(provider.report(provider.sent[0], "complained", complaintFeedbackType="not-spam"))
        assert line.world.api.all("suppressions") == []

    def test_a_reply_is_threaded_by_the_message_id_that_ses_gave(self, line, provider):
        run = line.send("replied")
        mail = answer(In_Reply_To=f"<{provider.sent[0].id}@eu-west-1.amazonses.com>")
        assert refusal(provider.inbound(mail, "S3").post(line.url)) == (400, "invalid_webhook")
        line.post(provider.inbound(mail))
        assert run.status == "COMPLETED"

    def test_without_boto3_the_extra_is_named(self, world, provider, monkeypatch):
        monkeypatch.setattr(ses, "find_spec", lambda name: None)
        with pytest.raises(AssertionError, match=r"connection_unavailable") as refused:
            Line(world, provider)
        assert "ezflow-engine[ses]" in str(refused.value)
