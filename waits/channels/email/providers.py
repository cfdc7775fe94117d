"""The base of the connections that send through a provider's API, with django-anymail."""

from collections.abc import Iterator, Mapping, Sequence
from email.message import EmailMessage
from email.policy import default as default_policy
from http import HTTPStatus
from typing import Any, ClassVar
from urllib.parse import urlsplit

from anymail.exceptions import AnymailError
from anymail.inbound import AnymailInboundMessage
from anymail.message import AnymailMessage
from anymail.signals import AnymailTrackingEvent, EventType
from django.core.exceptions import ImproperlyConfigured
from pydantic import Field
from requests import Response

from waits.channels.email.anymail_internals import send_with
from waits.channels.email.attachments import mail_type
from waits.channels.email.bot_detection import prefetch_reason, scanner_reason
from waits.channels.email.compose import Mail, domain_of, one_line
from waits.channels.email.connection import (
    MAX_INBOUND_BYTES,
    PASSWORD_HINT,
    ReportingConnection,
    WebhookPassword,
)
from waits.channels.email.dead_mailboxes import is_dead_mailbox
from waits.channels.email.inbound import read_mail
from waits.channels.email.reports import Report, event_id, failure, hit, sanitized
from waits.channels.email.suppressions import Reason
from waits.channels.email.tracking_urls import UNSUBSCRIBE, url_prefix
from waits.events.messages import Outbox, stage_event
from waits.models import Message
from workflows.definition.addresses import normalize_address
from workflows.engine.effects import EffectError, FailureKind, Pushback
from workflows.errors import InvalidError
from workflows.outbound.echoes import without_echoes
from workflows.outbound.failures import provider_error
from workflows.outbound.sessions import GuardedSession

# Recipients can read metadata, so it holds only the message's id.
METADATA_KEY = "ez_msg"

_MAX_QUOTED = 500
_FAILURES = {
    EventType.BOUNCED: "bounced",
    EventType.DEFERRED: "bounced",
    EventType.REJECTED: "failed",
    EventType.FAILED: "failed",
}


class _UnfoldedMessage(AnymailMessage):  # type: ignore[misc]
    """Keeps our headers as written. Django 6 would fold a long URL or id into encoded words."""

    def message(self, **options: Any) -> Any:
        mime = super().message(**options)
        if isinstance(mime, EmailMessage):  # Django 5.2 builds another class, which leaves them.
            mime.policy = default_policy.clone(refold_source="none")
            for name, value in self.extra_headers.items():
                if value.isascii() and value.isprintable():
                    del mime[name]
                    mime.set_raw(name, value)
        return mime


class ProviderConnection(ReportingConnection):
    webhook_password: WebhookPassword = Field(description=PASSWORD_HINT)

    tracks = True
    # A provider encodes the mail once more.
    max_body_bytes = MAX_INBOUND_BYTES * 3 // 2
    extra_headers: ClassVar[Mapping[str, str]] = {}

    def backend(self) -> Any:
        """Builds an anymail backend that connects only through `session`."""
        raise NotImplementedError

    def parse(self, body: Any) -> Sequence[Any]:
        """Turns a loaded body into tracking events, or into the mail that it forwards."""
        raise NotImplementedError

    def classify_failure(self, event: AnymailTrackingEvent) -> tuple[bool, bool]:
        """Says whether a failure is permanent, and whether the provider blames the address."""
        raise NotImplementedError

    def server_answer(self, event: AnymailTrackingEvent) -> str:
        """Returns what the recipient's server said when it refused the mail."""
        return str(event.mta_response or "")

    def is_false_complaint(self, event: AnymailTrackingEvent) -> bool:
        """Says whether anymail took this report for a complaint that no person made."""
        return False

    def bot_reason(self, event: AnymailTrackingEvent) -> str | None:
        """Returns the provider's reason, if any, to put an open or a click down to a bot."""
        return None

    def is_throttling(self, response: Response) -> bool:
        """Says whether a refusal is about the rate, although its status is not 429."""
        return False

    def session(self) -> GuardedSession:
        session = GuardedSession()
        session.hooks["response"].append(self._raise_unless_ok)
        return session

    def _raise_unless_ok(self, response: Response, **options: Any) -> None:
        if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            words = sanitized(without_echoes(response.text, self.secrets()), _MAX_QUOTED).split()
            said = f"It said: {' '.join(words)}" if words else ""
            who = urlsplit(response.url).netloc
            error = provider_error(who, response.status_code, response.headers, said)
            if self.is_throttling(response):
                error.failure_kind, error.pushback = FailureKind.UNSENT, Pushback.THROTTLED
            raise error

    def send(self, mail: Mail, message: Message, *, opens: bool, clicks: bool) -> str:
        outgoing, backend = self._outgoing(mail, message), self.backend()
        if not self.no_tracking_attribute:
            outgoing.track_opens, outgoing.track_clicks = opens, clicks
        if provider_id := send_with(backend, outgoing):
            return provider_id
        cause = f"The answer is not {backend.esp_name}'s to a mail that it has accepted."
        raise EffectError(FailureKind.PERMANENT, "provider_error", f"{cause} Check `apiUrl`.")

    def _outgoing(self, mail: Mail, message: Message) -> AnymailMessage:
        headers = {"Message-ID": f"<{mail.key}@{domain_of(self.sender)}>"}
        outgoing = _UnfoldedMessage(
            subject=mail.subject,
            body=mail.text,
            from_email=self.sender,
            to=[mail.to],
            headers={**headers, **mail.headers, **self.extra_headers},
            metadata={METADATA_KEY: message.id},
        )
        outgoing.encoding = "utf-8"
        if mail.html:
            outgoing.attach_alternative(mail.html, "text/html")
        for file in mail.attachments:
            outgoing.attach(one_line(file.name), file.read(), mail_type(file))
        return outgoing

    def read(self, body: Any, outbox: Outbox) -> Sequence[Report]:
        try:
            events = self.parse(body)
        except (AnymailError, ImproperlyConfigured):
            # Its message may quote the body.
            message = "The body is neither a tracking event nor a forwarded mail."
            raise InvalidError("invalid_webhook", message) from None
        return [report for event in events for report in self._reports(event, outbox)]

    def _reports(self, event: Any, outbox: Outbox) -> Iterator[Report]:
        if isinstance(event, AnymailInboundMessage):
            yield from read_mail(event, outbox)
            return
        message = outbox.by_id(str((event.metadata or {}).get(METADATA_KEY)))
        message = message or outbox.by_provider_id(event.message_id or "")
        if not message or self.is_false_complaint(event):
            return
        if report := self._tracking_report(message, event):
            yield report

    def _tracking_report(self, message: Message, event: AnymailTrackingEvent) -> Report | None:
        kind = event.event_type
        # Many events have no id, and some share one.
        id = event_id(message, kind, event.recipient, event.timestamp, event.click_url)
        # Otherwise it is about a copy, or about where the mail was forwarded to.
        is_theirs = normalize_address(event.recipient or message.recipient) == message.recipient
        if kind == EventType.DELIVERED:
            return Report(message, stage_event(message, "delivered", id=id))
        if kind in (EventType.OPENED, EventType.CLICKED):
            return self._open_or_click(message, event, id)
        if kind in (EventType.UNSUBSCRIBED, EventType.COMPLAINED):
            payload = {"complaint": kind == EventType.COMPLAINED}
            left = stage_event(message, "unsubscribed", id=id, payload=payload)
            return Report(message, left, Reason.UNSUBSCRIBED)
        if kind not in _FAILURES:
            return None
        permanent, hard = (
            (False, False) if kind == EventType.DEFERRED else self.classify_failure(event)
        )
        reason = event.mta_response or event.description or event.reject_reason
        # Providers also call it a hard bounce when a server refuses the sender, or the rate.
        is_dead = permanent and is_dead_mailbox(self.server_answer(event), presumed=hard)
        return failure(
            message, _FAILURES[kind], id, reason, permanent=permanent, hard=is_dead and is_theirs
        )

    def _open_or_click(
        self, message: Message, event: AnymailTrackingEvent, id: str
    ) -> Report | None:
        agent, url = event.user_agent or "", event.click_url
        if url and url.startswith(url_prefix(UNSUBSCRIBE)):
            return None
        reason = self.bot_reason(event) or prefetch_reason(agent)
        if event.event_type == EventType.CLICKED:
            reason = reason or scanner_reason(message, agent, event.timestamp)
        return hit(message, event.event_type, id, url, reason)
