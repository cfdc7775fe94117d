"""Bodies that get past authentication: posted to a live link, or correctly signed."""

import json
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from django.test.client import MULTIPART_CONTENT

from tests.approvals.asking import approval, approve_link
from tests.approvals.test_approval import ANN
from tests.approvals.test_forms import FIELDS
from tests.channels.contract import Line, Webhook
from tests.channels.test_whatsapp_contract import CloudApi
from tests.email.conftest import Post
from tests.email.incoming import answer, delivery_report
from tests.email.providers import Mailgun, Postmark, Ses, basic
from tests.events.flows import flow, wait
from tests.fuzz.mutations import SCALE, mutated_body, trying, unstorable_bodies
from tests.outbound import test_webhook_connection as generic
from tests.slack import conftest as slack_flows
from tests.support.http import HttpServer
from tests.support.mail import BROWSER, FORM, links_for
from tests.waits.test_callback import CALLBACK, JSON, multipart


@pytest.fixture
def fuzz(random, work):
    """Posts changed copies of valid webhooks, each signed anew by `sign`."""

    def fuzz(url, webhooks, sign=None):
        statuses = []
        cases = [(w, body) for w in webhooks for body in unstorable_bodies(w.body, w.content_type)]
        for valid in random.choices(webhooks, k=20 * SCALE):
            cases.append((valid, mutated_body(valid.body, valid.content_type, random)))
        for valid, body in cases:
            webhook = replace(valid, body=body, headers=sign(body) if sign else valid.headers)
            with trying(body):
                statuses.append(webhook.post(url).status_code)
                assert statuses[-1] < 500
                work()
        assert min(statuses) < 300, "None got far enough to show anything."

    return fuzz


def test_a_callback_link(world, fuzz):
    world.start(CALLBACK)
    fields = {"signed": "yes", "by": "Ann"}
    bodies = [
        Webhook(json.dumps({"signed": True, "by": [fields]}).encode()),
        Webhook(urlencode(fields).encode(), {}, FORM),
        Webhook(multipart(**fields), {}, MULTIPART_CONTENT),
        Webhook("Signé".encode("utf-16"), {}, "text/plain; charset=utf-16"),
    ]
    fuzz(links_for(ANN)[0].url, bodies)


def test_an_approval_link_with_a_form(world, fuzz):
    world.start(approval([ANN], fields=FIELDS))
    values = {"amount": 12.5, "method": "card", "notify": True, "note": "Soon"}
    form = values | {"comment": "Fine"}
    bodies = [
        Webhook(json.dumps({"comment": "Fine", "fields": values}).encode(), {}, JSON),
        Webhook(urlencode(form).encode(), BROWSER, FORM),
    ]
    fuzz(approve_link(ANN).url, bodies)


@pytest.mark.parametrize("provider_class", [Postmark, Mailgun, Ses, CloudApi])
def test_a_providers_webhook(world, allow_loopback, fuzz, provider_class):
    with HttpServer() as server:
        provider = provider_class(server)
        line = Line(world, provider)
        line.send(*provider.stages)
        stages = [*provider.stages, provider.failure]
        reports = [provider.report(provider.sent[0], stage) for stage in stages]
        fuzz(line.url, reports, lambda body: provider.authentic(body).headers)


def test_mail_handed_to_an_smtp_connection(world, smtp_server, allow_loopback, fuzz):
    post = Post(world, smtp_server)
    post.ask()
    sent = post.last.message
    mails = [
        answer("Yes", to=sent["Reply-To"], In_Reply_To=sent["Message-ID"]).as_bytes(),
        answer(html="<p>Nö</p><blockquote>Hi</blockquote>", to=sent["Reply-To"]).as_bytes(),
        delivery_report(sent["Message-ID"], "failed", "5.1.1"),
    ]
    fuzz(post.url, [Webhook(mail, basic(), "message/rfc822") for mail in mails])


def test_a_slack_click(world, slack, fuzz):
    world.start(slack_flows.flow(), {"what": "v7"})
    click, _ = slack.signed_click("UANN", "approve")
    fuzz(slack.webhook_url, [Webhook(click, {}, FORM)], lambda body: slack.signed(body)[1])


def test_a_generic_webhook(world, fuzz):
    world.start(flow([wait("w", "signed", key="7")]))
    url = generic.save(world, **generic.TO_EVENT, id="{{ body.id }}").json()["webhookUrl"]
    bodies = [
        Webhook(json.dumps(generic.SIGNED).encode()),
        Webhook(urlencode(generic.SIGNED).encode(), {}, FORM),
    ]
    fuzz(url, bodies, lambda body: generic.by_hmac(body)[1])
