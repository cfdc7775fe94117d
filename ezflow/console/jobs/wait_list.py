"""The list of open waits, which the overview's two panels of waits open."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlencode

from django import forms
from django.db.models import Prefetch, QuerySet
from django.http import HttpResponse

from ezflow.console.jobs.queries import favouring_indexes, moment_field
from ezflow.console.shell import Page, Visit
from ezflow.templatetags.ezflow_console import exact
from waits.models import CommWaitPool
from workflows.errors import InvalidError
from workflows.models import Job
from workflows.workspaces.models import Mode, Workspace


@dataclass(frozen=True)
class WaitQuery:
    """A mode's open waits, oldest first, or those that end by a time, soonest first."""

    workspace: Workspace
    mode: str
    ends_by: datetime | None = None

    def waits(self) -> QuerySet[CommWaitPool]:
        waits = CommWaitPool.objects.filter(workspace=self.workspace, mode=self.mode)
        jobs = Prefetch("job", Job.objects.select_related("workflow"))
        waits = waits.defer("sealed_data").prefetch_related(jobs)
        if self.ends_by:
            return waits.filter(due_at__lte=self.ends_by).order_by("due_at", "id")
        return waits.filter(already_executed__in=[False]).order_by("created_at", "id")

    def url(self, visit: Visit) -> str:
        ends_by = {"ends_by": self.ends_by.isoformat()} if self.ends_by else {}
        return f"{visit.url('waits')}?{urlencode({'mode': self.mode, **ends_by})}"


class _WaitFilter(forms.Form):
    mode = forms.ChoiceField(choices=Mode.choices, required=False)
    ends_by = moment_field()


def waits(visit: Visit) -> HttpResponse:
    form = _WaitFilter(visit.request.GET)
    if not form.is_valid():
        causes = " ".join(f"{name}: {errors[0]}" for name, errors in form.errors.items())
        raise InvalidError("invalid_query", causes)
    mode, ends_by = form.cleaned_data["mode"] or Mode.LIVE, form.cleaned_data["ends_by"]
    with favouring_indexes():
        page = visit.paginate(WaitQuery(visit.workspace, mode, ends_by).waits())
        rows = list(page)
    title = f"Waits that end by {exact(ends_by)}" if ends_by else "Open waits"
    context = {"title": title, "mode": mode, "ends_by": ends_by, "page": page, "waits": rows}
    return visit.render("jobs/waits.html", context)


PAGES = [Page("waits/", waits, "waits")]
