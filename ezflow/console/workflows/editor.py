"""The editor: checking a definition as it is typed, and saving it. No `slug` means a new one."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string

from ezflow.console.graph import describe_graph
from ezflow.console.shell import Visit
from ezflow.console.workflows.versions import (
    differences,
    get_version,
    text_for,
    text_of,
    with_plain_newlines,
)
from workflows.catalog import save_workflow, why_no_clean_up
from workflows.definition.checks import DefinitionError, Diagnostic, check_definition
from workflows.definition.graph import Definition
from workflows.definition.loader import load_document
from workflows.engine import get_workflow
from workflows.errors import ConflictError, EzFlowError
from workflows.models import Workflow
from workflows.models.catalog import latest_definition
from workflows.workspaces.requirements import warnings_about_setup


class Verdict(NamedTuple):
    errors: Sequence[Diagnostic]
    warnings: Sequence[Diagnostic] = ()
    graph: dict[str, Any] | None = None


class BaseVersionForm(forms.Form):
    # The version that the author began with.
    base = forms.IntegerField(min_value=0)
    # A later one that they have been shown, and chose to replace.
    over = forms.IntegerField(required=False)


def check(visit: Visit, slug: str | None = None) -> HttpResponse:
    verdict = _examine(visit, _typed(visit), slug)
    return visit.render("workflows/verdict.html", {"verdict": verdict})


def edit(visit: Visit, slug: str | None = None) -> HttpResponse:
    workflow = get_workflow(visit.workspace, slug) if slug else None
    if visit.request.method == "POST":
        return _submit(visit, workflow)
    if workflow is None:
        return _editor(visit, None, _starter(visit), base=0)
    asked_for = visit.request.GET.get("from")
    opened, latest = get_version(workflow, asked_for), get_version(workflow)
    source = text_for(visit, opened)
    return _editor(
        visit, workflow, source, latest.number, opened=opened, is_asked_for=bool(asked_for)
    )


def _typed(visit: Visit) -> str:
    return with_plain_newlines(visit.request.POST.get("source", ""))


def _starter(visit: Visit) -> str:
    members = visit.workspace.members.order_by("id")
    member = members.filter(email=visit.actor).first() or members.first()
    approver = json.dumps(member.email if member else "you@example.com")
    return render_to_string("ezflow/console/workflows/starter.yaml", {"approver": approver})


def _submit(visit: Visit, workflow: Workflow | None) -> HttpResponse:
    source, basis = _typed(visit), BaseVersionForm(visit.request.POST)
    numbers = basis.cleaned_data if basis.is_valid() and workflow else {}
    base = numbers.get("base", 0)
    try:
        return _save(visit, workflow, source, numbers.get("over") or base)
    except EzFlowError as error:
        extra: dict[str, Any] = {"refused": True}
        if workflow and isinstance(error, ConflictError):
            workflow.refresh_from_db()
            theirs = extra["theirs"] = get_version(workflow)
            begun_with = workflow.versions.filter(number=base).first()
            extra["hunks"] = begun_with and differences(text_of(begun_with), text_of(theirs))
        return _editor(visit, workflow, source, base, error.status, **extra)


def _save(visit: Visit, workflow: Workflow | None, source: str, based_on: int) -> HttpResponse:
    if workflow and source == text_of(get_version(workflow)):
        messages.info(visit.request, f"Nothing differs from {workflow.latest}.")
        return redirect(visit.url("workflow", workflow.slug))
    saved = save_workflow(
        visit.workspace,
        source,
        slug=workflow.slug if workflow else None,
        actor=visit.actor,
        based_on=based_on,
        even_if_same=True,
    )
    messages.success(visit.request, f"Saved {saved.version} of workflow {saved.workflow}.")
    return redirect(visit.url("workflow", saved.workflow.slug))


def _editor(
    visit: Visit, workflow: Workflow | None, source: str, base: int, status: int = 200, **more: Any
) -> HttpResponse:
    context = {
        "title": workflow.name if workflow else "New workflow",
        "workflow": workflow,
        "source": source,
        "base": base,
        "verdict": _examine(visit, source, workflow.slug if workflow else None),
    }
    return visit.render("workflows/editor.html", context | more, status)


def _examine(visit: Visit, source: str, slug: str | None) -> Verdict:
    try:
        find = partial(latest_definition, visit.workspace.id)
        checked = check_definition(source, visit.workspace.slug, find)
    except DefinitionError as error:
        return Verdict(error.errors)
    except EzFlowError as error:
        return Verdict([Diagnostic(None, None, error.message)])
    errors = [
        Diagnostic(None, field, message, *(load_document(source).position([field]) or ()))
        for field, message in _clashes(visit, checked.definition, slug).items()
        if message
    ]
    warnings = [*checked.warnings, *warnings_about_setup(visit.workspace.id, checked)]
    return Verdict(errors, warnings, describe_graph(checked.definition))


def _clashes(visit: Visit, definition: Definition, slug: str | None) -> dict[str, str | None]:
    """Say, by field, what saving would refuse because of the workspace's other workflows."""
    clashes: dict[str, str | None] = {}
    if slug is None:
        if Workflow.objects.filter(workspace=visit.workspace, slug=definition.slug).exists():
            clashes["slug"] = (
                f'There is already a workflow "{definition.slug}". Choose another slug.'
            )
    elif slug != definition.slug:
        clashes["slug"] = f'It must stay "{slug}". For another slug, make a new workflow.'
    if on_abort := definition.header.on_abort:
        clashes["onAbort"] = why_no_clean_up(visit.workspace, definition.slug, on_abort)
    return clashes
