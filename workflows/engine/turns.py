"""A turn: one transaction that moves a batch of due Jobs on, with no I/O but the database.

A crash is a rollback, so a Job needs no lease.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from typing import TypeAlias
from uuid import UUID

from workflows.db import clock
from workflows.db.statements import InIds, NotInIds, Statement
from workflows.definition.values import MAX_VALUE_BYTES
from workflows.engine.ancestors import held_children
from workflows.engine.batch_bytes import MAX_BATCH_BYTES, ByteBudget
from workflows.engine.interpreter.advance import advance, first_state
from workflows.engine.interpreter.output import render_output
from workflows.engine.interpreter.records import StepRecord, Writes
from workflows.engine.interpreter.state import State
from workflows.engine.job_data import JobInputs, JobReader
from workflows.engine.job_errors import clear_stall
from workflows.engine.lifecycle.cancel import cancel_requested
from workflows.engine.lifecycle.finish import fail_disabled, finish_jobs, lock_job, withdraw_steps
from workflows.engine.lifecycle.holds import hold_paused
from workflows.engine.lifecycle.output import store_output
from workflows.engine.lifecycle.stall import stall_job, work_or_stall
from workflows.engine.settled_steps import load_settled_steps
from workflows.engine.snapshots import Snapshots, missing_snapshot, save_state
from workflows.engine.storage import RETRY_BUSY_KEY_AFTER, BatchStorage
from workflows.engine.transaction import JobTransaction, StepPlace, lock_jobs, locking_query
from workflows.engine.turn_data import TurnData, read_turn_data
from workflows.engine.wait_protocol import wait_store
from workflows.models import Job, Step, Workflow
from workflows.models.catalog import require_node_kinds
from workflows.models.history_kinds import JobHistory
from workflows.queue.error_handling import retry_singly_on_error
from workflows.queue.fairness import DUE_BY_NOW, DueRows, FairQueue
from workflows.queue.runner import BATCH_SIZE

# A Job with more to do than this goes to the back of the queue.
_MAX_STEPS_PER_JOB = 250
_MAX_SECONDS_PER_JOB = 0.05
# Jobs that a batch has not reached by then stay due, and their locks are let go.
_MAX_SECONDS_PER_BATCH = 0.25
_PAUSE_WHILE_HELD = timedelta(seconds=1)

_Advanced: TypeAlias = list[tuple[Job, State, Writes]]

_RERUN_FIELDS = [f.name for f in Step._meta.concrete_fields if f.name not in ("id", "job")]

_DUE = DueRows(
    Job.objects.all(),
    partial(locking_query, limit=BATCH_SIZE),
    others=Workflow.objects.filter(
        NotInIds("workspace_id", "skipped_workspaces"), NotInIds("id", "skipped_workflows")
    ),
    key="workflow_id",
)
_HIGH_PRIORITY = locking_query(
    Job.objects.filter(DUE_BY_NOW, priority=Job.Priority.HIGH).order_by("due_at"), limit=BATCH_SIZE
)
_ONE_IF_DUE = locking_query(Job.objects.filter(DUE_BY_NOW, InIds("id", "ids")))
_STEPS = Statement(Step.objects.filter(InIds("id", "ids")))


def _take_turns(now: datetime, skipped_workspaces: Collection[int]) -> list[int]:
    """Takes a batch of turns. If long Jobs filled it, the other workflows get a batch too.

    Behind a backlog, so do the Jobs of high priority.
    """
    long_running: set[UUID] = set()
    served: list[int] = []
    while True:
        known = frozenset(long_running)
        served += work_or_stall(
            _DUE.of_others if known or skipped_workspaces else _DUE.oldest,
            lambda tx: long_running.update(_take_turn(tx)),
            now=now,
            skipped_workspaces=skipped_workspaces,
            skipped_workflows=known,
        )
        if long_running == known:
            break
    # Only a full batch can have left Jobs unseen.
    if len(served) >= BATCH_SIZE:
        work_or_stall(_HIGH_PRIORITY, _take_turn, now=clock.now())
    return served


take_turns = FairQueue(_take_turns)


def advance_now(job: Job) -> None:
    """Takes a Job's turns in the caller's thread, until none is due. For a Job of a few steps.

    A paused Job is left as it is.
    """
    while job.due_at:
        with lock_job(job) as (tx, current):
            if current.is_paused:
                return
            if current.due_at:
                _take_turn(tx)


def try_turn(job: Job) -> None:
    """Takes one of a Job's turns in the caller's thread, if it is due and no worker has it."""
    work_or_stall(_ONE_IF_DUE, _take_turn, ids=[job.id], now=clock.now())


def settle_and_advance(
    what: str,
    row_ids: Mapping[UUID, Sequence[UUID]],
    settle: Callable[[JobTransaction, list[UUID]], None],
    postpone: Callable[[JobTransaction, list[UUID]], StepPlace | None],
) -> None:
    """Locks some Jobs, runs `settle` on their rows, and takes their next turns in the same commit.

    `row_ids` are by Job id. If anything fails, each Job is settled alone and its turn is left for
    later, so a failing turn undoes no answer. A Job that fails even then is stalled: the log names
    `what` failed, and `postpone` makes its rows due again later.
    """

    def settle_jobs(job_ids: Collection[UUID], *, with_turns: bool = False) -> None:
        with lock_jobs(job_ids) as tx:
            # If a stalled Job has a turn due, that turn decides whether it is still stalled.
            recovering = [job for job in tx.jobs.values() if job.failed_turns and not job.due_at]
            settle(tx, [row_id for job_id in tx.jobs for row_id in row_ids[job_id]])
            for job in recovering:
                clear_stall(tx, job)
            if with_turns:
                advance_woken_jobs(tx)

    def stall(job_id: UUID, error: Exception) -> None:
        stall_job(job_id, what, error, lambda tx: postpone(tx, list(row_ids[job_id])))

    with retry_singly_on_error(row_ids, lambda job_id: settle_jobs([job_id]), stall):
        settle_jobs(row_ids, with_turns=True)


def advance_woken_jobs(tx: JobTransaction) -> None:
    """Takes, in the same commit, the turns that this transaction's settled steps have made due."""
    # Steps that were settled together are applied in order of position, which only their rows have.
    settled_steps = {job_id: steps for job_id, steps in tx.woken.items() if len(steps) == 1}
    if not settled_steps:
        return
    step_ids = {step.step_id for (step,) in settled_steps.values()}
    # Each row is written once, as it will stand if all goes on.
    for step_id in step_ids:
        tx.change(Step(id=step_id), pending=False)
    tx.flush(keep_job_changes=True)
    data = _read_after_cancels(tx)
    jobs = _drop_stopped(tx, [tx.jobs[id] for id in settled_steps])
    advanced = _advance_jobs(tx, jobs, settled_steps, data)
    for step_id in step_ids.difference(_applied_steps(advanced)):
        tx.change(Step(id=step_id), pending=True)
    _write(tx, advanced)


def _take_turn(tx: JobTransaction) -> set[UUID]:
    """Advances the locked Jobs. Returns the workflows of those with more to do at once."""
    fail_disabled(tx)
    data = _read_after_cancels(tx)
    jobs = _drop_stopped(tx, tx.jobs.values())
    # First, since a batch may be cut short.
    jobs.sort(key=lambda job: job.priority != Job.Priority.HIGH)
    settled = load_settled_steps(jobs)
    advanced = _advance_jobs(tx, [job for job in jobs if job.id in settled], settled, data)
    for step_id in _applied_steps(advanced):
        tx.change(Step(id=step_id), pending=False)
    # Before the turn's own writes, which may run one of those steps again.
    tx.flush(keep_job_changes=True)
    _write(tx, advanced)
    return {job.workflow_id for job, _, _ in advanced if job.due_at}


def _read_after_cancels(tx: JobTransaction) -> TurnData:
    """Carries out stored cancel requests, so that no step follows one, and reads the Jobs' data."""
    data = read_turn_data(tx.jobs)
    if not data.has_cancel_requests:
        return data
    cancel_requested(tx)
    tx.flush(keep_job_changes=True)
    return read_turn_data(tx.jobs)


def _drop_stopped(tx: JobTransaction, jobs: Collection[Job]) -> list[Job]:
    """Applies stored stops, and any pause. Returns the Jobs that go on."""
    wait_store().before_turn(tx, [job for job in jobs if job.is_live])
    jobs = hold_paused(tx, (job for job in jobs if job.is_live))
    held = held_children(jobs)
    for job_id in held:
        tx.change(tx.jobs[job_id], due_at=tx.now + _PAUSE_WHILE_HELD)
    return [job for job in jobs if job.id not in held]


def _advance_jobs(
    tx: JobTransaction, jobs: list[Job], settled: Mapping[UUID, list[StepRecord]], data: TurnData
) -> _Advanced:
    """Advances the Jobs in order, until the batch has used up its time or its bytes."""
    budget, inputs = ByteBudget(), JobInputs([job.id for job in jobs], data.inputs)
    begun = [job for job in jobs if job.status != Job.Status.QUEUED]
    snapshots = Snapshots(begun, budget, data.snapshots)
    deadline = time.monotonic() + _MAX_SECONDS_PER_BATCH
    storage = BatchStorage(tx)
    advanced: _Advanced = []
    for job in jobs:
        require_node_kinds(job.version_id)
        queued = job.status == Job.Status.QUEUED
        state = first_state(job.definition) if queued else snapshots.load(job)
        if state is None:
            raise missing_snapshot(job)
        reader = JobReader(job, inputs, storage)
        writes = advance(
            job.definition, state, settled[job.id], reader, tx.now, _step_budget(reader)
        )
        if job.definition.output:
            render_output(job.definition, state, reader, writes)
        storage.apply(job, writes.stored)
        advanced.append((job, state, writes))
        budget.spend(reader.bytes_read + writes.size)
        if time.monotonic() > deadline or not budget.has_room():
            break
    storage.write()
    return advanced


def _applied_steps(advanced: _Advanced) -> list[UUID]:
    return [step_id for _, _, writes in advanced for step_id in writes.applied_steps]


def _step_budget(reader: JobReader) -> Callable[[int], bool]:
    """Makes the test of whether one Job's turn may run another step."""
    steps, deadline = count(1), time.monotonic() + _MAX_SECONDS_PER_JOB
    return lambda written: (
        next(steps) < _MAX_STEPS_PER_JOB
        and time.monotonic() < deadline
        and reader.bytes_read + written < MAX_BATCH_BYTES
    )


def _write(tx: JobTransaction, advanced: _Advanced) -> None:
    for job, state, writes in advanced:
        for step in writes.begun.values():
            # Its row is there already when a retry runs it again.
            tx.upsert(tx.step_row(job, step), *_RERUN_FIELDS)
        # A clean-up reads the `context` of a Job that has completed too.
        if not writes.completed or job.definition.header.on_abort:
            save_state(tx, job, state)
        _write_job(tx, job, state, writes)
        store_output(tx, job, writes.output_text)
    completed = [job for job, _, writes in advanced if writes.completed]
    finish_jobs(tx, completed, Job.Status.COMPLETED, idle=True)


def _end_loop(tx: JobTransaction, job: Job, step: StepRecord) -> None:
    """Stores how a loop ended. Large results go apart, since a bulk write makes many copies."""
    if len(step.output_text or "") <= MAX_VALUE_BYTES:
        tx.end_step(job, step)
        return
    tx.end_step(job, replace(step, output_text=None))
    tx.flush()
    row = Step(id=step.step_id)
    row.seal_output(step.output_text)
    _STEPS.update({"sealed_output": row.sealed_output}, ids=[row.id])


def _write_job(tx: JobTransaction, job: Job, state: State, writes: Writes) -> None:
    for step in writes.ended.values():
        _end_loop(tx, job, step)
    if writes.caught and writes.caught.error:
        tx.add_history(job, JobHistory.CLEAN_UP_OWED, writes.caught, **vars(writes.caught.error))
    if writes.withdrawn:
        withdraw_steps(tx, [job.id], "item_failed", writes.withdrawn)
    if writes.response_step:
        tx.change(job, response_step_id=writes.response_step)
    clear_stall(tx, job)
    for step_id, call in writes.calls.items():
        tx.enqueue_effect(job, writes.begun[step_id], call, key=step_id)
    if fatal := writes.fatal:
        finish_jobs(tx, [job], Job.Status.FAILED, fatal.error, node_id=fatal.node_id)
    elif not writes.completed:
        marks = (mark for _, _, mark in state.root.open_marks())
        busy = state.ready or any(mark.status == "running" and not mark.loop for mark in marks)
        next_turn = tx.now + RETRY_BUSY_KEY_AFTER if writes.blocked else tx.now
        tx.change(
            job,
            status=Job.Status.RUNNING if busy else Job.Status.WAITING,
            due_at=next_turn if state.ready else None,
        )
    # Last, since a wait that ends as it begins makes the Job due again.
    if writes.pauses:
        wait_store().write(tx, job, writes, state.kept_deadlines)
