"""Gives each awaited approver's delegate a share in their seat, for as long as that is right.

Whether a delegate counts is worked out when they answer (`revoked_among`). The rows made here are
how they get asked.
"""

from collections.abc import Sequence

from django.db.models import Q

from approvals.history_kinds import ApprovalHistory
from approvals.rules import VotingRules
from waits.models import CommWaitPool, Delegation, Recipient
from waits.models.links import MailboxOf
from waits.recipients.people_wait import Reason, add_recipients, asks_by_mail, revoked_among
from waits.recipients.person import People, Person
from waits.recipients.revocations import find_delegates, find_revocations
from workflows.engine import JobTransaction


def may_have_delegates(wait: CommWaitPool) -> bool:
    """Say whether `update_delegates` could find work, without reading all of a large group."""
    awaited = wait.recipients.filter(may_answer=True)
    delegations = Delegation.objects.filter(workspace_id=wait.workspace_id, mode=wait.mode)
    names = [Person.written(name) for name in delegations.values_list("delegator", flat=True)]
    is_away = Q(mailbox__in=[p.address for p in names if p.address]) | Q(
        user__in=[p.user for p in names if p.user]
    )
    awaited = awaited.alias(mailbox=MailboxOf("address"))
    return awaited.filter(is_away | Q(delegator_id__isnull=False)).exists()


def update_delegates(
    tx: JobTransaction, wait: CommWaitPool, rules: VotingRules, recipients: Sequence[Recipient]
) -> list[Recipient]:
    """Retire the delegates who no longer stand in, and return the new ones, to be asked.

    Nobody is a delegate who has a seat or will get one in a chain, has voted, is excluded, or
    already stands in for someone else. So one person fills one seat.
    """
    if not rules.delegable or rules.open_to_all:
        return []
    awaited = {r.id: r for r in recipients if r.may_answer and not r.delegator_id}
    standing_in = [r for r in recipients if r.may_answer and r.delegator_id]
    delegates = find_delegates(wait.workspace_id, wait.mode, [r.person for r in awaited.values()])
    if not delegates and not standing_in:
        return []
    seated = [
        r.person for r in recipients if r.answered_at or (r.is_current and not r.delegator_id)
    ]
    to_come = rules.approvers[_turns_taken(recipients) :] if rules.sequential else ()
    taken = People([*rules.barred, *seated, *to_come])
    away = {id: r for id, r in awaited.items() if r.person in delegates}
    revoked = revoked_among([*away.values(), *standing_in])
    for delegate in standing_in:
        if delegate.seat not in away or delegate in revoked or delegate.person in taken:
            tx.change(delegate, may_answer=False)
        else:
            taken.add(delegate.person)
            del away[delegate.seat]
    # Slack may have shown a delegate to be someone who is taken, under another name.
    for former in (r for r in recipients if r.delegator_id and r.account):
        if former.seat in away and former.person in taken:
            taken.add(former.person)
    unable = find_revocations(
        wait.workspace_id, list(delegates.values()), by_mail=asks_by_mail(wait.kind)
    )
    added = []
    for delegator in away.values():
        person = delegates[delegator.person]
        if delegator not in revoked and person not in taken and person not in unable:
            taken.add(person)
            added += add_recipients(tx, wait, [person], Reason.DELEGATION, delegator=delegator)
            detail = {"to": str(person), "onBehalfOf": str(delegator)}
            tx.add_history(wait.job, ApprovalHistory.DELEGATE_ASKED, wait, **detail)
    return added


def _turns_taken(recipients: Sequence[Recipient]) -> int:
    return sum(recipient.reason == Reason.LISTED for recipient in recipients)
