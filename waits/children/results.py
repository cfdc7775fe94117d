"""Reads how a child ended: what its parent's step gets, and whether that was a "no"."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache, partial
from uuid import UUID

from django.db.models import Exists, OuterRef

from waits.nodes.run_workflow import COMPLETED
from workflows.db.pooling import in_chunks
from workflows.db.statements import InIds, Statement
from workflows.definition.analysis.endings import (
    own_final_outcomes,
    questions_finder,
    questions_of,
    telling_of_child,
    telling_of_stop,
)
from workflows.definition.analysis.noes import NegativeOutcome
from workflows.definition.children import ANY_OUTPUT, ChildCall, Telling
from workflows.definition.graph import Definition
from workflows.definition.outcomes import ERROR, Done, Ending, Failed
from workflows.definition.values import Json
from workflows.models import CancelRequest, Job, Step
from workflows.models.catalog import latest_definition
from workflows.models.children import noes_of_children
from workflows.models.history_kinds import JobHistory

_PENDING_RETRY = CancelRequest.objects.filter(
    job_id=OuterRef("id"), action=CancelRequest.Action.RETRY
)
# One query, so that a retry which is carried out meanwhile shows on one side or the other.
_CHILDREN = Statement(
    Job.objects.filter(InIds("id", "ids"))
    .select_related("output_row")
    .annotate(is_to_be_retried=Exists(_PENDING_RETRY))
)
_ENDED = (Step.Status.COMPLETED, Step.Status.FAILED, Step.Status.SKIPPED)
_NO_RETRY = "A retry starts no other child, so start a new Job."


def read_children(ids: Collection[UUID]) -> dict[UUID, Job]:
    """Reads children as they stand now, without locking them. A deleted one is left out."""
    return {job.id: job for job in _CHILDREN.objects(ids=ids)} if ids else {}


def has_ended(child: Job) -> bool:
    is_reviving = child.status == Job.Status.FAILED and vars(child)["is_to_be_retried"]
    return child.finished_at is not None and not is_reviving


def step_output(child: Job) -> dict[str, Json]:
    return {"jobId": str(child.id), "status": str(child.status), "output": child.output}


def completion(child: Job) -> Done:
    return Done(step_output(child), tuple(sorted(COMPLETED.labels)))


def ending_after(child_id: UUID | None, child: Job | None) -> Ending:
    """Returns how the step ends, now that its child has ended or been deleted."""
    if child is None:
        return Failed("child_deleted", f"The child Job {child_id} has been deleted. {_NO_RETRY}")
    if child.status == Job.Status.COMPLETED:
        return completion(child)
    if child.status == Job.Status.CANCELLED:
        return Failed("child_cancelled", f"The child Job {child.id} was cancelled. {_NO_RETRY}")
    where = f' at "{child.error_node}"' if child.error_node else ""
    cause = f"{child.error_code}: {child.error_message}"
    latest = child.history.order_by("id").last()
    if latest and latest.kind == JobHistory.RETRY_REFUSED:
        message = f"The child Job {child.id} can't be retried. {latest.detail['message']}"
        return Failed("child_failed", message)
    return Failed("child_failed", f"The child Job {child.id} failed{where} with {cause}")


class Verdicts:
    """Tells, for the children of one workspace, whether each ended without a clear yes.

    A verdict has, for each "no", the outputs that show it. So it is empty after a yes.
    """

    def __init__(self, workspace_id: int) -> None:
        self._find = cache(partial(latest_definition, workspace_id))
        self._of_child = questions_finder(self._find)
        self._asking: dict[Definition, bool] = {}

    def without_child(self, slug: str) -> set[Telling]:
        """Gives the verdict on a child that never started, or is gone. An unknown one may ask."""
        may_ask = not self._find(slug) or self._of_child(ChildCall(slug, awaited=True)).asks
        return {ANY_OUTPUT} if may_ask else set()

    def on(self, child: Job) -> set[Telling]:
        """Gives the verdict on a child. One that was cut short is a "no" if it asks anything."""
        definition = child.definition
        below = noes_of_children(child)
        if child.status != Job.Status.COMPLETED:
            return {ANY_OUTPUT} if below or self._asks(definition) else set()
        if _was_stopped(child):
            return {telling_of_stop(definition)} if below or self._asks(definition) else set()
        return _own_noes(child) | {telling_of_child(definition, *each) for each in below}

    def _asks(self, definition: Definition) -> bool:
        if definition not in self._asking:
            self._asking[definition] = questions_of(definition, self._of_child).asks
        return self._asking[definition]


def _was_stopped(job: Job) -> bool:
    """Tells whether a `stopOn` completed the Job before all its nodes had ended."""
    if not job.definition.header.stop_on:
        return False
    graph = job.definition.graph
    steps = Step.objects.filter(job=job, node_id__in=graph.nodes, status__in=_ENDED)
    ended = set(steps.values_list("node_id", flat=True))
    return any(ended.isdisjoint(graph.rivals(id) or [id]) for id in graph.nodes)


def _own_noes(job: Job) -> set[Telling]:
    outcomes = defaultdict(list)
    for outcome, telling in own_final_outcomes(job.definition):
        outcomes[outcome.node].append((outcome, telling))
    if not outcomes:
        return set()
    steps = Step.objects.filter(job=job, node_id__in=outcomes).defer("sealed_input")
    return {
        telling
        for step in in_chunks(steps)
        for outcome, telling in outcomes[step.node_id]
        if _ended_with(job.definition, step, outcome)
    }


def _ended_with(definition: Definition, step: Step, outcome: NegativeOutcome) -> bool:
    if ERROR in outcome.labels:
        races = definition.graph_of(step.node_id).rivals(step.node_id)
        is_withdrawn = step.status == Step.Status.CANCELLED and not races
        return step.status == Step.Status.FAILED or is_withdrawn
    if step.status != Step.Status.COMPLETED:
        return False
    if not outcome.output:
        return outcome.labels <= set(step.labels)
    output = step.output
    return all(output.get(name) == value for name, value in outcome.output.items())
