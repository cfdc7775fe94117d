"""What the search box matches. Each condition gets a query of its own, so each has its index."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from waits.events.topics import keyed_topic
from waits.models import CommWaitPool, Listener, Message, Recipient
from workflows.definition.addresses import normalize_address
from workflows.definition.phone_numbers import dialled_digits
from workflows.ids import twin_id
from workflows.models import Job, JobOrigin, WorkflowVersion
from workflows.workspaces.models import Mode, Workspace

# No index serves a search for part of a key, so it reads only this many of the newest Jobs.
PARTIAL_SEARCH_DEPTH = 20_000


def whole_matches(workspace: Workspace, text: str) -> list[Q]:
    """List the ways in which a Job may be known by this text."""
    # A "#" may be how someone writes an order's number, or part of the key itself.
    bare = _without_hash(text)
    keys = sorted({text, bare, f"#{bare}"})
    # A phone number is stored as its digits, with a "+" if it was given with one.
    digits = (dialled_digits(text) or "").removeprefix("+")
    mailboxes = sorted({text.lower(), normalize_address(text)})
    addresses = {text, *mailboxes, *([digits, f"+{digits}"] if digits else [])}
    messages = Message.objects.filter(workspace=workspace)
    conditions = [
        Q(named_session__in=keys),
        # The second terms repeat the indexes' conditions, which SQLite needs in order to use them.
        Q(origin_row__subject__in=keys, origin_row__subject__gt=""),
        Q(origin_row__requester__in=mailboxes, origin_row__requester__gt=""),
    ]
    owners = [
        _keyed_waits(workspace).filter(correlation_id__in=keys).values("job_id"),
        Listener.objects.filter(topic__in=_stop_topics(workspace, keys)).values("job_id"),
        messages.filter(id=text).values("job_id"),
        messages.filter(recipient__in=addresses).values("job_id"),
        Recipient.objects.filter(address__in=mailboxes).values("wait__job_id"),
    ]
    with suppress(ValueError):
        id = UUID(bare)
        conditions.append(Q(id__in=[id, twin_id(id)]))
        owners.append(CommWaitPool.objects.filter(workspace=workspace, id=id).values("job_id"))
    return [*conditions, *(Q(id__in=owner) for owner in owners)]


def partial_matches(workspace: Workspace, jobs: QuerySet[Job], text: str) -> list[Q]:
    """Match the newest of `jobs` whose session, subject or correlation id contains the text."""
    part, oldest = _without_hash(text), created_at_of_nth(jobs, PARTIAL_SEARCH_DEPTH)
    waits = _keyed_waits(workspace).filter(correlation_id__icontains=part)
    origins = JobOrigin.objects.filter(subject__icontains=part)
    if oldest is None:
        # The Jobs are few and may be of any age, so each is asked in turn, in one pass.
        return [Q(named_session__icontains=part) | _has(waits) | Q(_has(origins), has_origin=True)]
    recent = Q(created_at__gte=oldest)
    return [
        recent & Q(named_session__icontains=part),
        recent & Q(has_origin=True, id__in=origins.values("job_id")),
        recent & Q(id__in=waits.filter(recent).values("job_id")),
    ]


def _has(rows: QuerySet[Any]) -> Q:
    """Match a Job that has one of the rows. For EXISTS, PostgreSQL might read all of them."""
    return Q(IsNull(Subquery(rows.filter(job_id=OuterRef("id")).values("job_id")[:1]), False))


def created_at_of_nth(jobs: QuerySet[Job], nth: int) -> datetime | None:
    """Return when the nth newest Job was created, to bound a query that would read them all."""
    times = jobs.order_by("-created_at").values_list("created_at", flat=True)
    return next(iter(times[nth - 1 : nth]), None)


def _without_hash(text: str) -> str:
    return text.removeprefix("#").strip() or text


def _keyed_waits(workspace: Workspace) -> QuerySet[CommWaitPool]:
    # The exclusion repeats the index's condition, which SQLite needs in order to use it.
    return CommWaitPool.objects.filter(workspace=workspace).exclude(correlation_id="")


def _stop_topics(workspace: Workspace, keys: list[str]) -> list[UUID]:
    """Derive the topics of these keys, since a `stopOn` key is stored only as such a digest."""
    versions = WorkflowVersion.objects.filter(workflow__workspace=workspace)
    documents = versions.filter(document__contains='"stopOn"').values_list("document", flat=True)
    events = set()
    for document in documents:
        stop_on = json.loads(document).get("stopOn") or []
        entries = stop_on if isinstance(stop_on, list) else [stop_on]
        events |= {str(entry["event"]) for entry in entries}
    return [
        keyed_topic(workspace.id, mode, event, key)
        for mode in Mode.values
        for event in events
        for key in keys
    ]
