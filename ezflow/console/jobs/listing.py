"""The list of Jobs."""

from dataclasses import dataclass, replace

from django.http import HttpResponse

from ezflow.console.jobs.queries import (
    RESUMABLE,
    UNFINISHED,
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
# Where a list stops counting. A search stops sooner, since it may join tables for each match.
MAX_COUNTED, MAX_SEARCH_COUNTED = 10_000, 1000


@dataclass
class Found:
    jobs: list[Job]
    has_more: bool
    total: int
    # There are more matches than `total`, at which counting stopped.
    is_capped: bool = False


def find_jobs(query: JobQuery, before: SortKey | None) -> Found:
    """Find one page of the matching Jobs, newest first, and count the matches."""
    if query.q:
        counted = query.newest(MAX_SEARCH_COUNTED + 1)
        keys = query.newest(PAGE_SIZE + 1, before) if before else counted
        count, limit = len(counted), MAX_SEARCH_COUNTED
    else:
        keys = query.newest(PAGE_SIZE + 1, before)
        if not before and len(keys) <= PAGE_SIZE:
            count = limit = len(keys)
        elif _is_opened_by_a_number(query):
            count = limit = query.count()
        else:
            count, limit = query.count(MAX_COUNTED + 1), MAX_COUNTED
    jobs = listed_jobs(keys[:PAGE_SIZE])
    return Found(jobs, len(keys) > PAGE_SIZE, min(count, limit), is_capped=count > limit)


def _is_opened_by_a_number(query: JobQuery) -> bool:
    """Say whether another page counts such a set in full, so that its list must too."""
    return bool(query.started_from or query.ended_from) or query.status in (UNFINISHED, RESUMABLE)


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
