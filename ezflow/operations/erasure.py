"""Erasing the Jobs and events that mention one address. Nothing indexes that, so all are read."""

import time
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from ezflow.operations.mentions import Search, clean_contact, job_tables
from ezflow.operations.needed_events import NeededEvents
from ezflow.operations.retention import jobs_at_rest
from waits.models import Event
from workflows.engine.crew import BATCH
from workflows.engine.jobs import delete_job
from workflows.engine.ledger import locked
from workflows.errors import ConflictError, InvalidError
from workflows.models import Job
from workflows.workspaces.models import Workspace

SECONDS_A_CALL = 3.0


@dataclass
class Erased:
    jobs: list[str] = field(default_factory=list)
    # They mention it, and are kept: they, a call of theirs or their clean-up are still going.
    unfinished_jobs: list[str] = field(default_factory=list)
    # Part of them can't be decrypted, and the rest doesn't mention it.
    unreadable_jobs: list[str] = field(default_factory=list)
    # Those that belong to no Job.
    events: int = 0
    events_kept: int = 0


class Erasure:
    """A cursor is "" at the start, then the last Job's id, then the last event's."""

    def __init__(self, workspace: Workspace, mode: str, address: str, *, dry_run: bool) -> None:
        self.address = clean_contact(address)
        self.erased = Erased()
        self._scope = {"workspace": workspace, "mode": mode}
        self._dry_run = dry_run

    def go_on(self, cursor: str) -> str | None:
        """Works for a few seconds, and returns where to go on, or None at the end."""
        place: UUID | int | None = _place(cursor)
        ends, needed = time.monotonic() + SECONDS_A_CALL, NeededEvents()
        while place is not None:
            if isinstance(place, UUID):
                place = self._jobs(place, needed)
            else:
                place = self._events(place, needed)
            if place is not None and time.monotonic() > ends:
                return str(place)
        return None

    def _jobs(self, after: UUID, needed: NeededEvents) -> UUID | int:
        ids = _page(Job.objects.filter(**self._scope, id__gt=after))
        search = Search(self.address)
        for model, job_id in job_tables().items():
            search.through(model._base_manager.filter(**{f"{job_id}__in": ids}), job_id)
        at_rest = jobs_at_rest().filter(id__in=search.found).only("id")
        erased = {job.id for job in at_rest if self._dry_run or _deleted(job, needed)}
        self.erased.jobs += map(str, sorted(erased))
        self.erased.unfinished_jobs += map(str, sorted(search.found - erased))
        self.erased.unreadable_jobs += map(str, sorted(search.unreadable - search.found))
        return ids[-1] if ids else 0

    def _events(self, after: int, needed: NeededEvents) -> int | None:
        ids = _page(Event.objects.filter(**self._scope, job=None, id__gt=after))
        search = Search(self.address)
        search.through(Event.objects.filter(id__in=ids), "id")
        needless = search.found - needed.among(Event.objects.filter(id__in=search.found))
        if not self._dry_run:
            Event.objects.filter(id__in=needless).delete()
        self.erased.events += len(needless)
        self.erased.events_kept += len((search.found | search.unreadable) - needless)
        return ids[-1] if ids else None


def _deleted(job: Job, needed: NeededEvents) -> bool:
    try:
        with locked([job.id]):
            runs = Job.objects.filter(cleans_up__job=job).values_list("id", flat=True)
            needed.spare_from([job.id, *runs])
            delete_job(job)
    except ConflictError:
        return False
    return True


def _page(rows: QuerySet[Job] | QuerySet[Event]) -> list[Any]:
    return list(rows.order_by("id").values_list("id", flat=True)[:BATCH])


def _place(cursor: str) -> UUID | int:
    try:
        return int(cursor) if cursor.isdecimal() and len(cursor) < 19 else UUID(cursor or "0" * 32)
    except ValueError:
        raise InvalidError("invalid_cursor", "`cursor` is not one that this call gave.") from None
