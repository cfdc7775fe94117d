"""Retrying one failed item of a loop that went on without it."""

from typing import NoReturn

from workflows.definition.error_messages import quoted, suggestion
from workflows.definition.graph import Definition
from workflows.definition.node import Container
from workflows.definition.outcomes import ERROR
from workflows.engine.effects.unknown_outcomes import IN_DOUBT, child_failed_in_doubt
from workflows.engine.interpreter.failed_items import open_steps, reopen_item
from workflows.engine.interpreter.frames import Frame
from workflows.engine.interpreter.records import StepRecord, Writes
from workflows.engine.interpreter.state import Index, State
from workflows.engine.job_data import JobReader
from workflows.engine.lifecycle.finish import lock_job
from workflows.engine.lifecycle.retry import rewind
from workflows.engine.snapshots import load_state, missing_snapshot, save_state
from workflows.engine.transaction import JobTransaction
from workflows.engine.wait_protocol import wait_store
from workflows.errors import ConflictError, EzFlowError, InvalidError
from workflows.models import Job, Step
from workflows.models.history_kinds import JobHistory


def retry_item(job: Job, node: str, index: Index, *, actor: str = "") -> None:
    """Runs a failed item on from where it failed. `node` is its loop, or a node in that loop."""
    with lock_job(job) as (tx, current):
        loop_id = _loop_of(current.definition, node, index)
        state, item = take_up_item(current, loop_id, index)
        _refuse_unseen_doubt(current, item, node)
        go_on_with_item(tx, current, state, item, actor)


def can_retry_item(job: Job, node: str, index: Index) -> bool:
    """Says whether the item could be retried now. It needs no lock, and changes nothing."""
    try:
        take_up_item(job, _loop_of(job.definition, node, index), index)
    except EzFlowError:
        return False
    return True


def take_up_item(job: Job, loop_id: str, index: Index) -> tuple[State, Frame]:
    """Loads a locked Job's state with this failed item back in it, and stores nothing.

    If the item's failure ended its loop and failed an item around that, the outer item is returned.
    """
    if job.finished_at:
        _refuse_finished(job, loop_id)
    state = State(format=1) if job.status == Job.Status.QUEUED else load_state(job)
    if state is None:
        raise missing_snapshot(job)
    unapplied = set(job.steps.filter(pending=True).values_list("id", flat=True))
    item = reopen_item(root_frame(job, state), state, loop_id, index, unapplied)
    _refuse_if_order_matters(item)
    if job.has_children:
        _refuse_if_child_was_cancelled(job, item)
    return state, item


def go_on_with_item(
    tx: JobTransaction,
    job: Job,
    state: State,
    item: Frame,
    actor: str,
    *,
    keep_failures: bool = False,
) -> None:
    """Stores what `take_up_item` gave, and has the item's failed and withdrawn steps run again."""
    assert item.outer
    outer, loop_id = item.outer
    rewind(tx, job, state, item.scope, item.index, keep_failures=keep_failures)
    # An item whose last step has ended has no step left to wake its loop.
    state.ready.append((loop_id, outer.index))
    save_state(tx, job, state)
    tx.change(job, status=Job.Status.RUNNING, due_at=tx.now)
    loop = StepRecord(outer.step_id(loop_id), loop_id, outer.index)
    tx.add_history(job, JobHistory.ITEM_RETRIED, loop, actor=actor, item=item.index[-1])


def open_failures(job: Job, frame: Frame) -> dict[Step, Frame]:
    """Maps the failed steps from which nothing has gone on to their frames, in order."""
    frames = {
        each.step_id(id): each
        for each, id in open_steps(frame)
        if ERROR not in each.graph.labels(id)
    }
    failed = job.steps.filter(status=Step.Status.FAILED).defer("sealed_input").order_by("position")
    return {step: frames[step.id] for step in failed if step.id in frames}


def root_frame(job: Job, state: State) -> Frame:
    return Frame(job.definition, JobReader(job), Writes(), job.definition.graph, state.root)


def require_node(definition: Definition, node: str) -> None:
    if node not in definition.ids:
        hint = suggestion(node, definition.ids)
        raise InvalidError("node_not_found", f"The Job's version has no node {quoted(node)}.{hint}")


def _loop_of(definition: Definition, node: str, index: Index) -> str:
    require_node(definition, node)
    loops = definition.enclosing(node)
    # With an index as long as its own, an inner loop is only a step of the item around it.
    if isinstance(definition.node(node), Container) and (not loops or len(index) != len(loops)):
        loops += (node,)
    if not loops:
        raise InvalidError("not_in_a_loop", f"{quoted(node)} is neither a loop nor inside one.")
    if len(index) != len(loops):
        each = ", ".join(map(quoted, loops))
        raise InvalidError("invalid_index", f"The index needs one number for each loop: {each}.")
    return loops[-1]


def _refuse_unseen_doubt(job: Job, item: Frame, node: str) -> None:
    """Refuses to repeat a call that may have acted, if another failure may have hidden that."""
    failures = [step for step in open_failures(job, item) if not step.pending]
    in_doubt = sorted({step.node_id for step in failures if _may_have_acted(step)})
    if len(failures) > 1 and in_doubt and node not in in_doubt:
        raise ConflictError(
            "step_in_doubt",
            f"Several steps of the item have failed, and {', '.join(map(quoted, in_doubt))} may "
            "have acted. Check that. Resolve it if it did, or else name it as the step to retry.",
        )


def _may_have_acted(step: Step) -> bool:
    return step.error["code"] in IN_DOUBT or child_failed_in_doubt(step.id)


def _refuse_finished(job: Job, loop_id: str) -> NoReturn:
    advice = " Retry the whole Job." if job.status == Job.Status.FAILED else ""
    message = f"The loop {quoted(loop_id)} is no longer open: Job {job.id} is {job.status}."
    raise ConflictError("loop_ended", message + advice)


def _refuse_if_child_was_cancelled(job: Job, item: Frame) -> None:
    """A step has only ever one child, since a second could repeat the calls of the first."""
    steps = [frame.step_id(id) for frame, id in open_steps(item)]
    runs = job.child_runs.filter(id__in=steps, dismissed=True)
    if run := runs.exclude(child__status=Job.Status.COMPLETED).first():
        cause = f"The child of {quoted(run.node_id)} was cancelled, and can't run again."
        raise ConflictError("child_cancelled", f"{cause} Start a new Job for this item.")


def _refuse_if_order_matters(item: Frame) -> None:
    """Refuses an item of a one-at-a-time loop that would get in the way of a later one."""
    assert item.outer
    outer, loop_id = item.outer
    loop, definition = outer.scope.marks[loop_id].loop, item.definition
    assert loop
    if loop.batch_size > 1:
        return
    rule = f"The loop {quoted(loop_id)} takes one item at a time"
    inside = [id for id in definition.ids if loop_id in definition.enclosing(id)]
    position = item.index[-1]
    if {position - 1, position + 1} & loop.live.keys() and _reads_previous(item):
        cause = "reads `previous`, so two neighbours can't run at once"
        raise ConflictError("item_in_order", f"{rule} and {cause}. Try again after the open one.")
    ended = {id for id, mark in item.scope.marks.items() if not mark.is_open}
    for id in inside:
        is_ahead = ended.isdisjoint([id, *definition.enclosing(id)])
        if is_ahead and wait_store().shares_events(definition, id, loop_id):
            cause = f"{quoted(id)} could take an answer that is meant for another item"
            raise ConflictError("item_in_order", f"{rule}, and {cause}. Start a new Job for it.")


def _reads_previous(item: Frame) -> bool:
    slots = (slot for node in item.graph.nodes.values() for slot in node.slots)
    return any(path[0] == "previous" for slot in slots for path in slot.template.references)
