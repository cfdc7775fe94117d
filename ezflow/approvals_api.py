"""One person's approvals over HTTP, for an application that has its own login."""

from uuid import UUID

from django.db.models import Q
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from approvals.forms import read_answer
from approvals.models import Vote
from approvals.requests import Approver, decide_as, without_revoked
from ezflow import results
from ezflow.client.queries import describe_approvals, describe_vote
from waits.models import CommWaitPool, Recipient
from waits.stored_data import read_data
from workflows.api.base import ApiView
from workflows.api.fields import Fields
from workflows.api.openapi import Operation
from workflows.api.pagination import Page, PageQuery, fetched_page
from workflows.definition.fields import Address
from workflows.definition.values import MAX_VALUE_BYTES, Json, format_time
from workflows.errors import ConflictError, InvalidError, NotFoundError
from workflows.workspaces.scopes import Scope

ROUTE = "api"


class CastVote(TypedDict):
    person: str
    onBehalfOf: str | None
    decision: str
    comment: str
    fields: dict[str, Json]
    route: str
    decidedAt: str


class OpenApproval(TypedDict):
    id: str
    jobId: str
    workflow: str
    nodeId: str
    message: str
    details: list[dict[str, str]]
    fields: list[dict[str, Json]]
    options: list[dict[str, str]]
    attachments: list[dict[str, Json]]
    votes: list[CastVote]
    deadline: str
    subject: str | None
    requester: str | None
    requireLogin: bool


class ApprovalQuery(PageQuery):
    approver: Address = Field(description="The person's email address. Required.")


class ApprovalsView(ApiView):
    @Operation(
        "listApprovals",
        "List a person's open approvals, the earliest deadline first",
        {200: Page[OpenApproval]},
        query=ApprovalQuery,
        scopes=[Scope.DECIDE, Scope.ADMIN],
    )
    def get(self, request: Request) -> Response:
        query = self.query(ApprovalQuery)
        requests = Approver.of(query.approver, self.workspace, self.mode).open_requests()

        def fetch(after: Q, limit: int) -> list[Recipient]:
            return requests.filter(after).rows(slice(0, limit))

        page = fetched_page(request, query, Recipient, fetch, ("open_until", "id"), lambda row: row)
        waits = [recipient.wait for recipient in without_revoked(page["results"])]
        shown = map(_show_approval, describe_approvals(waits), waits)
        return Response({**page, "results": list(shown)})


def _show_approval(approval: results.Approval, wait: CommWaitPool) -> OpenApproval:
    return OpenApproval(
        id=str(approval.id),
        jobId=str(approval.job_id),
        workflow=approval.workflow,
        nodeId=approval.node_id,
        message=approval.message,
        details=list(map(vars, approval.details)),
        fields=approval.fields,
        options=list(map(vars, approval.options)),
        attachments=approval.attachments,
        votes=list(map(_show_vote, approval.votes)),
        deadline=format_time(approval.deadline),
        subject=wait.job.origin.subject or None,
        requester=approval.requester,
        requireLogin=bool(read_data(wait, dict).get("requireLogin")),
    )


def _show_vote(vote: results.Vote) -> CastVote:
    return CastVote(
        person=vote.person,
        onBehalfOf=vote.on_behalf_of,
        decision=vote.decision,
        comment=vote.comment,
        fields=vote.fields,
        route=vote.route,
        decidedAt=format_time(vote.decided_at),
    )


class NewVote(Fields):
    person: Address = Field(alias="as", description="Who decides. Your application vouches for it.")
    decision: str = Field(description="`approve`, `reject`, or the id of an option.")
    comment: str | None = None
    fields: dict[str, Json] | None = None


class DecideView(ApiView):
    @Operation(
        "decideApproval",
        "Cast a person's vote",
        {200: CastVote},
        body=NewVote,
        sample={"as": "ops@example.com", "decision": "approve", "comment": "Checked"},
        scopes=[Scope.DECIDE],
    )
    def post(self, request: Request, id: str) -> Response:
        """The record names the person and the key. Sending the same vote again is harmless."""
        given = self.body(NewVote, MAX_VALUE_BYTES)
        approver, wait_id = Approver.of(given.person, self.workspace, self.mode), _wait_id(id)
        body = {"comment": given.comment, "fields": given.fields or {}}
        try:
            recipient, _ = decide_as(approver, wait_id, given.decision, body, ROUTE)
        except ConflictError as error:
            if error.code != "already_answered":
                raise
            vote = _vote_of(approver.find_request(wait_id))
            if not _is_repeat(vote, given.decision, body):
                raise
            headers = {"Idempotent-Replayed": "true"}
            return Response(_show_vote(describe_vote(vote)), headers=headers)
        return Response(_show_vote(describe_vote(_vote_of(recipient))))


def _wait_id(text: str) -> UUID:
    try:
        return UUID(text)
    except ValueError:
        raise NotFoundError("not_asked", f"There is no approval {text[:80]!r}.") from None


def _vote_of(recipient: Recipient) -> Vote:
    return recipient.wait.votes.get(person=str(recipient))


def _is_repeat(vote: Vote, decision: str, body: dict[str, Json]) -> bool:
    """Tell whether a call asks for just the vote that an earlier call has cast."""
    if (vote.route, vote.decision) != (ROUTE, decision):
        return False
    try:
        answer = read_answer(vote.wait, decision, body)
    except InvalidError:
        return False
    return (answer.comment, answer.fields or None) == (vote.comment or "", vote.fields)
