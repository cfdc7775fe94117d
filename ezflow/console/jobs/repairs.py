"""Repairing one step: saying that its call did happen, or retrying its loop item."""

from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from django import forms
from django.http import HttpResponse

from ezflow.console.confirming import confirm
from ezflow.console.form_errors import as_validation_error
from ezflow.console.jobs.actions import facts_of, own_job, own_step
from ezflow.console.jobs.data import readable, words
from ezflow.console.jobs.selection import Selection, dotted
from ezflow.console.shell import READ_AND_POST, Page, Visit
from ezflow.templatetags.ezflow_console import exact
from workflows.definition.analysis.output_reads import paths_read_from
from workflows.definition.outcomes import ERROR
from workflows.definition.strict_json import parse_json
from workflows.definition.values import Json
from workflows.engine import can_retry_item, resolve_step, retry_item, why_unresolvable
from workflows.engine.effects import IN_DOUBT
from workflows.models import Job, Step
from workflows.models.history_kinds import JobHistory
from workflows.redaction import Redaction

_MAX_OFFERS = 10


class Offer(NamedTuple):
    """A failed step, and what can be done about it."""

    step: Step
    can_resolve: bool
    can_retry_item: bool


def offers_for(job: Job, selection: Selection) -> list[Offer]:
    """List the repairs that apply to the latest failed steps in this part of the Job."""
    definition, is_failed = job.definition, job.status == Job.Status.FAILED
    if job.epoch != job.workflow.epoch or (job.finished_at and not is_failed):
        return []
    failed = job.steps.filter(selection.steps, status=Step.Status.FAILED)
    failed = failed.defer("sealed_input", "sealed_output").order_by("-finished_at", "position")
    offers = []
    for step in failed[:_MAX_OFFERS]:
        id = step.node_id
        if step.status != Step.Status.FAILED or id not in definition.ids:
            continue
        if ERROR in definition.graph_of(id).labels(id):
            continue
        code = readable(lambda: step.error["code"], "")  # noqa: B023
        was_passed, is_open = _in_tolerant_loop(job, step)
        is_item = is_open and not is_failed and not step.pending
        if is_item and _may_be_refused(job, id):
            is_item = can_retry_item(job, id, step.index)
        can_go_on = is_item or (is_failed and not was_passed)
        can_resolve = can_go_on and code in IN_DOUBT and not why_unresolvable(definition, id, code)
        if can_resolve or is_item:
            offers.append(Offer(step, can_resolve, is_item))
    return offers


def _may_be_refused(job: Job, node_id: str) -> bool:
    """Say whether to ask the engine, which has to load the Job's whole state for each item."""
    loops = map(job.definition.node, job.definition.enclosing(node_id))
    is_parallel = all(getattr(loop, "batch_size", 1) != 1 for loop in loops)
    return job.has_children or not is_parallel


def _in_tolerant_loop(job: Job, step: Step) -> tuple[bool, bool]:
    """Say whether a loop goes on after this step's failure, and whether that loop is open."""
    loops = job.definition.enclosing(step.node_id)
    for depth, id in reversed(list(enumerate(loops))):
        if getattr(job.definition.node(id), "tolerates_failure", False):
            loop = Step.objects.filter(id=job.step_id(id, step.index[:depth]), finished_at=None)
            return True, loop.exists()
        if ERROR in job.definition.graph_of(id).labels(id):
            return True, False
    return False, False


class OutputForm(forms.Form):
    output = forms.CharField(
        label="What the call gave, as JSON",
        required=False,
        widget=forms.Textarea({"rows": 6, "spellcheck": "false", "placeholder": "{}"}),
    )

    def __init__(self, needed: list[tuple[str, ...]], **options: Any) -> None:
        super().__init__(**options)
        paths = ", ".join(".".join(path) for path in needed if path != ("correlationId",))
        self.fields["output"].help_text = (
            f"The workflow reads {paths}." if paths else "Optional: no field of it is required."
        )

    def clean_output(self) -> Json:
        with as_validation_error():
            return parse_json(self.cleaned_data["output"] or "null", "This")


def _facts(job: Job, step: Step) -> dict[str, object]:
    facts = facts_of(job) | {"Step": step.node_id}
    if step.index:
        facts["Item"] = dotted(step.index)
    if step.status != Step.Status.FAILED or step.finished_at is None:
        return facts | {"Status": step.status}
    error = words(lambda: Redaction.of(job).hide_in_error(step.error)["message"])
    # These tell one failure from the next, so that an old page can't act on a new one.
    failures = job.history.filter(
        kind=JobHistory.STEP_FAILED, node_id=step.node_id, index=step.index
    )
    return facts | {"Error": error, "Failed": exact(step.finished_at), "Failures": failures.count()}


def resolve(visit: Visit, job_id: UUID, step_id: UUID) -> HttpResponse:
    job = own_job(visit, job_id)
    step = own_step(job, step_id)

    def act(values: dict[str, Any]) -> str:
        resolve_step(job, values["output"], node=step.node_id, index=step.index, actor=visit.actor)
        then = "Another failure still stops the Job." if job.finished_at else "The Job goes on."
        return f"Recorded that “{step.node_id}” did happen. {then}"

    return confirm(
        visit,
        title=f"Did “{step.node_id}” happen?",
        consequence="Only say so once you have checked with the other side. The call is not made "
        "again, and the Job goes on as if it had given this output. This can't be undone.",
        button="It did happen",
        back=visit.url("job", job.id),
        act=act,
        form=partial(OutputForm, paths_read_from(job.definition, step.node_id)),
        facts=_facts(job, step),
    )


def retry_one_item(visit: Visit, job_id: UUID, step_id: UUID) -> HttpResponse:
    job = own_job(visit, job_id)
    step = own_step(job, step_id)

    def act(_: dict[str, Any]) -> str:
        retry_item(job, step.node_id, step.index, actor=visit.actor)
        return f"Retried item {dotted(step.index)}."

    return confirm(
        visit,
        title="Retry this item?",
        consequence="The item's failed steps, and those withdrawn with them, run again. Its "
        "completed steps and the other items don't. A call that failed with outcome_unknown may "
        "have acted already, so check that first.",
        button="Retry the item",
        back=visit.url("job", job.id),
        act=act,
        facts=_facts(job, step),
    )


_STEP = "jobs/<uuid:job_id>/steps/<uuid:step_id>/"

PAGES = [
    Page(f"{_STEP}resolve/", resolve, "step-resolve", READ_AND_POST),
    Page(f"{_STEP}retry/", retry_one_item, "step-retry", READ_AND_POST),
]
