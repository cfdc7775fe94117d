from pydantic import Field, StrictBool
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from ezflow.operations import erasure
from workflows.api.base import ApiView
from workflows.api.fields import Fields, Searchable
from workflows.api.openapi import Operation


class ErasureRequest(Fields):
    address: Searchable = Field(description="An email address, or a phone number with its `+`.")
    dry_run: StrictBool = False
    cursor: Searchable | None = Field(None, description="From the answer before.")


class Erasure(TypedDict):
    jobs: list[str]
    unfinishedJobs: list[str]
    unreadableJobs: list[str]
    decisions: int
    events: int
    eventsKept: int
    values: int
    valuesKept: int
    groups: int
    delegations: int
    cursor: str | None


def show_erasure(erased: erasure.Erased, cursor: str | None) -> Erasure:
    return Erasure(
        jobs=erased.jobs,
        unfinishedJobs=erased.unfinished_jobs,
        unreadableJobs=erased.unreadable_jobs,
        decisions=erased.decisions,
        events=erased.events,
        eventsKept=erased.events_kept,
        values=erased.values,
        valuesKept=erased.values_kept,
        groups=erased.groups,
        delegations=erased.delegations,
        cursor=cursor,
    )


class ErasuresView(ApiView):
    @Operation(
        "eraseAddress",
        "Erase an address from finished Jobs, decision records, events and stored values",
        {200: Erasure},
        body=ErasureRequest,
        sample={"address": "kim@example.org", "dryRun": True},
    )
    def post(self, request: Request) -> Response:
        """Works for a few seconds. Call it again with `cursor` until that is null."""
        asked = self.body(ErasureRequest)
        work = erasure.Erasure(self.workspace, self.mode, asked.address, dry_run=asked.dry_run)
        cursor = work.run(asked.cursor or "")
        return Response(show_erasure(work.erased, cursor))
