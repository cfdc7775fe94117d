"""A mail of 50 MB is read in little memory on each route, and not at all without the password."""

import base64
import json
import tracemalloc
from io import BytesIO
from urllib.parse import urlencode

import pytest
from django.test import Client

from tests.channels.contract import Line
from tests.email.incoming import KIM, answer
from tests.email.providers import Mailgun, Postmark, Ses, basic
from tests.support.api import refusal
from tests.support.mail import FORM

MAX_MEMORY = 15 * 2**20
JSON, RAW = "application/json", "message/rfc822"
# Each route's body is built around this mark, which is then replaced with the attachment.
MARK = "ATTACHMENT"
LINES = 50_000_000 // 78


def with_attachment(to):
    """The text follows the attachment, so the whole mail must be passed over to reach it."""
    return (
        f"From: {KIM}\r\nTo: {to}\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
        f"--b\r\nContent-Type: application/pdf\r\n\r\n{MARK}\r\n--b\r\n\r\nSchön\r\n--b--\r\n"
    )


def filled(body, line_end="\r\n"):
    return body.encode().replace(MARK.encode(), ("A" * 76 + line_end).encode() * LINES)


def postmark(provider, to):
    fields = json.loads(provider.inbound(answer("Schön", to=to)).body)
    return filled(json.dumps({"Attachments": [{"Content": MARK}]} | fields), "AA"), JSON


def mailgun_parsed(provider, to):
    form = {"attachment-1": MARK, "body-plain": "Schön", "recipient": to, "sender": KIM}
    form |= {"message-headers": json.dumps([["From", KIM]])} | provider.signature()
    parts = (
        f'--f\r\nContent-Disposition: form-data; name="{k}"\r\n\r\n{v}\r\n' for k, v in form.items()
    )
    return filled(f"{''.join(parts)}--f--\r\n"), "multipart/form-data; boundary=f"


def mailgun_raw(provider, to):
    form = {"body-mime": with_attachment(to), "recipient": to, "sender": KIM}
    return filled(urlencode(form | provider.signature()), "%0D%0A"), FORM


def ses(provider, to):
    event = {"notificationType": "Received", "mail": {"source": KIM}, "content": MARK}
    event["receipt"] = {"recipients": [to], "action": {"type": "SNS", "encoding": "BASE64"}}
    content = base64.b64encode(filled(with_attachment(to)))
    return provider.notification(event).body.replace(MARK.encode(), content), JSON


def post_stream(url, stream, content_type, headers, length=None):
    length = length or len(stream.getbuffer())
    environ = {"wsgi.input": stream, "CONTENT_LENGTH": str(length), "CONTENT_TYPE": content_type}
    return Client().generic("POST", url, headers=headers, **environ)


def assert_read_in_little_memory(world, url, body, content_type):
    stream = BytesIO(body)
    refused = post_stream(url, stream, content_type, basic("ezflow:wrong"))
    assert (refusal(refused), stream.tell()) == ((401, "unauthenticated"), 0)
    refused = post_stream(url, stream, content_type, basic(), length=100 * 2**20)
    assert (refusal(refused), stream.tell()) == ((413, "too_large"), 0)
    tracemalloc.start()
    try:
        response = post_stream(url, stream, content_type, basic(), len(body))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert response.json() == {"accepted": 1, "repeated": 0}
    world.work()
    assert len(body) > 49_000_000
    assert peak < MAX_MEMORY


def test_over_smtp(post, world):
    run = post.send("replied")
    body = filled(with_attachment(post.last.message["Reply-To"]))
    assert_read_in_little_memory(world, post.url, body, RAW)
    assert run.output("w")["payload"]["text"] == "Schön"


@pytest.mark.parametrize(
    ("provider_class", "wrap"),
    [(Postmark, postmark), (Mailgun, mailgun_parsed), (Mailgun, mailgun_raw), (Ses, ses)],
)
def test_from_a_provider(world, http_server, allow_loopback, provider_class, wrap):
    provider = provider_class(http_server)
    line = Line(world, provider)
    run = line.send("replied")
    body, content_type = wrap(provider, provider.sent[0].echo["headers"]["reply-to"])
    assert_read_in_little_memory(world, line.url, body, content_type)
    assert run.output("replied")["payload"]["text"] == "Schön"
