"""Running the timeout of waits whose deadline has passed."""

from collections.abc import Iterable
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from waits.ending import Outcome, answering, end_waits, open_waits
from waits.kinds import wait_kind
from waits.models import CommWaitPool
from workflows.engine.chores import BATCH, Chore, register_chore
from workflows.engine.faults import report, together_or_singly
from workflows.engine.ledger import Ledger, locked
from workflows.engine.stopping import fail_disabled

DEADLINES = "ezflow.deadlines"

_PAUSE_AFTER_FAULT = timedelta(seconds=30)


def expire_due() -> int:
    due = CommWaitPool.objects.filter(due_at__lte=timezone.now()).order_by("due_at")
    # Locks each wait's Job, not the wait, and passes over those that someone else is settling.
    due = due.select_related("job").only("job__id")
    due = due.select_for_update(of=("job",), no_key=True, skip_locked=True)
    with transaction.atomic():
        waits = list(due[:BATCH])
        if waits:
            together_or_singly(list({wait.job_id for wait in waits}), _expire, _back_off)
    return len(waits)


def expire_now(wait: CommWaitPool, *, actor: str = "") -> None:
    """Run the wait's timeout, as if its deadline had come."""
    with answering(wait) as (ledger, current):
        _time_out(ledger, [current], actor)
    wait.refresh_from_db()


def _expire(job_ids: list[UUID]) -> None:
    with locked(job_ids) as ledger:
        fail_disabled(ledger)
        due = CommWaitPool.objects.filter(job_id__in=job_ids, due_at__lte=ledger.now)
        winners: dict[UUID, CommWaitPool] = {}
        for wait in sorted(open_waits(ledger, due), key=lambda w: (w.expires_at, w.rank)):
            winners.setdefault(wait.group or wait.id, wait)
        _time_out(ledger, winners.values())


def _time_out(ledger: Ledger, waits: Iterable[CommWaitPool], actor: str = "") -> None:
    endings = [(wait, wait_kind(wait.kind).at_deadline(wait)) for wait in waits]
    for wait, _ in endings:
        ledger.note(wait.job, "wait_timed_out", wait, actor=actor)
    end_waits(ledger, endings, Outcome.TIMED_OUT)


def _back_off(job_id: UUID, error: Exception) -> None:
    """The waits stay closed to answers, and their timeout is tried again later."""
    fault = report("A timeout", error, job_id)
    with locked([job_id]) as ledger:
        due = CommWaitPool.objects.filter(job_id=job_id, due_at__lte=ledger.now)
        for wait in open_waits(ledger, due):
            if wait.due_at == wait.closes_at:
                ledger.note(wait.job, "job_stalled", wait, **vars(fault))
            ledger.change(wait, due_at=ledger.now + _PAUSE_AFTER_FAULT)


register_chore(Chore(DEADLINES, CommWaitPool.objects.all(), expire_due))
