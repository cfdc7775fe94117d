"""The `whatsapp` connection: one business number on Meta's Cloud API, and its webhook."""

import hmac
from typing import Annotated

from django.http import HttpResponse, HttpResponseBase, JsonResponse
from django.utils.crypto import constant_time_compare
from pydantic import AfterValidator, Field

from waits.channels.whatsapp.events import reply_events, status_events
from waits.channels.whatsapp.throttling import resend_throttled
from waits.channels.whatsapp.updates import read_updates
from waits.events.inbox import receive
from waits.events.messages import Outbox
from waits.nodes.send_whatsapp import WHATSAPP
from workflows.definition.fields import Text
from workflows.outbound.urls import BaseUrl
from workflows.workspaces.connection_kinds import (
    ConnectionKind,
    Incoming,
    Secret,
    register_connection,
)


def _phone_number_id(text: str) -> str:
    if not (text.isascii() and text.strip().isalnum()):
        raise ValueError("Give the number's id from Meta's API Setup page, not the number itself.")
    return text.strip()


@register_connection(WHATSAPP)
class WhatsAppConnection(ConnectionKind):
    """Sends WhatsApp messages through Meta's Cloud API, and receives statuses and replies."""

    phone_number_id: Annotated[Text, AfterValidator(_phone_number_id)] = Field(
        description="Meta's id of the sending phone number, not the number itself."
    )
    access_token: Secret = Field(
        description="An access token that may send messages from that number."
    )
    app_secret: Secret = Field(description="The Meta app's secret, which signs its webhooks.")
    verify_token: Secret = Field(
        description="Make one up, and give it to Meta with the webhook URL."
    )
    api_url: BaseUrl = Field(
        "https://graph.facebook.com/v26.0",
        description="The address and version of Meta's Graph API.",
    )

    webhook_methods = ("GET", "POST")

    def is_authentic(self, incoming: Incoming) -> bool:
        request = incoming.request
        if request.method == "GET":
            token = request.GET.get("hub.verify_token", "")
            is_ours = constant_time_compare(token, self.verify_token.get_secret_value())
            return is_ours and request.GET.get("hub.mode") == "subscribe"
        signed = hmac.digest(self.app_secret.get_secret_value().encode(), request.body, "sha256")
        given = request.headers.get("X-Hub-Signature-256", "")
        return constant_time_compare(given, f"sha256={signed.hex()}")

    def receive(self, incoming: Incoming) -> HttpResponseBase:
        connection, request = incoming.connection, incoming.request
        if request.method == "GET":
            headers = {"X-Content-Type-Options": "nosniff"}
            return HttpResponse(request.GET["hub.challenge"], "text/plain", headers=headers)
        statuses, replies = read_updates(request.body, self.phone_number_id)
        outbox = Outbox(connection.workspace_id, connection.mode, connection.name)
        statuses = resend_throttled(outbox, statuses)
        events = [*status_events(outbox, statuses), *reply_events(outbox, replies)]
        source = f"connection {connection.name}"
        received = receive(connection.workspace, connection.mode, events, source=source)
        return JsonResponse(received._asdict())
