"""Erases one address from Jobs, decision records, events and stored values.

Nothing indexes addresses, so all of them are read.
"""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from approvals.models import ArchivedDecision, ArchivedJob
from approvals.records.archive import erase_person
from approvals.records.decision_record import approvals_among
from ezflow.accounts.cleanup import erase_invitation
from ezflow.operations.address_search import Search, clean_contact, contact_digests, job_tables
from ezflow.operations.deletion import erase_events
from ezflow.operations.needed_events import NeededEvents
from ezflow.operations.retention import jobs_at_rest
from ezflow.operations.stored_values import erase_value
from waits.models import CommWaitPool, Event
from waits.models.forms import FormSubmission
from waits.recipients.erasure import erase_delegations, erase_from_groups
from workflows.engine import erase_job
from workflows.errors import ConflictError, InvalidError, UnreadableError
from workflows.models import Job, StoredValue, WebhookRequest
from workflows.queue.runner import BATCH_SIZE
from workflows.workspaces.change_log import log_change
from workflows.workspaces.models import Workspace

SECONDS_PER_CALL = 3.0


@dataclass
class Erased:
    jobs: list[str] = field(default_factory=list)
    # They mention it, and are kept: they are still going, or have a call or clean-up pending.
    unfinished_jobs: list[str] = field(default_factory=list)
    # Part of them, or of the records that they left, can't be decrypted and may mention it.
    unreadable_jobs: list[str] = field(default_factory=list)
    # Decision records that were blanked.
    decisions: int = 0
    # Those that belong to no Job.
    events: int = 0
    events_kept: int = 0
    # Stored values that mention it, and those that can't be decrypted.
    values: int = 0
    values_kept: int = 0
    # The groups that it was taken out of, and the delegations from or to it that were ended.
    groups: int = 0
    delegations: int = 0


class _Cursor(NamedTuple):
    """How far an erasure has got: the table that it is reading, and the last id read there."""

    table: str
    after: Any


# In this order, what a deleted Job leaves behind is searched later.
_JOBS = _Cursor("jobs", UUID(int=0))
_RECORDS = _Cursor("records", UUID(int=0))
_EVENTS = _Cursor("events", 0)
_VALUES = _Cursor("values", UUID(int=0))


class Erasure:
    def __init__(self, workspace: Workspace, mode: str, address: str, *, dry_run: bool) -> None:
        self.address = clean_contact(address)
        self.erased = Erased()
        self._workspace, self._mode = workspace, mode
        self._scope = {"workspace": workspace, "mode": mode}
        self._dry_run = dry_run

    def run(self, cursor: str) -> str | None:
        """Work for a few seconds from `cursor`, "" at first. Returns the next, or None if done."""
        position: _Cursor | None = _parse_cursor(cursor) if cursor else _JOBS
        if not self._dry_run:
            # A receipt may name the person, and only its browser has the key to search it.
            FormSubmission.forget_responses(older_than=timedelta(0))
        deadline, before = time.monotonic() + SECONDS_PER_CALL, self._counts()
        steps: dict[str, Callable[[Any], _Cursor | None]] = {
            "jobs": self._erase_jobs,
            "records": self._erase_records,
            "events": self._erase_events,
            "values": self._erase_values,
        }
        try:
            if not cursor:
                self._erase_from_settings()
                self._erase_webhook_requests()
            while position is not None:
                position = steps[position.table](position.after)
                if position is not None and time.monotonic() > deadline:
                    return f"{position.table}.{position.after}"
            return None
        finally:
            self._log(self._counts() - before, is_start=not cursor)

    def _counts(self) -> Counter[str]:
        erased = self.erased
        jobs, records, events = len(erased.jobs), erased.decisions, erased.events
        counts = {"Jobs": jobs, "decision records": records, "events": events}
        counts |= {"groups": erased.groups, "delegations": erased.delegations}
        return Counter(counts | {"stored values": erased.values})

    def _log(self, counts: Counter[str], *, is_start: bool) -> None:
        """Log what this call erased. The log is kept for good, so it doesn't name the address."""
        if not self._dry_run and (counts or is_start):
            what = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
            verb = "Erased" if is_start else "Went on erasing"
            detail = f" ({what})" if what else ""
            log_change(self._workspace.id, f"{verb} an address in {self._mode} mode{detail}.")

    def _erase_from_settings(self) -> None:
        where = (self._workspace, self._mode, Search(self.address).is_in)
        self.erased.groups += erase_from_groups(*where, dry_run=self._dry_run)
        self.erased.delegations += erase_delegations(*where, dry_run=self._dry_run)
        if not self._dry_run:
            erase_invitation(self._workspace, self._mode, self.address)

    def _erase_webhook_requests(self) -> None:
        """Delete the logged requests that mention the address, or can't be read and so may."""
        if not self._dry_run:
            search = Search(self.address)
            search.scan(WebhookRequest.objects.filter(**self._scope), "id")
            WebhookRequest.objects.filter(id__in=search.found | search.unreadable).delete()

    def _erase_jobs(self, after: UUID) -> _Cursor:
        ids = _next_ids(Job.objects.filter(**self._scope, id__gt=after))
        search = Search(self.address)
        for model, job_id in job_tables().items():
            search.scan(model._base_manager.filter(**{f"{job_id}__in": ids}), job_id)
        approvals = approvals_among(CommWaitPool.objects.filter(job_id__in=search.found))
        records = Counter(approvals.values_list("job_id", flat=True))
        kept = set(search.found)
        for job in jobs_at_rest().filter(id__in=search.found).order_by("id").only("id"):
            if self._dry_run or _try_to_erase(job, search):
                kept.remove(job.id)
                self.erased.jobs.append(str(job.id))
                self.erased.decisions += records[job.id]
        self.erased.unfinished_jobs += map(str, sorted(kept))
        self.erased.unreadable_jobs += map(str, sorted(search.unreadable - search.found))
        return _JOBS._replace(after=ids[-1]) if ids else _RECORDS

    def _erase_records(self, after: UUID) -> _Cursor:
        """Blank the records of Jobs that were deleted earlier."""
        ids = _next_ids(ArchivedJob.objects.filter(**self._scope, id__gt=after))
        search, digests = Search(self.address), contact_digests(self.address)
        search.scan(ArchivedDecision.objects.filter(job_id__in=ids), "job_id")
        for job in ArchivedJob.objects.filter(id__in=ids):
            try:
                if digests.intersection(job.mentions or ()):
                    search.found.add(job.id)
            except UnreadableError:
                search.unreadable.add(job.id)
        for job_id in search.found:
            if self._dry_run or erase_person(job_id, search.is_in):
                self.erased.decisions += ArchivedDecision.objects.filter(job_id=job_id).count()
        self.erased.unreadable_jobs += map(str, sorted(search.unreadable))
        return _RECORDS._replace(after=ids[-1]) if ids else _EVENTS

    def _erase_events(self, after: int) -> _Cursor:
        ids = _next_ids(Event.objects.filter(**self._scope, job=None, id__gt=after))
        search = Search(self.address)
        search.scan(Event.objects.filter(id__in=ids), "id")
        erasable = search.found - NeededEvents().among(Event.objects.filter(id__in=search.found))
        if not self._dry_run:
            erase_events(Event.objects.filter(id__in=erasable))
        self.erased.events += len(erasable)
        self.erased.events_kept += len((search.found | search.unreadable) - erasable)
        return _EVENTS._replace(after=ids[-1]) if ids else _VALUES

    def _erase_values(self, after: UUID) -> _Cursor | None:
        ids = _next_ids(StoredValue.objects.filter(**self._scope, id__gt=after))
        search = Search(self.address)
        search.scan(StoredValue.objects.filter(id__in=ids), "id")
        self.erased.values += sum(self._dry_run or erase_value(id) for id in search.found)
        self.erased.values_kept += len(search.unreadable)
        return _VALUES._replace(after=ids[-1]) if ids else None


def _try_to_erase(job: Job, search: Search) -> bool:
    """Erase a Job, and the person from its records. False if it has to be kept for now."""
    try:
        with transaction.atomic():
            erase_job(job)
            erase_person(job.id, search.is_in)
    except ConflictError:
        return False
    return True


def _next_ids(rows: QuerySet[Any]) -> list[Any]:
    return list(rows.order_by("id").values_list("id", flat=True)[:BATCH_SIZE])


def _parse_cursor(cursor: str) -> _Cursor:
    table, _, after = cursor.partition(".")
    with suppress(ValueError):
        if table in (_JOBS.table, _RECORDS.table, _VALUES.table):
            return _Cursor(table, UUID(after))
        if table == _EVENTS.table and after.isdecimal() and len(after) < 19:
            return _Cursor(table, int(after))
    raise InvalidError("invalid_cursor", "`cursor` is not one that this call gave.")
