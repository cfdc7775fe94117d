"""Storing what became of a mail, together with the suppression that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db import transaction

from waits.channels.email.markup import printable
from waits.channels.email.suppressions import Reason, suppress
from waits.events.inbox import NewEvent, receive
from waits.events.messages import failure_event, stage_event
from waits.events.topics import digest
from waits.models import Message
from workflows.link_tokens import scrub

_MAX_DETAIL_LENGTH = 2000


@dataclass(frozen=True)
class Report:
    message: Message
    event: NewEvent
    suppresses: Reason | None = None


def event_id(message: Message, *what: object) -> str:
    """Derives an event's id, so that reports which agree in all of `what` count as repeats."""
    return digest(message.id, *map(str, what)).hex


def sanitized(text: object, limit: int = _MAX_DETAIL_LENGTH) -> str:
    """Cuts outside text to length, without its control characters or link tokens."""
    return str(scrub(printable(str(text or ""))))[:limit]


def hit(message: Message, stage: str, id: str, url: str | None, reason: str | None) -> Report:
    """Builds the report of an open or a click."""
    payload = {"url": sanitized(url)} if url else None
    event = stage_event(message, stage, id=id, payload=payload, machine_reason=reason)
    return Report(message, event)


def failure(
    message: Message, stage: str, id: str, reason: object, *, permanent: bool, hard: bool
) -> Report:
    """Builds the report of a failure. `hard` says that the address is bad, and suppresses it."""
    words = " ".join(sanitized(reason).split()) or stage
    event = failure_event(message, stage, permanent=permanent, reason=words, id=id)
    return Report(message, event, Reason.BOUNCED if hard else None)


@transaction.atomic
def store(reports: Sequence[Report], *, metered: bool = True, once: str | None = None) -> int:
    """Stores reports and counts the new ones. None is new if a call had the same `once` before."""
    if reports and once:
        # The inbox is what remembers ids, so the token is left there as an event for nobody.
        marker = NewEvent(event="signature_used", correlation_id="-", id=digest(once).hex)
        if not store_event(reports[0].message, marker, metered=False):
            return 0
    accepted = 0
    for report in reports:
        message = report.message
        if store_event(message, report.event, metered=metered):
            accepted += 1
            # Not for a repeat, which would undo a lift.
            if report.suppresses:
                suppress(message.workspace_id, message.mode, message.recipient, report.suppresses)
    return accepted


def store_event(message: Message, event: NewEvent, *, metered: bool) -> bool:
    """Stores one event about a mail, and says whether it is new."""
    source = f"connection {message.connection}"
    actor = message.recipient if event.action else source
    stored = receive(
        message.workspace, message.mode, [event], source=source, actor=actor, metered=metered
    )
    return stored.accepted > 0
