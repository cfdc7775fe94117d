"""The `slack` connection: one Slack app, installed in one team."""

from django.http import HttpResponse
from slack_sdk.signature import SignatureVerifier

from approvals.nodes.send_slack import SLACK
from approvals.slack.client import SlackClient
from workflows.outbound.urls import BaseUrl
from workflows.workspaces.connection_kinds import (
    ConnectionKind,
    Incoming,
    Secret,
    register_connection,
)
from workflows.workspaces.connections import Owner, load_connection


@register_connection(SLACK)
class SlackConnection(ConnectionKind):
    bot_token: Secret
    signing_secret: Secret
    api_url: BaseUrl = SlackClient.BASE_URL

    webhook_methods = ("POST",)

    def is_authentic(self, incoming: Incoming) -> bool:
        verifier = SignatureVerifier(self.signing_secret.get_secret_value())
        return verifier.is_valid_request(incoming.request.body, dict(incoming.request.headers))

    def receive(self, incoming: Incoming) -> HttpResponse:
        return HttpResponse()


def client_for(owner: Owner, connection: str) -> SlackClient:
    _, app = load_connection(owner, connection, SlackConnection)
    return SlackClient(app.bot_token.get_secret_value(), app.api_url, app.secrets())
