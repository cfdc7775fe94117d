"""Starting the Job of each pending firing, or recording why there is none."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.db import transaction
from django.db.models import F

from waits.models import Event, EventReceipt
from workflows.budget_refusals import recording_refusals
from workflows.catalog.schedules import FIRINGS, MAX_DELAY, MISSED, extend_previous_skip, new_firing
from workflows.db import clock
from workflows.db.bulk import update_rows
from workflows.db.statements import InIds, Statement
from workflows.definition.error_messages import quoted, suggestion
from workflows.definition.triggers import Trigger
from workflows.definition.values import Json, format_time
from workflows.engine import Start, StartGroup, first_that_fit, refuse_unless_enabled, stored_size
from workflows.errors import (
    ConflictError,
    EzFlowError,
    NotFoundError,
    OverBudgetError,
    UnreadableError,
)
from workflows.models import Job, Workflow
from workflows.models.catalog import definition_of
from workflows.models.triggers import Firing, WorkflowTrigger
from workflows.queue.error_handling import report_error, retry_singly_on_error
from workflows.queue.fairness import DueRows, FairQueue
from workflows.queue.runner import BATCH_SIZE
from workflows.queue.work_queue import WorkQueue, register_queue
from workflows.trigger_chain import MAX_DEPTH, at_depth
from workflows.workspaces.budget import Spender
from workflows.workspaces.change_log import log_change

_PAUSE_AFTER_ERROR = timedelta(minutes=1)

_UNLOCKED = Firing.objects.select_for_update(skip_locked=True)
_DUE = DueRows(_UNLOCKED, lambda due: Statement(due, BATCH_SIZE), then_by=["at"])
_RUNNING = Statement(
    Job.objects.filter(
        InIds("workflow_id", "workflows"),
        epoch=F("workflow__epoch"),
        finished_at=None,
    )
    .annotate(fired_in=F("firings__workflow_id"), trigger=F("firings__trigger"))
    # Said twice, so that the planner may begin with the Jobs or with the firings.
    .filter(InIds("fired_in", "workflows"))
    .values_list("workflow_id", "trigger", "id")
)
_LOCKED_SCHEDULES = Statement(
    WorkflowTrigger.objects.filter(InIds("workflow_id", "workflows"), event="")
    .select_for_update()
    .order_by("id")
    .values_list("id")
)


@transaction.atomic
def run_now(workflow: Workflow, name: str, actor: str) -> Job:
    """Start a schedule's Job at once. Its planned instants stay as they are."""
    schedule = get_schedule(workflow, name)
    _LOCKED_SCHEDULES.values(workflows=[workflow.id])
    firing = new_firing(schedule, clock.now(), actor=actor)
    starter = _Starter([firing])
    firing.job = job = starter.start(firing)
    assert job
    starter.jobs.store()
    firing.save()
    log_change(workflow.workspace_id, f"Ran schedule {name} of workflow {workflow} by hand.")
    return job


def get_schedule(workflow: Workflow, name: str) -> WorkflowTrigger:
    schedules = {row.name: row for row in workflow.triggers.filter(event="")}
    if name not in schedules:
        message = f"Workflow {workflow.slug!r} has no schedule {quoted(name)}."
        raise NotFoundError("schedule_not_found", message + suggestion(name, schedules))
    return schedules[name]


class _Starter:
    """Starts the Jobs of one batch of firings. The caller has locked their schedules."""

    def __init__(self, firings: Sequence[Firing]) -> None:
        workflows = Workflow.objects.select_related("workspace")
        self._workflows = workflows.in_bulk({firing.workflow_id for firing in firings})
        self._events = Event.objects.in_bulk({each.event_id for each in firings if each.event_id})
        # For the caller to store, before it writes the firings.
        self.jobs = StartGroup()

    def start(self, firing: Firing) -> Job | None:
        """Start its Job, or raise the reason to skip it. None if the event is not for it."""
        workflow = self._workflows[firing.workflow_id]
        if firing.event_id is None:
            return self._start_planned(workflow, firing)
        return self._start_for_event(workflow, firing, self._events[firing.event_id])

    def _start_planned(self, workflow: Workflow, firing: Firing) -> Job:
        trigger = _trigger_of(workflow, firing.trigger, event=None)
        if clock.now() - firing.at > MAX_DELAY[trigger.catch_up]:
            raise ConflictError(MISSED, "")
        refuse_unless_enabled(workflow)
        if trigger.overlap == "skip" and (running := self._running.get((workflow.id, trigger.id))):
            message = f"This schedule's Job {running} has not finished."
            raise ConflictError("overlap", message, jobId=str(running))
        variables = {"job": {"scheduledAt": format_time(firing.at)}}
        job = self._start(workflow, trigger, firing, variables)
        if trigger.overlap == "skip":
            self._running[workflow.id, trigger.id] = job.id
        return job

    @cached_property
    def _running(self) -> dict[tuple[UUID, str], UUID]:
        """An unfinished Job of each schedule that has one, by its workflow and its name."""
        skipping = [
            workflow.id
            for workflow in self._workflows.values()
            if any(trigger.overlap == "skip" for trigger in _triggers_of(workflow))
        ]
        return {(workflow, name): id for workflow, name, id in _RUNNING.values(workflows=skipping)}

    def _start_for_event(self, workflow: Workflow, firing: Firing, event: Event) -> Job | None:
        trigger, body = _trigger_of(workflow, firing.trigger, event.name), event.content
        key = event.correlation_id or None
        variables = {"event": {"payload": body["payload"], "correlationId": key}}
        if body.get("respelled") or not trigger.accepts(variables):
            return None
        if (depth := body.get("depth", 0) + 1) > MAX_DEPTH:
            message = f"{MAX_DEPTH} triggers in a row led to this event, which is the limit."
            raise ConflictError("chain_too_long", message)
        session = trigger.session_for(variables)
        if session is not None:
            _refuse_if_session_took(event, workflow, session)
        with at_depth(depth):
            return self._start(workflow, trigger, firing, variables, session=session)

    def _start(
        self,
        workflow: Workflow,
        trigger: Trigger,
        firing: Firing,
        variables: dict[str, Json],
        session: str | None = None,
    ) -> Job:
        start = Start(
            input=trigger.input_for(variables),
            session=session,
            scheduled_at=firing.at if trigger.cron else None,
        )
        actor = firing.actor or f"trigger {trigger.id}"
        with recording_refusals():
            return self.jobs.add(workflow, firing.mode, start, actor, Spender.TRIGGER)


def _triggers_of(workflow: Workflow) -> Sequence[Trigger]:
    assert workflow.latest_id
    return definition_of(workflow.latest_id).header.triggers or ()


def _trigger_of(workflow: Workflow, name: str, event: str | None) -> Trigger:
    for trigger in _triggers_of(workflow):
        if (trigger.id, trigger.event) == (name, event):
            return trigger
    raise ConflictError("trigger_changed", "")


def _refuse_if_session_took(event: Event, workflow: Workflow, session: str) -> None:
    """Keep the event that ends a session's Job from starting that session again."""
    used = EventReceipt.objects.filter(event_id=event.id, used_in_workflow=workflow.id)
    for job_id in used.filter(job__named_session=session).values_list("job_id", flat=True):
        raise ConflictError("session_taken", f"Job {job_id} of this session took the event.")


def _start_batch(now: datetime, skipped_workspaces: Collection[int]) -> list[int]:
    taken: list[Firing] = []
    with retry_singly_on_error(taken, _start_alone, _postpone_after_error), transaction.atomic():
        taken += _that_fit(_DUE.batch(now, skipped_workspaces))
        if taken:
            _start_locked(taken)
    return [firing.workspace_id for firing in taken]


def _that_fit(firings: list[Firing]) -> Sequence[Firing]:
    """Cut a batch short where its events would take too much memory."""
    events = Event.objects.filter(id__in={each.event_id for each in firings if each.event_id})
    sizes = dict(events.values_list("id", stored_size("sealed_body")))
    return first_that_fit(firings, lambda firing: sizes.get(firing.event_id) or 0)


@transaction.atomic
def _start_alone(firing: Firing) -> None:
    _start_locked(list(_UNLOCKED.filter(id=firing.id, due_at__isnull=False)))


def _start_locked(firings: list[Firing]) -> None:
    # So that two workers can't both find a schedule idle, or both extend one of its skips.
    _LOCKED_SCHEDULES.values(workflows={f.workflow_id for f in firings if f.event_id is None})
    starter, started, unwanted = _Starter(firings), [], []
    for firing in sorted(firings, key=lambda each: (each.at, each.event_id or 0, each.trigger)):
        try:
            job = starter.start(firing)
        except OverBudgetError as error:
            _postpone(firing, timedelta(seconds=error.retry_after), error.message)
        except UnreadableError as error:
            _postpone(firing, _PAUSE_AFTER_ERROR, error.message)
        except EzFlowError as error:
            _skip(firing, error)
        else:
            if job:
                done = {"job_id": job.id, "due_at": None, "sealed_message": None}
                started.append({"id": firing.id, **done})
            else:
                unwanted.append(firing.id)
    if started:
        starter.jobs.store()
        update_rows(Firing, started)
    if unwanted:
        Firing.objects.filter(id__in=unwanted).delete()


def _skip(firing: Firing, error: EzFlowError) -> None:
    firing.due_at, firing.skip_reason, firing.message = None, error.code, error.message or None
    if firing.event_id is None and extend_previous_skip(firing):
        Firing.objects.filter(id=firing.id).delete()
    else:
        firing.save(update_fields=["due_at", "skip_reason", "sealed_message"])


def _postpone(firing: Firing, pause: timedelta, message: str) -> None:
    firing.message = message
    pending = Firing.objects.filter(id=firing.id, due_at__isnull=False)
    pending.update(due_at=clock.now() + pause, sealed_message=firing.sealed_message)


def _postpone_after_error(firing: Firing, error: Exception) -> None:
    _postpone(firing, _PAUSE_AFTER_ERROR, report_error("A trigger's start", error).message)


register_queue(WorkQueue(FIRINGS, Firing.objects.all(), FairQueue(_start_batch)))
