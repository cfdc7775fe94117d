"""The `mailgun` connection."""

import hmac
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

from anymail.inbound import AnymailInboundMessage
from anymail.signals import AnymailTrackingEvent
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare
from pydantic import Field

from waits.channels.email.anymail_internals import (
    mailgun_backend,
    mailgun_events,
)
from waits.channels.email.bot_detection import APPLE, GMAIL
from waits.channels.email.compose import domain_of
from waits.channels.email.connection import Host
from waits.channels.email.inbound.envelopes import Readers, read_form, read_json, read_text
from waits.channels.email.inbound.mime import assemble_mail, parse_mail
from waits.channels.email.inbound.streams import discard
from waits.channels.email.providers import ProviderConnection
from workflows.api.problems import HttpError
from workflows.outbound.urls import BaseUrl
from workflows.workspaces.connection_kinds import Secret, register_connection

# Mailgun retries for 8 hours, perhaps with the first attempt's signature.
_MAX_SIGNATURE_SECONDS = 24 * 3600
_BOTS = {"apple": APPLE, "gmail": GMAIL}
_FORM_FIELDS: Readers = {
    **dict.fromkeys(("timestamp", "token", "signature", "sender", "recipient"), read_text),
    **dict.fromkeys(("message-headers", "body-plain", "body-html"), read_text),
    "body-mime": parse_mail,
}


@register_connection("mailgun")
class MailgunConnection(ProviderConnection):
    """Sends mail through Mailgun's API, and receives its tracking events and replies."""

    api_key: Secret = Field(description="A Mailgun API key that may send from the domain.")
    webhook_signing_key: Secret = Field(
        description="The key with which Mailgun signs its webhooks."
    )
    sender_domain: Host | None = Field(
        None, description="The sending domain in Mailgun. If blank, it is the sender's domain."
    )
    api_url: BaseUrl = Field(
        "https://api.mailgun.net/v3",
        description="For the EU region, use https://api.eu.mailgun.net/v3.",
    )

    max_mail_bytes = 25_000_000

    def backend(self) -> Any:
        return mailgun_backend(
            self.session(),
            api_key=self.api_key.get_secret_value().encode(),
            sender_domain=self.sender_domain or domain_of(self.sender),
            api_url=self.api_url,
        )

    def load(self, request: HttpRequest, pieces: Iterable[bytes]) -> Any:
        """Reads a tracking event, which is JSON, or inbound mail, which is a form.

        The signature is in the body and doesn't cover it, so the password was checked first.
        """
        if request.content_type == "application/json":
            body = read_json(pieces, {"body-mime": discard})
        else:
            body = read_form(pieces, (request.content_params or {}).get("boundary"), _FORM_FIELDS)
        if not self._is_signed(body):
            message = "The request's signature is missing, wrong or too old."
            raise HttpError(HTTPStatus.UNAUTHORIZED, "unauthenticated", message)
        return body

    def _is_signed(self, body: Any) -> bool:
        key = self.webhook_signing_key.get_secret_value().encode()
        try:
            signature = _signature(body)
            age = abs(time.time() - int(signature["timestamp"]))
            expected = hmac.digest(key, self.signature_token(body).encode(), "sha256").hex()
            is_right = constant_time_compare(signature["signature"], expected)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return False
        return is_right and age <= _MAX_SIGNATURE_SECONDS

    def signature_token(self, body: Any) -> str:
        # As they are signed, so that a digit can't be moved from one to the other.
        signature = _signature(body)
        return f"{signature['timestamp']}{signature['token']}"

    def parse(self, body: Any) -> Sequence[Any]:
        if "event-data" in body:
            key = self.webhook_signing_key.get_secret_value()
            return mailgun_events(body, self.webhook_login, key)
        return [_forwarded(body)]

    def classify_failure(self, event: AnymailTrackingEvent) -> tuple[bool, bool]:
        return True, event.esp_event["event-data"].get("reason") == "bounce"

    def server_answer(self, event: AnymailTrackingEvent) -> str:
        # Either may be empty. Unlike other providers' descriptions, this one is the server's.
        return f"{event.mta_response or ''} {event.description or ''}"

    def bot_reason(self, event: AnymailTrackingEvent) -> str | None:
        bot = event.esp_event["event-data"].get("client-info", {}).get("bot")
        return _BOTS.get(bot, "Mailgun took it for a bot's.") if bot else None


def _forwarded(form: Mapping[str, Any]) -> AnymailInboundMessage:
    if "body-mime" in form:
        mail = form["body-mime"]
    else:
        headers = json.loads(form["message-headers"])
        mail = assemble_mail(headers, form.get("body-plain", ""), form.get("body-html", ""))
    mail.envelope_sender, mail.envelope_recipient = form.get("sender"), form.get("recipient")
    return mail


def _signature(body: Any) -> Any:
    """Finds the fields of the signature, which a tracking event nests and a form doesn't."""
    return body["signature"] if isinstance(body["signature"], dict) else body
