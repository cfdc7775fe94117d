"""The list of Jobs."""

from dataclasses import dataclass, replace

from django.http import HttpResponse

from ezflow.console.jobs.queries import (
    MAX_SEARCH_COUNTED,
    UNFINISHED_STATUSES,
    JobFilter,
    JobQuery,
    Number,
    SortKey,
    listed_jobs,
)
from ezflow.console.jobs.search import PARTIAL_SEARCH_DEPTH
from ezflow.console.shell import Page, Visit
from workflows.models import BulkAction, Job

PAGE_SIZE = 50


@dataclass
class Found:
    jobs: list[Job]
    has_more: bool
    total: int
    # There are more matches than `total`, at which a search stopped counting.
    is_capped: bool = False


def find_jobs(query: JobQuery, before: SortKey | None) -> Found:
    """Find one page of the matching Jobs, newest first, and count them all."""
    if query.q:
        counted = query.newest(MAX_SEARCH_COUNTED + 1)
        keys = query.newest(PAGE_SIZE + 1, before) if before else counted
        total, is_capped = min(len(counted), MAX_SEARCH_COUNTED), len(counted) > MAX_SEARCH_COUNTED
    else:
        keys, is_capped = query.newest(PAGE_SIZE + 1, before), False
        total = query.count() if before or len(keys) > PAGE_SIZE else len(keys)
    return Found(listed_jobs(keys[:PAGE_SIZE]), len(keys) > PAGE_SIZE, total, is_capped)


def jobs(visit: Visit) -> HttpResponse:
    job_filter = JobFilter(visit.workspace, visit.request.GET)
    context = {
        "title": "Jobs",
        "filter": job_filter,
        "running": BulkAction.objects.filter(workspace=visit.workspace, due_at__isnull=False),
    }
    if not job_filter.is_valid():
        return visit.render("jobs/jobs.html", context, 400)
    query = job_filter.query
    found = find_jobs(query, job_filter.cursor)
    parameters = query.parameters()
    is_whole = found.total <= len(found.jobs)
    statuses = {job.status for job in found.jobs} if is_whole else set(query.statuses)
    context |= {
        "found": found,
        "last": found.jobs[-1] if found.has_more else None,
        "query": query,
        "parameters": parameters,
        "conditions": [
            (name, parameters[name], label, replace(query, **{name: None}).url(visit))  # type: ignore[arg-type]
            for name, label in query.hidden_conditions().items()
        ],
        "in_full": _whole_matches(visit, query, found),
        "may_hold_failed": bool(statuses & {Job.Status.FAILED}),
        "may_hold_unfinished": bool(statuses.intersection(UNFINISHED_STATUSES)),
        "depth": PARTIAL_SEARCH_DEPTH,
    }
    return visit.render("jobs/jobs.html", context)


def _whole_matches(visit: Visit, query: JobQuery, found: Found) -> Number | None:
    """Count the Jobs that match a search in full, if partial matches may be hiding them."""
    if not query.q or query.whole or not found.total:
        return None
    whole = replace(query, whole=True)
    count = len(whole.newest(found.total + 1))
    is_fewer = count < found.total or (found.is_capped and count == found.total)
    return Number(count, whole.url(visit)) if count and is_fewer else None


PAGES = [Page("jobs/", jobs, "jobs")]
