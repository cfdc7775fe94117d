"""Opening and saving snapshots."""

from collections.abc import Collection

from workflows.engine.batch_bytes import BatchColumn, ByteBudget, ColumnQueries, KnownValues
from workflows.engine.interpreter.state import State
from workflows.engine.transaction import JobTransaction
from workflows.errors import UnreadableError
from workflows.models import Job, ResumeWorkflowSnapshot

_STATE = ResumeWorkflowSnapshot._meta.get_field("sealed_state")
STATES = ColumnQueries(ResumeWorkflowSnapshot, "sealed_state")


class Snapshots:
    """The snapshots of a batch of Jobs. Each is opened when its Job's turn comes."""

    def __init__(
        self, jobs: Collection[Job], budget: ByteBudget, known: KnownValues = None
    ) -> None:
        self._column, self._budget = BatchColumn(STATES, [job.id for job in jobs], known), budget

    def load(self, job: Job) -> State | None:
        if (sealed := self._column.get(job.id)) is None:
            return None
        self._budget.spend(len(sealed))
        return State.load(_STATE.read(sealed, job.id))


def load_state(job: Job) -> State | None:
    """Loads a Job's state. A Job that has had no turn has none."""
    return Snapshots([job], ByteBudget()).load(job)


def drop_state(tx: JobTransaction, job: Job) -> None:
    tx.delete(ResumeWorkflowSnapshot, job.tracking_id)


def missing_snapshot(job: Job) -> UnreadableError:
    return UnreadableError("data_corrupt", f"The snapshot of Job {job.id} is missing.")


def save_state(tx: JobTransaction, job: Job, state: State) -> None:
    sealed = _STATE.write(state.dump(), job.id)
    row = ResumeWorkflowSnapshot(
        id=job.tracking_id, job_id=job.id, sealed_state=sealed, saved_at=tx.now
    )
    tx.upsert(row, "sealed_state", "saved_at")
