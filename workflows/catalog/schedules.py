"""Keeps triggers' rows in step with their workflows, and turns planned instants into firings.

A schedule's `next_at` moves on in the commit that records the instants before it, under its row's
lock. So each instant gets one `Firing`, however many workers look.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice

from django.db import transaction
from django.db.models import QuerySet

from workflows.db import clock
from workflows.db.bulk import insert_rows, update_rows
from workflows.db.statements import Param, Statement
from workflows.definition.graph import Definition
from workflows.models import Workflow
from workflows.models.pauses import WORKFLOW_PAUSED, why_all_paused
from workflows.models.triggers import Firing, WorkflowTrigger
from workflows.queue.fairness import DueRows, FairQueue
from workflows.queue.runner import BATCH_SIZE
from workflows.queue.wakeups import notify
from workflows.queue.work_queue import WorkQueue, register_queue

SCHEDULES = "ezflow.schedules"
FIRINGS = "ezflow.firings"

# How late an instant may start, by `catchUp`. Even `none` must outlast a busy minute.
MAX_DELAY = {"latest": timedelta(days=1), "all": timedelta(days=1), "none": timedelta(minutes=5)}
MISSED = "missed"
PAUSED = WORKFLOW_PAUSED.code
# The instants of a workflow that takes no Jobs are recorded at most this often.
_PAUSE_WHILE_OFF = timedelta(hours=1)
# After an outage, a batch ends with the schedule that takes it past this many instants.
_INSTANTS_PER_BATCH = 10_000

_UNLOCKED = WorkflowTrigger.objects.select_related("workflow").select_for_update(
    of=["self"], skip_locked=True
)
_DUE = DueRows(_UNLOCKED, lambda due: Statement(due, BATCH_SIZE))
_PREVIOUS_FIRING = Statement(
    Firing.objects.filter(
        workflow_id=Param("workflow"), trigger=Param("trigger"), at__lt=Param("before")
    ).order_by("-at"),
    limit=1,
)


def sync_triggers(workflow: Workflow, definition: Definition) -> None:
    """Makes the rows match a new version. A trigger that fires as it did keeps its place."""
    now, stored = clock.now(), {row.name: row for row in _locked_triggers(workflow)}
    for trigger in definition.header.triggers or ():
        when = {
            "event": trigger.event or "",
            "cron": trigger.cron.text if trigger.cron else "",
            "timezone": str(trigger.timezone or definition.zone) if trigger.cron else "",
        }
        row = stored.pop(trigger.id, None)
        if row is None:
            row = WorkflowTrigger(
                workflow_id=workflow.id, workspace_id=workflow.workspace_id, name=trigger.id
            )
        if any(getattr(row, name) != value for name, value in when.items()):
            _skip_until(row, now, _why_off(workflow) or "trigger_changed")
            for name, value in when.items():
                setattr(row, name, value)
            _begin(row, now)
        row.catch_up = trigger.catch_up
        row.save()
    for row in stored.values():
        _skip_until(row, now, _why_off(workflow) or "trigger_changed")
        row.delete()


def restart_triggers(workflow: Workflow) -> None:
    """Has the triggers begin anew now, so that the time before fills nothing.

    Call it in the transaction that enables the workflow, while that still has its old state.
    """
    now = clock.now()
    for row in _locked_triggers(workflow):
        _skip_until(row, now, _why_off(workflow) or MISSED)
        _begin(row, now)
        row.save()


def skip_paused_instants(triggers: QuerySet[WorkflowTrigger]) -> None:
    """Records the instants of a pause that is ending as skipped, so that resuming fills nothing."""
    now, schedules = clock.now(), triggers.filter(event="").select_related("workflow")
    for row in schedules.select_for_update(of=["self"]).order_by("id"):
        _skip_until(row, now, _why_off(row.workflow) or PAUSED)
        _begin(row, now)
        row.save()


def next_times(schedule: WorkflowTrigger, count: int) -> list[datetime]:
    """Lists its coming instants: none while its workflow is paused or takes no Jobs."""
    if _why_off(schedule.workflow):
        return []
    return list(islice(schedule.instants(clock.now()), count))


def extend_previous_skip(skip: Firing) -> bool:
    """Adds a schedule's skip to the one just before it, if that had the same reason.

    The caller holds the schedule's lock, and drops `skip` if this returns True.
    """
    place = {"workflow": skip.workflow_id, "trigger": skip.trigger, "before": skip.at}
    for previous in _PREVIOUS_FIRING.objects(**place):
        if previous.skip_reason == skip.skip_reason and previous.event_id is None:
            longer = {"last_at": skip.last_at, "count": previous.count + skip.count}
            update_rows(Firing, [{"id": previous.id, **longer}])
            return True
    return False


def new_firing(trigger: WorkflowTrigger, at: datetime, **more: object) -> Firing:
    return Firing(
        workflow_id=trigger.workflow_id,
        workspace_id=trigger.workspace_id,
        trigger=trigger.name,
        at=at,
        last_at=at,
        **more,
    )


def _locked_triggers(workflow: Workflow) -> list[WorkflowTrigger]:
    return list(workflow.triggers.select_for_update().order_by("id"))


def _why_off(workflow: Workflow) -> str | None:
    if workflow.state != Workflow.State.ENABLED:
        return f"workflow_{workflow.state}"
    return PAUSED if workflow.paused_at else None


def _begin(row: WorkflowTrigger, now: datetime) -> None:
    row.since = now
    row.next_at = row.due_at = next(row.instants(now), None) if row.cron else None
    if row.due_at:
        notify(SCHEDULES, row.due_at)


def _take_due_instants(row: WorkflowTrigger, now: datetime) -> Iterator[datetime]:
    """Yields the instants up to `now`, and moves `next_at` past them."""
    if row.next_at:
        for instant in chain([row.next_at], row.instants(row.next_at)):
            if instant > now:
                row.next_at = instant
                return
            yield instant
        row.next_at = None


@dataclass
class _Skipped:
    """A run of instants that start nothing. It holds only the ends, since it may span years."""

    first: datetime | None = None
    last: datetime | None = None
    count: int = 0

    def add(self, instant: datetime) -> None:
        self.first, self.last, self.count = self.first or instant, instant, self.count + 1

    def record(self, row: WorkflowTrigger, reason: str) -> None:
        if self.first and self.last:
            skip = new_firing(row, self.first, count=self.count, skip_reason=reason)
            skip.last_at = self.last
            if not extend_previous_skip(skip):
                insert_rows([skip])


def _skip_until(row: WorkflowTrigger, now: datetime, reason: str) -> int:
    skipped = _Skipped()
    for instant in _take_due_instants(row, now):
        skipped.add(instant)
    skipped.record(row, reason)
    return skipped.count


def _catch_up(row: WorkflowTrigger, now: datetime) -> tuple[list[datetime], int]:
    """Records the due instants that were missed. Returns those to start, and the number missed."""
    missed, to_start = _Skipped(), list[datetime]()
    for instant in _take_due_instants(row, now):
        if to_start and row.catch_up != "all":
            missed.add(to_start.pop())
        if now - instant > MAX_DELAY[row.catch_up]:
            missed.add(instant)
        else:
            to_start.append(instant)
    missed.record(row, MISSED)
    return to_start, missed.count


@transaction.atomic
def _plan_batch(now: datetime, skipped_workspaces: Collection[int]) -> list[int]:
    done, firings, skipped = [], list[Firing](), 0
    rows = _DUE.batch(now, skipped_workspaces)
    all_paused = PAUSED if rows and why_all_paused() else None
    for row in rows:
        if reason := _why_off(row.workflow) or all_paused:
            skipped += _skip_until(row, now, reason)
            row.due_at = row.next_at and max(row.next_at, now + _PAUSE_WHILE_OFF)
        else:
            instants, missed = _catch_up(row, now)
            firings += [new_firing(row, instant, due_at=now) for instant in instants]
            skipped += missed
            row.due_at = row.next_at
        done.append(row)
        if skipped + len(firings) > _INSTANTS_PER_BATCH:
            break
    if done:
        moves = [{"id": row.id, "next_at": row.next_at, "due_at": row.due_at} for row in done]
        update_rows(WorkflowTrigger, moves)
    if firings:
        insert_rows(firings)
        notify(FIRINGS)
    return [row.workspace_id for row in done]


register_queue(WorkQueue(SCHEDULES, WorkflowTrigger.objects.all(), FairQueue(_plan_batch)))
