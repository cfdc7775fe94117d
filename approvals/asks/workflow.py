"""Starts, finds and cancels the Jobs of the built-in ask workflow."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db import transaction

from approvals.nodes.ask import ASK, NODE_ID, check_ask
from workflows.catalog import built_in_workflow
from workflows.definition.values import Json
from workflows.engine import advance_now, cancel_job, get_job, lock_jobs, start_job
from workflows.errors import ConflictError, InvalidError, NotFoundError
from workflows.models import Job
from workflows.models.catalog import ASK_NAME, BUILT_IN_PREFIX, definition_of
from workflows.models.keys import digest_of_key
from workflows.workspaces.models import Workspace

SLUG = f"{BUILT_IN_PREFIX}ask"
# Raise it with each change to the document. Open asks keep the version that they began with.
VERSION = 1
DOCUMENT: dict[str, Json] = {
    "slug": "ask",
    "name": ASK_NAME,
    "nodes": [{"id": NODE_ID, "type": ASK}],
}


def start_ask(
    workspace: Workspace,
    mode: str,
    fields: dict[str, Json],
    *,
    actor: str,
    idempotency_key: str | None = None,
    **start: Any,
) -> tuple[Job, bool]:
    """Open an ask, or raise and store nothing. Return its Job, and False if this is a repeat.

    A field that is null counts as left out. `start` has further arguments of `start_job`.
    """
    fields = _without_nulls(fields)
    workflow = built_in_workflow(workspace, SLUG, VERSION, DOCUMENT)
    check_ask(fields, definition_of(workflow.latest_id), workspace.slug)
    key = None if idempotency_key is None else _callers_own(idempotency_key, actor)
    with transaction.atomic():
        job, created = start_job(
            workspace, mode, workflow, input=fields, idempotency_key=key, actor=actor, **start
        )
        if created:
            # Whatever would fail the approval as it opens refuses the ask instead.
            advance_now(job)
            if job.status == Job.Status.FAILED:
                raise InvalidError(job.error_code, job.error_message)
    return job, created


def _without_nulls(fields: dict[str, Json]) -> dict[str, Json]:
    """Drop the nulls that typed clients send for what they leave out. Those in data are kept."""

    def given(value: Json) -> Json:
        if isinstance(value, list):
            return [given(entry) for entry in value]
        if isinstance(value, dict):
            return {name: inner for name, inner in value.items() if inner is not None}
        return value

    kept: dict[str, Json] = given(fields)
    return kept | {name: given(kept[name]) for name in ("fields", "retry") if name in kept}


def cancel_ask(job: Job, *, actor: str) -> None:
    """Withdraw an ask. An answer that came first stands, even if no worker has seen it yet."""
    with transaction.atomic():
        # The lock lasts until the commit, so no answer can come in between.
        with lock_jobs([job.id]) as tx:
            job.due_at = tx.jobs.get(job.id, job).due_at
        advance_now(job)
        # While everything is paused, an answer is stored but the Job doesn't finish.
        if job.finished_at is None and not job.steps.filter(pending=True).exists():
            cancel_job(job, actor=actor)
    if job.status != Job.Status.CANCELLED:
        message = f"It has already ended. GET /asks/{job.id} says how."
        raise ConflictError("job_finished", message)


def _callers_own(key: str, actor: str) -> str:
    """Keep callers' idempotency keys apart, or a repeat would give one another's ask."""
    return f"{actor} {digest_of_key(key)}"


def find_ask(workspace: Workspace, mode: str, id: UUID | str, *, made_by: str | None = None) -> Job:
    with suppress(NotFoundError):
        job = get_job(workspace, mode, id)
        if job.workflow.slug == SLUG and made_by in (None, job.started_by):
            return job
    raise NotFoundError("ask_not_found", f"There is no ask {str(id)[:80]!r}.")
