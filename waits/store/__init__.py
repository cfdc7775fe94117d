"""The `WaitStore` through which the engine writes, withdraws and describes waits."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Exists, F, OuterRef, QuerySet, prefetch_related_objects

from waits.deadlines import DEADLINES
from waits.ending import open_waits, withdraw_waits
from waits.events.stop_on import apply_stop_events
from waits.history_kinds import WaitHistory
from waits.kinds import WaitKind, group_by_kind, wait_kind
from waits.models import CommWaitPool, Event, Listener, Message, PendingBackfill
from waits.nodes.messages import MessageNode
from waits.nodes.sessions import SessionWait
from waits.nodes.wait_for_event import WaitForEvent
from waits.store import upgrading
from waits.store.resolved_messages import resolve_message
from waits.stored_data import set_initial_data, update_wake_time
from workflows.definition.graph import Definition
from workflows.definition.values import Json, format_time
from workflows.engine import JobTransaction, Writes, register_wait_store
from workflows.errors import UnreadableError
from workflows.models import Job, Step
from workflows.queue.wakeups import notify
from workflows.redaction import Redaction


class PoolStore:
    def before_turn(self, tx: JobTransaction, jobs: Sequence[Job]) -> None:
        apply_stop_events(tx, jobs)

    def write(
        self, tx: JobTransaction, job: Job, writes: Writes, kept: Mapping[UUID, datetime]
    ) -> None:
        waits = [_new_wait(tx, job, writes, step_id) for step_id in writes.pauses]
        if kept:
            _keep_deadlines(waits, kept, tx.now)
        earliest: dict[UUID, datetime] = {}
        for wait in sorted(waits, key=lambda wait: wait.expires_at):
            closes_at = earliest.setdefault(wait.race_id, wait.expires_at)
            wait.closes_at = wait.due_at = closes_at
        for wait in waits:
            tx.add(wait)
            detail = {"waitId": str(wait.id), "expiresAt": format_time(wait.expires_at)}
            tx.add_history(job, WaitHistory.WAIT_STARTED, wait, **detail)
            wait_kind(wait.kind).opened(tx, wait)
        for kind, alike in group_by_kind(waits).items():
            kind.begin(tx, alike, writes)
        notify(DEADLINES, min(earliest.values()))

    def withdrawn_deadlines(self, job: Job, step_ids: Collection[UUID]) -> dict[UUID, datetime]:
        waits = CommWaitPool.objects.filter(job=job, step_id__in=step_ids).defer("sealed_data")
        latest = {wait.step_id: wait for wait in waits.order_by("created_at", "id")}
        return {
            step_id: wait.expires_at
            for step_id, wait in latest.items()
            if wait.outcome == CommWaitPool.Outcome.WITHDRAWN
        }

    def withdraw(
        self,
        tx: JobTransaction,
        job_ids: Collection[UUID],
        step_ids: Collection[UUID] | None,
        reason: str,
    ) -> None:
        waits = CommWaitPool.objects.filter(job_id__in=job_ids)
        if step_ids is not None:
            waits = waits.filter(step_id__in=step_ids)
        withdraw_waits(tx, open_waits(tx, waits), reason)

    def with_unmatched_stops(self, job_ids: Collection[UUID]) -> set[UUID]:
        unmatched = Event.objects.filter(topic=OuterRef("topic"), due_at__isnull=False)
        stops = Listener.objects.filter(Exists(unmatched), job_id__in=job_ids, wait_id=None)
        return set(stops.values_list("job_id", flat=True))

    def about_to_end(self, tx: JobTransaction, step_ids: Collection[UUID]) -> set[UUID]:
        return upgrading.about_to_end(tx, step_ids)

    def rows_with_node_ids(self, job_ids: Collection[UUID]) -> list[QuerySet[Any]]:
        return [model.objects.filter(job_id__in=job_ids) for model in (CommWaitPool, Message)]

    def after_upgrade(
        self, tx: JobTransaction, jobs: Sequence[Job], rewired: Collection[str], *, new_stops: bool
    ) -> None:
        if rewired:
            upgrading.reroute_timeouts(tx, jobs, rewired)
        if new_stops:
            upgrading.listen_for_stops_anew(tx, jobs)

    def resolve_message(self, job: Job, step: Step, output: Json) -> Json:
        is_message = isinstance(job.definition.node(step.node_id), MessageNode)
        return resolve_message(step, output) if is_message else output

    def shares_events(self, definition: Definition, node_id: str, loop_id: str) -> bool:
        node = definition.node(node_id)
        if isinstance(node, WaitForEvent):
            return not node.has_key_for_each_item(definition, loop_id)
        return isinstance(node, SessionWait)

    def has_failed_work(self, tx: JobTransaction, job: Job) -> bool:
        return (
            CommWaitPool.objects.filter(job=job, due_at__gt=F("closes_at")).exists()
            # Matching that fails is tried again as a backfill, and as its own events' dispatch.
            or PendingBackfill.objects.filter(job=job).exists()
            or Event.objects.filter(job=job, due_at__gt=tx.now).exists()
        )

    def describe(self, job: Job, limit: int) -> list[Json]:
        waits = list(CommWaitPool.objects.filter(job=job).order_by("created_at", "id")[:limit])
        for wait in waits:
            wait.job = job
        return describe_waits(waits)


def _new_wait(tx: JobTransaction, job: Job, writes: Writes, step_id: UUID) -> CommWaitPool:
    step, pause, race = writes.begun[step_id], writes.pauses[step_id], writes.races.get(step_id)
    wait = CommWaitPool(
        job_id=job.id,
        workspace_id=job.workspace_id,
        workflow_id=job.workflow_id,
        tracking_id=job.tracking_id,
        mode=job.mode,
        step_id=step_id,
        node_id=step.node_id,
        index=step.index,
        kind=pause.kind,
        communication_type=pause.communication_type,
        event=pause.event,
        correlation_id=pause.correlation_id,
        created_at=tx.now,
        expires_at=pause.deadline,
        group=race.group if race else None,
        rank=race.rank if race else 0,
    )
    wait.job = job
    set_initial_data(wait, pause)
    return wait


def _keep_deadlines(
    waits: Sequence[CommWaitPool], kept: Mapping[UUID, datetime], now: datetime
) -> None:
    """Gives the waits that a retry began again the deadlines that they had before."""
    asking = {wait for wait in waits if not wait_kind(wait.kind).keeps_deadline}
    races_with_people = {wait.group for wait in asking if wait.group}
    for wait in waits:
        deadline = kept.get(wait.step_id)
        if deadline is None or wait in asking:
            continue
        # An overdue rival would end the race before anyone was asked.
        if deadline <= now and wait.group in races_with_people:
            continue
        wait.expires_at = deadline
        update_wake_time(wait)


def describe_waits(waits: Sequence[CommWaitPool]) -> list[Json]:
    """Describe waits as the API shows them."""
    more: dict[UUID, dict[str, Json]] = {}
    for kind, alike in group_by_kind(waits).items():
        more.update(_details(kind, alike))
    prefetch_related_objects(waits, "job")
    return [
        {
            "id": str(wait.id),
            "internalCorrelationId": str(wait.internal_correlation_id),
            "kind": wait.kind,
            "communicationType": wait.communication_type or None,
            "event": wait.event or None,
            "correlationId": Redaction.of(wait.job).hide(wait.correlation_id or None),
            "expiresAt": format_time(wait.expires_at),
            "alreadyExecuted": wait.already_executed,
            "outcome": wait.outcome or None,
            "trackingId": str(wait.tracking_id),
            "jobId": str(wait.job_id),
            "nodeId": wait.node_id,
            "index": list(wait.index),
            "workflowId": str(wait.workflow_id),
            "createdAt": format_time(wait.created_at),
            "endedAt": wait.ended_at and format_time(wait.ended_at),
            **Redaction.of(wait.job).hide(more.get(wait.id, {})),
        }
        for wait in waits
    ]


def _details(kind: WaitKind, waits: Sequence[CommWaitPool]) -> Mapping[UUID, dict[str, Json]]:
    """Collect a kind's own fields. A wait that can't be decrypted says so, and hides no other."""
    try:
        return kind.describe(waits)
    except UnreadableError as error:
        if len(waits) == 1:
            return {waits[0].id: {"unreadable": {"code": error.code, "message": error.message}}}
        return {id: more for wait in waits for id, more in _details(kind, [wait]).items()}


register_wait_store(PoolStore())
