"""The wait for a child: it begins with the child's start, and ends as the child stands by then."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from uuid import UUID

from django.db.models import Subquery

from waits.children.pauses import put_off_for_paused_children
from waits.children.results import (
    Verdicts,
    completion,
    ending_after,
    has_ended,
    read_children,
    step_output,
)
from waits.children.starting import Parent
from waits.deadlines import PAUSE_AFTER_ERROR
from waits.ending import Outcome, end_waits, open_waits_of_steps, still_unanswered
from waits.history_kinds import WaitHistory
from waits.kinds import WaitKind, register_wait_kind
from waits.models import CommWaitPool
from waits.nodes.run_workflow import CHILD, ChildData
from waits.stored_data import deadline_ending, read_data
from workflows.db.statements import InIds, Statement
from workflows.definition.children import Telling
from workflows.definition.outcomes import Done, Ending, Failed
from workflows.definition.values import Json
from workflows.engine import (
    WAKE_PARENT,
    JobTransaction,
    Writes,
    ask_children,
    fail_disabled,
    follow_up_handlers,
    settle_and_advance,
    wake_parents_later,
)
from workflows.engine.effects import child_failed_in_doubt
from workflows.errors import EzFlowError, UnreadableError
from workflows.models import CancelRequest, ChildRun, FollowUp, Job
from workflows.models.history_kinds import JobHistory

Action = CancelRequest.Action

# The reasons for a withdrawal after which the parent may still act.
_PARENT_GOES_ON = ("lost_race", "item_failed")

_RUNS = Statement(ChildRun.objects.filter(InIds("id", "ids")))
_RUNS_OF_CHILDREN = Statement(ChildRun.objects.filter(InIds("child_id", "ids"), awaited=True))


class ChildWait(WaitKind):
    # A retry has the child ask its people anew, so the old deadline would cut them short.
    keeps_deadline = False

    def begin(self, tx: JobTransaction, waits: Sequence[CommWaitPool], writes: Writes) -> None:
        """Start each step's child or, after a retry, take up the one that it has."""
        parent, earlier = Parent(waits[0].job), _runs_of(waits)
        endings: dict[UUID, tuple[CommWaitPool, Ending]] = {}
        verdicts = Verdicts(waits[0].workspace_id)
        for wait in waits:
            if wait.race_id in endings:
                continue
            if (run := earlier.get(wait.step_id)) and run.child_id:
                _record(tx, run, set())
                if _has_unseen_doubt(run):
                    # The step fails with it first, so that someone can check before a repeat.
                    wake_parents_later(tx, [run], tx.now)
                    continue
                ask_children(tx, [run], Action.RETRY)
                # A child that was dismissed gets no request, and may have ended long ago.
                wake_parents_later(tx, [run] if run.dismissed else [], tx.now)
                continue
            run = parent.new_run(wait)
            try:
                child = parent.start_child(tx, wait, writes.begun[wait.step_id].input.get("input"))
            except UnreadableError:
                raise
            except EzFlowError as error:
                slug = read_data(wait, ChildData)["workflow"]
                if run.awaited:
                    vars(run).update(_columns(verdicts.without_child(slug)))
                    # So that its own parent looks for this verdict.
                    tx.change(wait.job, has_children=True)
                message = f'The child "{slug}" can\'t start. {error.message}'
                endings[wait.race_id] = wait, Failed(error.code, message)
            else:
                run.child_id = child.id
                if not run.awaited:
                    endings[wait.race_id] = wait, completion(child)
            tx.upsert(run, "child_id", "ended_on_no", "telling")
        parent.store_children()
        _end(tx, [(wait, ending, _outcome(ending)) for wait, ending in endings.values()])

    def take_stored_answers(self, tx: JobTransaction, waits: Sequence[CommWaitPool]) -> None:
        """End the waits whose children have ended. Among rivals, the first to end wins."""
        tx.flush(keep_job_changes=True)
        runs = _runs_of(waits)
        children = read_children([run.child_id for run in runs.values() if run.child_id])
        ended = []
        for wait in waits:
            run = runs[wait.step_id]
            child = children.get(run.child_id) if run.child_id else None
            if child is None or has_ended(child):
                ended.append((wait, run, child))
        ended.sort(key=lambda it: ((it[2] and it[2].finished_at) or tx.now, it[0].rank))
        verdicts_in = cache(Verdicts)
        endings = {}
        for wait, run, child in ended:
            if wait.race_id not in endings:
                _record(tx, run, _verdict(verdicts_in(wait.workspace_id), wait, child))
                endings[wait.race_id] = wait, *_ending(tx, wait, run, child)
        _end(tx, list(endings.values()))

    def put_off_timeouts(self, tx: JobTransaction, waits: Sequence[CommWaitPool]) -> set[UUID]:
        return put_off_for_paused_children(tx, waits)

    def defers_timeout(self, tx: JobTransaction, wait: CommWaitPool, actor: str) -> bool:
        """Cancel the child, and time out only once it is cancelled: it may just be completing."""
        run = _runs_of([wait])[wait.step_id]
        if not run.timed_out:
            tx.change(run, timed_out=True)
            ask_children(tx, [run], Action.CANCEL, actor)
        return True

    def withdrawn(self, tx: JobTransaction, waits: Sequence[CommWaitPool], reason: str) -> None:
        runs = list(_runs_of(waits).values())
        action = Action.SUSPEND if reason == JobHistory.JOB_FAILED else Action.CANCEL
        ask_children(tx, [run for run in runs if run.tied], action)
        if reason in _PARENT_GOES_ON:
            children = read_children([run.child_id for run in runs if run.child_id])
            verdicts_in = cache(Verdicts)
            for run in runs:
                if child := children.get(run.child_id) if run.child_id else None:
                    _record(tx, run, verdicts_in(child.workspace_id).on(child))

    def describe(self, waits: Sequence[CommWaitPool]) -> Mapping[UUID, dict[str, Json]]:
        children = {id: run.child_id and str(run.child_id) for id, run in _runs_of(waits).items()}
        return {wait.id: {"childJobId": children.get(wait.step_id)} for wait in waits}


def _runs_of(waits: Sequence[CommWaitPool]) -> dict[UUID, ChildRun]:
    return {run.id: run for run in _RUNS.objects(ids=[wait.step_id for wait in waits])}


def _has_unseen_doubt(run: ChildRun) -> bool:
    """Tell whether the child has failed by a call that may have acted, and its step has not."""
    if not child_failed_in_doubt(run.id):
        return False
    waits = CommWaitPool.objects.filter(job=run.parent_id, step_id=run.id)
    failed_at = Job.objects.filter(run_by=run.id).values("finished_at")
    return not waits.filter(outcome=Outcome.FAILED, ended_at__gte=Subquery(failed_at)).exists()


def _verdict(verdicts: Verdicts, wait: CommWaitPool, child: Job | None) -> set[Telling]:
    if child is None:
        return verdicts.without_child(read_data(wait, ChildData)["workflow"])
    return verdicts.on(child)


def _columns(verdict: set[Telling]) -> dict[str, object]:
    return {"ended_on_no": bool(verdict), "telling": sorted(verdict)}


def _record(tx: JobTransaction, run: ChildRun, verdict: set[Telling]) -> None:
    if verdict or run.ended_on_no:
        tx.change(run, **_columns(verdict))


def _ending(
    tx: JobTransaction, wait: CommWaitPool, run: ChildRun, child: Job | None
) -> tuple[Ending, Outcome]:
    if not (run.timed_out and child and child.status == Job.Status.CANCELLED):
        ending = ending_after(run.child_id, child)
        return ending, _outcome(ending)
    tx.add_history(wait.job, WaitHistory.WAIT_TIMED_OUT, wait)
    ending = deadline_ending(wait)
    if isinstance(ending, Done):
        ending = replace(ending, output=step_output(child))
    return ending, Outcome.TIMED_OUT


def _outcome(ending: Ending) -> Outcome:
    return Outcome.ANSWERED if isinstance(ending, Done) else Outcome.FAILED


def _end(tx: JobTransaction, endings: Sequence[tuple[CommWaitPool, Ending, Outcome]]) -> None:
    for outcome in dict.fromkeys(outcome for _, _, outcome in endings):
        end_waits(tx, [(wait, ending) for wait, ending, its in endings if its == outcome], outcome)


def _wake_parents(follow_ups: list[FollowUp]) -> None:
    step_ids = defaultdict(list)
    runs = _RUNS_OF_CHILDREN.objects(ids={each.job_id for each in follow_ups})
    # In the order of locking, which matters if the parents have to be tried one at a time.
    for run in sorted(runs, key=lambda run: run.parent_id):
        step_ids[run.parent_id].append(run.id)
    if step_ids:
        settle_and_advance("Taking a child's result", step_ids, _take_results, _postpone)


def _take_results(tx: JobTransaction, step_ids: list[UUID]) -> None:
    fail_disabled(tx)
    still_unanswered(tx, open_waits_of_steps(tx, step_ids))


def _postpone(tx: JobTransaction, step_ids: list[UUID]) -> None:
    wake_parents_later(tx, _RUNS.objects(ids=step_ids), tx.now + PAUSE_AFTER_ERROR)


register_wait_kind(CHILD, ChildWait())
follow_up_handlers.register(WAKE_PARENT, _wake_parents)
