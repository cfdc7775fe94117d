"""The Job page, and the pages for what is too long to be on it."""

from dataclasses import replace
from functools import partial
from typing import cast
from uuid import UUID

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpResponse

from ezflow.console.graph import describe_graph
from ezflow.console.jobs.actions import own_job, own_step
from ezflow.console.jobs.data import block
from ezflow.console.jobs.diagnosis import diagnose, obstacles, purpose
from ezflow.console.jobs.family import family_of
from ezflow.console.jobs.files import files_of
from ezflow.console.jobs.history import note_of
from ezflow.console.jobs.loop_trouble import trouble_in_loops
from ezflow.console.jobs.open_waits import (
    OpenWait,
    describe_waits,
    open_waits_of,
    order_open_waits,
    select_open_waits,
)
from ezflow.console.jobs.repairs import offers_for
from ezflow.console.jobs.selection import Selection, dotted, progress_of
from ezflow.console.jobs.timeline import MAX_INLINE_BYTES, timeline_of, without_secrets
from ezflow.console.shell import Page, Visit
from waits.models import CommWaitPool
from workflows.engine import why_not_retriable
from workflows.errors import InvalidError
from workflows.models import CleanUp, Job
from workflows.redaction import Redaction
from workflows.redaction.job_output import shown_output

HISTORY_PAGE_SIZE = 200
WAITS_PAGE_SIZE = 25


def job_page(visit: Visit, job_id: UUID) -> HttpResponse:
    job, selection = own_job(visit, job_id), Selection.from_query(visit.request.GET)
    whole = progress_of(job, Selection())
    progress = progress_of(job, selection) if selection.item else whole
    waiting = sum(node.counts.get("waiting", 0) for node in whole.values())
    all_waits = open_waits_of(job, Selection())
    waits = open_waits_of(job, selection) if selection.is_partial else all_waits
    has_loops = any(map(job.definition.enclosing, job.definition.ids))
    refusal = why_not_retriable(job) if job.status == Job.Status.FAILED else None
    step_count = sum(sum(node.counts.values()) for node in whole.values())
    timeline = timeline_of(job, selection, step_count)
    hide, diagnosis = Redaction.of(job).hide, diagnose(job, all_waits, waiting)
    start = block("Input and context", lambda: job.start, hide)
    output = block("Output", lambda: shown_output(job, hide), hide)
    has_failed_steps = any(node.counts.get("failed") for node in whole.values())
    context = {
        "title": f"{job.workflow.name} · {job.named_session or job.id}",
        "job": job,
        "has_own_session": job.session != str(job.tracking_id),
        "can_retry": job.status == Job.Status.FAILED and not refusal,
        "why_no_retry": refusal and refusal.message,
        "can_upgrade": visit.is_owner and _has_newer_version(job),
        "offers": offers_for(job, selection) if has_failed_steps and not refusal else [],
        "diagnosis": diagnosis._replace(
            headline=hide(diagnosis.headline), details=hide(list(diagnosis.details))
        ),
        "clean_ups": CleanUp.objects.filter(Q(job=job) | Q(run=job)),
        "start": start if start and len(start.text) <= MAX_INLINE_BYTES else None,
        "output": output,
        "output_fits": output and len(output.text) <= MAX_INLINE_BYTES,
        "files": files_of(job),
        "family": family_of(job, selection),
        "graph": describe_graph(job.definition, progress),
        "has_loops": has_loops,
        "trouble": list(trouble_in_loops(job, whole)) if has_loops else [],
        "selection": selection,
        "waits": [_wait_without_secrets(job, wait) for wait in waits],
        "wait_count": select_open_waits(job, selection).count() if waits else 0,
        "step_count": f"{step_count:,}",
        "timeline": timeline,
    }
    return visit.render("jobs/job.html", context)


def _has_newer_version(job: Job) -> bool:
    return job.version_id != job.workflow.latest_id and not job.workflow.is_built_in


def _wait_without_secrets(job: Job, wait: OpenWait) -> OpenWait:
    hide = Redaction.of(job).hide
    wait.wait.correlation_id = hide(wait.wait.correlation_id)
    return replace(
        wait,
        data={name: hide(value) for name, value in wait.data.items()},
        asked=[replace(a, error=hide(a.error), comment=hide(a.comment)) for a in wait.asked],
        sent=[replace(sent, stages=hide(sent.stages)) for sent in wait.sent],
        ignored=without_secrets(job, wait.ignored),
    )


def waits_page(visit: Visit, job_id: UUID) -> HttpResponse:
    job, selection = own_job(visit, job_id), Selection.from_query(visit.request.GET)
    hide = Redaction.of(job).hide
    page = visit.paginate(order_open_waits(job, selection), WAITS_PAGE_SIZE)
    rows = [
        (each.wait, hide(purpose(each)), hide(next(obstacles(each), "")))
        for each in describe_waits(job, cast(QuerySet[CommWaitPool], page.object_list))
    ]
    context = {"title": "Open waits", "job": job, "selection": selection, "page": page}
    return visit.render("jobs/job_waits.html", context | {"rows": rows})


def start_page(visit: Visit, job_id: UUID) -> HttpResponse:
    job = own_job(visit, job_id)
    hide = Redaction.of(job).hide
    output = block("Output", lambda: shown_output(job, hide), hide)
    blocks = [block("Input and context", lambda: job.start, hide), output]
    title = "Input and output" if output else "Input"
    return visit.render("jobs/data.html", {"title": title, "job": job, "blocks": blocks})


def step_page(visit: Visit, job_id: UUID, step_id: UUID) -> HttpResponse:
    job = own_job(visit, job_id)
    step = own_step(job, step_id)
    redaction = Redaction.of(job)
    blocks = [
        block("Error", lambda: step.error, redaction.hide_in_error),
        block("Input", lambda: step.input, redaction.hide),
        block("Output", lambda: step.output, partial(redaction.hide_in_output, step.node_id)),
    ]
    title = f"{step.node_id}, item {dotted(step.index)}" if step.index else step.node_id
    return visit.render("jobs/data.html", {"title": title, "job": job, "blocks": blocks})


class _HistoryQuery(forms.Form):
    after = forms.IntegerField(min_value=0, max_value=2**63 - 1, required=False)


def history_page(visit: Visit, job_id: UUID) -> HttpResponse:
    job, query = own_job(visit, job_id), _HistoryQuery(visit.request.GET)
    if not query.is_valid():
        raise InvalidError("invalid_query", "`after` must be the number of a history entry.")
    after = query.cleaned_data["after"]
    entries = job.history.filter(id__gt=after or 0).order_by("id")[: HISTORY_PAGE_SIZE + 1]
    notes = list(map(note_of, [job.first_entry, *entries] if after is None else entries))
    shown = without_secrets(job, notes[:HISTORY_PAGE_SIZE])
    last = shown[-1] if len(notes) > len(shown) else None
    context = {"title": "History", "job": job, "notes": shown, "last": last}
    return visit.render("jobs/history.html", context)


PAGES = [
    Page("jobs/<uuid:job_id>/", job_page, "job"),
    Page("jobs/<uuid:job_id>/waits/", waits_page, "job-waits"),
    Page("jobs/<uuid:job_id>/input/", start_page, "job-input"),
    Page("jobs/<uuid:job_id>/steps/<uuid:step_id>/", step_page, "job-step"),
    Page("jobs/<uuid:job_id>/history/", history_page, "job-history"),
]
