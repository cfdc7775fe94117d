"""Every use of django-anymail's undocumented parts. tests/email/test_anymail.py watches them.

Its public `send_messages` and webhook views would apply the host project's ANYMAIL settings and
signal receivers, and connect around the outbound guard. So only its translations are called: a mail
into a provider's request, and a webhook into events. Every option is passed, since one that is left
out is looked up in the project's settings. The SES modules load boto3, so they are imported late.
"""

from typing import Any, cast

from anymail.backends import mailgun, postmark
from anymail.exceptions import AnymailError
from anymail.message import AnymailMessage
from anymail.utils import get_request_basic_auth
from anymail.webhooks.mailgun import MailgunTrackingWebhookView
from anymail.webhooks.postmark import PostmarkTrackingWebhookView
from django.http import HttpRequest
from requests import Session

_OPTIONS = {"ignore_unsupported_features": False, "idna_encoder": "idna2008"}
_NO_BOTO_SESSION: dict[str, Any] = {"session_params": {}, "client_params": {}}


def basic_auth_of(request: HttpRequest) -> str | None:
    """Returns the request's "user:password", if it has one."""
    return cast(str | None, get_request_basic_auth(request))


def postmark_backend(session: Session, **options: Any) -> Any:
    backend = postmark.EmailBackend(
        use_bulk_api=False, generate_message_id=False, **options, **_OPTIONS
    )
    backend.session = session
    return backend


def mailgun_backend(session: Session, **options: Any) -> Any:
    backend = mailgun.EmailBackend(**options, **_OPTIONS)
    backend.session = session
    return backend


def ses_backend(client: object, **options: Any) -> Any:
    from anymail.backends.amazon_ses import EmailBackend

    backend = EmailBackend(message_tag_name=None, **options, **_NO_BOTO_SESSION, **_OPTIONS)
    backend.client = client
    return backend


def send_with(backend: Any, message: AnymailMessage) -> str | None:
    """Sends a mail to its one recipient. Returns the provider's id, if its answer holds one."""
    payload = backend.build_message_payload(message, {})
    try:
        response = backend.post_to_esp(payload, message)
        status = backend.parse_recipient_status(response, payload, message)[message.to[0]]
    except (AnymailError, AttributeError, LookupError, TypeError, ValueError):
        return None
    return str(status.message_id) if status.message_id else None


def postmark_events(body: Any, login: str | None) -> list[Any]:
    return [PostmarkTrackingWebhookView(webhook_secret=login).esp_to_anymail_event(body)]


def ses_events(event: Any, envelope: Any, login: str | None) -> list[Any]:
    from anymail.webhooks.amazon_ses import AmazonSESTrackingWebhookView

    view = AmazonSESTrackingWebhookView(webhook_secret=login, **_NO_BOTO_SESSION)
    return list(view.esp_to_anymail_events(event, envelope))


def mailgun_events(body: Any, login: str | None, key: str) -> list[Any]:
    view = MailgunTrackingWebhookView(webhook_secret=login, webhook_signing_key=key, api_key=None)
    return [view.esp_to_anymail_event(body)]
