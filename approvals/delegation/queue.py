"""Applies a delegation to the waits that are open when it is set, starts or ends."""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q

from approvals.kinds import VotingWait, voting_kind
from waits.ending import if_answerable
from waits.kinds import names_of_kinds
from waits.models import Delegation, Recipient
from waits.models.links import AWAITED, addressed_to, asked_as_user
from waits.recipients.delegations import DELEGATIONS
from waits.recipients.person import Person
from workflows.db import clock
from workflows.engine import lock_jobs
from workflows.errors import UnreadableError
from workflows.queue.error_handling import report_error
from workflows.queue.work_queue import WorkQueue, register_queue

_WAITS_PER_BATCH = 20
# A wait that began while the delegation was being saved has seen neither it nor the first pass.
_SECOND_PASS = timedelta(minutes=1)
_PAUSE_FOR_LOCK = timedelta(seconds=1)


def work_on_delegations() -> int:
    """Take one due delegation through a batch of its delegator's open waits."""
    now = clock.now()
    delegation = Delegation.objects.filter(due_at__lte=now).order_by("due_at").first()
    if delegation is None:
        return 0
    # If it was changed meanwhile, its new pass starts from the beginning.
    unchanged = Delegation.objects.filter(id=delegation.id, changed_at=delegation.changed_at)
    waits, reached = _next_waits(delegation), delegation.after_wait
    for wait_id, job_id in waits:
        if not _apply(wait_id, job_id):
            unchanged.update(due_at=now + _PAUSE_FOR_LOCK, after_wait=reached)
            return 1
        reached = wait_id
    if len(waits) == _WAITS_PER_BATCH:
        unchanged.update(due_at=now, after_wait=reached)
    elif delegation.ends <= now:
        unchanged.delete()
    else:
        unchanged.update(due_at=_next_pass(delegation, now), after_wait=None)
    return 1


def _next_waits(delegation: Delegation) -> list[tuple[UUID, UUID]]:
    delegator = Person.written(delegation.delegator)
    theirs = asked_as_user(delegator.user) if delegator.user else addressed_to(delegator.address)
    recipients = Recipient.objects.filter(
        AWAITED,
        theirs,
        Q(wait_id__gt=delegation.after_wait) if delegation.after_wait else Q(),
        wait__workspace_id=delegation.workspace_id,
        wait__mode=delegation.mode,
        wait__kind__in=names_of_kinds(VotingWait),
        wait__already_executed=False,
    )
    waits = recipients.order_by("wait_id").values_list("wait_id", "wait__job_id")
    return list(waits[:_WAITS_PER_BATCH])


def _apply(wait_id: UUID, job_id: UUID) -> bool:
    """Update one wait's delegates. False if its Job is locked, as a host may keep it for long."""
    try:
        with lock_jobs([job_id], skip_locked=True) as tx:
            if not tx.jobs:
                return False
            for wait in if_answerable(tx, wait_id):
                voting_kind(wait).seats_changed(tx, wait)
    except UnreadableError as error:
        report_error("Asking a delegate", error, job_id)
    return True


def _next_pass(delegation: Delegation, now: datetime) -> datetime:
    starts, changed_at = delegation.starts, delegation.changed_at
    moments = (starts, max(starts, changed_at) + _SECOND_PASS, delegation.ends)
    return min(moment for moment in moments if moment > now)


register_queue(WorkQueue(DELEGATIONS, Delegation.objects.all(), work_on_delegations))
