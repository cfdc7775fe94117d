"""Reading inbound mail: a person's reply, a bounce, a complaint, or an automatic answer."""

import re
from collections.abc import Iterator

from anymail.inbound import AnymailInboundMessage

from waits.channels.email.inbound import bounces
from waits.channels.email.inbound.automatic import why_automatic
from waits.channels.email.inbound.bodies import body_text
from waits.channels.email.inbound.headers import decoded_header, from_address, header
from waits.channels.email.inbound.original import Original
from waits.channels.email.inbound.quoted_history import written_text
from waits.channels.email.inbound.sign_offs import above_signature
from waits.channels.email.references import by_reference, references_in
from waits.channels.email.reports import Report, event_id, failure, sanitized
from waits.channels.email.suppressions import Reason
from waits.events.messages import Outbox, reply_event, stage_event
from waits.history_kinds import WaitHistory
from waits.models import Message
from workflows.engine import lock_jobs

# Each is a query or two.
_MAX_CANDIDATES = 50
_PLUS_TAG = re.compile(r"\+([a-z0-9]+)@", re.IGNORECASE)
_MESSAGE_ID = re.compile(r"<([^<>@\s]+)@[^<>\s]*>")


def read_mail(mail: AnymailInboundMessage, outbox: Outbox) -> list[Report]:
    """Find the message that a mail is about, and report what the mail says of it."""
    deliveries, is_complaint = bounces.read_deliveries(mail), bounces.is_complaint(mail)
    returned = bounces.returned_text(mail) if deliveries or is_complaint else ""
    message = next(filter(None, _candidates(mail, returned, outbox)), None)
    if message is None:
        return []
    if is_complaint or bounces.is_unsubscribe_request(mail):
        id = event_id(message, "unsubscribed", "by mail", is_complaint)
        event = stage_event(message, "unsubscribed", id=id, payload={"complaint": is_complaint})
        return [Report(message, event, Reason.UNSUBSCRIBED)]
    if deliveries:
        return [_delivery_report(message, delivery) for delivery in deliveries]
    body = body_text(mail)
    if reason := why_automatic(mail, body):
        with lock_jobs([message.job_id]) as tx:
            for job in tx.jobs.values():
                tx.add_history(job, WaitHistory.AUTO_REPLY_IGNORED, message, reason=reason)
        return []
    return [_reply_report(message, mail, body)]


def _candidates(
    mail: AnymailInboundMessage, returned: str, outbox: Outbox
) -> Iterator[Message | None]:
    """Yield the messages that the mail may be about, the likeliest first."""
    addressed = (header(mail, name) for name in ("Delivered-To", "To", "Cc"))
    tags = _PLUS_TAG.findall(" ".join([mail.envelope_recipient or "", *addressed]))
    for reference in [*tags, *references_in(returned)][:_MAX_CANDIDATES]:
        yield by_reference(outbox, reference)
    direct = _MESSAGE_ID.findall(f"{header(mail, 'In-Reply-To')} {returned}")
    threaded = [*direct, *reversed(_MESSAGE_ID.findall(header(mail, "References")))]
    for name in list(dict.fromkeys(threaded))[:_MAX_CANDIDATES]:
        # SES replaces the Message-ID with one that begins with its own id for the mail.
        yield by_reference(outbox, name) or outbox.by_provider_id(name)


def _delivery_report(message: Message, delivery: bounces.Delivery) -> Report:
    id = event_id(message, delivery.action, delivery.status)
    if delivery.action == "delivered":
        return Report(message, stage_event(message, "delivered", id=id))
    # Otherwise it was forwarded, and failed further on.
    is_theirs = message.recipient in delivery.recipients
    permanent = delivery.is_permanent
    hard = permanent and is_theirs and delivery.is_dead_mailbox
    return failure(message, "bounced", id, delivery.reason, permanent=permanent, hard=hard)


def _reply_report(message: Message, mail: AnymailInboundMessage, body: str) -> Report:
    subject = decoded_header(mail, "Subject")
    text = written_text(body, subject, Original.of(message))
    payload = {"from": sanitized(from_address(mail), 254), "subject": subject}
    if answer := above_signature(text, decoded_header(mail, "From")):
        payload["aboveSignature"] = answer
    id = event_id(message, "replied", header(mail, "Message-ID") or (header(mail, "Date"), text))
    return Report(message, reply_event(message, text, id=id, payload=payload))
