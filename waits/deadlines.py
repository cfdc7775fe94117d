"""Running the timeout of waits whose deadline has passed."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import timedelta
from itertools import chain
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from waits.ending import Outcome, answering, end_waits, still_unanswered, waits_by_id
from waits.kinds import wait_kind
from waits.models import CommWaitPool
from workflows.engine.chores import BATCH, Chore, register_chore
from workflows.engine.fairness import FairQueue, queue_of
from workflows.engine.faults import report, together_or_singly
from workflows.engine.ledger import Ledger, locked
from workflows.engine.stopping import fail_disabled
from workflows.engine.tallies import tally
from workflows.statements import Statement

DEADLINES = "ezflow.deadlines"
LATE_TIMERS = "late_timers"

PAUSE_AFTER_FAULT = timedelta(seconds=30)
_ON_TIME = timedelta(seconds=1)


class DueByJob:
    """A `FairQueue`'s work on rows that change only under their Job's lock.

    `work` gets the ids of the first rows by Job, in a transaction that has locked those Jobs.
    """

    def __init__(
        self,
        queue: QuerySet[Any],
        work: Callable[[dict[UUID, list[UUID]]], None],
        blame: Callable[[UUID, list[UUID], Exception], None],
    ) -> None:
        # Locks each row's Job, not the row, and passes over those that someone else is settling.
        queue = queue.select_related("job").only("job__workspace_id")
        locking = queue.select_for_update(of=("job",), no_key=True, skip_locked=True)
        self._batch, self._work, self._blame = Statement(locking, BATCH), work, blame

    def __call__(self, **given: object) -> list[int]:
        due: dict[UUID, list[UUID]] = defaultdict(list)
        with transaction.atomic():
            rows = self._batch.objects(**given)
            for row in rows:
                due[row.job_id].append(row.id)
            if due:
                together_or_singly(
                    list(due),
                    lambda job_ids: self._work({id: due[id] for id in job_ids}),
                    lambda job_id, error: self._blame(job_id, due[job_id], error),
                )
        return [row.job.workspace_id for row in rows]


def expire_now(wait: CommWaitPool, *, actor: str = "") -> None:
    """Run the wait's timeout, as if its deadline had come."""
    with answering(wait) as (ledger, current):
        _time_out(ledger, [current], actor)
    wait.refresh_from_db()


def _due(ledger: Ledger, wait_ids: list[UUID]) -> list[CommWaitPool]:
    waits = waits_by_id(ledger, wait_ids).values()
    return [wait for wait in waits if wait.due_at and wait.due_at <= ledger.now]


def _expire(due: dict[UUID, list[UUID]]) -> None:
    winners: dict[UUID, CommWaitPool] = {}
    with locked(due) as ledger:
        fail_disabled(ledger)
        unanswered = still_unanswered(ledger, _due(ledger, [*chain(*due.values())]))
        for wait in sorted(unanswered, key=lambda wait: (wait.expires_at, wait.rank)):
            winners.setdefault(wait.group or wait.id, wait)
        _time_out(ledger, winners.values())
    if late := sum(ledger.now - wait.closes_at > _ON_TIME for wait in winners.values()):
        tally(LATE_TIMERS, count=late)


def _time_out(ledger: Ledger, waits: Iterable[CommWaitPool], actor: str = "") -> None:
    endings = [(wait, wait_kind(wait.kind).at_deadline(wait)) for wait in waits]
    for wait, _ in endings:
        ledger.note(wait.job, "wait_timed_out", wait, actor=actor)
    end_waits(ledger, endings, Outcome.TIMED_OUT)


def _back_off(job_id: UUID, wait_ids: list[UUID], error: Exception) -> None:
    """The waits stay closed to answers, and their timeout is tried again later."""
    fault = report("A timeout", error, job_id)
    with locked([job_id]) as ledger:
        for wait in _due(ledger, wait_ids):
            if wait.due_at == wait.closes_at:
                ledger.note(wait.job, "job_stalled", wait, **vars(fault))
            ledger.change(wait, due_at=ledger.now + PAUSE_AFTER_FAULT)


expire_due = FairQueue(DueByJob(queue_of(CommWaitPool.objects.all()), _expire, _back_off))
register_chore(Chore(DEADLINES, CommWaitPool.objects.all(), expire_due))
