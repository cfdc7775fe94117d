"""Schedules and firings as JSON, for the API, the command line and the console."""

from typing import Literal

from django.db.models import F, QuerySet
from typing_extensions import TypedDict

from workflows.api.representations import Reason
from workflows.catalog.schedules import MISSED, next_times
from workflows.definition.values import format_time
from workflows.errors import UnreadableError
from workflows.models import triggers
from workflows.workspaces.models import Workspace

NEXT_TIMES = 5
# The skips that the definition, or an operator, asked for.
INTENDED_SKIPS = (
    *("overlap", "session_taken", "trigger_changed"),
    *("workflow_disabled", "workflow_draining", "workflow_paused"),
)

# For the skips that store no message.
_EXPLANATIONS = {
    MISSED: "It could not start on time, and the schedule's catchUp does not cover it.",
    "trigger_changed": "The trigger was changed or removed before its Job had started.",
    "workflow_disabled": "The workflow was disabled.",
    "workflow_draining": "The workflow was draining.",
    "workflow_paused": "The workflow was paused.",
}


class Schedule(TypedDict):
    """`next` has the coming times. It is empty while the workflow is paused or takes no Jobs."""

    workflow: str
    id: str
    cron: str
    timezone: str
    next: list[str]


class Firing(TypedDict):
    """One start of a trigger, or `count` skips in a row, from `at` to `lastAt`.

    `reason` says why it was skipped, or why it is still pending. `actor` ran it by hand.
    """

    trigger: str
    status: Literal["pending", "started", "skipped"]
    at: str
    lastAt: str
    count: int
    jobId: str | None
    actor: str | None
    reason: Reason | None


def schedules_of(workspace: Workspace) -> QuerySet[triggers.WorkflowTrigger]:
    """Select the workspace's schedules. They can be ordered by `slug`, which is the workflow's."""
    rows = triggers.WorkflowTrigger.objects.filter(workspace_id=workspace.id, event="")
    return rows.select_related("workflow").annotate(slug=F("workflow__slug"))


def show_schedule(schedule: triggers.WorkflowTrigger) -> Schedule:
    return Schedule(
        workflow=schedule.workflow.slug,
        id=schedule.name,
        cron=schedule.cron,
        timezone=schedule.timezone,
        next=list(map(format_time, next_times(schedule, NEXT_TIMES))),
    )


def show_firing(firing: triggers.Firing) -> Firing:
    return Firing(
        trigger=firing.trigger,
        status="pending" if firing.due_at else "skipped" if firing.skip_reason else "started",
        at=format_time(firing.at),
        lastAt=format_time(firing.last_at),
        count=firing.count,
        jobId=str(firing.job_id) if firing.job_id else None,
        actor=firing.actor or None,
        reason=_reason(firing),
    )


def _reason(firing: triggers.Firing) -> Reason | None:
    if not (firing.skip_reason or firing.sealed_message):
        return None
    try:
        message = firing.message or _EXPLANATIONS.get(firing.skip_reason, "")
    except UnreadableError as error:
        message = error.message
    return Reason(code=firing.skip_reason or "postponed", message=message)
