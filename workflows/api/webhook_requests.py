from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from workflows.api.base import ApiView
from workflows.api.openapi import Operation
from workflows.api.pagination import Page, PageQuery, page_of
from workflows.definition.values import format_time
from workflows.models import WebhookRequest
from workflows.workspaces.connections import get_connection


class LoggedRequest(TypedDict):
    at: str
    outcome: str
    status: int
    code: str
    reason: str


def _show(row: WebhookRequest) -> LoggedRequest:
    return LoggedRequest(
        at=format_time(row.at),
        outcome=row.outcome,
        status=row.status,
        code=row.code,
        reason=row.readable_reason,
    )


class WebhookRequestsView(ApiView):
    @Operation(
        "listWebhookRequests",
        "List a connection's last requests",
        {200: Page[LoggedRequest]},
        query=PageQuery,
    )
    def get(self, request: Request, name: str) -> Response:
        """Newest first. `outcome` is `taken`, `ignored` or `refused`, and `reason` says why."""
        rows = get_connection(self.workspace.id, self.mode, name).requests.all()
        return Response(page_of(request, self.query(PageQuery), rows, ["-id"], _show))
