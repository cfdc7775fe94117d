"""Test runs beside the editor: the form that starts one, and how far it has come."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect

from approvals.start_forms.form import InputForm
from ezflow.console.jobs.actions import own_job
from ezflow.console.jobs.diagnosis import diagnose
from ezflow.console.jobs.open_waits import open_waits_of
from ezflow.console.jobs.selection import Selection, progress_of
from ezflow.console.shell import Visit
from ezflow.console.workflows.actions import StartForm, StartOptions
from ezflow.console.workflows.text_checks import check_text, digest_of, linked_graph, typed_text
from workflows.catalog import draft_workflow, why_no_clean_up
from workflows.definition.checks import DefinitionError, Diagnostic
from workflows.definition.graph import Definition
from workflows.definition.values import to_json
from workflows.engine import get_workflow, start_job
from workflows.errors import ConflictError, EzFlowError, InvalidError, NotFoundError
from workflows.models import Workflow
from workflows.redaction import Redaction
from workflows.workspaces.models import Mode
from workflows.workspaces.requirements import warnings_about_setup


class _Subject:
    """The definition that a test run would use. Only an owner may run an unsaved one."""

    def __init__(self, visit: Visit) -> None:
        self._visit, slug = visit, visit.request.POST.get("slug", "")
        workflow = get_workflow(visit.workspace, slug) if slug or not visit.is_owner else None
        # None if the text differs from the latest version in more than comments and layout.
        self.saved: Workflow | None = workflow
        self.warnings: list[Diagnostic] = []
        self.definition: Definition
        if not visit.is_owner:
            assert workflow
            assert workflow.latest
            self.definition = workflow.latest.definition
            return
        checked = check_text(visit, typed_text(visit))
        self.definition = definition = checked.definition
        self.warnings = warnings_about_setup(visit.workspace.id, checked, Mode.TEST)
        latest = workflow and workflow.latest
        if not latest or latest.document != to_json(definition.document):
            self.saved = None
        on_abort = definition.header.on_abort
        if on_abort and (cause := why_no_clean_up(visit.workspace, definition.slug, on_abort)):
            raise InvalidError("invalid_definition", cause)

    @property
    def version(self) -> str:
        return str(self.saved.latest) if self.saved else ""

    @transaction.atomic
    def start(self, values: dict[str, Any]) -> UUID:
        workspace, actor = self._visit.workspace, self._visit.actor
        workflow = self.saved or draft_workflow(workspace, self.definition, actor)
        return start_job(workspace, Mode.TEST, workflow, actor=actor, **values).job.id


def start(visit: Visit) -> HttpResponse:
    """Show the form for the posted text or, if the POST is that form, start the Job."""
    posted = visit.request.POST
    try:
        subject = _Subject(visit)
    except DefinitionError:
        return _form(visit, {"problem": "Fix the faults in the text first."}, 400)
    except EzFlowError as error:
        return _form(visit, {"problem": error.message}, error.status)
    declared = subject.definition.header.inputs
    inputs = (
        None if declared is None else InputForm(declared, visit.request, visit.workspace, Mode.TEST)
    )
    document = to_json(subject.definition.document)
    options = StartOptions(posted) if inputs else StartForm(document, data=posted)
    context = {"subject": subject, "form": inputs, "options": options}
    if "announced" not in posted:
        return _form(visit, context, 200)
    if "add" in posted or not options.is_valid():
        return _form(visit, context, 422)  # It has not acted, and so keeps its token.
    try:
        if not visit.is_owner and posted["announced"] != subject.version:
            raise ConflictError("form_changed", "Another version was saved. Check the form again.")
        values = options.cleaned_data | ({"input": inputs.read()} if inputs else {})
        return redirect(visit.url("editor-run", subject.start(values)))
    except EzFlowError as error:
        return _form(visit, context | {"problem": error.message}, error.status)


def _form(visit: Visit, context: dict[str, Any], status: int) -> HttpResponse:
    return visit.render("workflows/test_form.html", context, status)


def progress(visit: Visit, job_id: UUID) -> HttpResponse:
    job = own_job(visit, job_id)
    if job.mode != Mode.TEST:
        raise NotFoundError("job_not_found", f"Job {job_id} is no test run.")
    nodes = progress_of(job, Selection())
    waiting = sum(node.counts.get("waiting", 0) for node in nodes.values())
    diagnosis = diagnose(job, open_waits_of(job, Selection()), waiting)
    hide = Redaction.of(job).hide
    context = {
        "job": job,
        "headline": hide(diagnosis.headline),
        "details": hide(list(diagnosis.details)),
        "graph": linked_graph(job.definition, nodes),
        # An operator's text never changes, and may have its credentials hidden.
        "digest": digest_of(job.definition) if visit.is_owner else "",
    }
    return visit.render("workflows/test_run.html", context)
