"""Ending waits. Answers, timeouts and withdrawals all pass one conditional update, so one wins."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TypeVar
from uuid import UUID

from django.db import connection
from django.db.models import F, Q, QuerySet

from waits.events.stop_on import apply_stop_events
from waits.history_kinds import WaitHistory
from waits.kinds import group_by_kind, wait_kind
from waits.models import CommWaitPool, Recipient
from waits.stored_data import update_wake_time
from workflows.db import clock
from workflows.db.statements import InIds, Param, Statement
from workflows.definition.outcomes import Ending
from workflows.definition.values import format_time
from workflows.engine import (
    Hold,
    JobTransaction,
    advance_woken_jobs,
    drop_effects,
    fetch_deferring_large,
    held_children,
    lock_jobs,
    withdraw_steps,
)
from workflows.errors import ConflictError
from workflows.queue.error_handling import lost_the_database
from workflows.trigger_chain import at_depth

Outcome = CommWaitPool.Outcome
T = TypeVar("T")

# An answer with less time left commits alone, since a failing turn would make it start again.
_TIME_FOR_A_TURN = timedelta(minutes=1)

_BY_ID = Statement(CommWaitPool.objects.filter(InIds("id", "ids")))
_STILL_OPEN = _BY_ID.narrowed(already_executed=False)
_OPEN_OF_STEPS = Statement(
    CommWaitPool.objects.filter(InIds("step_id", "steps"), already_executed=False)
)
_RECIPIENTS = Statement(Recipient.objects.filter(InIds("wait_id", "ids"), may_answer=True))


class WaitEndedError(ConflictError):
    def __init__(self) -> None:
        super().__init__("wait_ended", "This wait has already ended.")


def answerable() -> QuerySet[CommWaitPool]:
    """Select the waits that would take an answer now. To act on one, use `answering`."""
    return CommWaitPool.objects.filter(takes_answers(clock.now()))


def takes_answers(now: datetime | Param, path: str = "") -> Q:
    """Build the condition of `answerable`. `path`, such as "wait__", leads to the wait."""
    lookups = {
        "already_executed": False,
        "closes_at__gt": now,
        "job__epoch": F(f"{path}workflow__epoch"),
    }
    return Q(**{path + name: value for name, value in lookups.items()})


_ANSWERABLE = Statement(
    CommWaitPool.objects.filter(takes_answers(Param("now")), id=Param("id")).values_list("id")
)


def is_answerable(wait_id: UUID) -> bool:
    return bool(_ANSWERABLE.values(id=wait_id, now=clock.now()))


def open_waits(tx: JobTransaction, waits: QuerySet[CommWaitPool]) -> list[CommWaitPool]:
    """Read those of `waits` that have not ended, each with its locked Job."""
    still_open = waits.filter(already_executed=False)
    return _with_locked_jobs(tx, fetch_deferring_large(still_open, "sealed_data"))


def open_waits_of_steps(tx: JobTransaction, step_ids: Collection[UUID]) -> list[CommWaitPool]:
    """Like `open_waits`, for a path that every Job takes, and waits whose data is small."""
    return _with_locked_jobs(tx, _OPEN_OF_STEPS.objects(steps=step_ids))


def waits_by_id(tx: JobTransaction, ids: Collection[UUID]) -> dict[UUID, CommWaitPool]:
    """Read these waits, open or ended, each with its locked Job."""
    return {wait.id: wait for wait in _with_locked_jobs(tx, _BY_ID.objects(ids=ids))} if ids else {}


def _with_locked_jobs(tx: JobTransaction, waits: list[CommWaitPool]) -> list[CommWaitPool]:
    for wait in waits:
        wait.job = tx.jobs[wait.job_id]
    return waits


def if_answerable(tx: JobTransaction, wait_id: UUID | str) -> list[CommWaitPool]:
    """Read the wait under the lock. The list is empty unless it would take an answer now."""
    waits = waits_by_id(tx, [UUID(str(wait_id))]).values()
    return [wait for wait in waits if wait.job.is_live and wait.takes_answers_at(tx.now)]


def with_rivals(tx: JobTransaction, waits: Sequence[CommWaitPool]) -> list[CommWaitPool]:
    groups, known = {wait.group for wait in waits if wait.group}, set(waits)
    rivals = open_waits(tx, CommWaitPool.objects.filter(group__in=groups)) if groups else []
    return [*waits, *(rival for rival in rivals if rival not in known)]


def still_unanswered(tx: JobTransaction, waits: Sequence[CommWaitPool]) -> list[CommWaitPool]:
    """Apply stored answers to these waits and their rivals, and return those still open."""
    contenders = with_rivals(tx, waits)
    over: set[UUID] = set()
    for kind, alike in group_by_kind(contenders).items():
        if undecided := [wait for wait in alike if wait.race_id not in over]:
            kind.take_stored_answers(tx, undecided)
        over |= {wait.race_id for wait in alike if wait.already_executed}
    return [wait for wait in contenders if wait.race_id not in over]


@contextmanager
def answering(wait: CommWaitPool) -> Iterator[tuple[JobTransaction, CommWaitPool]]:
    """Lock the wait's Job and yield the wait, or raise `WaitEndedError` if it takes no answer."""
    with lock_jobs([wait.job_id]) as tx:
        # A stored `stopOn` event came first, however far behind the workers are.
        apply_stop_events(tx, [job for job in tx.jobs.values() if job.is_live])
        current = list(waits_by_id(tx, [wait.id]).values())
        in_time = current and current[0].job.is_live and current[0].takes_answers_at(tx.now)
        is_ending = Hold.ENDING in held_children(tx.jobs.values()).values()
        if in_time and not is_ending and still_unanswered(tx, current):
            yield tx, current[0]
            return
    # Out here, so that a stored answer or stop which has just won is committed.
    raise WaitEndedError


def answer_and_advance(wait: CommWaitPool, act: Callable[[JobTransaction, CommWaitPool], T]) -> T:
    """Run `act` under `answering`, and take the turn that it makes due in the same commit.

    If the turn fails, `act` runs again and commits alone. A worker then meets the fault, and
    reports it. Inside a caller's transaction, the turn is always left to a worker.
    """
    is_own_transaction, turn_session = not connection.in_atomic_block, None
    try:
        with answering(wait) as (tx, current):
            result = act(tx, current)
            has_time = current.closes_at - tx.now > _TIME_FOR_A_TURN
            if is_own_transaction and has_time and tx.woken:
                turn_session = connection.connection
                # As in a worker, whatever the request's header says.
                with at_depth(0):
                    advance_woken_jobs(tx)
            return result
    except Exception as error:
        # If that session is gone, the commit may have succeeded. Django has then reconnected.
        is_same_session = turn_session is not None and turn_session is connection.connection
        if not is_same_session or lost_the_database(error):
            raise
    with answering(wait) as (tx, current):
        return act(tx, current)


def end_waits(
    tx: JobTransaction, endings: Sequence[tuple[CommWaitPool, Ending]], outcome: Outcome
) -> None:
    """End open waits, no two of them rivals, and settle their steps. Their rivals are withdrawn."""
    waits = [wait for wait, _ in endings]
    _mark_ended(tx, waits, outcome)
    if asking := [wait for wait in waits if wait_kind(wait.kind).has_effects]:
        drop_effects({wait.job_id for wait in asking}, [wait.step_id for wait in asking])
    for wait, ending in endings:
        tx.settle(wait.job, wait, ending)
        wait_kind(wait.kind).ended(tx, wait, ending)
    if racing := [wait for wait in waits if wait.group]:
        job_ids = {wait.job_id for wait in racing}
        rivals = CommWaitPool.objects.filter(
            group__in=[wait.group for wait in racing], already_executed=False
        )
        withdraw_steps(tx, job_ids, "lost_race", list(rivals.values_list("step_id", flat=True)))


def move_deadlines(
    tx: JobTransaction, waits: Sequence[CommWaitPool], delay: timedelta, actor: str
) -> None:
    """Put off the deadlines of open waits of one race, which closes at its earliest one."""
    for wait in waits:
        deadline = wait.expires_at + delay
        detail = {"from": format_time(wait.expires_at), "to": format_time(deadline)}
        wait.expires_at = deadline
        update_wake_time(wait)
        tx.change(wait, expires_at=deadline, sealed_data=wait.sealed_data)
        tx.add_history(wait.job, WaitHistory.WAIT_EXTENDED, wait, actor=actor, **detail)
    contenders = with_rivals(tx, waits)
    closes_at = min(contender.expires_at for contender in contenders)
    for contender in contenders:
        if contender.closes_at != closes_at:
            tx.change(contender, closes_at=closes_at, due_at=closes_at)
            contender.recipients.update(open_until=closes_at)
            wait_kind(contender.kind).extended(tx, contender)


def withdraw_waits(tx: JobTransaction, waits: Sequence[CommWaitPool], reason: str) -> None:
    """End waits with no answer. The engine cancels their steps and drops their effects itself."""
    _mark_ended(tx, waits, Outcome.WITHDRAWN)
    for wait in waits:
        tx.add_history(wait.job, WaitHistory.WAIT_WITHDRAWN, wait, reason=reason)
        wait_kind(wait.kind).ended(tx, wait, reason)
    for kind, alike in group_by_kind(waits).items():
        kind.withdrawn(tx, alike, reason)


def _mark_ended(tx: JobTransaction, waits: Sequence[CommWaitPool], outcome: Outcome) -> None:
    tx.flush()
    ended = {"already_executed": True, "outcome": outcome, "ended_at": tx.now, "due_at": None}
    if waits and _STILL_OPEN.update(ended, ids=[wait.id for wait in waits]) != len(waits):
        raise WaitEndedError
    for wait in waits:
        vars(wait).update(ended)
    if asking := [wait.id for wait in waits if wait_kind(wait.kind).has_effects]:
        _RECIPIENTS.update({"open_until": None}, ids=asking)
