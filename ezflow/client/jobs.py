"""Starts, reads and cancels Jobs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal
from uuid import UUID

from ezflow.client.arguments import ACTOR, Key, as_text, file_saver, find_workspace, given_filters
from ezflow.results import Job, JobStatus, Results
from workflows.errors import InvalidError

if TYPE_CHECKING:
    from django.db.models import Model

    from ezflow.client.arguments import Person
    from workflows import models
    from workflows.definition.steps import Mode
    from workflows.engine import Start
    from workflows.files.file import File


def start(
    workflow: str,
    input: object = None,
    *,
    subject: Model | str | None = None,
    requester: Person | None = None,
    context: Mapping[str, object] | None = None,
    session: Key | None = None,
    idempotency_key: Key | None = None,
    priority: Literal["high", "normal", "low"] = "normal",
    workspace: str = "default",
    mode: Mode = "live",
) -> Job:
    """Start a Job, which runs once the current transaction commits.

    Args:
        workflow: The workflow's slug.
        input: The data that templates read as `input`. It may hold `File` objects.
        subject: What the Job is about: a saved model instance, or text of up to 255 characters.
        requester: The person who asks. They can't decide the Job's approvals, unless a node has
            `allowRequester: true`. An anonymous user is refused.
        context: More data, which templates read as `context`.
        session: A name by which to signal or cancel the Job. A workflow has at most one unfinished
            Job for each session.
        idempotency_key: A repeated call with this key returns the first Job and starts nothing.
        priority: Which Jobs go first when there is a backlog.
    """
    from ezflow.client.queries import describe_job, describe_jobs
    from workflows.budget_refusals import recording_refusals
    from workflows.engine import start_job
    from workflows.engine.effects import as_data

    save = file_saver(workspace, mode, idempotency_key)
    given = as_data(input, "The Job's input", save)
    with recording_refusals():
        job, created = start_job(
            find_workspace(workspace, mode),
            mode,
            workflow,
            input=given,
            context=as_data(context, "The Job's context", save),
            subject=subject,
            requester=requester,
            session=as_text(session),
            idempotency_key=as_text(idempotency_key),
            priority=priority,
            actor=ACTOR,
        )
    if not created:
        return describe_jobs([job])[0]
    return describe_job(job, job.start["input"], subject, waiting_at=[])


def start_many(
    workflow: str,
    starts: Iterable[Mapping[str, Any]],
    *,
    workspace: str = "default",
    mode: Mode = "live",
) -> list[Job]:
    """Start up to 1,000 Jobs. If one start is refused, none is made.

    Args:
        starts: For each Job, a dict of arguments of `start`, such as `{"input": {…}}`.
    """
    from ezflow.client.queries import describe_job, describe_jobs
    from workflows import engine
    from workflows.budget_refusals import recording_refusals

    owner, given = find_workspace(workspace, mode), list(starts)
    engine.refuse_if_too_many(len(given))
    checked = []
    for index, each in enumerate(given):
        with engine.naming_position(index):
            checked.append(_as_start(each, workspace, mode))
    with recording_refusals():
        started = engine.start_jobs(owner, mode, workflow, checked, actor=ACTOR)
    repeats = {job.id: job for job in describe_jobs([job for job, new in started if not new])}
    return [
        repeats.get(job.id) or describe_job(job, job.start["input"], start.subject, waiting_at=[])
        for (job, _), start in zip(started, checked, strict=True)
    ]


def _as_start(given: Mapping[str, Any], workspace: str, mode: str) -> Start:
    from workflows.definition.error_messages import quoted, suggestion
    from workflows.engine import Start
    from workflows.engine.effects import as_data

    form = 'Each start is a dict such as {"input": {…}, "idempotency_key": …}.'
    if not isinstance(given, Mapping):
        raise InvalidError("invalid_request", form)
    known = [name for name in Start.__annotations__ if name != "scheduled_at"]
    for name in given:
        if name not in known:
            message = f"There is no argument {quoted(name)}.{suggestion(str(name), known)} {form}"
            raise InvalidError("invalid_request", message)
    save = file_saver(workspace, mode, given.get("idempotency_key"))
    converted = {
        "input": as_data(given.get("input"), "The Job's input", save),
        "context": as_data(given.get("context"), "The Job's context", save),
        "session": as_text(given.get("session")),
        "idempotency_key": as_text(given.get("idempotency_key")),
    }
    return Start(**{**given, **converted})


def get_job(
    id: UUID | str, *, wait: float = 0, workspace: str = "default", mode: Mode = "live"
) -> Job:
    """Read a Job as it stands now.

    Args:
        wait: First wait up to this many seconds for the Job to finish or to run a RESPOND step.
            Waiting is refused inside a transaction.
    """
    from ezflow.client.queries import describe_jobs
    from workflows import engine
    from workflows.job_watcher import wait_until_finished

    owner = find_workspace(workspace, mode)
    if wait:
        wait_until_finished(engine.get_job(owner, mode, id), wait)
    return describe_jobs([engine.get_job(owner, mode, id)])[0]


def jobs(
    *,
    subject: Model | str | EllipsisType = ...,
    requester: Person | EllipsisType = ...,
    workflow: str | None = None,
    status: JobStatus | None = None,
    parent: Job | UUID | str | None = None,
    workspace: str = "default",
    mode: Mode = "live",
) -> Results[Job]:
    """List the Jobs that match every filter that you give, newest first.

    A `subject` or `requester` of None is refused, so that a missing value can't list other people's
    Jobs.

    Args:
        parent: List only the child Jobs of this Job.
    """
    from ezflow.client.queries import list_jobs
    from workflows import engine, models

    owner, origin = (
        find_workspace(workspace, mode),
        given_filters(subject=subject, requester=requester),
    )
    rows = models.Job.objects.filter(workspace=owner, mode=mode)
    if getattr(requester, "is_anonymous", False):
        return list_jobs(rows.none())
    if workflow is not None:
        rows = rows.filter(workflow=engine.get_workflow(owner, workflow, or_built_in=True))
    if parent is not None:
        rows = rows.filter(run_by__parent=engine.get_job(owner, mode, str(parent)))
    if status is not None:
        if status not in models.Job.Status.values:
            message = f"The status is one of {', '.join(models.Job.Status.values)}, not {status!r}."
            raise InvalidError("invalid_request", message)
        rows = rows.filter(status=status)
    return list_jobs(engine.filter_by_origin(rows, owner.id, **origin))


def cancel(
    job: Job | models.Job | UUID | str | None = None,
    *,
    session: Key | None = None,
    workflow: str | None = None,
    workspace: str = "default",
    mode: Mode = "live",
) -> None:
    """Cancel a Job. Inside a transaction, the cancel takes effect at the commit.

    Args:
        job: The Job, or its id.
        session: In place of `job`, cancel this session's unfinished Job.
        workflow: The session's workflow, if several workflows use the session.
    """
    from django.db import transaction

    from workflows import models
    from workflows.engine import cancel_job, get_job, job_of_session, request_cancel
    from workflows.workspaces.models import Workspace

    if isinstance(job, Job | models.Job) and session is None:
        found = get_job(Workspace(id=job.workspace_id), job.mode, job.id)
    elif isinstance(job, UUID | str) and session is None:
        found = get_job(find_workspace(workspace, mode), mode, job)
    elif job is None and session is not None:
        found = job_of_session(
            find_workspace(workspace, mode), mode, as_text(session) or "", workflow
        )
    else:
        raise InvalidError("invalid_request", "Give either a Job (or its id) or `session`.")
    if transaction.get_autocommit():
        cancel_job(found, actor=ACTOR)
    else:
        request_cancel(found, actor=ACTOR)


def get_file(
    value: Mapping[str, object] | str, *, workspace: str = "default", mode: Mode = "live"
) -> File:
    """Find a stored file.

    Args:
        value: The object that stands for the file in a Job's data, or the `ezfile_…` id in it.
    """
    from workflows.files.store import FileStore

    return FileStore(find_workspace(workspace, mode).id, mode).get(value)
