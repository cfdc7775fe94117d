"""Storing incoming events. It only inserts rows, so it may run in the caller's transaction."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from uuid import UUID

from django.db.models import F

from waits.events.deduplication import without_repeats
from waits.events.new_event import NewEvent, check_event
from waits.events.session_targets import check_target
from waits.events.topics import keyed_topic
from waits.models import CommWaitPool, Event, Message
from waits.nodes.messages import MESSAGE_ID, STAGES
from workflows.db import clock
from workflows.db.bulk import insert_rows
from workflows.db.statements import InIds, Param, Statement
from workflows.definition.keys import RespelledKey
from workflows.definition.values import to_json
from workflows.engine import job_of_session
from workflows.errors import EzFlowError, NotFoundError
from workflows.models import FileUse, Job, WorkflowTrigger, in_sessions
from workflows.queue.wakeups import notify
from workflows.trigger_chain import current_depth
from workflows.workspaces.budget import Spender, spend
from workflows.workspaces.models import Workspace

__all__ = ["EVENTS", "EventErrors", "NewEvent", "receive"]

EVENTS = "ezflow.events"

_MAX_ERRORS = 20
_MESSAGES = Statement(
    Message.objects.filter(InIds("id", "ids"), workspace_id=Param("workspace"), mode=Param("mode"))
)


class Received(NamedTuple):
    accepted: int
    repeated: int


def receive(
    workspace: Workspace,
    mode: str,
    events: Sequence[NewEvent],
    *,
    source: str = "api",
    actor: str = "",
    spender: Spender = Spender.CALL,
    metered: bool = True,
) -> Received:
    """Store all of the events that are not repeats, or refuse them all and use nothing up.

    Ids are told apart by `source`. `spender` stands for the events that name none.
    Unless `metered`, the budget is neither spent nor asked.
    """

    @cache
    def has_trigger(name: str) -> bool:
        return WorkflowTrigger.objects.filter(workspace_id=workspace.id, event=name).exists()

    errors = EventErrors(len(events))
    for position, event in enumerate(events):
        with errors.at(position):
            check_event(event, has_trigger)
    errors.raise_if_any()

    # First, since a repeat is dropped even if it would now be refused.
    fresh = without_repeats(events, (workspace.id, mode, source))
    addresses = _AddressResolver(workspace, mode, [event for _, event in fresh.values()])
    now, rows, file_uses = clock.now(), [], []
    by_spender: dict[Spender, list[Event]] = defaultdict(list)
    for key, (position, event) in fresh.items():
        row = Event(key=key, workspace_id=workspace.id, mode=mode, source=source)
        row.received_at = row.due_at = now
        row.body = {
            "id": event.id,
            "actor": actor,
            "action": event.action,
            "payload": event.payload,
            **({"node": event.node} if event.node else {}),
            **({"depth": depth} if (depth := current_depth()) else {}),
            **({"respelled": True} if event.is_respelled else {}),
        }
        with errors.at(position):
            addresses.resolve(event, row)
        rows.append(row)
        file_uses += FileUse.by_event(key, to_json(event.payload))
        by_spender[event.spender or spender].append(row)
    errors.raise_if_any()

    if rows:
        if metered:
            for who, theirs in by_spender.items():
                job_ids = {row.job_id for row in theirs if row.job_id}
                spend(workspace, mode, who, len(theirs), job_ids=job_ids)
        if file_uses:
            insert_rows(file_uses, or_skip=True)
        insert_rows(rows, or_skip=True)
        notify(EVENTS)
    # A Job may wait on a number as it was written, `1042.0`, and not on its key, `1042`.
    if respelled := [
        replace(event, correlation_id=event.correlation_id.as_written, is_respelled=True)
        for event in events
        if isinstance(event.correlation_id, RespelledKey)
    ]:
        receive(workspace, mode, respelled, source=source, actor=actor, metered=False)
    return Received(len(rows), len(events) - len(rows))


class EventErrors:
    """Collects the errors of one call's events, each with the event's position."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._found: list[tuple[int, EzFlowError]] = []

    @contextmanager
    def at(self, position: int) -> Iterator[None]:
        try:
            yield
        except EzFlowError as error:
            self._found.append((position, error))
            if len(self._found) == _MAX_ERRORS:
                self.raise_if_any()

    def raise_if_any(self) -> None:
        """Raise one error for all that were collected, with the status and code of the first."""
        if not self._found:
            return
        first = self._found[0][1]
        if self._count == 1:
            raise first from None
        errors = [{"index": at, "code": e.code, "message": e.message} for at, e in self._found]
        detail = " ".join(f"events[{at}]: {error.message}" for at, error in self._found)
        raise type(first)(first.code, f"No event was stored. {detail}", errors=errors) from None


class _AddressResolver:
    """Finds the sessions, waits and messages that a batch names, with one query for each kind."""

    def __init__(self, workspace: Workspace, mode: str, events: Sequence[NewEvent]) -> None:
        self._workspace, self._mode = workspace, mode
        ours = {"workspace": workspace, "mode": mode}
        self._sessions: dict[str, dict[str, Job]] = defaultdict(dict)
        self._waits: dict[UUID | None, UUID] = {}
        self._messages: dict[str, Message] = {}
        if sessions := {event.session for event in events if event.session}:
            jobs = in_sessions(Job.objects.filter(**ours, finished_at=None), sessions)
            for job in jobs.only("named_session", "version_id").annotate(slug=F("workflow__slug")):
                self._sessions[job.session][job.slug] = job
        if wait_ids := {event.wait_id for event in events if event.wait_id}:
            waits = CommWaitPool.objects.filter(**ours, id__in=wait_ids)
            self._waits.update(waits.values_list("id", "job_id"))
        staged = {event.correlation_id or "" for event in events if event.event in STAGES}
        if message_ids := list(filter(MESSAGE_ID.fullmatch, staged)):
            found = _MESSAGES.objects(ids=message_ids, workspace=workspace.id, mode=mode)
            self._messages = {message.id: message for message in found}

    def resolve(self, event: NewEvent, row: Event) -> None:
        row.name, row.correlation_id = event.event or "", event.correlation_id or ""
        row.communication_type = (event.communication_type or "").lower()
        if event.session:
            job = self._job_of(event.session, event.workflow)
            check_target(job.definition, event.node, event.action)
            row.topic = row.job_id = job.id
        elif event.internal_correlation_id:
            wait_id = event.wait_id
            if wait_id is None or wait_id not in self._waits:
                named = event.internal_correlation_id[:80]
                raise NotFoundError("wait_not_found", f"There is no wait {named!r}.")
            row.topic, row.job_id = wait_id, self._waits[wait_id]
        else:
            row.topic = keyed_topic(row.workspace_id, row.mode, row.name, row.correlation_id)
            message = self._messages.get(row.correlation_id) if row.name in STAGES else None
            if message and row.communication_type in ("", message.communication_type):
                row.job_id, row.communication_type = message.job_id, message.communication_type

    def _job_of(self, session: str, slug: str | None) -> Job:
        meant = [job for name, job in self._sessions[session].items() if slug in (None, name)]
        if len(meant) == 1:
            return meant[0]
        # It raises the error that says why.
        return job_of_session(self._workspace, self._mode, session, slug)
