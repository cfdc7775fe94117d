"""Starts Jobs, one or many, once for each idempotency key."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db import IntegrityError, OperationalError, transaction
from django.db.models import Model

from workflows.db.bulk import writing
from workflows.definition.files import file_values_in
from workflows.definition.values import Json
from workflows.engine.lifecycle.idempotency import UsedKeys, difference_between
from workflows.engine.lifecycle.lookup import get_workflow
from workflows.engine.lifecycle.new_jobs import (
    checked_priority,
    checked_start,
    inputs_of,
    refuse_unless_enabled,
    session_holders,
    session_taken,
    unchecked_job,
    with_checked_input,
)
from workflows.engine.lifecycle.origins import new_origin, note_excluded_accounts
from workflows.errors import (
    ConflictError,
    EzFlowError,
    InvalidError,
    MismatchError,
    TooLargeError,
)
from workflows.files.store import FileStore
from workflows.models import FileUse, Job, JobOrigin, Workflow
from workflows.models.keys import digest_of_key, storable_key
from workflows.models.subjects import describe_subject
from workflows.queue.wakeups import TURNS, notify
from workflows.workspaces.budget import Spender, spend
from workflows.workspaces.models import Workspace

MAX_STARTS = 1000
_DEADLOCK = "40P01"


@dataclass(frozen=True, kw_only=True)
class Start:
    """What one Job is started with."""

    input: Json = None
    context: Json = None
    subject: object = None
    requester: object = None
    session: str | None = None
    idempotency_key: str | None = None
    priority: str | None = None
    # The Job that runs it as a child, and whose subject, requester and priority it inherits.
    parent: Job | None = None
    # The planned instant, for a schedule's start.
    scheduled_at: datetime | None = None


class Started(NamedTuple):
    job: Job
    # False for a repeat of an idempotency key.
    created: bool


def start_job(
    workspace: Workspace,
    mode: str,
    workflow: Workflow | str,
    *,
    actor: str = "",
    spender: Spender = Spender.CALL,
    **start: Json,
) -> Started:
    """Starts a Job, with the fields of `Start`. It only inserts, so it may run in a transaction."""
    batch = _Batch(workspace, mode, workflow, actor, is_list=False)
    return batch.start([Start(**start)], spender)[0]


def start_jobs(
    workspace: Workspace,
    mode: str,
    workflow: Workflow | str,
    starts: Sequence[Start],
    *,
    actor: str = "",
) -> list[Started]:
    """Starts all of these Jobs, or none. An error has the `index` of the start that caused it."""
    refuse_if_too_many(len(starts))
    return _Batch(workspace, mode, workflow, actor, is_list=True).start(starts, Spender.CALL)


class StartGroup:
    """Starts of any workflows, each checked and refused by itself, that are inserted together."""

    def __init__(self) -> None:
        self._items: list[_Item] = []

    def add(self, workflow: Workflow, mode: str, start: Start, actor: str, spender: Spender) -> Job:
        """Checks a start. Its Job exists once `store` has been called, in the same transaction."""
        batch = _Batch(workflow.workspace, mode, workflow, actor, is_list=False)
        # Only the insert can tell whether a session or a key is free.
        can_wait = start.session is None and start.idempotency_key is None
        return batch.start([start], spender, self._items.extend if can_wait else None)[0].job

    def store(self) -> None:
        if self._items:
            _insert(self._items)
            notify(TURNS)
            self._items = []


def refuse_if_too_many(count: int) -> None:
    if count > MAX_STARTS:
        message = f"One call starts at most {MAX_STARTS:,} Jobs. Split the list."
        raise TooLargeError("too_large", message)


@contextmanager
def naming_position(index: int) -> Iterator[None]:
    """Adds to an error the position, in its list, of the start that caused it."""
    try:
        yield
    except EzFlowError as error:
        error.message = f"Start [{index}]: {error.message}"
        error.args, error.extra["index"] = (error.message,), index
        for each in error.extra.get("errors", ()):
            each["field"] = f"[{index}].{each['field']}"
        raise


@dataclass
class _Item:
    """One start of a batch, with its unsaved Job."""

    index: int
    job: Job
    start: dict[str, Json]
    file_uses: list[FileUse]
    # The stored Job that its idempotency key has started.
    earlier: Job | None = None


class _Batch:
    """Starts of one workflow. The number of its queries doesn't depend on how many they are."""

    def __init__(
        self, workspace: Workspace, mode: str, workflow: Workflow | str, actor: str, is_list: bool
    ) -> None:
        self._workspace, self._mode, self._actor = workspace, mode, actor
        self._workflow = (
            get_workflow(workspace, workflow) if isinstance(workflow, str) else workflow
        )
        self._at = naming_position if is_list else nullcontext
        self._requesters: dict[object, JobOrigin] = {}

    def start(
        self,
        starts: Sequence[Start],
        spender: Spender,
        store: Callable[[list[_Item]], None] | None = None,
    ) -> list[Started]:
        items = [self._build(index, start) for index, start in enumerate(starts)]
        firsts = self._first_of_each_key(items)
        # A repeat gets its Job even if a new start would now be refused, and costs no budget.
        new = self._without_repeats([item for item in items if firsts[item.index] is item])
        if new:
            refuse_unless_enabled(self._workflow)
            self._check_inputs(new)
            new = self._with_free_sessions(new)
        if new:
            self._check_files(new)
            note_excluded_accounts(self._workspace.id, [item.job for item in new])
            spend(self._workspace, self._mode, spender, len(new))
            (store or self._store)(new)
        return [
            Started(first.earlier or first.job, created=first is item and not first.earlier)
            for item, first in zip(items, firsts, strict=True)
        ]

    def _build(self, index: int, given: Start) -> _Item:
        with self._at(index):
            start, text = checked_start(given.input, given.context)
            job = unchecked_job(self._workflow, self._mode, start, self._actor)
            origin = self._requested_by(given.requester)
            if given.subject is not None:
                origin.subject, origin.subject_model = describe_subject(given.subject)
            if parent := given.parent:
                origin, job.parent_id, job.priority = (
                    parent.origin.copy(),
                    parent.id,
                    parent.priority,
                )
                job.trigger_depth = parent.trigger_depth
            job.set_origin(origin)
            job.scheduled_at = given.scheduled_at
            if given.priority is not None:
                job.priority = checked_priority(given.priority)
            if given.session is not None:
                job.named_session = storable_key(given.session, "The session")
            if given.idempotency_key is not None:
                job.idempotency_digest = digest_of_key(given.idempotency_key)
        return _Item(index, job, start, FileUse.by_job(job.id, text))

    def _requested_by(self, requester: object) -> JobOrigin:
        """Makes an origin that has this requester, or none. Each is looked up once."""
        is_saved = isinstance(requester, Model) and not requester._state.adding
        key = requester if is_saved or isinstance(requester, str) else id(requester)
        if key not in self._requesters:
            self._requesters[key] = new_origin(self._workspace.id, requester)
        return self._requesters[key].copy()

    def _first_of_each_key(self, items: list[_Item]) -> list[_Item]:
        """Returns, for each item, the first that has its key. They must be the same start."""
        by_key: dict[object, _Item] = {}
        firsts = [by_key.setdefault(i.job.idempotency_digest or i.index, i) for i in items]
        for item, first in zip(items, firsts, strict=True):
            if first is not item and (difference := difference_between(first.job, item.job)):
                message = f"Start [{first.index}] has the same idempotency key, with {difference}."
                with self._at(item.index):
                    raise MismatchError("idempotency_key_reused", message)
        return firsts

    def _without_repeats(self, items: list[_Item]) -> list[_Item]:
        keyed = {item.job.idempotency_digest: item for item in items if item.job.idempotency_digest}
        used = UsedKeys(self._workflow, self._mode, list(keyed))
        for item in keyed.values():
            with self._at(item.index):
                item.earlier = used.earlier_job(item.job)
        return [item for item in items if not item.earlier]

    def _check_inputs(self, items: list[_Item]) -> None:
        if (fields := inputs_of(self._workflow)) is None:
            return
        for item in items:
            given = item.job.given
            with self._at(item.index):
                start = with_checked_input(fields, item.start)
            if item.job.idempotency_digest and start != item.start:
                given.sent = item.start
            given.start = start

    def _with_free_sessions(self, items: list[_Item]) -> list[_Item]:
        """Refuses a session that is in use. Returns the items that are still to be stored."""
        named: dict[str, _Item] = {}
        for item in items:
            if (session := item.job.named_session) and named.setdefault(session, item) is not item:
                message = f"Start [{named[session].index}] has the session {session!r} too."
                with self._at(item.index):
                    raise ConflictError("session_taken", message)
        if not named or not (
            holders := session_holders(self._workflow.id, self._mode, list(named))
        ):
            return items
        # A holder may be a start's twin, which committed since the keys were looked up.
        items = self._without_repeats(items)
        for item in items:
            if holder := holders.get(item.job.session):
                with self._at(item.index):
                    raise session_taken(holder)
        return items

    def _check_files(self, items: list[_Item]) -> None:
        files = {item.index: list(file_values_in(item.start)) for item in items if item.file_uses}
        if not files:
            return
        store = FileStore(self._workspace.id, self._mode)
        try:
            store.resolve([value for values in files.values() for value in values])
        except InvalidError:
            for index, values in files.items():
                with self._at(index):
                    store.resolve(values)
            raise

    def _store(self, items: list[_Item]) -> None:
        """Inserts the Jobs. If another start wins a key meanwhile, it stores the others."""
        # Lists that overlap take their sessions and keys in one order, and so can't deadlock.
        items = sorted(items, key=lambda i: (i.job.named_session or "", i.job.idempotency_digest))
        while items:
            try:
                _insert(items)
            except IntegrityError:
                left = self._with_free_sessions(self._without_repeats(items))
                if len(left) == len(items):
                    sessions = [item.job.named_session for item in items if item.job.named_session]
                    name = f"Session {sessions[0]!r}" if len(sessions) == 1 else "A session"
                    raise ConflictError("session_taken", f"{name} was in use.") from None
                items = left
            except OperationalError as error:
                # Only starts that disagree about a key's session, or a caller's own locks, do this.
                is_deadlock = getattr(error.__cause__, "sqlstate", None) == _DEADLOCK
                if not (is_deadlock and transaction.get_autocommit()):
                    raise
            else:
                notify(TURNS)
                return


def _insert(items: list[_Item]) -> None:
    jobs = [item.job for item in items]
    tables: list[Sequence[Model]] = [
        jobs,
        [job.given for job in jobs],
        [job.origin for job in jobs if job.has_origin],
        [use for item in items for use in item.file_uses],
    ]
    is_many = len(items) > 1
    with transaction.atomic() if is_many else nullcontext(), writing(atomic=not is_many) as writer:
        for rows in filter(None, tables):
            writer.insert(rows)
