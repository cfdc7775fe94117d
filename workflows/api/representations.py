"""Workflows and Jobs as JSON, for the API and the command line. The types are the API's schema."""

import json
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import NotRequired
from uuid import UUID

from typing_extensions import TypedDict

from workflows import models
from workflows.catalog import Saved
from workflows.definition.checks import Diagnostic
from workflows.definition.outcomes import Failed
from workflows.definition.values import Json, format_time
from workflows.engine import wait_store
from workflows.errors import UnreadableError
from workflows.models.pauses import WORKFLOW_PAUSED, why_all_paused
from workflows.redaction import Redaction
from workflows.redaction.credentials import hide_credentials_in_definition
from workflows.redaction.job_output import shown_output
from workflows.workspaces.models import Mode

FIRST_ROWS = 500
STEP_ORDER = ("position", "id")


class Reason(TypedDict):
    code: str
    message: str


class Sealed(TypedDict):
    """`unreadable` says why stored data could not be decrypted. That data is shown as null."""

    unreadable: NotRequired[Reason]


class Workflow(TypedDict):
    """`paused` is true while it or everything is paused, and `pauseReason` says which."""

    id: str
    slug: str
    name: str
    state: models.Workflow.State
    paused: bool
    pauseReason: Reason | None
    version: int
    updatedAt: str


class WorkflowDetail(Workflow):
    definition: dict[str, Json]


class SavedWorkflow(TypedDict):
    slug: str
    version: int
    warnings: list[Diagnostic]


class JobError(Reason):
    nodeId: str | None


class ListedJob(Sealed):
    id: str
    trackingId: str
    workflow: str
    version: int
    mode: str
    session: str
    subject: str | None
    requester: str | None
    parentJobId: str | None
    status: models.Job.Status
    error: JobError | None
    scheduledAt: str | None
    createdAt: str
    finishedAt: str | None


class JobResponse(TypedDict):
    """What a RESPOND step has set."""

    status: int
    body: Json


class Job(ListedJob):
    """`output` is null until the Job has completed, and if its workflow has none."""

    input: Json
    output: Json
    response: JobResponse | None


class StepError(Reason):
    """A failed `HTTP` call also has the answer's `status` and `body`, or null if none came."""

    status: NotRequired[int | None]
    body: NotRequired[Json]


class Step(Sealed):
    nodeId: str
    index: list[int]
    status: models.Step.Status
    output: Json
    error: StepError | None
    startedAt: str
    finishedAt: str | None


class JobDetail(Job):
    """`paused` is true for an unfinished Job while its workflow, or everything, is paused."""

    paused: bool
    steps: list[Step]
    waits: list[dict[str, Json]]


class HistoryEntry(Sealed):
    at: str
    kind: str
    actor: str | None
    nodeId: str | None
    index: list[int]
    detail: dict[str, Json] | None


def show_workflow(workflow: models.Workflow, all_paused: Failed | None) -> Workflow:
    """Show a workflow. `all_paused` is what `why_all_paused` says, read once for a whole list."""
    pause = all_paused or (WORKFLOW_PAUSED if workflow.paused_at else None)
    return Workflow(
        id=str(workflow.id),
        slug=workflow.slug,
        name=workflow.name,
        state=models.Workflow.State(workflow.state),
        paused=pause is not None,
        pauseReason=Reason(code=pause.code, message=pause.message) if pause else None,
        version=_version_number(workflow.latest_id),
        updatedAt=format_time(workflow.updated_at),
    )


def show_workflow_detail(workflow: models.Workflow, *, may_edit: bool) -> WorkflowDetail:
    """Show a workflow. Credentials are hidden unless the caller may edit, and so save, it."""
    shown = show_workflow(workflow, why_all_paused())
    document = workflow.versions.values_list("document", flat=True).get(number=shown["version"])
    definition = json.loads(document)
    if not may_edit:
        definition = hide_credentials_in_definition(definition)
    return WorkflowDetail(**shown, definition=definition)


def show_saved(saved: Saved) -> SavedWorkflow:
    return SavedWorkflow(
        slug=saved.workflow.slug,
        version=saved.version.number,
        warnings=[warning.as_json() for warning in saved.warnings],
    )


def show_job(job: models.Job) -> Job:
    shown = Job(**show_listed_job(job), input=None, output=None, response=None)
    redaction = Redaction.of(job)
    # Programs act on what a live Job gives, so there no credential is guessed from its name.
    hide = redaction.hide_secrets if job.mode == Mode.LIVE else redaction.hide
    shown["input"] = _decrypted(shown, lambda: redaction.hide(job.start["input"]))
    shown["output"] = _decrypted(shown, lambda: shown_output(job, hide))
    shown["response"] = _decrypted(shown, lambda: redaction.response(hide))
    return shown


def show_listed_job(job: models.Job) -> ListedJob:
    """Show a Job without its input and output, each of which may be a megabyte."""
    shown = ListedJob(
        id=str(job.id),
        trackingId=str(job.tracking_id),
        workflow=job.workflow.slug,
        version=_version_number(job.version_id),
        mode=job.mode,
        session=job.session,
        subject=job.origin.subject or None,
        requester=job.origin.requester or None,
        parentJobId=str(job.parent_id) if job.parent_id else None,
        status=models.Job.Status(job.status),
        error=None,
        scheduledAt=_time_or_none(job.scheduled_at),
        createdAt=format_time(job.created_at),
        finishedAt=_time_or_none(job.finished_at),
    )
    if job.error_code:
        message = _decrypted(shown, lambda: Redaction.of(job).hide(job.error_message)) or ""
        shown["error"] = JobError(
            code=job.error_code, message=message, nodeId=job.error_node or None
        )
    return shown


def show_job_detail(job: models.Job) -> JobDetail:
    steps = job.steps.defer("sealed_input").order_by(*STEP_ORDER)[:FIRST_ROWS]
    return JobDetail(
        **show_job(job),
        paused=job.finished_at is None and job.is_paused,
        steps=[show_step(step) for step in steps],
        waits=wait_store().describe(job, FIRST_ROWS),
    )


def show_step(step: models.Step) -> Step:
    shown = Step(
        nodeId=step.node_id,
        index=list(step.index),
        status=models.Step.Status(step.status),
        output=None,
        error=None,
        startedAt=format_time(step.started_at),
        finishedAt=_time_or_none(step.finished_at),
    )
    redaction = Redaction.of(step.job)
    # Programs act on outputs, and a `token` may be a currency. But a test key must not get a
    # credential out of a definition by running it.
    is_live = step.job.mode == Mode.LIVE
    hide = redaction.hide_secret_outputs if is_live else redaction.hide_in_output
    shown["output"] = _decrypted(shown, lambda: hide(step.node_id, step.output))
    shown["error"] = _decrypted(shown, lambda: redaction.hide_in_error(step.error))
    return shown


def show_history_entry(entry: models.HistoryEntry) -> HistoryEntry:
    shown = HistoryEntry(
        at=format_time(entry.at),
        kind=entry.kind,
        actor=entry.actor or None,
        nodeId=entry.node_id or None,
        index=list(entry.index),
        detail=None,
    )
    if detail := _decrypted(shown, lambda: entry.detail):
        shown["detail"] = Redaction.of(entry.job).hide(detail)
    return shown


def _decrypted(shown: Sealed, read: Callable[[], Json]) -> Json:
    try:
        return read()
    except UnreadableError as error:
        shown["unreadable"] = Reason(code=error.code, message=error.message)
        return None


def _time_or_none(moment: datetime | None) -> str | None:
    return format_time(moment) if moment else None


@lru_cache(maxsize=4096)
def _version_number(version_id: UUID) -> int:
    """Look up a version's number. It never changes, so a start need not join or fetch it."""
    return models.WorkflowVersion.objects.values_list("number", flat=True).get(id=version_id)
