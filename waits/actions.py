"""An operator's actions on an open wait: extend, resend and reassign."""

from collections.abc import Callable
from datetime import datetime

from waits.deadlines import DEADLINES
from waits.ending import answering, move_deadlines
from waits.history_kinds import WaitHistory
from waits.kinds import wait_kind
from waits.models import CommWaitPool, Recipient
from waits.nodes.base import WaitNode
from waits.recipients.people_wait import (
    MayNotAnswerError,
    Occasion,
    PeopleWait,
    Reason,
    add_recipients,
    awaited_recipient,
    find_recipient,
    recipients_of,
    revocation_of,
    revoked_among,
)
from waits.recipients.person import Person
from workflows.definition.times import parse_when
from workflows.definition.values import format_time
from workflows.errors import ConflictError, ForbiddenError, InvalidError
from workflows.queue.wakeups import notify
from workflows.workspaces.models import Member


def extend_wait(
    wait: CommWaitPool,
    when: str,
    *,
    actor: str = "",
    write_time: Callable[[datetime], str] = format_time,
) -> None:
    """Move the deadline later, by a duration on the wait's own clock or to a timestamp.

    `write_time` writes the times that a refusal names.
    """
    with answering(wait) as (tx, current):
        deadline = _later_deadline(current, when, write_time)
        move_deadlines(tx, [current], deadline - current.expires_at, actor)
        notify(DEADLINES, current.closes_at)
    wait.refresh_from_db()


def _later_deadline(wait: CommWaitPool, text: str, write: Callable[[datetime], str]) -> datetime:
    definition = wait.job.definition
    node = definition.node(wait.node_id)
    assert isinstance(node, WaitNode)
    deadline = node.moment(parse_when(text), wait.expires_at, definition)
    if deadline <= wait.expires_at:
        message = f"That is no later than its deadline, {write(wait.expires_at)}."
        raise InvalidError("invalid_value", message)
    if deadline > (latest := wait.created_at + node.span.maximum):
        limit = f"this wait may last {node.span.description}, so until {write(latest)}"
        raise InvalidError("invalid_value", f"{write(deadline)} is past the limit: {limit}.")
    return deadline


def resend_wait(wait: CommWaitPool, to: str | None = None, *, actor: str = "") -> None:
    """Ask one person again, or all who have yet to answer. Earlier links stay good."""
    kind = _people_kind(wait)
    with answering(wait) as (tx, current):
        recipients = recipients_of(tx, current)
        unanswered = (
            [r for r in recipients if r.may_answer] if to is None else [_awaited(to, recipients)]
        )
        # Mail to someone who has left would fail the step, while they can still be replaced.
        revoked = revoked_among(r for r in unanswered if not r.reached_at)
        unanswered = [r for r in unanswered if r not in revoked]
        if not unanswered and not kind.is_open_to_all(current):
            raise ConflictError("nobody_to_ask", "This wait has no recipient who is yet to answer.")
        names = list(map(str, unanswered))
        tx.add_history(current.job, WaitHistory.WAIT_RESENT, current, actor=actor, to=names)
        kind.ask(tx, current, unanswered, Occasion.RESEND)


def reassign_wait(
    wait: CommWaitPool, absent: str, to: str, *, actor: str = "", operator: str | None = None
) -> None:
    """Replace someone who has yet to answer with a person who was not asked, and tell both.

    `operator` is the address of a caller whose role is `operator`. Unlike an owner or an API key,
    they can't edit the workflow that says who decides, so their reassignments are limited.
    """
    kind = _people_kind(wait)
    person = kind.identify(wait, to)
    if revocation := revocation_of(wait, person):
        raise InvalidError("recipient_not_allowed", revocation.explain(person))
    with answering(wait) as (tx, current):
        recipients = recipients_of(tx, current)
        replaced = _awaited(absent, recipients)
        if replaced.delegator_id:
            message = f"{replaced} is a delegate. Reassign {replaced.on_behalf_of} instead."
            raise ConflictError("is_delegate", message)
        # A delegate who has yet to vote may be given a seat of their own.
        if find_recipient(person, (r for r in recipients if r.answered_at or not r.delegator_id)):
            message = f"{person} has been asked already, and nobody has two votes."
            raise ConflictError("already_asked", message)
        kind.check_replacement(current, person)
        if operator is not None:
            _require_another_member(current, person, operator)
            _require_one_replacement(replaced, recipients)
        tx.change(replaced, may_answer=False, replaced_by=str(person))
        added = add_recipients(tx, current, [person], Reason.REASSIGNMENT)
        detail = {"from": str(replaced), "to": str(person)}
        tx.add_history(current.job, WaitHistory.WAIT_REASSIGNED, current, actor=actor, **detail)
        kind.ask(tx, current, added, Occasion.REASSIGNMENT)
        kind.tell_replaced(tx, current, replaced, actor)
        kind.seats_changed(tx, current)


def _require_another_member(wait: CommWaitPool, person: Person, operator: str) -> None:
    if person.is_same(Person.written(operator)):
        message = "An operator can't reassign a request to themself. Ask an owner to do it."
        raise ForbiddenError("reassign_to_self", message)
    members = Member.objects.filter(workspace_id=wait.workspace_id, email=person.address)
    if person.is_host_user or not members.exists():
        message = f"An operator can reassign only to a member, and {person} is not one."
        raise ForbiddenError("not_a_member", f"{message} Choose a member, or ask an owner.")


def _require_one_replacement(replaced: Recipient, recipients: list[Recipient]) -> None:
    """Refuse to replace a second person. One who already stands in may be replaced again."""
    for other in recipients:
        if other != replaced and other.reason == Reason.REASSIGNMENT and not other.replaced_by:
            message = f"{other} already stands in for someone. Only an owner can replace another."
            raise ForbiddenError("one_seat_only", message)


def _people_kind(wait: CommWaitPool) -> PeopleWait:
    kind = wait_kind(wait.kind)
    if not isinstance(kind, PeopleWait):
        raise ConflictError("nobody_to_ask", f"A wait of the kind {wait.kind!r} asks no person.")
    return kind


def _awaited(text: str, recipients: list[Recipient]) -> Recipient:
    try:
        return awaited_recipient(Person.written(text), recipients)
    except MayNotAnswerError as error:
        raise ConflictError(error.code, error.message) from None
