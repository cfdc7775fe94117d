"""EzFlow's own mail through EZFLOW_EMAIL_BACKEND."""

import base64
import re

import dkim
import pytest
from cryptography.hazmat.primitives import serialization
from django.core import checks
from django.core import mail as django_mail

from ezflow.conf.environment import SettingsError, read_settings
from tests.approvals.test_approval import LARGE, OPS, REFUND
from tests.approvals.test_mail import deliveries, key, pem  # noqa: F401
from tests.project.test_settings import PRODUCTION
from tests.support.http import drop, reply
from tests.support.mail import links_in, mails
from waits.channels.email.compose import Mail
from waits.channels.email.transport import send_own_mail
from workflows.ids import new_id
from workflows.workspaces.logos import Logo
from workflows.workspaces.look import Look

SMTP = "django.core.mail.backends.smtp.EmailBackend"
MEMORY = "django.core.mail.backends.locmem.EmailBackend"
POSTMARK = "anymail.backends.postmark.EmailBackend"
ACCEPTED = {"ErrorCode": 0, "Message": "OK", "MessageID": "m1", "To": OPS}


@pytest.fixture
def relay(settings, smtp_server):
    settings.EZFLOW_EMAIL_BACKEND = SMTP
    settings.EZFLOW_EMAIL_BACKEND_OPTIONS = {"host": "127.0.0.1", "port": smtp_server.port}
    settings.EZFLOW_MAIL_FROM = "Zoë at EzFlow <approvals@bücher.example>"
    return smtp_server


@pytest.fixture
def api(settings, http_server):
    settings.EZFLOW_EMAIL_BACKEND = POSTMARK
    settings.EZFLOW_EMAIL_BACKEND_OPTIONS = {"server_token": "t", "api_url": http_server.url}
    settings.EZFLOW_MAIL_FROM = "approvals@example.com"
    http_server.default = reply(200, ACCEPTED)
    return http_server


def test_a_relayed_mail_has_working_links_and_a_signature_that_survives_ses(
    world,
    relay,
    settings,
    key,  # noqa: F811
):
    settings.EZFLOW_DKIM_KEY = pem(key).decode()
    public = key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    records = {b"ezflow._domainkey.xn--bcher-kva.example.": b"p=" + base64.b64encode(public)}
    run = world.start(REFUND, LARGE | {"customer": "Müller & Söhne " * 30})
    [sent] = relay.messages
    rewritten, count = re.subn(rb"(?m)^(Message-ID|Date): [^\r]*", rb"\1: by SES", sent.raw)
    assert count == 2
    assert dkim.verify(rewritten, dnsfunc=lambda name, timeout: records[name])
    assert (sent.sender, sent.recipients, mails()) == ("approvals@xn--bcher-kva.example", [OPS], [])
    assert links_in(sent)[0].press().status_code == 200
    world.work()
    assert run.status == "COMPLETED"


def test_an_outage_and_throttling_use_no_attempt(world, relay):
    relay.stop()
    run = world.start(REFUND, LARGE)
    relay.start()
    relay.refuse("454 Throttling failure", times=7)
    for _ in range(9):
        world.skip(seconds=5)
    assert (deliveries(world, run)[OPS][0], len(relay.attempts)) == ("sent", 8)


def test_an_api_is_tried_again_and_its_errors_quote_no_link(world, api):
    api.script(reply(429, {}, {"Retry-After": "60"}), drop)
    run = world.start(REFUND, LARGE)
    world.skip(seconds=30)
    assert len(api.requests) == 1
    for _ in range(2):
        world.skip(seconds=40)
    assert (deliveries(world, run)[OPS][0], len(api.requests)) == ("sent", 3)
    assert all("/r/" in api.requests[-1].json[body] for body in ("TextBody", "HtmlBody"))

    api.default = lambda request: reply(401, request.body)
    error = world.start(REFUND, LARGE).error
    assert (error["code"], "401" in error["message"]) == ("delivery_failed", True)
    assert "/r/" not in error["message"]


def test_an_api_gets_the_logo_inline(api, monkeypatch):
    monkeypatch.setattr(Look, "logo", Logo(b"\x89PNG", "image/png"))
    look = Look()
    html = f'<img src="cid:{look.logo.content_id}">'
    send_own_mail(Mail(OPS, "Hello", "Hi", html, "k1", look=look), new_id())
    [attachment] = api.requests[0].json["Attachments"]
    assert attachment["ContentID"] == f"cid:{look.logo.content_id}"


def test_the_mail_rate_paces_it(world, settings):
    settings.EZFLOW_EMAIL_BACKEND, settings.EZFLOW_MAIL_RATE = MEMORY, "1/m"
    for _ in range(2):
        world.start(REFUND, LARGE)
    assert len(django_mail.outbox) == 1
    world.skip(minutes=2)
    assert len(django_mail.outbox) == 2


@pytest.mark.parametrize(
    ("backend", "ids"),
    [
        (SMTP, []),
        (MEMORY, ["ezflow.W020"]),
        (POSTMARK, ["ezflow.E020"]),
        ("shop.missing.EmailBackend", ["ezflow.E020"]),
        ("builtins.dict", ["ezflow.E020"]),
    ],
)
def test_the_system_check_tries_the_backend(settings, backend, ids):
    settings.EZFLOW_EMAIL_BACKEND, settings.EZFLOW_MAILBOX = backend, False
    settings.EZFLOW_EMAIL_BACKEND_OPTIONS = {"host": "127.0.0.1"} if backend == SMTP else {}
    found = [each.id for each in checks.run_checks(tags=["ezflow"])]
    assert [id for id in found if id.endswith(("020", "W002"))] == ids


def test_it_takes_the_place_of_email_url():
    given = PRODUCTION | {"EMAIL_URL": "", "EZFLOW_EMAIL_BACKEND": POSTMARK}
    found = read_settings(given | {"EZFLOW_EMAIL_BACKEND_OPTIONS": '{"server_token": "t"}'})
    assert found["EZFLOW_EMAIL_BACKEND_OPTIONS"] == {"server_token": "t"}
    assert not found["EZFLOW_MAILBOX"]
    with pytest.raises(SettingsError, match="must be a JSON object"):
        read_settings(given | {"EZFLOW_EMAIL_BACKEND_OPTIONS": "server_token=t"})
