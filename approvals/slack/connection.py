"""The `slack` connection: one Slack app, installed in one team, and its request URL."""

import json

from django.http import HttpResponse, JsonResponse

from approvals.nodes.send_slack import SLACK
from approvals.slack.clicks import receive_click
from approvals.slack.client import SlackApp
from approvals.slack.payloads import read_click
from approvals.slack.socket_status import socket_statuses
from workflows.workspaces.connection_kinds import Incoming, SocketStatus, register_connection
from workflows.workspaces.models import Connection


@register_connection(SLACK)
class SlackConnection(SlackApp):
    """Posts messages and approvals in Slack, and receives the clicks on their buttons."""

    webhook_methods = ("POST",)

    @classmethod
    def socket_status(cls, connection: Connection) -> SocketStatus | None:
        return socket_statuses(id=connection.id).get(connection)

    def is_authentic(self, incoming: Incoming) -> bool:
        from slack_sdk.signature import SignatureVerifier

        if self.signing_secret is None:
            return False
        verifier = SignatureVerifier(self.signing_secret.get_secret_value())
        return verifier.is_valid_request(incoming.request.body, dict(incoming.request.headers))

    def receive(self, incoming: Incoming) -> HttpResponse:
        if incoming.request.content_type == "application/json":
            # The Events API, of which only the test of a new request URL concerns us.
            event = json.loads(incoming.request.body)
            if event["type"] == "url_verification":
                return JsonResponse({"challenge": event["challenge"]})
        elif click := read_click(incoming.request.body):
            receive_click(incoming.connection, click)
        return HttpResponse()
