"""Reading, only when a template asks, what a Job keeps outside its snapshot."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from uuid import UUID

from cachetools import TTLCache
from django.contrib.auth import get_user_model
from django.db import transaction
from django.db.models import Q

from workflows.base_url import public_url
from workflows.db.statements import Param, Statement
from workflows.definition.addresses import normalize_address
from workflows.definition.children import Telling
from workflows.definition.files import FileValue
from workflows.definition.graph import Definition
from workflows.definition.outcomes import Failed
from workflows.definition.requester import Requester
from workflows.definition.storage import Entry, StorageKey
from workflows.definition.values import Json, format_time, to_json
from workflows.engine.batch_bytes import BatchColumn, ColumnQueries, KnownValues
from workflows.engine.interpreter.records import StepRecord
from workflows.engine.storage import BatchStorage
from workflows.errors import UnreadableError
from workflows.files.store import FileStore
from workflows.models import FileUse, Job, JobOrigin, JobStart, Step
from workflows.models.catalog import latest_definition
from workflows.models.children import noes_of_children
from workflows.workspaces.connections import require_connection
from workflows.workspaces.models import Member
from workflows.workspaces.recipients import why_not_mailable

# A loop that waits takes a turn per item. Were its items, or the input that holds them, decrypted
# in each turn, its cost would be quadratic. These values never change, so a process keeps them.
_LARGE_BYTES = 8 * 1024
_large_values: TTLCache[tuple[str, UUID], tuple[Json, int]] = TTLCache(
    maxsize=16 * 1024 * 1024, ttl=300, getsizeof=lambda entry: entry[1]
)
_large_values_lock = threading.Lock()

_STEP = Step.objects.filter(id=Param("id"))
_STEP_INPUT = Statement(_STEP.only("sealed_input"))
_STEP_OUTPUT = Statement(_STEP.defer("sealed_input"))

_IDS_PER_QUERY = 500
_START = JobStart._meta.get_field("sealed_start")
STARTS = ColumnQueries(JobStart, "sealed_start")


def record_of(step: Step) -> StepRecord:
    error = step.error
    return StepRecord(
        step.id,
        step.node_id,
        step.index,
        step.status,  # type: ignore[arg-type]
        output_text=to_json(step.output) if step.status == Step.Status.COMPLETED else None,
        labels=tuple(step.labels),
        error=error and Failed(error.pop("code"), error.pop("message")),
        error_details=error,
    )


class JobInputs:
    """The inputs of a batch of Jobs."""

    def __init__(self, job_ids: Collection[UUID], known: KnownValues = None) -> None:
        self._job_ids = job_ids
        self._column = BatchColumn(STARTS, job_ids, known)

    def origin(self, job: Job) -> JobOrigin:
        return self._origins[job.id] if job.has_origin else job.origin

    @cached_property
    def _origins(self) -> dict[UUID, JobOrigin]:
        return JobOrigin.objects.in_bulk(self._job_ids)

    def read(self, job_id: UUID) -> tuple[Json, int]:
        if (sealed := self._column.get(job_id)) is None:
            raise UnreadableError("data_corrupt", f"The input of Job {job_id} is missing.")
        return _START.read(sealed, job_id), len(sealed)


class JobReader:
    """The `Reader` and the `Directory` of one Job, for one turn."""

    def __init__(
        self, job: Job, inputs: JobInputs | None = None, storage: BatchStorage | None = None
    ) -> None:
        self._job, self._storage = job, storage
        self._inputs = inputs or JobInputs([job.id])
        self._values: dict[tuple[str, UUID], Json] = {}
        self.job_id, self.workspace_id, self.mode = job.id, job.workspace_id, job.mode
        self.step_id = job.step_id
        self.bytes_read = 0

    @property
    def directory(self) -> "JobReader":
        return self

    @cached_property
    def job_variables(self) -> Mapping[str, str | None]:
        job, origin = self._job, self._inputs.origin(self._job)
        return {
            "id": str(job.id),
            "trackingId": str(job.tracking_id),
            "session": job.session,
            "mode": job.mode,
            "subject": origin.subject or None,
            "requester": origin.requester or None,
            "scheduledAt": format_time(job.scheduled_at) if job.scheduled_at else None,
        }

    def requesters(self) -> tuple[Requester, ...]:
        return _identities(self._job.workspace_id, self._inputs.origin(self._job))

    def users_excluded_at_start(self, node_id: str) -> list[str]:
        return list((self._inputs.origin(self._job).excluded_accounts or {}).get(node_id, ()))

    @property
    def base_url(self) -> str:
        return public_url()

    def files(self, references: list[Json]) -> list[FileValue]:
        files = FileStore(self._job.workspace_id, self._job.mode).resolve(references)
        values = [file.value for file in files if file.value]
        # The Job's data may not mention it yet, as when a template put its id together.
        uses = FileUse.by_job(self.job_id, to_json(values))
        FileUse.objects.bulk_create(uses, ignore_conflicts=True)
        return values

    def latest_definition(self, slug: str) -> Definition | None:
        return latest_definition(self.workspace_id, slug)

    @cached_property
    def steps_with_children(self) -> Collection[UUID]:
        return set(self._job.child_runs.values_list("id", flat=True))

    @cached_property
    def steps_ended_on_no(self) -> Collection[UUID]:
        runs = self._job.child_runs.filter(ended_on_no=True)
        return set(runs.values_list("id", flat=True))

    @cached_property
    def noes_of_children(self) -> frozenset[tuple[str, Telling]]:
        return noes_of_children(self._job)

    def why_not_mailable(self, address: str) -> str | None:
        return why_not_mailable(self._job.workspace_id, address)

    def require_connection(self, name: str, *kinds: str) -> str:
        return require_connection(self._job.workspace_id, self._job.mode, name, kinds).kind

    @property
    def has_responded(self) -> bool:
        return self._job.response_step_id is not None

    def stored(self, key: StorageKey, *, lock: bool) -> Entry | None:
        assert self._storage, "Only a turn runs steps."
        return self._storage.read(self._job, key, lock=lock)

    def start(self) -> Mapping[str, Json]:
        start: Mapping[str, Json] = self._read_cached("start", self.job_id, self._inputs.read)
        return start

    def step_input(self, step_id: UUID) -> Json:
        return self._read_cached("input", step_id, _read_input)

    def step_output(self, step_id: UUID) -> Json:
        return self._read_cached("output", step_id, _read_output)

    def steps(self, step_ids: Collection[UUID]) -> Mapping[UUID, StepRecord]:
        ids, steps = list(step_ids), Step.objects.defer("sealed_input")
        records = {}
        for first in range(0, len(ids), _IDS_PER_QUERY):
            for step in steps.filter(id__in=ids[first : first + _IDS_PER_QUERY]):
                records[step.id] = record_of(step)
                self.bytes_read += len(step.sealed_output or b"")
        return records

    def _read_cached(
        self, what: str, row_id: UUID, read: Callable[[UUID], tuple[Json, int]]
    ) -> Json:
        key = (what, row_id)
        if key not in self._values:
            with _large_values_lock:
                cached = _large_values.get(key)
            value, size = cached or read(row_id)
            if not cached:
                self.bytes_read += size
                _cache_if_large(key, value, size)
            self._values[key] = value
        return self._values[key]


def start_variables(jobs: Collection[Job]) -> Iterator[tuple[Job, dict[str, Json]]]:
    """Yields each Job with what templates see before its first step: input, context and job."""
    inputs = JobInputs([job.id for job in jobs])
    for job in jobs:
        reader = JobReader(job, inputs)
        yield job, {**reader.start(), "job": reader.job_variables}


def requesters_of(job: Job) -> tuple[Requester, ...]:
    """Lists those who may not decide in this Job: its requester, under each of their identities."""
    return _identities(job.workspace_id, job.origin)


def _identities(workspace_id: int, origin: JobOrigin) -> tuple[Requester, ...]:
    address, user = given = Requester(origin.requester, origin.requester_user)
    if not (address or user):
        return ()
    found = [given, *(Requester(address, key) for key in origin.requester_accounts or ())]
    theirs = Q(user_id=user) if user else Q(email=address)
    for member in Member.objects.filter(theirs, workspace_id=workspace_id):
        found.append(Requester(member.email, str(member.user_id or "")))
    if user and (account := get_user_model()._base_manager.filter(pk=user).first()):
        current = getattr(account, account.get_email_field_name(), None) or address
        found.append(Requester(normalize_address(current), user))
    return tuple(dict.fromkeys(found))


def _cache_if_large(key: tuple[str, UUID], value: Json, size: int) -> None:
    def store() -> None:
        with _large_values_lock:
            _large_values[key] = (value, size)

    if _LARGE_BYTES < size <= _large_values.maxsize:
        if key[0] == "start":
            store()
        else:
            # An answer that this transaction stored may yet be rolled back.
            transaction.on_commit(store)


def _read_input(step_id: UUID) -> tuple[Json, int]:
    step = _STEP_INPUT.get(id=step_id)
    return step.input, len(step.sealed_input)


def _read_output(step_id: UUID) -> tuple[Json, int]:
    step = _STEP_OUTPUT.get(id=step_id)
    if step.sealed_error:
        return {"error": step.error}, 0
    return step.output, len(step.sealed_output)
