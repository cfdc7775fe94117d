"""The `postmark` connection."""

from collections.abc import Iterable, Sequence
from email.utils import quote
from typing import Any

from anymail.inbound import AnymailInboundMessage
from anymail.signals import AnymailTrackingEvent
from django.http import HttpRequest
from pydantic import Field

from waits.channels.email.anymail_internals import postmark_backend, postmark_events
from waits.channels.email.inbound.envelopes import read_json, read_text
from waits.channels.email.inbound.mime import assemble_mail
from waits.channels.email.inbound.streams import discard
from waits.channels.email.providers import ProviderConnection
from workflows.definition.fields import Key
from workflows.outbound.urls import BaseUrl
from workflows.workspaces.connection_kinds import Secret, register_connection

_LARGE_FIELDS = {
    **dict.fromkeys(("TextBody", "HtmlBody"), read_text),
    **dict.fromkeys(("Content", "RawEmail", "StrippedTextReply"), discard),
}


@register_connection("postmark")
class PostmarkConnection(ProviderConnection):
    """Sends mail through Postmark's API, and receives its tracking events and replies."""

    server_token: Secret = Field(description="The API token of the Postmark server.")
    message_stream: Key | None = Field(
        None, description="The id of the message stream. If blank, Postmark uses its default."
    )
    api_url: BaseUrl = Field(
        "https://api.postmarkapp.com", description="The address of Postmark's API."
    )

    extra_headers = {"X-PM-KeepID": "true"}

    max_mail_bytes = 10_000_000

    def backend(self) -> Any:
        return postmark_backend(
            self.session(),
            server_token=self.server_token.get_secret_value(),
            message_stream=self.message_stream,
            api_url=self.api_url,
        )

    def load(self, request: HttpRequest, pieces: Iterable[bytes]) -> Any:
        return read_json(pieces, _LARGE_FIELDS)

    def parse(self, body: Any) -> Sequence[Any]:
        if "FromFull" in body:
            return [_forwarded(body)]
        return postmark_events(body, self.webhook_login)

    def is_false_complaint(self, event: AnymailTrackingEvent) -> bool:
        return bool(event.esp_event.get("Type") == "SpamNotification")

    def classify_failure(self, event: AnymailTrackingEvent) -> tuple[bool, bool]:
        # A change of subscription has no type. The bounce behind it comes with the server's words.
        kind = event.esp_event.get("Type")
        return kind != "SoftBounce", kind in ("HardBounce", "BadEmailAddress")


def _forwarded(body: Any) -> AnymailInboundMessage:
    sender = body["FromFull"]
    headers = [
        ("From", f'"{quote(sender.get("Name") or "")}" <{sender["Email"]}>'),
        *((name, to["Email"]) for name in ("To", "Cc") for to in body.get(f"{name}Full") or ()),
        *((name, body.get(name) or "") for name in ("Subject", "Date")),
        *((header["Name"], header["Value"]) for header in body.get("Headers") or ()),
    ]
    mail = assemble_mail(headers, body.get("TextBody") or "", body.get("HtmlBody") or "")
    mail.envelope_recipient = body.get("OriginalRecipient")
    return mail
