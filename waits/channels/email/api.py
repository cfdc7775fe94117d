"""The API for suppressed addresses."""

from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from waits import models
from waits.channels.email.suppressions import Reason, lift
from workflows.api.base import ApiView
from workflows.api.fields import Fields
from workflows.api.openapi import Operation
from workflows.api.pagination import Page, PageQuery, page_of
from workflows.definition.addresses import parse_address
from workflows.definition.fields import Address
from workflows.definition.values import format_time
from workflows.errors import InvalidError


class Suppression(TypedDict):
    address: str
    reason: Reason
    createdAt: str


class ReasonQuery(Fields):
    reason: Reason | None = None


class SuppressionQuery(ReasonQuery, PageQuery):
    address: Address | None = None


def _show(row: models.Suppression) -> Suppression:
    return Suppression(
        address=row.address, reason=Reason(row.reason), createdAt=format_time(row.created_at)
    )


class SuppressionsView(ApiView):
    @Operation(
        "listSuppressions",
        "List the addresses that get no mail",
        {200: Page[Suppression]},
        query=SuppressionQuery,
    )
    def get(self, request: Request) -> Response:
        query = self.query(SuppressionQuery)
        rows = self.own(models.Suppression, address=query.address, reason=query.reason)
        return Response(page_of(request, query, rows, ["address", "reason"], _show))


class SuppressionView(ApiView):
    @Operation("liftSuppression", "Allow mail to an address again", {204: None}, query=ReasonQuery)
    def delete(self, request: Request, address: str) -> Response:
        """Without `reason`, every reason is lifted."""
        try:
            address = parse_address(address)
        except ValueError as error:
            raise InvalidError("invalid_address", str(error)) from None
        lift(self.workspace.id, self.mode, address, self.query(ReasonQuery).reason)
        return Response(status=204)
