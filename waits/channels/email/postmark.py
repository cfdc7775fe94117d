import json
from collections.abc import Sequence
from typing import Any

from anymail.backends.postmark import EmailBackend
from anymail.signals import AnymailTrackingEvent
from anymail.webhooks.postmark import PostmarkInboundWebhookView, PostmarkTrackingWebhookView
from django.http import HttpRequest

from waits.channels.email.providers import BACKEND_OPTIONS, ProviderConnection
from workflows.definition.fields import Key
from workflows.outbound.urls import BaseUrl
from workflows.workspaces.connection_kinds import Secret, register_connection


@register_connection("postmark")
class PostmarkConnection(ProviderConnection):
    server_token: Secret
    message_stream: Key | None = None
    api_url: BaseUrl = "https://api.postmarkapp.com"

    extra_headers = {"X-PM-KeepID": "true"}

    def backend(self) -> Any:
        backend = EmailBackend(
            server_token=self.server_token.get_secret_value(),
            message_stream=self.message_stream,
            api_url=self.api_url,
            use_bulk_api=False,
            generate_message_id=False,
            **BACKEND_OPTIONS,
        )
        backend.session = self.session()
        return backend

    def parse(self, request: HttpRequest) -> Sequence[Any]:
        body = json.loads(request.body)
        is_inbound = "FromFull" in body
        view = PostmarkInboundWebhookView if is_inbound else PostmarkTrackingWebhookView
        # Attachments aren't read, so one that can't be must not cost the reply.
        event = body | {"Attachments": []}
        return [view(webhook_secret=self.webhook_login).esp_to_anymail_event(event)]

    def judge_failure(self, event: AnymailTrackingEvent) -> tuple[bool, bool]:
        kind = event.esp_event.get("Type") or event.esp_event.get("SuppressionReason")
        return kind != "SoftBounce", kind in ("HardBounce", "BadEmailAddress")
