"""Starting a test Job, and whether a workflow takes new Jobs."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from approvals.start_forms.form import InputForm
from ezflow.console.confirming import confirm
from ezflow.console.form_errors import as_validation_error
from ezflow.console.shell import Visit
from ezflow.console.workflows.listing import count_unfinished
from workflows import catalog
from workflows.definition.error_messages import listed
from workflows.definition.strict_json import parse_json
from workflows.definition.values import Json
from workflows.engine import get_workflow, refuse_unless_enabled, start_job
from workflows.errors import ConflictError, EzFlowError
from workflows.models import Workflow
from workflows.workspaces.models import Mode


class StartOptions(forms.Form):
    session = forms.CharField(
        required=False, empty_value=None, help_text="Optional: your key for it, such as order-7."
    )
    requester = forms.CharField(
        required=False,
        empty_value=None,
        help_text="Optional: the address of whoever asks. They can't decide its approvals.",
    )


class StartForm(StartOptions):
    """For a workflow that declares no `inputs`."""

    field_order = ["input"]
    input = forms.CharField(
        label="Input, as JSON",
        required=False,
        widget=forms.Textarea({"rows": 8, "spellcheck": "false", "placeholder": "{}"}),
    )

    def __init__(self, document: str, **options: Any) -> None:
        super().__init__(**options)
        if names := set(re.findall(r"\binput\.(\w+)", document)):
            self.fields["input"].help_text = f"The definition mentions {listed(names)}."

    def clean_input(self) -> Json:
        with as_validation_error():
            return parse_json(self.cleaned_data["input"] or "{}", "This")


class DisableForm(forms.Form):
    """Carries the numbers of unfinished Jobs that the page announced, one for each mode."""

    def __init__(self, counts: dict[str, int], data: QueryDict | None) -> None:
        super().__init__(None if data is None else data.copy())
        has_more_jobs = False
        for mode, count in counts.items():
            self.fields[mode] = forms.IntegerField(
                initial=count, required=False, widget=forms.HiddenInput
            )
            if data:
                announced = data.get(mode, "")
                has_more_jobs |= announced.isdecimal() and count > int(announced[:18])
                # If the page is shown again, it announces the new number.
                self.data[mode] = str(count)  # type: ignore[index]
        if has_more_jobs:
            # Without it, a workflow that keeps starting Jobs could never be stopped.
            self.fields["any_number"] = forms.BooleanField(
                label="Also fail any Jobs that start before I press Disable", required=False
            )


def start_test(visit: Visit, slug: str) -> HttpResponse:
    workflow = get_workflow(visit.workspace, slug)
    assert workflow.latest
    if visit.request.method != "POST":
        refuse_unless_enabled(workflow)

    def start(values: dict[str, Any]) -> HttpResponse:
        started = start_job(visit.workspace, Mode.TEST, slug, actor=visit.actor, **values)
        return redirect(visit.url("job", started.job.id))

    words: dict[str, Any] = {
        "title": f"Test {workflow.name}",
        "consequence": f"This starts a Job of version {workflow.latest.number} in test mode. It "
        "uses the test connections. Its approval mail is really sent, and says that it is a test.",
        "button": "Start test run",
        "back": visit.url("workflow", slug),
    }
    if (inputs := workflow.latest.definition.header.inputs) is None:
        return confirm(visit, act=start, form=partial(StartForm, workflow.latest.document), **words)
    form = InputForm(inputs, visit.request, visit.workspace, Mode.TEST)
    return _start_with_inputs(visit, form, start, words)


def _start_with_inputs(
    visit: Visit,
    form: InputForm,
    start: Callable[[dict[str, Any]], HttpResponse],
    words: dict[str, Any],
) -> HttpResponse:
    """Show the form that members get, and start the Job once it is filled in."""
    posted = visit.request.method == "POST"
    options, problem = StartOptions(visit.request.POST if posted else None), None
    if posted and not form.adds_a_row and options.is_valid():
        try:
            return start(options.cleaned_data | {"input": form.read()})
        except EzFlowError as error:
            problem = error
    # After adding a row too, the form has not acted, and so keeps its token.
    status = problem.status if problem else 422 if posted else 200
    context = words | {"form": form, "options": options, "problem": problem and problem.message}
    return visit.render("workflows/start.html", context, status)


def drain(visit: Visit, slug: str) -> HttpResponse:
    consequence = "New Jobs will be refused. Its {jobs} will carry on."
    return _change_state(visit, slug, catalog.drain_workflow, "Drain", "Drained", consequence)


def disable(visit: Visit, slug: str) -> HttpResponse:
    consequence = (
        "This fails {jobs} at once, and new Jobs will be refused. Links, buttons and timers stop "
        "working. A Job that fails this way can't be retried, and enabling revives none."
    )
    return _change_state(visit, slug, catalog.disable_workflow, "Disable", "Disabled", consequence)


def enable(visit: Visit, slug: str) -> HttpResponse:
    consequence = "It will take new Jobs again. Jobs that a disable has failed stay failed."
    return _change_state(visit, slug, catalog.enable_workflow, "Enable", "Enabled", consequence)


def _change_state(
    visit: Visit,
    slug: str,
    set_state: Callable[[Workflow], None],
    verb: str,
    done: str,
    consequence: str,
) -> HttpResponse:
    workflow = get_workflow(visit.workspace, slug)
    counts = count_unfinished([workflow])
    jobs = f"{counts.total():,} unfinished Job{pluralize(counts.total())}"
    disables = set_state is catalog.disable_workflow
    by_mode = {mode: counts[workflow.id, mode] for mode in Mode.values}

    @transaction.atomic
    def switch(values: dict[str, Any]) -> str:
        # The form has this field only if there are more Jobs than were announced.
        if values.get("any_number") is False:
            message = "Nothing was done, because more Jobs have started. Check the new numbers."
            raise ConflictError("more_jobs", message)
        set_state(workflow)
        return f"{done} workflow {slug}, which had {jobs}."

    return confirm(
        visit,
        title=f"{verb} {workflow.name}?",
        consequence=consequence.format(jobs=jobs),
        facts={f"Unfinished {mode} Jobs": f"{count:,}" for mode, count in by_mode.items()},
        button=verb,
        back=visit.url("workflow", slug),
        act=switch,
        form=partial(DisableForm, by_mode) if disables else forms.Form,
        danger=disables,
        # The numbers change all the time, and only a rise before a disable does harm.
        asks_again=False,
    )
