"""Resolving a failed call: a person has checked that it did act, so it is not repeated."""

from workflows.definition.analysis.output_reads import why_output_is_unfit
from workflows.definition.error_messages import quoted
from workflows.definition.graph import Definition
from workflows.definition.node import Container
from workflows.definition.outcomes import ERROR, UNLABELLED, Done, Failed
from workflows.definition.values import Json, checked_json
from workflows.engine.interpreter.loops import is_caught
from workflows.engine.interpreter.records import StepRecord
from workflows.engine.interpreter.state import Index
from workflows.engine.job_errors import set_error
from workflows.engine.lifecycle.items import (
    go_on_with_item,
    open_failures,
    require_node,
    root_frame,
    take_up_item,
)
from workflows.engine.lifecycle.retry import go_on, lock_failed_job, refuse_unless_retriable
from workflows.engine.snapshots import load_state, missing_snapshot
from workflows.engine.transaction import JobTransaction
from workflows.engine.wait_protocol import wait_store
from workflows.errors import ConflictError, InvalidError
from workflows.models import Job, Step
from workflows.models.history_kinds import JobHistory

_MAX_NAMED = 10


def resolve_step(
    job: Job,
    output: Json = None,
    *,
    node: str | None = None,
    index: Index | None = None,
    actor: str = "",
) -> None:
    """Completes a failed call with `output`. The Job goes on once no other failure is in its way.

    `node` and `index` say which call is meant. A failed Job with only one needs neither.
    """
    with lock_failed_job(job) as (tx, current):
        if node is not None:
            require_node(current.definition, node)
        if current.finished_at is None and node and current.definition.enclosing(node):
            _resolve_in_item(tx, current, output, node, index, actor)
        else:
            _resolve_in_failed_job(tx, current, output, node, index, actor)


def why_unresolvable(definition: Definition, node_id: str, code: str) -> str | None:
    """Says why no person may declare that this node acted, or returns None if one may."""
    node, labels = definition.node(node_id), definition.graph_of(node_id).labels(node_id)
    if node.child_call:
        return "runs a child, whose result only the child can give. Repair the child"
    if node.waits:
        return "is a wait, which only its own answer can end"
    if code == "outcome_not_tested":
        return 'would have acted on a "no", and was never called'
    if isinstance(node, Container) or node.ends_in_turn or not node.calls:
        return "makes no call"
    if not (routes := node.routes(labels)):
        return "only fails its Job, and makes no call"
    if len(routes) > 1 or routes[0].negative or routes[0].labels != {UNLABELLED}:
        return "has no single way to succeed"
    if ERROR in labels:
        return 'has an "error" edge, which the Job follows'
    return None


def _resolve_in_failed_job(
    tx: JobTransaction, job: Job, output: Json, node: str | None, index: Index | None, actor: str
) -> None:
    refuse_unless_retriable(job, "resolved")
    if (state := load_state(job)) is None:
        raise missing_snapshot(job)
    failures = open_failures(job, root_frame(job, state))
    step = _choose(job, list(failures), node, index)
    _complete(tx, job, step, output, actor, pending=True)
    # A failure that no turn has applied is not the one that failed the Job.
    if step.pending:
        return
    others = [each for each, frame in failures.items() if each != step and not is_caught(frame)]
    if not others:
        go_on(tx, job, state, keep_failures=True)
        return
    # The Job now shows the next failure, which a retry may then repeat.
    tx.change(others[0], pending=False)
    tx.change(job, finished_at=tx.now)
    error = others[0].error
    set_error(tx, job, Failed(error["code"], error["message"]), others[0].node_id)


def _resolve_in_item(
    tx: JobTransaction, job: Job, output: Json, node: str, index: Index | None, actor: str
) -> None:
    failed = job.steps.filter(status=Step.Status.FAILED, node_id=node).order_by("position")
    if index is not None:
        failed = failed.filter(index=index)
    step = _choose(job, list(failed.defer("sealed_input")), node, index)
    _refuse_unless_call(job, step)
    state, item = take_up_item(job, job.definition.enclosing(node)[-1], step.index)
    failures = open_failures(job, item)
    _choose(job, list(failures), node, step.index)
    # While another of its steps has failed, the item stays out of the snapshot.
    goes_on = all(each == step or each.pending for each in failures)
    _complete(tx, job, step, output, actor, pending=goes_on)
    if goes_on:
        go_on_with_item(tx, job, state, item, actor, keep_failures=True)


def _choose(job: Job, failed: list[Step], node: str | None, index: Index | None) -> Step:
    meant = [s for s in failed if node in (None, s.node_id) and index in (None, tuple(s.index))]
    if len(meant) == 1:
        return meant[0]
    if meant:
        message = f"Several steps have failed: {_named(meant)}. Give the `node` and `index` of one."
        raise ConflictError("step_ambiguous", message)
    which = f" {_name(node, index or ())}" if node else ""
    others = f" These have failed: {_named(failed)}." if failed else ""
    raise ConflictError("step_not_failed", f"Job {job.id} has no failed call{which}.{others}")


def _name(node_id: str, index: Index) -> str:
    return quoted(node_id) + (f" at index {list(index)}" if index else "")


def _named(steps: list[Step]) -> str:
    names = ", ".join(_name(step.node_id, step.index) for step in steps[:_MAX_NAMED])
    return names + (f" and {len(steps) - _MAX_NAMED:,} more" if len(steps) > _MAX_NAMED else "")


def _refuse_unless_call(job: Job, step: Step) -> None:
    cause = why_unresolvable(job.definition, step.node_id, step.error["code"])
    if not cause and step.input is None:
        cause = "failed before its call was made. Upgrade the Job or retry it"
    if cause:
        raise ConflictError("not_resolvable", f"Step {quoted(step.node_id)} {cause}.")


def _complete(
    tx: JobTransaction, job: Job, step: Step, output: Json, actor: str, *, pending: bool
) -> None:
    _refuse_unless_call(job, step)
    output = wait_store().resolve_message(job, step, output)
    if output is None and job.definition.node(step.node_id).output_names() is not None:
        output = {}
    checked_json(output, "The output")
    if cause := why_output_is_unfit(job.definition, step.node_id, output):
        raise InvalidError("invalid_output", cause)
    record = StepRecord(step.id, step.node_id, step.index)
    record.end(Done(output))
    tx.end_step(job, record, pending=pending)
    tx.add_history(job, JobHistory.STEP_RESOLVED, record, actor=actor, code=step.error["code"])
    tx.flush()
