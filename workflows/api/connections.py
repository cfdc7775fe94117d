from typing import Annotated, Any, NotRequired

from pydantic import Field, WithJsonSchema
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from workflows.api.base import ApiView
from workflows.api.fields import Fields
from workflows.api.openapi import Operation
from workflows.api.pagination import Page, PageQuery, page_of
from workflows.catalog.version_use import subscriptions_using, versions_using
from workflows.definition.values import format_time
from workflows.workspaces import connections, models
from workflows.workspaces.connection_kinds import ConnectionKind, connection_kinds
from workflows.workspaces.connection_rates import Rate


class NewConnection(Fields):
    kind: str
    rate: Rate | None = None
    # Left for the kind to check, in words that quote no value.
    settings: Annotated[Any, WithJsonSchema({"type": "object"})] = Field(default_factory=dict)


class ConnectionRate(TypedDict):
    limit: int
    per: str


class Connection(TypedDict):
    name: str
    kind: str
    rate: ConnectionRate | None
    webhookUrl: str | None


class VersionUsingConnection(TypedDict):
    workflow: str
    version: int
    nodes: list[str]
    jobs: int
    certain: bool


class ConnectionUsers(TypedDict):
    workflows: list[VersionUsingConnection]
    subscriptions: list[str]


class ConnectionSocket(TypedDict):
    state: str
    error: str | None
    since: str


class ConnectionWithUsers(Connection):
    usedBy: ConnectionUsers
    socket: NotRequired[ConnectionSocket]


def _users(row: models.Connection) -> ConnectionUsers:
    versions = [
        VersionUsingConnection(
            workflow=use.workflow,
            version=use.version,
            nodes=use.nodes,
            jobs=use.jobs,
            certain=use.is_certain,
        )
        for use in versions_using(row)
    ]
    return ConnectionUsers(workflows=versions, subscriptions=subscriptions_using(row))


def _show(row: models.Connection) -> Connection:
    url = connections.webhook_url(row)
    return Connection(name=row.name, kind=row.kind, rate=row.rate, webhookUrl=url)


class ConnectionsView(ApiView):
    @Operation("listConnections", "List connections", {200: Page[Connection]}, query=PageQuery)
    def get(self, request: Request) -> Response:
        rows = self.workspace.connections.filter(mode=self.mode).defer("sealed_settings")
        return Response(page_of(request, self.query(PageQuery), rows, ["name"], _show))


class ConnectionView(ApiView):
    @Operation("getConnection", "Show a connection", {200: ConnectionWithUsers})
    def get(self, request: Request, name: str) -> Response:
        """Its settings are never shown. `usedBy` lists what would fail if it were deleted."""
        row = connections.get_connection(self.workspace.id, self.mode, name)
        shown: Any = {**_show(row), "usedBy": _users(row)}
        if status := connection_kinds().get(row.kind, ConnectionKind).socket_status(row):
            shown["socket"] = ConnectionSocket(
                state=status.state, error=status.error or None, since=format_time(status.since)
            )
        return Response(shown)

    @Operation(
        "saveConnection",
        "Save a connection",
        {200: Connection, 201: Connection},
        body=NewConnection,
        sample={"kind": "http", "settings": {"baseUrl": "https://api.example.com"}},
    )
    def put(self, request: Request, name: str) -> Response:
        """It belongs to the key's mode. Saving again replaces all but the webhook URL."""
        body = self.body(NewConnection)
        row, created = connections.save_connection(
            self.workspace, self.mode, name, body.kind, body.settings, body.rate
        )
        return Response(_show(row), 201 if created else 200)

    @Operation("deleteConnection", "Delete a connection", {204: None})
    def delete(self, request: Request, name: str) -> Response:
        connections.delete_connection(self.workspace.id, self.mode, name)
        return Response(status=204)
