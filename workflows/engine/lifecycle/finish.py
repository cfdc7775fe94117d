"""Ending Jobs, and withdrawing what they had under way. None of it needs a readable snapshot."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from uuid import UUID

from workflows.db.statements import InIds, Statement
from workflows.definition.outcomes import Failed
from workflows.engine.interpreter.advance import first_state
from workflows.engine.job_errors import set_error
from workflows.engine.lifecycle.caught_failures import with_caught_failures
from workflows.engine.lifecycle.children import cancel_children, suspend_children, wake_parent
from workflows.engine.lifecycle.lookup import job_not_found
from workflows.engine.notifications import notify_subscribers
from workflows.engine.snapshots import drop_state, save_state
from workflows.engine.transaction import JobTransaction, lock_jobs
from workflows.engine.wait_protocol import wait_store
from workflows.models import CleanUp, Effect, Job, Step
from workflows.models.history_kinds import JobHistory
from workflows.models.monitoring import JOB_FAILURES, increment_counter
from workflows.queue.error_handling import warn_on_commit
from workflows.queue.wakeups import CLEAN_UPS, notify

DISABLED = Failed("workflow_disabled", "The workflow was disabled.")

_EFFECTS = Statement(Effect.objects.filter(InIds("id", "ids")))
# Claiming doesn't lock the Job, so these row locks decide who was first.
_CLAIMS_OF_JOBS = Statement(
    Effect.objects.filter(InIds("job_id", "jobs"), outlives_step=False)
    .select_for_update()
    .values_list("id", "claim")
)
_CLAIMS_OF_STEPS = Statement(_CLAIMS_OF_JOBS.queryset.filter(InIds("step_id", "steps")))


def finish_jobs(
    tx: JobTransaction,
    jobs: Sequence[Job],
    status: Job.Status,
    error: Failed | None = None,
    *,
    node_id: str = "",
    actor: str = "",
    idle: bool = False,
    clean_up: bool = False,
) -> None:
    """Ends unfinished Jobs. `idle` says that they have no open step, which saves the search.

    `clean_up` has their `onAbort` workflow run even though they complete.
    """
    if not jobs:
        return
    ids, kind = [job.id for job in jobs], JobHistory[f"JOB_{status}"]
    if not idle:
        withdraw_steps(tx, ids, "workflow_disabled" if error is DISABLED else kind)
    for job in jobs:
        tx.change(job, status=status, finished_at=tx.now, due_at=None)
        if error or job.error_code:
            set_error(tx, job, error, node_id)
        tx.add_history(job, kind, actor=actor, **(vars(error) if error else {}))
        cause = {"errorCode": error.code, "nodeId": node_id} if error else {}
        notify_subscribers(tx, job, f"job.{status.lower()}", **cause)
        wake_parent(tx, job)
    may_be_retried = status == Job.Status.FAILED and error is not DISABLED
    (suspend_children if may_be_retried else cancel_children)(tx, jobs)
    if error:
        increment_counter(JOB_FAILURES, count=len(jobs))
        for job in jobs:
            warn_on_commit("A Job failed.", job, code=error.code, node_id=node_id)
    need_clean_up = (
        set(ids) if clean_up or status != Job.Status.COMPLETED else _with_caught_failures(tx, jobs)
    )
    if need_clean_up:
        _enqueue_clean_ups(tx, need_clean_up)
    # The others keep their snapshots, for a retry or a clean-up.
    for job in jobs:
        if job.id not in need_clean_up:
            drop_state(tx, job)


def fail_job(tx: JobTransaction, job: Job, error: Failed) -> None:
    """Fails a Job outside its turn, in a way that leaves it open to a retry."""
    if job.status == Job.Status.QUEUED:
        save_state(tx, job, first_state(job.definition))
    finish_jobs(tx, [job], Job.Status.FAILED, error)


def _with_caught_failures(tx: JobTransaction, jobs: Sequence[Job]) -> set[UUID]:
    """Finds the Jobs in which a loop with `cleanUp: true` has caught a failure."""
    candidates = [job for job in jobs if job.definition.header.on_abort]
    if not candidates:
        return set()
    tx.flush()
    return with_caught_failures(candidates)


def _enqueue_clean_ups(tx: JobTransaction, job_ids: Collection[UUID]) -> None:
    jobs = Job.objects.filter(id__in=job_ids, cleans_up=None).exclude(version__on_abort="")
    for job_id, slug in jobs.values_list("id", "version__on_abort"):
        tx.add(CleanUp(job_id=job_id, slug=slug, due_at=tx.now))
        notify(CLEAN_UPS)


def withdraw_steps(
    tx: JobTransaction,
    job_ids: Collection[UUID],
    reason: str,
    step_ids: Collection[UUID] | None = None,
) -> None:
    """Cancels the open steps of these Jobs, or only those named.

    A call that is running can't be taken back, so its step stays open until the result is in.
    """
    tx.flush()
    running = drop_effects(job_ids, step_ids)
    steps = Step.objects.filter(job_id__in=job_ids, finished_at=None).exclude(id__in=running)
    if step_ids is not None:
        steps = steps.filter(id__in=step_ids)
    steps.update(status=Step.Status.CANCELLED, finished_at=tx.now)
    wait_store().withdraw(tx, job_ids, step_ids, reason)


def drop_effects(job_ids: Collection[UUID], step_ids: Collection[UUID] | None) -> list[UUID]:
    """Drops the unclaimed effects that end with their step. Returns the ids of those running."""
    query = _CLAIMS_OF_JOBS if step_ids is None else _CLAIMS_OF_STEPS
    claims = query.values(jobs=job_ids, steps=step_ids)
    if unclaimed := [effect_id for effect_id, claim in claims if not claim]:
        _EFFECTS.delete(ids=unclaimed)
    if running := [effect_id for effect_id, claim in claims if claim]:
        _EFFECTS.update({"withdrawn": True}, ids=running)
    return running


def fail_disabled(tx: JobTransaction) -> None:
    """Fails the locked Jobs whose workflow has been disabled since they began."""
    stale = [job for job in tx.jobs.values() if not job.finished_at and not job.is_live]
    finish_jobs(tx, stale, Job.Status.FAILED, DISABLED)


@contextmanager
def lock_job(job: Job) -> Iterator[tuple[JobTransaction, Job]]:
    """Locks a Job and yields a fresh copy. Afterwards `job` shows what was committed."""
    with lock_jobs([job.id]) as tx:
        if job.id not in tx.jobs:
            raise job_not_found(job.id)
        fail_disabled(tx)
        yield tx, tx.jobs[job.id]
    job.refresh_from_db(fields=_STATUS_FIELDS)


_STATUS_FIELDS = [
    "status",
    "finished_at",
    "due_at",
    "error_code",
    "error_node",
    "sealed_error_message",
]
