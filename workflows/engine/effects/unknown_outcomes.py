"""Finding the calls that failed but may have acted, from a Job's history."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from workflows.db.pooling import in_chunks
from workflows.definition.node import Container
from workflows.definition.outcomes import ERROR
from workflows.errors import UnreadableError
from workflows.models import ChildRun, Effect, HistoryEntry, Job, Step
from workflows.models.history_kinds import JobHistory

OUTCOME_UNKNOWN = "outcome_unknown"
# The error codes of attempts that may have acted, or may yet.
IN_DOUBT = frozenset(
    {
        *(OUTCOME_UNKNOWN, "http_timeout", "connection_lost", "step_timeout"),
        *("worker_lost", "exited", "internal_error"),
        # These did act, and their result was lost.
        *("response_too_large", "response_incomplete", "invalid_output", "output_too_large"),
    }
)
_FAILURE_KINDS = [JobHistory.ATTEMPT_FAILED, JobHistory.REQUEST_FAILED, JobHistory.STEP_FAILED]


class Doubt(NamedTuple):
    """The nodes whose calls a retry would make again although they may have acted."""

    nodes: list[str]
    # When the latest of these calls failed.
    at: datetime

    @property
    def message(self) -> str:
        names = ", ".join(f"“{node}”" for node in self.nodes) or "A call"
        return f"{names} may have acted already."


def doubts_before_retry(jobs: Iterable[Job]) -> dict[UUID, Doubt]:
    """Finds the failed Jobs whose retry may repeat a call that acted, be it a child's."""
    failed = {job.id: job for job in jobs if job.status == Job.Status.FAILED}
    found = defaultdict(list)
    for job_id, node_id, at in _doubtful_calls(failed):
        found[job_id].append((node_id, at))
    return {
        job_id: Doubt(sorted({node for node, _ in calls if node}), max(at for _, at in calls))
        for job_id, calls in found.items()
    }


def _doubtful_calls(failed: dict[UUID, Job]) -> Iterator[tuple[UUID, str, datetime]]:
    for job in failed.values():
        if job.error_code in IN_DOUBT and job.finished_at:
            yield job.id, job.error_node, job.finished_at
    # The Job's own error hides an earlier attempt, and a call in another branch.
    stopped = Step.objects.filter(
        job=OuterRef("job"),
        node_id=OuterRef("node_id"),
        index=OuterRef("index"),
        status__in=[Step.Status.FAILED, Step.Status.CANCELLED],
    )
    failures = HistoryEntry.objects.filter(job_id__in=failed, kind__in=_FAILURE_KINDS)
    for failure in failures.filter(Exists(stopped)):
        if _may_be_repeated(failed[failure.job_id], failure):
            yield failure.job_id, failure.node_id, failure.at
    if parents := [job.id for job in failed.values() if job.has_children]:
        runs = ChildRun.objects.filter(
            parent_id__in=parents, dismissed=False, child__status=Job.Status.FAILED
        )
        children = {run.child: run for run in runs.select_related("child") if run.child}
        doubts = doubts_before_retry(children)
        for child, run in children.items():
            if child.id in doubts:
                yield run.parent_id, run.node_id, doubts[child.id].at


def _may_be_repeated(job: Job, failure: HistoryEntry) -> bool:
    """Says whether this failure of a stopped step is that of a call which may have acted."""
    try:
        if failure.detail["code"] not in IN_DOUBT or failure.node_id not in job.definition.ids:
            return False
        node = job.definition.node(failure.node_id)
    except UnreadableError:
        return True
    if isinstance(node, Container) or node.ends_in_turn:
        return False
    if ERROR not in job.definition.graph_of(node.id).labels(node.id):
        return True
    # A failure that took an `error` edge stands. Only a withdrawn step runs again.
    step = job.steps.filter(node_id=node.id, index=failure.index)
    return step.filter(status=Step.Status.CANCELLED).exists()


def nodes_in_doubt(job: Job) -> list[str]:
    """Lists the nodes that made a call which may have acted, whatever became of it later."""
    failures = in_chunks(_failures(job))
    ids = {failure.node_id for failure in failures if failure.detail["code"] in IN_DOUBT}
    # A loop fails with its item's code, and a SET's output can be too large. Neither is a call.
    nodes = map(job.definition.node, ids.intersection(job.definition.ids))
    no_calls = {node.id for node in nodes if isinstance(node, Container) or node.ends_in_turn}
    return sorted(ids - no_calls)


def child_failed_in_doubt(step_id: UUID) -> bool:
    """Says whether a step's child stands failed by a call that may have acted, at any depth."""
    child = Job.objects.filter(run_by=step_id, status=Job.Status.FAILED).first()
    if child is None:
        return False
    if child.error_code in IN_DOUBT:
        return True
    failed = child.steps.filter(status=Step.Status.FAILED, node_id=child.error_node, pending=False)
    return child.has_children and any(
        map(child_failed_in_doubt, failed.values_list("id", flat=True))
    )


def earlier_attempt_in_doubt(effect: Effect) -> bool:
    """Says whether an earlier attempt under this effect's idempotency key may have acted."""
    failures = _failures(effect.job).filter(node_id=effect.node_id, index=effect.index)
    # A step's own call keeps its key when the Job is retried. Any other effect gets a new one.
    if effect.id != effect.step_id:
        # Of the refusals that used no attempt, the first is in the history.
        failures = failures.order_by("-id")[: max(effect.attempt - 1, 0) + bool(effect.refusals)]
    return any(failure.detail["code"] in IN_DOUBT for failure in failures)


def _failures(job: Job) -> QuerySet[HistoryEntry]:
    return job.history.filter(kind__in=_FAILURE_KINDS)
