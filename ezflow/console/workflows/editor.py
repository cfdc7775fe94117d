"""The editor: checking a definition as it is typed, and saving it. No `slug` means a new one."""

import json
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string

from ezflow.console.shell import Visit
from ezflow.console.workflows.assistance import palette, sample_address
from ezflow.console.workflows.text_checks import examine, typed_text
from ezflow.console.workflows.versions import (
    differences,
    get_version,
    text_for,
    text_of,
)
from workflows.catalog import save_workflow
from workflows.engine import get_workflow
from workflows.errors import ConflictError, EzFlowError
from workflows.models import Workflow


class BaseVersionForm(forms.Form):
    # The version that the author began with.
    base = forms.IntegerField(min_value=0)
    # A later one that they have been shown, and chose to replace.
    over = forms.IntegerField(required=False)


def check(visit: Visit, slug: str | None = None) -> HttpResponse:
    verdict = examine(visit, typed_text(visit), slug)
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


def _starter(visit: Visit) -> str:
    approver = json.dumps(sample_address(visit))
    return render_to_string("ezflow/console/workflows/starter.yaml", {"approver": approver})


def _submit(visit: Visit, workflow: Workflow | None) -> HttpResponse:
    source, basis = typed_text(visit), BaseVersionForm(visit.request.POST)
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
        "palette": palette() if visit.is_owner else {},
        "verdict": examine(visit, source, workflow.slug if workflow else None),
    }
    return visit.render("workflows/editor.html", context | more, status)
