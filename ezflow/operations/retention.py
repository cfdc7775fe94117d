"""Deleting what is past its time, a bounded batch at a time."""

import time
from collections import Counter
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.apps import apps
from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet, Subquery

from approvals.models import ArchivedDecision, ArchivedJob
from ezflow.accounts import cleanup
from ezflow.notifications.deliveries import expired_deliveries
from ezflow.operations.deletion import delete_events, oldest_kept_event
from ezflow.operations.needed_events import NeededEvents
from ezflow.operations.stored_values import EXPIRED_PER_BATCH, delete_expired_values
from ezflow.operations.unused_files import FILES_PER_BATCH, review_due_files
from waits.models import Event
from waits.models.forms import FormSubmission
from workflows.db import clock
from workflows.engine import delete_locked_jobs, lock_jobs
from workflows.models import (
    BulkAction,
    BulkItem,
    ChildRun,
    CleanUp,
    Effect,
    Firing,
    Job,
    Step,
    UsedIdempotencyKey,
    WorkflowVersion,
)
from workflows.models.catalog import DRAFT_PREFIX
from workflows.models.pending_work import CLEAN_UP_OWED
from workflows.models.webhook_requests import WebhookRequest
from workflows.queue.runner import BATCH_SIZE

SECONDS_PER_CALL = 2.0
_ROWS_PER_BATCH = 1000
# A batch ends with the Job that takes it past this.
_STEPS_PER_BATCH = 10_000


def prune_for_a_while(after_event: int, deleted: Counter[str]) -> int | None:
    """Prune for a few seconds, adding to `deleted`. Return the next `after_event`, or None."""
    pruning, deadline = _Pruning(after_event, deleted), time.monotonic() + SECONDS_PER_CALL
    parts = [
        pruning.small_tables,
        pruning.jobs,
        pruning.decisions,
        pruning.events,
        pruning.values,
        pruning.files,
    ]
    while parts := [part for part in parts if part()]:
        if time.monotonic() > deadline:
            return pruning.after_event
    return None


class _Pruning:
    """Each method does one batch, and says whether there may be more."""

    def __init__(self, after_event: int, deleted: Counter[str]) -> None:
        self.after_event, self.deleted = after_event, deleted
        self._needed = NeededEvents()

    def small_tables(self) -> bool:
        old_actions = BulkAction.objects.filter(finished_at__lt=_oldest_kept_job())
        expired: dict[str, QuerySet[Any]] = {
            **cleanup.expired_rows(),
            "form submissions": FormSubmission.expired(),
            "deliveries": expired_deliveries(),
            "webhook requests": WebhookRequest.objects.filter(at__lt=oldest_kept_event()),
            "idempotency keys": UsedIdempotencyKey.objects.filter(erased_at__lt=_oldest_kept_job()),
            "bulk actions' results": BulkItem.objects.filter(action__in=old_actions),
            "bulk actions": old_actions.filter(
                ~Exists(BulkItem.objects.filter(action=OuterRef("id")))
            ),
            "unsaved texts of test runs": _unused_drafts(),
            "skipped starts": Firing.objects.filter(
                skip_reason__gt="", last_at__lt=_oldest_kept_job()
            ),
        }
        FormSubmission.forget_responses()
        if apps.is_installed("django.contrib.sessions"):
            sessions = apps.get_model("sessions", "Session").objects
            expired["sessions"] = sessions.filter(expire_date__lt=clock.now())
        deleted = {
            name: rows.filter(pk__in=rows.values("pk")[:_ROWS_PER_BATCH]).delete()[0]
            for name, rows in expired.items()
        }
        self.deleted.update(deleted)
        return _ROWS_PER_BATCH in deleted.values()

    def jobs(self) -> bool:
        if not (ids := _batch_of(_expired_jobs())):
            return False
        with lock_jobs(ids, skip_locked=True) as tx:
            # Asked again under the lock: one may have been retried.
            ids = list(_expired_jobs().filter(id__in=tx.jobs).values_list("id", flat=True))
            delete_locked_jobs(ids, erasing=False)
        self.deleted["jobs"] += len(ids)
        return bool(ids)

    def decisions(self) -> bool:
        cutoff = clock.now() - timedelta(days=settings.EZFLOW_KEEP_DECISIONS_DAYS)
        expired = ArchivedJob.objects.filter(finished_at__lt=cutoff).order_by("finished_at")
        ids = list(expired.values_list("id", flat=True)[:BATCH_SIZE])
        _, counts = ArchivedJob.objects.filter(id__in=ids).only("id").delete()
        self.deleted["decision records"] += counts.get(ArchivedDecision._meta.label, 0)
        return len(ids) == BATCH_SIZE

    def values(self) -> bool:
        if deleted := delete_expired_values():
            self.deleted["stored values"] += deleted
        return deleted == EXPIRED_PER_BATCH

    def files(self) -> bool:
        reviewed, deleted = review_due_files()
        if deleted:
            self.deleted["unused files"] += deleted
        return reviewed == FILES_PER_BATCH

    def events(self) -> bool:
        """Delete old events in the order of their ids, which spares the table an index on time."""
        cutoff = oldest_kept_event()
        page = Event.objects.filter(id__gt=self.after_event).order_by("id")[:_ROWS_PER_BATCH]
        old = [id for id, at in page.values_list("id", "received_at") if at < cutoff]
        if not old:
            return False
        deletable = set(old) - self._needed.among(Event.objects.filter(id__in=old))
        self.deleted["events"] += delete_events(deletable)
        self.after_event = old[-1]
        return True


def _oldest_kept_job() -> datetime:
    return clock.now() - timedelta(days=settings.EZFLOW_KEEP_JOBS_DAYS)


def _unused_drafts() -> QuerySet[WorkflowVersion]:
    drafts = WorkflowVersion.objects.filter(
        workflow__slug__startswith=DRAFT_PREFIX, created_at__lt=_oldest_kept_job()
    )
    runs = Job.objects.filter(
        workspace=OuterRef("workflow__workspace"),
        workflow=OuterRef("workflow"),
        version=OuterRef("id"),
    )
    return drafts.filter(~Exists(runs))


def _expired_jobs() -> QuerySet[Job]:
    cutoff = _oldest_kept_job()
    # A clean-up holds a copy of its Job's data, and needs the Job to know what in it is `secret`.
    kept_clean_ups = CleanUp.objects.filter(job=OuterRef("id"), run__finished_at__gte=cutoff)
    # A parent that goes on, or may be retried, still needs its children.
    needed = ChildRun.objects.filter(child=OuterRef("id")).exclude(
        parent__status__in=[Job.Status.COMPLETED, Job.Status.CANCELLED]
    )
    return jobs_at_rest().filter(~Exists(kept_clean_ups), ~Exists(needed), finished_at__lt=cutoff)


def jobs_at_rest() -> QuerySet[Job]:
    """Select the finished Jobs that have no call, event or clean-up pending."""
    own = {"job": OuterRef("id")}
    return Job.objects.filter(
        ~Exists(Effect.objects.filter(**own)),
        ~Exists(Event.objects.filter(**own, due_at__isnull=False)),
        ~Exists(CleanUp.objects.filter(CLEAN_UP_OWED, **own)),
        ~Exists(CleanUp.objects.filter(CLEAN_UP_OWED, run=OuterRef("id"))),
        finished_at__isnull=False,
    )


def _batch_of(jobs: QuerySet[Job]) -> list[UUID]:
    last_step = Step.objects.filter(job=OuterRef("id")).order_by("-position").values("position")
    ids, steps = [], 0
    sizes = jobs.order_by("finished_at").values_list("id", Subquery(last_step[:1]))
    for id, size in sizes[:BATCH_SIZE]:
        ids.append(id)
        steps += size or 0
        if steps > _STEPS_PER_BATCH:
            break
    return ids
