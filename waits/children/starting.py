"""Starts a step's child, in the commit of the parent's turn."""

from functools import cache, partial

from waits.models import CommWaitPool
from waits.nodes.run_workflow import ChildData
from waits.stored_data import read_data
from workflows.db.statements import Param, Statement
from workflows.definition.children import MAX_DEPTH, describe_cycle
from workflows.definition.values import Json
from workflows.engine import PARENT, JobTransaction, Start, StartGroup, get_workflow
from workflows.errors import InvalidError
from workflows.models import ChildRun, CleanUp, Job, Workflow
from workflows.models.history_kinds import JobHistory
from workflows.workspaces.budget import Spender

_WORKFLOW = Statement(Workflow.objects.filter(id=Param("id")).select_related("workspace"))
_RUN = Statement(ChildRun.objects.filter(child_id=Param("child")))


class Parent:
    """A locked Job that starts children, and where it stands among its own ancestors."""

    def __init__(self, job: Job) -> None:
        self._job, own = job, _run_of(job)
        workflow = _WORKFLOW.get(id=job.workflow_id)
        self._workflow_named = cache(partial(get_workflow, workflow.workspace))
        self._starts = StartGroup()
        self._lineage = [*(own.lineage if own else _cleaned_up_lineage(job)), workflow.slug]
        self._tied_to = [*(own.tied_to if own else ()), str(job.id)]

    def new_run(self, wait: CommWaitPool) -> ChildRun:
        data = read_data(wait, ChildData)
        return ChildRun(
            id=wait.step_id,
            parent_id=wait.job_id,
            node_id=wait.node_id,
            index=wait.index,
            awaited=data["awaited"],
            tied=data["tied"],
            lineage=self._lineage,
            tied_to=self._tied_to if data["tied"] else [],
        )

    def start_child(self, tx: JobTransaction, wait: CommWaitPool, input: Json) -> Job:
        """Starts the wait's child, or raises the `EzFlowError` that says why it can't.

        The child exists once `store_children` has been called.
        """
        job, data = self._job, read_data(wait, ChildData)
        slug = data["workflow"]
        if slug in self._lineage:
            raise InvalidError("child_cycle", describe_cycle([*self._lineage, slug]))
        if len(self._lineage) > MAX_DEPTH:
            raise InvalidError("child_too_deep", f"Children nest at most {MAX_DEPTH} deep.")
        start = Start(input=input, session=data["session"], parent=job)
        child = self._starts.add(self._workflow_named(slug), job.mode, start, PARENT, Spender.CALL)
        if not job.has_children:
            tx.change(job, has_children=True)
        tx.add_history(job, JobHistory.CHILD_STARTED, wait, workflow=slug, jobId=str(child.id))
        return child

    def store_children(self) -> None:
        self._starts.store()


def _run_of(job: Job) -> ChildRun | None:
    return _RUN.first(child=job.id) if job.parent_id else None


def _cleaned_up_lineage(job: Job) -> list[str]:
    """Puts a clean-up below its Job, or one that ran that Job's workflow could go on for ever."""
    if job.started_by != "onAbort":
        return []
    if not (clean_up := CleanUp.objects.filter(run=job).select_related("job__workflow").first()):
        return []
    run = _run_of(clean_up.job)
    return [*(run.lineage if run else ()), clean_up.job.workflow.slug]
