"""The one way to change a Job: lock it, read the clock, and write in bulk at the end."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import Any, Protocol, cast
from uuid import UUID

from django.db import models, transaction
from django.db.models import F, QuerySet

from workflows.db import clock
from workflows.db.bulk import Writer, writing
from workflows.db.statements import InIds, Statement
from workflows.definition.outcomes import Call, Ending
from workflows.definition.send_window import Window
from workflows.definition.values import Json, format_time
from workflows.engine.interpreter.records import StepRecord
from workflows.engine.interpreter.state import Index
from workflows.ids import new_id
from workflows.models import MAX_KEY_LENGTH, Effect, HistoryEntry, Job, Step
from workflows.models.files import FileUse
from workflows.models.history_kinds import JobHistory
from workflows.models.pauses import IsPaused
from workflows.models.subscriptions import subscribed_types
from workflows.queue.wakeups import EFFECTS, TURNS, notify
from workflows.registries import Registry

_ENDING_FIELDS = ("status", "labels", "sealed_output", "sealed_error", "finished_at", "pending")

# Holds each `EffectKind`, whose module builds on this one.
effect_registry = Registry[Any]("effect")


class StepPlace(Protocol):
    """Anything that names a step: a wait, an effect or a step's record."""

    @property
    def step_id(self) -> UUID: ...
    @property
    def node_id(self) -> str: ...
    @property
    def index(self) -> Index: ...


class JobTransaction:
    """Locked Jobs, the time at which they were locked, and the writes to make before commit."""

    def __init__(self, jobs: Iterable[Job], writer: Writer) -> None:
        self.jobs = {job.id: job for job in jobs}
        self.now = clock.now()
        # The steps settled here, for each Job that had no turn pending before.
        self.woken: dict[UUID, list[StepRecord]] = {}
        self._writer = writer
        self._inserts: dict[type[models.Model], list[models.Model]] = defaultdict(list)
        self._upserts: dict[tuple[type[models.Model], tuple[str, ...]], dict[object, Any]] = {}
        self._updates: dict[tuple[type[models.Model], object], dict[str, Any]] = {}
        self._deletes: dict[type[models.Model], set[object]] = defaultdict(set)

    def add(self, row: models.Model) -> None:
        self._inserts[type(row)].append(row)

    def upsert(self, row: models.Model, *fields: str) -> None:
        """Adds a row or, if its id is taken, sets only these fields. The flush reads them."""
        self._upserts.setdefault((type(row), fields), {})[row.pk] = row

    def change(self, row: models.Model, **values: Any) -> None:
        """Sets columns of a stored or added row, on the object and in the database."""
        for name, value in values.items():
            setattr(row, name, value)
        self._updates.setdefault((type(row), row.pk), {"id": row.pk}).update(values)

    def delete(self, model: type[models.Model], id: object) -> None:
        """Deletes a row that nothing refers to, after the other writes of the same flush."""
        self._deletes[model].add(id)

    def add_history(
        self, job: Job, kind: str, step: StepPlace | None = None, /, actor: str = "", **detail: Json
    ) -> None:
        entry = HistoryEntry(job_id=job.id, at=self.now, kind=kind, actor=actor[:MAX_KEY_LENGTH])
        if step:
            entry.node_id, entry.index = step.node_id, step.index
        entry.detail = detail or None
        self.add(entry)

    def enqueue_effect(
        self,
        job: Job,
        step: StepPlace,
        call: Call,
        *,
        key: UUID | None = None,
        due_at: datetime | None = None,
        outlives_step: bool = False,
    ) -> None:
        """Queues an effect. Unless it `outlives_step`, it is dropped if its step ends first."""
        effect = Effect(
            id=key or new_id(),
            job_id=job.id,
            workspace_id=job.workspace_id,
            step_id=step.step_id,
            node_id=step.node_id,
            index=step.index,
            kind=call.kind,
            due_at=due_at or self.now,
            max_attempts=call.retry.attempts,
            backoff_seconds=call.retry.backoff_seconds,
            repeatable=call.retry.repeatable,
            patient=call.retry.patient,
            outlives_step=outlives_step,
        )
        kind = effect_registry.get(call.kind)
        effect.place(job, kind.destination(job, call.request) if kind else None)
        effect.request = call.request
        if window := Window.of(call.request):
            effect.has_window = True
            if opens_at := window.next_opening(effect.due_at):
                effect.due_at = opens_at
                self.add_history(
                    job, JobHistory.SEND_WINDOW_CLOSED, step, until=format_time(opens_at)
                )
        self.add(effect)

    def settle(self, job: Job, step: StepPlace, ending: Ending) -> None:
        """Stores how an open step ended, and makes its Job's next turn due.

        The caller must be the only one who can: it has ended the wait, or holds the effect's claim.
        """
        record = StepRecord(step.step_id, step.node_id, step.index)
        record.end(ending)
        self.end_step(job, record, pending=True)
        if job.finished_at is None and job.due_at is None:
            self.change(job, status=Job.Status.RUNNING, due_at=self.now)
            self.woken[job.id] = []
        if job.id in self.woken:
            self.woken[job.id].append(record)

    def end_step(self, job: Job, record: StepRecord, *, pending: bool = False) -> None:
        row = self.step_row(job, record)
        row.pending = pending
        self.change(row, **{name: getattr(row, name) for name in _ENDING_FIELDS})

    def step_row(self, job: Job, record: StepRecord) -> Step:
        row = Step(
            id=record.step_id,
            job_id=job.id,
            position=record.position,
            node_id=record.node_id,
            index=record.index,
            status=record.status,
            labels=list(record.labels),
            started_at=self.now,
            finished_at=None if record.status in ("running", "waiting") else self.now,
        )
        row.input = record.input
        row.seal_output(record.output_text)
        for use in FileUse.by_job(job.id, record.output_text or ""):
            self.upsert(use, "file_id")
        if record.error:
            row.error = record.error_data
            self.add_history(job, JobHistory.STEP_FAILED, record, **vars(record.error))
        return row

    def flush(self, *, keep_job_changes: bool = False) -> None:
        """Lets later queries see what is buffered. It is sent when one of them needs it."""
        inserts, self._inserts = self._inserts, defaultdict(list)
        upserts, self._upserts = self._upserts, {}
        deletes, self._deletes = self._deletes, defaultdict(set)
        same_columns = defaultdict(list)
        for model, id in list(self._updates):
            if not (keep_job_changes and model is Job):
                values = self._updates.pop((model, id))
                same_columns[model, frozenset(values)].append(values)
        for rows in inserts.values():
            self._writer.insert(rows)
        for (_, fields), by_id in upserts.items():
            self._writer.insert(list(by_id.values()), or_update=fields)
        for (model, _), changes in same_columns.items():
            self._writer.update(model, changes)
        for model, ids in deletes.items():
            self._writer.delete(model, ids)
        if effects := inserts.get(Effect):
            notify(EFFECTS, min(cast(Effect, row).due_at for row in effects))


def locking_query(
    jobs: QuerySet[Job], *, skip_locked: bool = True, limit: int | None = None
) -> Statement[Job]:
    """Builds a query that locks `jobs`. Against deadlock, order them by id or skip locked ones."""
    jobs = jobs.select_for_update(no_key=True, of=("self",), skip_locked=skip_locked)
    # Read with the lock, the subscriptions cost no query, and need no cache that could be stale.
    jobs = jobs.annotate(subscribed_types=subscribed_types())
    jobs = jobs.annotate(is_paused=IsPaused("workflow__paused_at"))  # type: ignore[no-redef]
    return Statement(jobs.annotate(current_epoch=F("workflow__epoch")), limit)  # type: ignore[no-redef]


_JOBS = Job.objects.filter(InIds("id", "ids"))
_ALL, _FREE = locking_query(_JOBS.order_by("id"), skip_locked=False), locking_query(_JOBS)


def lock_jobs(
    job_ids: Collection[UUID], *, skip_locked: bool = False
) -> AbstractContextManager[JobTransaction]:
    """Locks these Jobs in a transaction. Always lock a Job before any row that belongs to it."""
    return lock_selected_jobs(_FREE if skip_locked else _ALL, ids=job_ids)


@contextmanager
def lock_selected_jobs(jobs: Statement[Job], **params: object) -> Iterator[JobTransaction]:
    with transaction.atomic(), writing() as writer:
        tx = JobTransaction(jobs.objects(**params), writer)
        yield tx
        tx.flush()
        # Also for a Job that was due already: a turn may have skipped it while it was locked here.
        if due_times := [job.due_at for job in tx.jobs.values() if job.due_at]:
            notify(TURNS, min(due_times))
