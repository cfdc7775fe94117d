from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Annotated, TypeAlias
from uuid import UUID

from django.db.models import Q
from django.http import StreamingHttpResponse
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.models import ArchivedDecision
from approvals.records.decision_record import DecisionRecord, Records, record_of
from approvals.records.spreadsheet import csv_lines
from waits.models import CommWaitPool
from workflows.api.base import ApiView
from workflows.api.fields import Fields, Searchable
from workflows.api.openapi import Operation
from workflows.api.pagination import NEWEST_FIRST, Page, PageQuery, fetched_page
from workflows.definition.fields import parsed_by
from workflows.definition.times import parse_instant

_BATCH = 200

_Moment: TypeAlias = Annotated[datetime, parsed_by(parse_instant)]


class RecordFilter(Fields):
    job: UUID | None = Field(None, description="A Job's id.")
    workflow: Searchable | None = Field(None, description="A workflow's slug.")
    since: _Moment | None = Field(None, description="Begun at or after this date or time (UTC).")
    before: _Moment | None = Field(None, description="Begun before this date or time (UTC).")


class RecordQuery(RecordFilter, PageQuery):
    pass


class _RecordView(ApiView):
    def records(self, query: RecordFilter) -> Records:
        filters = {
            "job_id": query.job,
            "workflow__slug": query.workflow,
            "created_at__gte": query.since,
            "created_at__lt": query.before,
        }
        return Records(self.own(CommWaitPool, **filters), self.own(ArchivedDecision, **filters))


class DecisionsView(_RecordView):
    @Operation(
        "listDecisions",
        "List the records of approvals, newest first",
        {200: Page[DecisionRecord]},
        query=RecordQuery,
    )
    def get(self, request: Request) -> Response:
        query = self.query(RecordQuery)
        fetch = partial(self.records(query).fetch, newest_first=True)
        return Response(fetched_page(request, query, CommWaitPool, fetch, NEWEST_FIRST, record_of))


class DecisionsCsvView(_RecordView):
    @Operation(
        "exportDecisions",
        "Download the records of approvals, oldest first",
        {200: str},
        query=RecordFilter,
        answer_type="text/csv",
    )
    def get(self, request: Request) -> StreamingHttpResponse:
        return csv_download(self.records(self.query(RecordFilter)))


def csv_download(records: Records) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        csv_lines(map(record_of, _oldest_first(records))),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="decisions.csv"'},
    )


def _oldest_first(records: Records) -> Iterator[CommWaitPool | ArchivedDecision]:
    """Fetch a batch at a time, so that a slow download holds no cursor or transaction open."""
    rest = Q()
    while batch := records.fetch(rest, _BATCH, newest_first=False):
        yield from batch
        at, id = batch[-1].created_at, batch[-1].id
        rest = Q(Q(created_at__gt=at) | Q(id__gt=id), created_at__gte=at)
