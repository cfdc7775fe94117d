"""Requests as each scheme's vendor signs them, by the vendor's own library where it has one."""

import base64
import hashlib
import hmac
import json
from dataclasses import dataclass, field, replace
from datetime import timedelta
from urllib.parse import urlencode, urlsplit

from django.test import Client
from django.utils import timezone

from tests.support.mail import FORM

SECRET = "whsec_" + base64.b64encode(b"open sesame, open sesame").decode()
WRONG = "whsec_" + base64.b64encode(b"another secret altogether").decode()
TO_EVENT = {"event": "{{ body.type }}", "correlationId": "{{ body.order }}"}


@dataclass(frozen=True)
class Request:
    body: bytes
    headers: dict = field(default_factory=dict)
    content_type: str = "application/json"
    query: str = ""

    def post(self, url):
        path = urlsplit(url).path + self.query
        return Client().generic("POST", path, self.body, self.content_type, headers=self.headers)

    def with_headers(self, headers):
        return replace(self, headers=self.headers | headers)


def connect(world, signature, secret=SECRET, **settings):
    """Save the connection `vendor`, and return its URL."""
    settings = {"signature": signature, "secret": secret, **settings}
    saved = world.api.put("connections/vendor", {"kind": "webhook", "settings": settings})
    assert saved.status_code < 300, saved.content
    return saved.json()["webhookUrl"]


def logged(world):
    """The log of the connection `vendor`, newest first."""
    return world.api.get("connections/vendor/requests?limit=500").json()["results"]


def _when(age):
    return timezone.now() - timedelta(seconds=age)


def stripe(data, url="", secret=SECRET, age=0):
    from stripe import WebhookSignature

    text, at = json.dumps(data), int(_when(age).timestamp())
    header = WebhookSignature.generate_signature_header(text, secret, at)
    return Request(text.encode(), {"Stripe-Signature": header})


def _standard(library, names, data, secret, age):
    text, at, id = json.dumps(data), _when(age), f"msg_{data['id']}"
    signature = library(secret).sign(id, at, text)
    headers = {"id": id, "timestamp": str(int(at.timestamp())), "signature": signature}
    return Request(text.encode(), {f"{names}-{name}": value for name, value in headers.items()})


def svix(data, url="", secret=SECRET, age=0):
    from svix.webhooks import Webhook

    return _standard(Webhook, "svix", data, secret, age)


def standard(data, url="", secret=SECRET, age=0):
    from standardwebhooks import Webhook

    return _standard(Webhook, "webhook", data, secret, age)


def slack(data, url="", secret=SECRET, age=0, form=False):
    from slack_sdk.signature import SignatureVerifier

    text, at = urlencode(data) if form else json.dumps(data), str(int(_when(age).timestamp()))
    signature = SignatureVerifier(secret).generate_signature(timestamp=at, body=text)
    headers = {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": signature}
    return Request(text.encode(), headers, FORM if form else "application/json")


def twilio_signature(url, fields, secret=SECRET):
    from twilio.request_validator import RequestValidator

    return {"X-Twilio-Signature": RequestValidator(secret).compute_signature(url, fields)}


def twilio(data, url, secret=SECRET):
    return Request(urlencode(data).encode(), twilio_signature(url, data, secret), FORM)


def twilio_json(data, url, secret=SECRET):
    body = json.dumps(data).encode()
    query = f"?bodySHA256={hashlib.sha256(body).hexdigest()}"
    return Request(body, twilio_signature(url + query, {}, secret), query=query)


def sha1(data, url="", secret=SECRET):
    body = json.dumps(data).encode()
    return Request(body, {"X-Sig": "sha1=" + hmac.digest(secret.encode(), body, "sha1").hex()})


def sha256(data, url="", secret=SECRET):
    body = data if isinstance(data, bytes) else json.dumps(data).encode()
    return Request(body, {"X-Sig": hmac.digest(secret.encode(), body, "sha256").hex()})


def token(data, url="", secret=SECRET):
    return Request(json.dumps(data).encode(), {"X-Token": f"Bearer {secret}"})


def basic(data, url="", secret=SECRET, user="shop"):
    login = base64.b64encode(f"{user}:{secret}".encode()).decode()
    return Request(json.dumps(data).encode(), {"Authorization": f"Basic {login}"})


SHA256 = {"scheme": "hmac-sha256", "header": "X-Sig"}
TOKEN = {"scheme": "token", "header": "X-Token", "prefix": "Bearer"}
SIGNATURES = {
    stripe: {"scheme": "stripe"},
    svix: {"scheme": "standard-webhooks"},
    standard: {"scheme": "standard-webhooks"},
    slack: {"scheme": "slack"},
    twilio: {"scheme": "twilio"},
    twilio_json: {"scheme": "twilio"},
    sha1: {"scheme": "hmac-sha1", "header": "X-Sig", "prefix": "sha1="},
    sha256: SHA256,
    token: TOKEN,
    basic: {"scheme": "basic"},
}
