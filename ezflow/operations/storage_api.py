from typing import Literal, NotRequired

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from ezflow.operations import stored_values
from workflows import models
from workflows.api.base import ApiView
from workflows.api.fields import Searchable
from workflows.api.openapi import Operation
from workflows.api.pagination import Page, PageQuery, page_of
from workflows.api.representations import Reason
from workflows.definition.values import Json, format_time
from workflows.engine import get_workflow
from workflows.errors import UnreadableError
from workflows.redaction.credentials import hide_credentials
from workflows.workspaces.models import Mode


class StoredValue(TypedDict):
    """`updatedBy` is the id of the Job that wrote it last."""

    id: str
    scope: Literal["workflow", "workspace"]
    workflow: str | None
    key: str | None
    value: Json
    updatedAt: str
    updatedBy: str | None
    expiresAt: str | None
    unreadable: NotRequired[Reason]


class StorageQuery(PageQuery):
    limit: int = Field(100, ge=1, le=100, description="Results a page.")
    workflow: Searchable | None = Field(
        None, description="A workflow's slug. Without it, the values of the scope `workspace`."
    )
    key: Searchable | None = Field(None, description="Only the value under this key.")


def show_value(row: models.StoredValue) -> StoredValue:
    shown = StoredValue(
        id=str(row.id),
        scope="workflow" if row.workflow else "workspace",
        workflow=row.workflow.slug if row.workflow else None,
        key=None,
        value=None,
        updatedAt=format_time(row.updated_at),
        updatedBy=str(row.updated_by) if row.updated_by else None,
        expiresAt=format_time(row.expires_at) if row.expires_at else None,
    )
    try:
        key, value = stored_values.shown_entry(row)
    except UnreadableError as error:
        shown["unreadable"] = Reason(code=error.code, message=error.message)
    else:
        # As with a step's output, only in test mode are credentials guessed from their names.
        shown["key"] = key
        shown["value"] = value if row.mode == Mode.LIVE else hide_credentials(value)
    return shown


class StorageView(ApiView):
    @Operation(
        "listStoredValues", "List stored values", {200: Page[StoredValue]}, query=StorageQuery
    )
    def get(self, request: Request) -> Response:
        query = self.query(StorageQuery)
        workflow = get_workflow(self.workspace, query.workflow) if query.workflow else None
        rows = stored_values.find_values(self.workspace, self.mode, workflow, query.key)
        return Response(page_of(request, query, rows, ["id"], show_value))


class StoredValueView(ApiView):
    @Operation("getStoredValue", "Show a stored value", {200: StoredValue})
    def get(self, request: Request, id: str) -> Response:
        return Response(show_value(self._row(id)))

    @Operation("deleteStoredValue", "Delete a stored value", {204: None})
    def delete(self, request: Request, id: str) -> Response:
        stored_values.delete_value(self._row(id))
        return Response(status=204)

    def _row(self, id: str) -> models.StoredValue:
        values = stored_values.current_values(self.workspace).filter(mode=self.mode)
        return stored_values.get_value(values, id)
