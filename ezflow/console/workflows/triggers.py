"""A workflow's triggers: their next times, what they started and skipped, and "run now"."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from ezflow.console.confirming import confirm
from ezflow.console.shell import Visit
from waits.triggers.records import NEXT_TIMES, show_firing
from waits.triggers.starts import get_schedule, run_now
from workflows.catalog.schedules import next_times
from workflows.engine import get_workflow, refuse_unless_enabled
from workflows.models.triggers import WorkflowTrigger

_RECENT = 50


def triggers(visit: Visit, slug: str) -> HttpResponse:
    workflow = get_workflow(visit.workspace, slug)
    only_skips = "skipped" in visit.request.GET
    firings = workflow.firings.select_related("job").order_by("-at", "-id")
    if only_skips:
        firings = firings.filter(job=None)
    context = {
        "title": f"Triggers of {workflow.name}",
        "workflow": workflow,
        "tab": "triggers",
        "triggers": [(row, _local_times(row)) for row in workflow.triggers.order_by("name")],
        "firings": [(firing, show_firing(firing)) for firing in firings[:_RECENT]],
        "only_skips": only_skips,
    }
    return visit.render("workflows/triggers.html", context)


def _local_times(trigger: WorkflowTrigger) -> list[tuple[str, object]]:
    """List a schedule's next instants, each with how its own zone writes it."""
    instants = next_times(trigger, NEXT_TIMES) if trigger.cron else ()
    return [(_in_both_zones(instant, trigger.timezone), instant) for instant in instants]


def _in_both_zones(instant: datetime, zone: str) -> str:
    """Write a time in the schedule's zone and, if that differs, in the viewer's."""
    own, viewers = instant.astimezone(ZoneInfo(zone)), timezone.localtime(instant)
    text = f"{own:%a %Y-%m-%d %H:%M %Z}"
    return text if own.utcoffset() == viewers.utcoffset() else f"{text} ({viewers:%a %H:%M %Z})"


def run_schedule(visit: Visit, slug: str, name: str) -> HttpResponse:
    workflow = get_workflow(visit.workspace, slug)
    get_schedule(workflow, name)
    if visit.request.method != "POST":
        refuse_unless_enabled(workflow)

    def run(_values: dict[str, Any]) -> HttpResponse:
        return redirect(visit.url("job", run_now(workflow, name, visit.actor).id))

    return confirm(
        visit,
        title=f"Run the schedule {name} now?",
        consequence=f"This starts a live Job of {workflow.name} with the schedule's input. "
        "The planned times stay as they are.",
        button="Run now",
        back=visit.url("workflow-triggers", slug),
        act=run,
    )
