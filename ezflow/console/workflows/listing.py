from collections import Counter
from collections.abc import Collection
from uuid import UUID

from django.db.models import Count, Q
from django.http import HttpResponse

from ezflow.console.jobs.queries import UNFINISHED, JobQuery, Number
from ezflow.console.shell import Visit
from workflows.models import Workflow
from workflows.models.catalog import user_workflows
from workflows.workspaces.models import Mode


def workflows(visit: Visit) -> HttpResponse:
    sought = visit.request.GET.get("q", "").replace("\0", "").strip()[:200]
    found = (
        user_workflows(visit.workspace)
        .filter(Q(slug__icontains=sought) | Q(name__icontains=sought))
        .select_related("latest")
        .defer("latest__document", "latest__source")
        .order_by("slug")
    )
    page = visit.paginate(found)
    counts = count_unfinished(list(page))

    def unfinished(workflow: Workflow, mode: str) -> Number:
        query = JobQuery(visit.workspace, workflow=workflow, status=UNFINISHED, mode=mode)
        return Number(counts[workflow.id, mode], query.url(visit))

    rows = [(each, unfinished(each, Mode.LIVE), unfinished(each, Mode.TEST)) for each in page]
    context = {"title": "Workflows", "page": page, "rows": rows, "sought": sought}
    return visit.render("workflows/list.html", context)


def count_unfinished(workflows: Collection[Workflow]) -> Counter[tuple[UUID, str]]:
    """Count unfinished Jobs by workflow and mode, apart from those that a disable has stopped."""
    groups: list[tuple[UUID, str, int]] = []
    if workflows:
        jobs = JobQuery(next(iter(workflows)).workspace, status=UNFINISHED).jobs()
        jobs = jobs.filter(workflow__in=workflows)
        groups += jobs.values_list("workflow_id", "mode").annotate(count=Count("*"))
    return Counter({(owner, mode): count for owner, mode, count in groups})
