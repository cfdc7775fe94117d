"""Taking up a failed Job again, from the step that failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import IntegrityError

from workflows.definition.outcomes import ERROR
from workflows.engine.effects.unknown_outcomes import IN_DOUBT, child_failed_in_doubt
from workflows.engine.interpreter.state import Index, Scope, State
from workflows.engine.job_errors import set_error
from workflows.engine.lifecycle.children import refuse_if_parent_ended, resume_children
from workflows.engine.lifecycle.finish import lock_job
from workflows.engine.lifecycle.new_jobs import refuse_if_session_taken
from workflows.engine.snapshots import load_state, missing_snapshot, save_state
from workflows.engine.transaction import JobTransaction
from workflows.engine.wait_protocol import wait_store
from workflows.errors import ConflictError
from workflows.models import CleanUp, Effect, Job, Step
from workflows.models.history_kinds import JobHistory

_REOPENED: dict[str, object] = {
    "status": Step.Status.RUNNING,
    "finished_at": None,
    "labels": [],
    "sealed_error": None,
}


def retry_job(job: Job, *, actor: str = "") -> None:
    """Runs the failed step, and the steps withdrawn with it, again. Results that stand are kept."""
    with lock_failed_job(job) as (tx, current):
        retry_locked_job(tx, current, actor)


@contextmanager
def lock_failed_job(job: Job) -> Iterator[tuple[JobTransaction, Job]]:
    """Locks a Job in order to repair the failure that the caller has seen, and no later one."""
    try:
        with lock_job(job) as (tx, current):
            has_failed_twice = job.status == current.status == Job.Status.FAILED
            if has_failed_twice and job.finished_at != current.finished_at:
                message = f"Job {job.id} has failed anew in the meantime. Look at it again."
                raise ConflictError("job_changed", message)
            yield tx, current
    except IntegrityError:
        raise ConflictError("session_taken", f"Session {job.session!r} is in use.") from None


def retry_locked_job(tx: JobTransaction, job: Job, actor: str) -> None:
    """Retries a locked Job, or raises a `ConflictError` before it has changed anything."""
    refuse_unless_retriable(job, "retried")
    state = load_state(job)
    if state is None:
        raise missing_snapshot(job)
    go_on(tx, job, state)
    tx.add_history(job, JobHistory.JOB_RETRIED, actor=actor)


def go_on(tx: JobTransaction, job: Job, state: State, *, keep_failures: bool = False) -> None:
    """Makes a failed Job run again. With `keep_failures`, none that is unapplied is undone."""
    rewind(tx, job, state, state.root, (), keep_failures=keep_failures)
    save_state(tx, job, state)
    resume_children(tx, job)
    tx.change(job, status=Job.Status.RUNNING, finished_at=None, due_at=tx.now)
    # Only a named session is in the index that decides a race with a start.
    tx.change(job, named_session=job.session)
    set_error(tx, job, None)
    CleanUp.objects.filter(job=job).delete()


def why_not_retriable(job: Job) -> ConflictError | None:
    """Returns the refusal that a retry would meet now. It needs no lock."""
    job.current_epoch = job.workflow.epoch
    try:
        refuse_unless_retriable(job, "retried")
    except ConflictError as refusal:
        return refusal
    return None


def refuse_unless_retriable(job: Job, done: str) -> None:
    if job.status != Job.Status.FAILED:
        message = f"Only a FAILED Job can be {done}, and Job {job.id} is {job.status}."
        raise ConflictError("job_not_failed", message)
    if job.epoch != job.current_epoch:
        message = f"The workflow has been disabled since Job {job.id} began. Start a new Job."
        raise ConflictError("workflow_disabled", message)
    if CleanUp.objects.filter(job=job, due_at=None).exists():
        message = f"The onAbort clean-up of Job {job.id} has run. Start a new Job."
        raise ConflictError("job_cleaned_up", message)
    refuse_if_parent_ended(job)
    refuse_if_session_taken(job)


def rewind(
    tx: JobTransaction, job: Job, state: State, within: Scope, at: Index, *, keep_failures: bool
) -> None:
    """Makes the failed and withdrawn steps in a scope of `state` ready to begin again."""
    stopped = Step.objects.filter(job=job, status__in=["failed", "cancelled"])
    steps = stopped.defer("sealed_input", "sealed_output").in_bulk()

    going_on: list[UUID] = []
    withdrawn: list[UUID] = []

    def visit(scope: Scope, index: Index) -> None:
        for node_id, mark in list(scope.marks.items()):
            if not mark.is_open:
                continue
            step_id = job.step_id(node_id, index)
            step = steps.get(step_id)
            if step is None or (keep_failures and step.pending) or _failure_stands(job, step):
                going_on.append(step_id)
                continue
            state.ready.append((node_id, index))
            if mark.loop:
                tx.change(step, **_REOPENED)
                for position, item in mark.loop.live.items():
                    visit(item, (*index, position))
            else:
                tx.change(step, pending=False)
                del scope.marks[node_id]
                if step.status == Step.Status.CANCELLED:
                    withdrawn.append(step_id)
                else:
                    # A wait that failed at its deadline would only fail again at once.
                    state.kept_deadlines.pop(step_id, None)

    visit(within, at)
    state.kept_deadlines |= wait_store().withdrawn_deadlines(job, withdrawn)
    # A call that is still running was not withdrawn after all.
    Effect.objects.filter(job=job, id__in=going_on).update(withdrawn=False)


def _failure_stands(job: Job, step: Step) -> bool:
    """Says whether a failure that no turn has applied yet is to be applied, rather than undone.

    One with an `error` edge is an outcome like any other. A call that was cut off, or that acted
    and whose result was lost, must come to light before it is repeated, also if a child made it.
    """
    handled = ERROR in job.definition.graph_of(step.node_id).labels(step.node_id)
    if not step.pending:
        return False
    return handled or step.error["code"] in IN_DOUBT or child_failed_in_doubt(step.id)
