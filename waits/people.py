"""Waits that ask people, by whatever means: who is asked, and who may still answer."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from uuid import UUID

from waits.kinds import WaitKind
from waits.models import CommWaitPool, Recipient
from waits.person import Person
from workflows.definition.values import Json, format_time
from workflows.engine.ledger import Ledger
from workflows.errors import NotFoundError

Reason = Recipient.Reason


class Occasion(StrEnum):
    START = "start"
    REMINDER = "reminder"
    RESEND = "resend"
    ESCALATION = "escalation"
    REASSIGNMENT = "reassignment"


class NoSayError(NotFoundError):
    """That person may not answer. The code is `not_asked`, `already_answered` or `excluded`."""


class PeopleWait(WaitKind):
    has_effects = True

    def ask(
        self,
        ledger: Ledger,
        wait: CommWaitPool,
        recipients: Sequence[Recipient],
        occasion: Occasion,
    ) -> None:
        """Queue whatever puts the question to them. They may not be flushed yet."""
        raise NotImplementedError

    def identify(self, wait: CommWaitPool, text: str) -> Person:
        """Whom an operator means, if they may be asked. Called outside the lock: I/O is fine."""
        raise NotImplementedError

    def is_open_to_all(self, wait: CommWaitPool) -> bool:
        """Whether others than its recipients are asked: a whole channel, or a partner."""
        return False

    def check_newcomer(self, wait: CommWaitPool, person: Person) -> None:
        """Refuse if `person` may not take the place of a recipient."""

    def describe(self, waits: Sequence[CommWaitPool]) -> Mapping[UUID, dict[str, Json]]:
        by_id = {wait.id: wait for wait in waits}
        shown: dict[UUID, dict[str, Json]] = {id: {"recipients": []} for id in by_id}
        recipients = Recipient.objects.filter(wait__in=waits)
        for recipient in recipients.order_by("address", "account", "asked_at", "id"):
            recipient.wait = by_id[recipient.wait_id]
            shown[recipient.wait_id]["recipients"].append(self.describe_recipient(recipient))
        return shown

    def describe_recipient(self, recipient: Recipient) -> dict[str, Json]:
        return {
            "address": recipient.address or None,
            **({"account": recipient.account} if recipient.account else {}),
            "answeredAt": recipient.answered_at and format_time(recipient.answered_at),
            **({"reassignedTo": recipient.replaced_by} if recipient.replaced_by else {}),
        }


def add_recipients(
    ledger: Ledger, wait: CommWaitPool, people: Iterable[Person], reason: Reason
) -> list[Recipient]:
    recipients = [
        Recipient(
            wait=wait,
            address=person.address,
            account=person.account,
            reason=reason,
            asked_at=ledger.now,
        )
        for person in people
    ]
    for recipient in recipients:
        ledger.add(recipient)
    return recipients


def recipients_of(ledger: Ledger, wait: CommWaitPool) -> list[Recipient]:
    """All who were ever asked, in that order."""
    ledger.flush()
    return list(wait.recipients.order_by("asked_at", "address", "account"))


def seat_of(person: Person, recipients: Iterable[Recipient]) -> Recipient | None:
    """Their row, unless they have none or it was reassigned."""
    return next((r for r in recipients if not r.replaced_by and r.person.is_same(person)), None)


def awaited_seat(person: Person, recipients: Iterable[Recipient]) -> Recipient:
    seat = seat_of(person, recipients)
    if seat is None:
        raise NoSayError("not_asked", f"No answer is awaited from {person}.")
    if not seat.may_answer:
        raise NoSayError("already_answered", f"{person} has already answered.")
    return seat


def mark_answered(ledger: Ledger, recipient: Recipient) -> None:
    """Use up that person's say, and with it their links."""
    unanswered = Recipient.objects.filter(id=recipient.id, may_answer=True)
    if not unanswered.update(may_answer=False, answered_at=ledger.now):
        raise NoSayError("not_asked", f"No answer is awaited from {recipient}.")
