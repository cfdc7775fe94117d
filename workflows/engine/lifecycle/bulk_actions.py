"""Cancels or retries many Jobs in the background, a batch at a time.

The Jobs are written down when the action starts. A batch commits its changes to them together
with their outcomes, so each is acted on once, whenever a process dies.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.contrib.auth import get_user_model
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from workflows.db import clock
from workflows.db.bulk import insert_selected
from workflows.engine.effects.unknown_outcomes import doubts_before_retry
from workflows.engine.lifecycle.finish import fail_disabled, finish_jobs
from workflows.engine.lifecycle.retry import refuse_unless_retriable, retry_locked_job
from workflows.engine.transaction import JobTransaction, lock_jobs
from workflows.errors import ConflictError, EzFlowError
from workflows.models import MAX_KEY_LENGTH, BulkAction, BulkItem, Job
from workflows.queue.error_handling import report_error, retry_singly_on_error
from workflows.queue.wakeups import BULK_ACTIONS, notify
from workflows.workspaces.access import workspaces_of
from workflows.workspaces.change_log import log_change
from workflows.workspaces.models import Workspace

Outcome = BulkItem.Outcome

JOBS_PER_BATCH = 125
# Retries are made one by one. A batch of them ends after this long, so that other work gets a turn.
SECONDS_PER_BATCH = 0.2
_PAUSE_WHILE_LOCKED = timedelta(milliseconds=500)


class _Result(NamedTuple):
    item: BulkItem
    outcome: str
    reason: str = ""


@transaction.atomic
def start_bulk_action(
    workspace: Workspace,
    kind: str,
    jobs: QuerySet[Job],
    *,
    user: Any,
    actor: str,
    shown_at: datetime,
    despite_doubt: Collection[UUID] = (),
) -> BulkAction:
    """Stores an action on the Jobs that `jobs` selects at this moment."""
    now = clock.now()
    action = BulkAction(workspace=workspace, kind=kind, shown_at=shown_at, created_at=now)
    action.user, action.actor, action.due_at = str(user.pk), actor[:MAX_KEY_LENGTH], now
    chosen = jobs.filter(workspace=workspace).order_by("-created_at").values("id")
    action.total = insert_selected(BulkItem, "job", chosen, action=action.id)
    if not action.total:
        raise ConflictError("no_jobs", "Nothing was done, because no Job matches any more.")
    action.save(force_insert=True)
    action.items.filter(job_id__in=despite_doubt).update(despite_doubt=True)
    log_change(workspace.id, f"Started bulk {kind} {action.id} (Jobs: {action.total:,}).")
    notify(BULK_ACTIONS)
    return action


@transaction.atomic
def stop_bulk_action(action: BulkAction, *, actor: str) -> None:
    """Ends an action after the batch that is under way. One that has ended stays as it is."""
    running = BulkAction.objects.filter(id=action.id, finished_at=None)
    if running.update(due_at=None, finished_at=clock.now(), stop_reason=f"{actor} stopped it."):
        log_change(action.workspace_id, f"Stopped bulk {action.kind} {action.id}.")


def advance_bulk_actions(only: UUID | None = None) -> int:
    """Does one batch of the action that has waited longest, so that several take turns."""
    due = BulkAction.objects.filter(due_at__lte=clock.now()).order_by("due_at")
    if only:
        due = due.filter(id=only)
    with transaction.atomic():
        action = due.select_for_update(skip_locked=True).first()
        if action is None:
            return 0
        reached = 0
        if _is_still_allowed(action):
            reached = _run_batch(action)
        else:
            action.stop_reason = f"It stopped because {action.actor} may no longer operate Jobs."
        now = clock.now()
        if action.stop_reason or not _pending(action).exists():
            _finish(action, now)
        else:
            action.due_at = now if reached else now + _PAUSE_WHILE_LOCKED
        action.save()
    return reached or 1


def _is_still_allowed(action: BulkAction) -> bool:
    user = get_user_model()._default_manager.filter(pk=action.user).first()
    return user is not None and workspaces_of(user).filter(id=action.workspace_id).exists()


def _pending(action: BulkAction) -> QuerySet[BulkItem]:
    return action.items.filter(outcome=Outcome.PENDING).order_by("id")


def _finish(action: BulkAction, now: datetime) -> None:
    action.due_at, action.finished_at = None, now
    if not action.stop_reason:
        # The items that are missing were deleted with their Jobs before they were reached.
        _add_counts(action, Counter({Outcome.SKIPPED: action.count_of(Outcome.PENDING)}))


def _add_counts(action: BulkAction, counts: Counter[str]) -> None:
    action.counts = dict(Counter(action.counts) + counts)


def _run_batch(action: BulkAction) -> int:
    """Acts on the next Jobs, and counts those that it reached. Locked ones stay pending."""
    items = list(_pending(action)[:JOBS_PER_BATCH])
    results: list[_Result] = []

    def act_on(some: Sequence[BulkItem]) -> None:
        with lock_jobs([item.job_id for item in some], skip_locked=True) as tx:
            fail_disabled(tx)
            locked = [item for item in some if item.job_id in tx.jobs]
            made = list(_ACTS[action.kind](tx, action, locked))
        # Only now is it certain that their writes were accepted.
        results.extend(made)

    def refuse(item: BulkItem, error: Exception) -> None:
        results.append(_Result(item, Outcome.REFUSED, _explain(error, item.job_id)))

    with retry_singly_on_error(items, lambda item: act_on([item]), refuse):
        act_on(items)
    _store(action, results)
    if not results:
        _drop_orphans(items)
    return len(results)


def _explain(error: Exception, job_id: UUID) -> str:
    if isinstance(error, EzFlowError):
        return error.message
    if isinstance(error, IntegrityError):
        return "Another Job took its session at that moment."
    return report_error("A bulk action", error, job_id).message


def _store(action: BulkAction, results: Sequence[_Result]) -> None:
    alike = defaultdict(list)
    for item, outcome, reason in results:
        alike[outcome, reason].append(item.id)
    for (outcome, reason), ids in alike.items():
        BulkItem.objects.filter(id__in=ids).update(outcome=outcome, reason=reason)
    _add_counts(action, Counter(result.outcome for result in results))


def _drop_orphans(items: Sequence[BulkItem]) -> None:
    """Deletes the items whose Job was being deleted while they were inserted."""
    jobs = Job.objects.filter(id__in=[item.job_id for item in items])
    kept = set(jobs.values_list("id", flat=True))
    BulkItem.objects.filter(id__in=[item.id for item in items if item.job_id not in kept]).delete()


def _cancel(tx: JobTransaction, action: BulkAction, items: list[BulkItem]) -> Iterator[_Result]:
    unfinished = []
    for item in items:
        job = tx.jobs[item.job_id]
        if job.finished_at:
            yield _Result(item, Outcome.SKIPPED, f"It was already {job.status.lower()}.")
        else:
            unfinished.append(job)
            yield _Result(item, Outcome.DONE)
    finish_jobs(tx, unfinished, Job.Status.CANCELLED, actor=action.actor)


def _retry(tx: JobTransaction, action: BulkAction, items: list[BulkItem]) -> Iterator[_Result]:
    doubts = doubts_before_retry(tx.jobs.values())
    deadline = time.monotonic() + SECONDS_PER_BATCH
    for item in items:
        job, doubt = tx.jobs[item.job_id], doubts.get(item.job_id)
        try:
            if job.status != Job.Status.FAILED:
                yield _Result(item, Outcome.SKIPPED, f"It was already {job.status.lower()}.")
            elif job.finished_at and job.finished_at > action.shown_at:
                yield _Result(item, Outcome.SKIPPED, "It failed after the Jobs were shown.")
            elif doubt and not (item.despite_doubt and doubt.at <= action.shown_at):
                refuse_unless_retriable(job, "retried")
                yield _Result(item, Outcome.IN_DOUBT, doubt.message)
            else:
                retry_locked_job(tx, job, action.actor)
                # The next Job may have the same session, and must find it taken.
                tx.flush()
                yield _Result(item, Outcome.DONE)
        except ConflictError as error:
            yield _Result(item, Outcome.REFUSED, error.message)
        if time.monotonic() > deadline:
            return


_ACTS: dict[str, Callable[[JobTransaction, BulkAction, list[BulkItem]], Iterator[_Result]]] = {
    BulkAction.Kind.CANCEL: _cancel,
    BulkAction.Kind.RETRY: _retry,
}
