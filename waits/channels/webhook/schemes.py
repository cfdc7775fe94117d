"""The ways in which vendors prove that a request is theirs.

Each scheme's function raises `NotAuthenticError` unless the request passes.
"""

import base64
import hashlib
import hmac
from collections.abc import Iterable
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

from django.http import HttpRequest
from standardwebhooks.webhooks import Webhook

from workflows.api.body_parsing import FORM, form_fields, json_if_any
from workflows.db import clock
from workflows.errors import InvalidError

_TOLERANCE_SECONDS = 300
# The key of an event's id in the vendor's JSON, and how such an id begins.
_EVENT_IDS = {"stripe": ("id", "evt_"), "slack": ("event_id", "Ev")}
_DEFAULT_PORTS = {"http": 80, "https": 443}


class NotAuthenticError(Exception):
    """`reason` is for the connection's owner. It quotes nothing of the request."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code, self.reason = code, reason


def body_hmac(request: HttpRequest, secret: str, given: bytes, algorithm: str) -> None:
    _require_match([given], hmac.digest(secret.encode(), request.body, algorithm))


def standard_webhooks(request: HttpRequest, secret: str) -> None:
    signatures, id, timestamp = (
        _standard_header(request, name) for name in ("signature", "id", "timestamp")
    )
    try:
        signed_at = datetime.fromtimestamp(float(timestamp), UTC)
    except (ValueError, OverflowError, OSError):
        raise _unreadable_timestamp() from None
    expected = Webhook(secret).sign(id, signed_at, request.body)
    _require_match(map(str.encode, signatures.split()), expected.encode())
    _require_recent(signed_at.timestamp())


def stripe(request: HttpRequest, secret: str) -> None:
    parts = [part.strip().partition("=") for part in header(request, "Stripe-Signature").split(",")]
    timestamp = _seconds(next((value for name, _, value in parts if name == "t"), ""))
    expected = hmac.digest(secret.encode(), b"%d.%b" % (timestamp, request.body), "sha256")
    # There are several while a secret is being rolled.
    given = (value.encode() for name, _, value in parts if name == "v1")
    _require_match(given, expected.hex().encode())
    _require_recent(timestamp)


def slack(request: HttpRequest, secret: str) -> None:
    given = header(request, "X-Slack-Signature")
    timestamp = _seconds(header(request, "X-Slack-Request-Timestamp"))
    expected = hmac.digest(secret.encode(), b"v0:%d:%b" % (timestamp, request.body), "sha256")
    _require_match([given.encode()], f"v0={expected.hex()}".encode())
    _require_recent(timestamp)


def twilio(request: HttpRequest, secret: str, webhook_url: str) -> None:
    """Check the signature of our public URL, and not of whichever one a proxy passed on."""
    given = decoded(header(request, "X-Twilio-Signature"), "base64")
    query = request.META.get("QUERY_STRING", "")
    if digests := parse_qs(query).get("bodySHA256"):
        reason = "The body is not the one that `bodySHA256` names."
        _require_match([digests[0].encode()], _digest(request.body).encode(), reason)
    elif request.body and request.content_type != FORM:
        reason = "The body is no form, and the URL has no `bodySHA256`, so nothing signs it."
        raise NotAuthenticError("wrong_credentials", reason)
    signed = _signed_by_twilio(request)
    # An auth token signs with SHA-1, and a shared key may with SHA-256.
    algorithm = "sha256" if len(given) == hashlib.sha256().digest_size else "sha1"
    expected = (
        hmac.digest(secret.encode(), f"{url}{signed}".encode(), algorithm)
        for url in _spellings(webhook_url)
    )
    reason = (
        "The signature doesn't match. Check the auth token, and that Twilio has this very "
        "webhook URL, which comes from EZFLOW_BASE_URL."
    )
    _require_match(expected, given, reason)


def token(request: HttpRequest, secret: str, given: str) -> None:
    # Django gives a header's bytes as Latin-1.
    sent = given.encode("latin-1", "replace")
    _require_match([sent], secret.encode(), "The token is not the connection's secret.")


def basic(request: HttpRequest, secret: str) -> None:
    """Check `user:password`. A secret with no colon is the password of any user."""
    kind, _, encoded = header(request, "Authorization").partition(" ")
    given = decoded(encoded, "base64") if kind.lower() == "basic" else b""
    if ":" not in secret:
        given = given.partition(b":")[2]
    _require_match([given], secret.encode(), "The user name or the password is wrong.")


def delivery_id(request: HttpRequest, scheme: str) -> str:
    """Name an authentic request by what is signed, so that a replay can't pass for a new one."""
    if scheme == "standard-webhooks":
        return _standard_header(request, "id")
    if scheme == "twilio":
        return _digest(_signed_by_twilio(request).encode())
    name = None
    if scheme in _EVENT_IDS:
        # A retry may differ from the first request in a counter.
        key, start = _EVENT_IDS[scheme]
        body = json_if_any(request.body.decode(errors="replace"))
        if isinstance(body, dict) and str(body.get(key)).startswith(start):
            name = body[key]
    elif scheme in ("token", "basic"):
        # Nothing is signed, so a header is as good as the body.
        name = request.headers.get("Idempotency-Key") or request.headers.get("webhook-id")
    return _digest(f"delivery {name}".encode() if name else request.body)


def header(request: HttpRequest, name: str) -> str:
    if value := request.headers.get(name, "").strip():
        return value
    raise NotAuthenticError("header_missing", f"It has no {name} header.")


def decoded(text: str, encoding: str) -> bytes:
    try:
        return bytes.fromhex(text) if encoding == "hex" else base64.b64decode(text)
    except ValueError:
        reason = f"The signature or credentials are not {encoding}. Check the scheme's settings."
        raise NotAuthenticError("header_unreadable", reason) from None


def _require_match(
    candidates: Iterable[bytes],
    value: bytes,
    reason: str = "The signature doesn't match. The secret differs, or the body was changed.",
) -> None:
    if not any(hmac.compare_digest(candidate, value) for candidate in candidates):
        raise NotAuthenticError("wrong_credentials", reason)


def _seconds(timestamp: str) -> int:
    if not (timestamp.isascii() and timestamp.isdigit() and len(timestamp) < 15):
        raise _unreadable_timestamp()
    return int(timestamp)


def _unreadable_timestamp() -> NotAuthenticError:
    return NotAuthenticError("header_unreadable", "Its timestamp is not in Unix seconds.")


def _require_recent(timestamp: float) -> None:
    age = clock.now().timestamp() - timestamp
    if abs(age) > _TOLERANCE_SECONDS:
        reason = (
            f"The signature is right, but is dated {abs(age):,.0f} s "
            f"{'ago' if age > 0 else 'ahead'}, and the limit is {_TOLERANCE_SECONDS} s. "
            "It is a replay, or a clock is wrong."
        )
        raise NotAuthenticError("signature_expired", reason)


def _standard_header(request: HttpRequest, name: str) -> str:
    return header(request, f"{'svix' if 'svix-signature' in request.headers else 'webhook'}-{name}")


def _signed_by_twilio(request: HttpRequest) -> str:
    """Return what Twilio signs after the path: the query, and a form's sorted fields."""
    query = request.META.get("QUERY_STRING", "")
    if "bodySHA256" in parse_qs(query):
        return f"?{query}"
    try:
        fields = form_fields(request.body.decode())
    except (InvalidError, UnicodeDecodeError):
        raise NotAuthenticError("wrong_credentials", "Its form can't be read.") from None
    pairs = (name + value for name in sorted(fields) for value in sorted(set(fields[name])))
    return (f"?{query}" if query else "") + "".join(pairs)


def _spellings(url: str) -> set[str]:
    """List the URL with and without its port, as Twilio signs either, and with a closing slash."""
    parts = urlsplit(url)
    host = parts.netloc.removesuffix(f":{parts.port}")
    hosts = (host, f"{host}:{parts.port or _DEFAULT_PORTS[parts.scheme]}")
    return {f"{parts.scheme}://{each}{parts.path}{end}" for each in hosts for end in ("", "/")}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
