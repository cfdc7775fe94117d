"""Cancelling from inside a caller's transaction, which may stay open and must lock no Job."""

from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from workflows.engine.crew import BATCH
from workflows.engine.faults import report, together_or_singly
from workflows.engine.ledger import Ledger, locked
from workflows.engine.stopping import fail_disabled, finish
from workflows.errors import ConflictError
from workflows.models import CancelRequest, Job
from workflows.statements import Among, Statement

_AFTER_A_FAULT = timedelta(minutes=1)
_REQUESTS = Statement(CancelRequest.objects.filter(Among("job_id", "jobs")))


def request_cancel(job: Job, *, actor: str) -> None:
    if job.finished_at is None:
        CancelRequest.objects.create(job_id=job.id, actor=actor, due_at=timezone.now())
        # At once, so that the caller finds it done. The sweep covers a crash in between.
        transaction.on_commit(lambda: _cancel([job.id]), robust=True)
    elif job.status != Job.Status.CANCELLED:
        raise ConflictError("job_finished", f"Job {job.id} is already {job.status}.")


def cancel_requested(ledger: Ledger) -> None:
    """A turn begins with this, so no step begins once a request is committed."""
    requests = _REQUESTS.objects(jobs=ledger.jobs)
    for request in requests:
        if (job := ledger.jobs[request.job_id]).finished_at is None:
            finish(ledger, [job], Job.Status.CANCELLED, actor=request.actor)
    if requests:
        CancelRequest.objects.filter(id__in=[request.id for request in requests]).delete()


def cancel_due() -> int:
    due = CancelRequest.objects.filter(due_at__lte=timezone.now()).order_by("due_at")
    job_ids = list(due.values_list("job_id", flat=True)[:BATCH])
    if job_ids:
        together_or_singly(job_ids, _cancel, _put_off)
    return len(job_ids)


def _cancel(job_ids: Collection[UUID]) -> None:
    with locked(job_ids) as ledger:
        fail_disabled(ledger)
        cancel_requested(ledger)
        if erased := set(job_ids) - set(ledger.jobs):
            CancelRequest.objects.filter(job_id__in=erased).delete()


def _put_off(job_id: UUID, error: Exception) -> None:
    report("Cancelling", error, job_id)
    CancelRequest.objects.filter(job_id=job_id).update(due_at=timezone.now() + _AFTER_A_FAULT)
