from typing import Literal, NotRequired
from uuid import UUID

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from waits.actions import extend_wait, reassign_wait, resend_wait
from waits.channels.email.api import SuppressionsView, SuppressionView
from waits.deadlines import expire_now
from waits.events.api import EventsView
from waits.models import CommWaitPool
from waits.recipients.api import DelegationsView, DelegationView, GroupsView, GroupView
from waits.store import describe_waits
from waits.triggers.api import FiringsView, SchedulesView
from workflows.api.base import ApiView
from workflows.api.fields import Fields, Searchable
from workflows.api.openapi import Operation
from workflows.api.pagination import NEWEST_FIRST, Page, PageQuery, page_of
from workflows.api.representations import Sealed
from workflows.api.routes import route
from workflows.definition.times import Duration, parse_duration, parse_when
from workflows.definition.values import Json
from workflows.errors import InvalidError, NotFoundError
from workflows.workspaces.scopes import Scope

_Delivery = Literal["pending", "retrying", "sent", "failed", "dropped", "none"]


class WaitRecipient(TypedDict):
    """Someone who was asked. The delivery fields are those of mail."""

    address: str | None
    account: NotRequired[str]
    answeredAt: str | None
    reassignedTo: NotRequired[str]
    revoked: NotRequired[Literal["removed", "deactivated", "not_allowed"]]
    delivery: NotRequired[_Delivery]
    attempts: NotRequired[int]
    error: NotRequired[str | None]


class WaitRequest(TypedDict):
    """The HTTP request that carries a callback link."""

    delivery: Literal[_Delivery, "unknown"]
    attempts: int
    error: str | None


class IgnoredPost(TypedDict):
    at: str
    reason: str
    payload: Json


class IgnoredPosts(TypedDict):
    """The posts that a callback's `until` passed over. It failed on the `undecided` ones."""

    count: int
    undecided: int
    last: IgnoredPost


class Wait(Sealed):
    """A kind of wait may add fields of its own."""

    id: str
    internalCorrelationId: str
    kind: str
    communicationType: str | None
    event: str | None
    correlationId: str | None
    expiresAt: str
    alreadyExecuted: bool
    outcome: CommWaitPool.Outcome | None
    trackingId: str
    jobId: str
    nodeId: str
    index: list[int]
    workflowId: str
    createdAt: str
    endedAt: str | None
    recipients: NotRequired[list[WaitRecipient]]
    request: NotRequired[WaitRequest]
    ignored: NotRequired[IgnoredPosts]


class WaitQuery(PageQuery):
    status: Literal["open", "ended"] | None = None
    workflow: Searchable | None = Field(None, description="A workflow's slug.")
    job: UUID | None = Field(None, description="A Job's id.")


class WaitsView(ApiView):
    @Operation(
        "listWaits",
        "List waits, newest first",
        {200: Page[Wait]},
        query=WaitQuery,
        scopes=[Scope.RUN],
    )
    def get(self, request: Request) -> Response:
        query = self.query(WaitQuery)
        rows = self.own(
            CommWaitPool,
            already_executed=query.status and query.status == "ended",
            workflow__slug=query.workflow,
            job_id=query.job,
        )
        page = page_of(request, query, rows, NEWEST_FIRST, lambda wait: wait)
        return Response({**page, "results": describe_waits(page["results"])})


class OneWaitView(ApiView):
    def wait(self, id: str) -> CommWaitPool:
        try:
            return self.own(CommWaitPool).get(id=UUID(id))
        except (ValueError, CommWaitPool.DoesNotExist):
            raise NotFoundError("wait_not_found", f"There is no wait {id[:80]!r}.") from None


class WaitView(OneWaitView):
    @Operation("getWait", "Show a wait", {200: Wait}, scopes=[Scope.RUN])
    def get(self, request: Request, id: str) -> Response:
        return Response(describe_waits([self.wait(id)])[0])


class ExpireView(OneWaitView):
    @Operation("expireWait", "Run a wait's timeout now", {200: Wait})
    def post(self, request: Request, id: str) -> Response:
        """It gets 409 if the wait has ended, or while a Slack click is being checked."""
        self.no_body()
        wait = self.wait(id)
        expire_now(wait, actor=self.actor)
        return Response(describe_waits([wait])[0])


class Extension(Fields):
    by: Searchable | None = Field(None, description="A duration to add to the deadline.")
    until: Searchable | None = Field(None, description="The new deadline, in place of `by`.")

    def when(self) -> str:
        if self.by and not self.until:
            return parse_duration(self.by).text
        if self.until and not self.by and not isinstance(parse_when(self.until), Duration):
            return self.until
        raise InvalidError("invalid_body", "Give either `by`, a duration, or `until`, a timestamp.")


class ExtendView(OneWaitView):
    @Operation(
        "extendWait",
        "Move a wait's deadline later",
        {200: Wait},
        body=Extension,
        sample={"by": "P1D"},
    )
    def post(self, request: Request, id: str) -> Response:
        wait = self.wait(id)
        extend_wait(wait, self.body(Extension).when(), actor=self.actor)
        return Response(describe_waits([wait])[0])


class Resending(Fields):
    to: Searchable | None = Field(None, description="By default, all who have yet to answer.")


class ResendView(OneWaitView):
    @Operation(
        "resendWait",
        "Ask a wait's recipients again",
        {200: Wait},
        body=Resending,
        sample={},
    )
    def post(self, request: Request, id: str) -> Response:
        wait = self.wait(id)
        resend_wait(wait, self.body(Resending).to, actor=self.actor)
        return Response(describe_waits([wait])[0])


class Reassignment(Fields):
    absent: Searchable = Field(alias="from", description="A recipient who has yet to answer.")
    to: Searchable


class ReassignView(OneWaitView):
    @Operation(
        "reassignWait",
        "Ask someone else instead",
        {200: Wait},
        body=Reassignment,
        sample={"from": "ops@example.com", "to": "finance@example.com"},
    )
    def post(self, request: Request, id: str) -> Response:
        wait, body = self.wait(id), self.body(Reassignment)
        reassign_wait(wait, body.absent, body.to, actor=self.actor)
        return Response(describe_waits([wait])[0])


urlpatterns = [
    route("events", EventsView, "events"),
    route("schedules", SchedulesView, "schedules"),
    route("workflows/{slug}/firings", FiringsView, "firings"),
    route("groups", GroupsView, "groups"),
    route("groups/{name}", GroupView, "group"),
    route("delegations", DelegationsView, "delegations"),
    route("delegations/{address}", DelegationView, "delegation"),
    route("suppressions", SuppressionsView, "suppressions"),
    # An address may hold a "/".
    route("suppressions/(?P<address>.+?)", SuppressionView, "suppression"),
    route("waits", WaitsView, "waits"),
    route("waits/{id}", WaitView, "wait"),
    route("waits/{id}/expire", ExpireView, "wait-expire"),
    route("waits/{id}/extend", ExtendView, "wait-extend"),
    route("waits/{id}/resend", ResendView, "wait-resend"),
    route("waits/{id}/reassign", ReassignView, "wait-reassign"),
]
