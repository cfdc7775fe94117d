"""Waits that ask people, by whatever means: who is asked, and who may still answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from functools import reduce
from operator import or_
from uuid import UUID

from django.db.models import Q
from django.db.models.lookups import Exact

from waits.kinds import WaitKind, wait_kind
from waits.models import CommWaitPool, Recipient
from waits.models.links import MailboxOf
from waits.recipients.person import Person
from waits.recipients.revocations import Revocation, find_delegates, find_revocations
from workflows.db.statements import Param, Statement
from workflows.definition.outcomes import Call, RetryPolicy
from workflows.definition.values import Json, format_time
from workflows.engine import JobTransaction
from workflows.errors import EzFlowError, NotFoundError

Reason = Recipient.Reason

# How many people an error names.
MAX_NAMED = 20
REASSIGNMENT_MAIL = "reassignment_mail"
# With a pause that doubles from 2 seconds, they span 9 hours.
NOTICE_RETRY = RetryPolicy(attempts=15)

_WAYS = {
    "mailbox": Q(Exact(MailboxOf("address"), Param("mailbox"))),
    "account": Q(account=Param("account")),
    "user": Q(user=Param("user")),
}
_ALIKE = Statement(
    Recipient.objects.filter(reduce(or_, _WAYS.values()), wait_id=Param("wait")).order_by(
        "asked_at", "id"
    )
)
_UNANSWERED = Statement(Recipient.objects.filter(id=Param("id"), may_answer=True))


class Occasion(StrEnum):
    START = "start"
    REMINDER = "reminder"
    RESEND = "resend"
    ESCALATION = "escalation"
    REASSIGNMENT = "reassignment"
    # Their turn in a chain has come.
    TURN = "turn"
    DELEGATION = "delegation"


class MayNotAnswerError(NotFoundError):
    """That person may not answer: `not_asked`, `already_answered`, `excluded` or `revoked`."""


class PeopleWait(WaitKind):
    has_effects = True
    # A retry asks them anew, with new links and no votes, so they get its whole time.
    keeps_deadline = False
    # Whether its recipients must be members, or at a verified domain.
    asks_by_mail = False

    def ask(
        self,
        tx: JobTransaction,
        wait: CommWaitPool,
        recipients: Sequence[Recipient],
        occasion: Occasion,
    ) -> None:
        """Queue the effects that send them the question. They may not be flushed yet."""
        raise NotImplementedError

    def identify(self, wait: CommWaitPool, text: str) -> Person:
        """Find the person whom an operator names, or refuse. It runs unlocked, so I/O is fine."""
        raise NotImplementedError

    def is_open_to_all(self, wait: CommWaitPool) -> bool:
        """Say whether others than its recipients are asked: a whole channel, or a partner."""
        return False

    def check_replacement(self, wait: CommWaitPool, person: Person) -> None:
        """Refuse if `person` may not take the place of a recipient."""

    def seats_changed(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        """React to a change in who is awaited."""

    def tell_replaced(
        self, tx: JobTransaction, wait: CommWaitPool, recipient: Recipient, actor: str
    ) -> bool:
        """Queues a notice to someone who was just replaced, and returns whether it could."""
        person = recipient.person
        if not person.address or find_revocations(wait.workspace_id, [person], by_mail=True):
            return False
        request = {"recipient": str(recipient.id), "actor": actor}
        notice = Call(REASSIGNMENT_MAIL, request, NOTICE_RETRY)
        tx.enqueue_effect(wait.job, wait, notice, outlives_step=True)
        return True

    def describe(self, waits: Sequence[CommWaitPool]) -> Mapping[UUID, dict[str, Json]]:
        shown: dict[UUID, dict[str, Json]] = {wait.id: {"recipients": []} for wait in waits}
        recipients = load_recipients(waits)
        revoked = revoked_among(
            r for r in recipients if r.may_answer and not r.wait.already_executed
        )
        for recipient in recipients:
            described = self.describe_recipient(recipient)
            if recipient in revoked:
                described["revoked"] = revoked[recipient].value
            shown[recipient.wait_id]["recipients"].append(described)
        return shown

    def describe_recipient(self, recipient: Recipient) -> dict[str, Json]:
        return {
            "address": recipient.address or None,
            **({"account": recipient.account} if recipient.account else {}),
            **({"user": recipient.user} if recipient.is_host_user else {}),
            **({"onBehalfOf": recipient.on_behalf_of} if recipient.on_behalf_of else {}),
            "answeredAt": recipient.answered_at and format_time(recipient.answered_at),
            **({"reassignedTo": recipient.replaced_by} if recipient.replaced_by else {}),
        }


def add_recipients(
    tx: JobTransaction,
    wait: CommWaitPool,
    people: Iterable[Person],
    reason: Reason,
    due_at: datetime | None = None,
    delegator: Recipient | None = None,
) -> list[Recipient]:
    """Add people to a wait. `due_at` is when they should have been asked, if that is not now."""
    common = {"wait": wait, "reason": reason, "asked_at": tx.now, "due_at": due_at or tx.now}
    common |= {"open_until": wait.closes_at, "workflow_id": wait.workflow_id}
    if delegator:
        common |= {"delegator_id": delegator.id, "on_behalf_of": str(delegator)}
    recipients = [
        Recipient(
            address=person.address,
            account=person.account,
            user=person.user,
            is_host_user=person.is_host_user,
            groups=list(person.groups) or None,
            **common,
        )
        for person in people
    ]
    for recipient in recipients:
        tx.add(recipient)
    return recipients


def recipients_of(tx: JobTransaction, wait: CommWaitPool) -> list[Recipient]:
    """List everyone who was ever asked, in that order."""
    tx.flush()
    return list(wait.recipients.order_by("asked_at", "address", "account", "user", "id"))


def recipients_like(tx: JobTransaction, wait: CommWaitPool, person: Person) -> list[Recipient]:
    """List the rows that may be this person's, without reading all of a large group."""
    tx.flush()
    # What isn't known of them is null, which equals nothing.
    recipients = _ALIKE.objects(wait=wait.id, **dict.fromkeys(_WAYS) | dict(person.identifiers()))
    for recipient in recipients:
        recipient.wait = wait
    return recipients


def load_recipients(waits: Sequence[CommWaitPool]) -> list[Recipient]:
    """Reads the recipients of all these waits in one query."""
    by_id = {wait.id: wait for wait in waits}
    rows = Recipient.objects.filter(wait__in=waits).order_by("address", "account", "asked_at", "id")
    recipients = list(rows)
    for recipient in recipients:
        recipient.wait = by_id[recipient.wait_id]
    return recipients


def asks_by_mail(kind_name: str) -> bool:
    kind = wait_kind(kind_name)
    return isinstance(kind, PeopleWait) and kind.asks_by_mail


def revoked_among(recipients: Iterable[Recipient]) -> dict[Recipient, Revocation]:
    """Returns those of `recipients` who have lost the right to answer, each with the reason."""
    recipients = list(recipients)
    delegates = [recipient for recipient in recipients if recipient.delegator_id]
    delegators = Recipient.objects.in_bulk({each.seat for each in delegates}) if delegates else {}
    for delegate in delegates:
        delegators[delegate.seat].wait = delegate.wait
    groups = defaultdict(list)
    for recipient in (*recipients, *delegators.values()):
        wait = recipient.wait
        groups[wait.workspace_id, wait.mode, asks_by_mail(wait.kind)].append(recipient)
    revoked: dict[Recipient, Revocation] = {}
    for (workspace_id, mode, by_mail), group in groups.items():
        found = find_revocations(workspace_id, {r.person for r in group}, by_mail=by_mail)
        revoked |= {r: found[r.person] for r in group if r.person in found}
        pairs = [(r, delegators[r.seat]) for r in group if r.delegator_id]
        in_force = find_delegates(workspace_id, mode, {each.person for _, each in pairs})
        for delegate, delegator in pairs:
            current = in_force.get(delegator.person)
            if delegator in revoked or not (current and current.is_surely(delegate.person)):
                revoked.setdefault(delegate, Revocation.NO_LONGER_DELEGATE)
    return {recipient: revoked[recipient] for recipient in recipients if recipient in revoked}


def revocation_of(wait: CommWaitPool, person: Person) -> Revocation | None:
    """Returns why `person`, who is not yet a recipient, may not be asked, if that is so."""
    found = find_revocations(wait.workspace_id, [person], by_mail=asks_by_mail(wait.kind))
    return found.get(person)


def require_not_revoked(recipient: Recipient, error: type[EzFlowError], code: str) -> None:
    if revocation := revoked_among([recipient]).get(recipient):
        raise error(code, revocation.explain(recipient))


def find_shortfalls(
    waits: Sequence[CommWaitPool],
    quorum: Callable[[CommWaitPool], int],
    obstacle: Callable[[Recipient], str | None],
) -> dict[UUID, str]:
    """Explain, by wait id, why fewer people than its quorum have answered or are able to.

    `obstacle` says what keeps a recipient from answering, other than a revocation.
    """
    recipients = [r for r in load_recipients(waits) if r.may_answer or r.answered_at]
    revoked = revoked_among(r for r in recipients if r.may_answer)
    reached, obstacles, causes = defaultdict(set), defaultdict(list), {}
    for recipient in recipients:
        if recipient in revoked:
            obstacles[recipient.wait_id].append(revoked[recipient].explain(recipient))
        elif recipient.may_answer and (cause := obstacle(recipient)):
            obstacles[recipient.wait_id].append(cause)
        else:
            reached[recipient.wait_id].add(recipient.seat)
    for wait in waits:
        if (able := len(reached[wait.id])) < (needed := quorum(wait)):
            who = f"Only {able} of the {needed} people needed" if able else "Nobody"
            causes[wait.id] = " ".join([f"{who} could answer.", *obstacles[wait.id][:MAX_NAMED]])
    return causes


def find_recipient(person: Person, recipients: Iterable[Recipient]) -> Recipient | None:
    """Find the person's current row. Of several users with one address, one who is awaited."""
    theirs = (r for r in recipients if r.is_current and r.person.is_same(person))
    return max(theirs, key=lambda r: (r.person.is_surely(person), r.may_answer), default=None)


def awaited_recipient(person: Person, recipients: Iterable[Recipient]) -> Recipient:
    recipient = find_recipient(person, recipients)
    if recipient is None:
        raise MayNotAnswerError("not_asked", f"No answer is awaited from {person}.")
    if not recipient.may_answer:
        raise MayNotAnswerError("already_answered", f"{person} has already answered.")
    return recipient


def mark_answered(tx: JobTransaction, recipient: Recipient) -> None:
    """Record that a recipient has answered, which ends their links. Every answer passes here."""
    require_not_revoked(recipient, MayNotAnswerError, "revoked")
    if not _UNANSWERED.update({"may_answer": False, "answered_at": tx.now}, id=recipient.id):
        raise MayNotAnswerError("not_asked", f"No answer is awaited from {recipient}.")
