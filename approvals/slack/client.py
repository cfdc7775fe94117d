"""A client for Slack's Web API, which connects through the outbound guard."""

import json
from dataclasses import replace
from http import HTTPStatus
from typing import Self
from urllib.parse import urlencode

from pydantic import Field, model_validator

from workflows.definition.values import Json
from workflows.engine.effects import Destination, EffectError, EffectKind, FailureKind, Pushback
from workflows.models import Job
from workflows.outbound.calls import TIMEOUT_SECONDS, Reply, call
from workflows.outbound.echoes import without_echoes
from workflows.outbound.failures import provider_error, retry_after
from workflows.outbound.urls import BaseUrl
from workflows.workspaces.connection_kinds import ConnectionKind, Secret
from workflows.workspaces.connections import Owner, load_connection

# A page of users is the largest.
_MAX_ANSWER_BYTES = 4 * 2**20
_MEANINGS: dict[str, tuple[FailureKind, Pushback | None]] = {
    **dict.fromkeys(("ratelimited", "rate_limited"), (FailureKind.UNSENT, Pushback.THROTTLED)),
    "service_unavailable": (FailureKind.UNSENT, Pushback.DOWN),
    **dict.fromkeys(
        ("internal_error", "fatal_error", "request_timeout"), (FailureKind.TRANSIENT, None)
    ),
}
_ADVICE = {
    "channel_not_found": "Check the channel, and invite the app to it if it is private.",
    "not_in_channel": "Invite the app to the channel.",
    "invalid_auth": "Check the connection's botToken.",
    "unknown_method": "Check the connection's apiUrl.",
    "missing_scope": "Give the app the scopes in EzFlow's manifest, and install it again.",
}


class SlackApp(ConnectionKind):
    """A `slack` connection's settings. `SlackConnection` adds its webhook."""

    bot_token: Secret = Field(description="The Slack app's bot token (xoxb-…).")
    signing_secret: Secret | None = Field(
        None, description="For clicks that Slack sends to the webhook URL."
    )
    app_token: Secret | None = Field(
        None, description="An app-level token (xapp-…), for Socket Mode. It needs no webhook URL."
    )
    api_url: BaseUrl = Field("https://slack.com/api/", description="The address of Slack's API.")

    @model_validator(mode="after")
    def _can_receive_clicks(self) -> Self:
        if not (self.signing_secret or self.app_token):
            raise ValueError("Give `signingSecret`, or `appToken` for Socket Mode.")
        return self


class SlackRefusedError(EffectError):
    """Slack answered `ok: false`, and `reason` is its `error`."""

    def __init__(self, method: str, reason: str, retry_after: float = 0) -> None:
        message = f"Slack refused {method}: {reason}. {_ADVICE.get(reason, '')}".strip()
        failure_kind, pushback = _MEANINGS.get(reason, (FailureKind.PERMANENT, None))
        super().__init__(failure_kind, "slack_error", message, retry_after, pushback=pushback)
        self.reason = reason


class SlackClient:
    """Makes one request for each call: the effect's retry policy decides whether to repeat it."""

    def __init__(self, app: SlackApp, timeout: float = TIMEOUT_SECONDS, owner: str = "") -> None:
        self._app, self._timeout = app, timeout
        # Clients with the same identity may share what Slack has told them.
        self.identity = (owner, app.api_url, app.bot_token)

    def post(self, **message: Json) -> tuple[str, str]:
        """Posts a message whose links Slack won't visit. Returns the channel's id and its `ts`."""
        answer = self.call("chat.postMessage", **message, unfurl_links=False, unfurl_media=False)
        return str(answer.get("channel")), str(answer.get("ts"))

    def call(self, method: str, **arguments: Json) -> Json:
        """Calls a method of the Web API. Raises `EffectError` unless Slack answers `ok`."""
        given = {name: value for name, value in arguments.items() if value is not None}
        # Messages nest, and the `users` methods take no JSON.
        if method.startswith("chat."):
            content_type, body = "application/json;charset=utf-8", json.dumps(given)
        else:
            content_type, body = "application/x-www-form-urlencoded", urlencode(given)
        app_token = self._app.app_token if method.startswith("apps.") else None
        token = (app_token or self._app.bot_token).get_secret_value()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": content_type}
        url = f"{self._app.api_url.removesuffix('/')}/{method}"
        reply = call(
            "POST",
            url,
            headers=headers,
            body=body.encode(),
            timeout=self._timeout,
            max_bytes=_MAX_ANSWER_BYTES,
        )
        if reply.status == HTTPStatus.NOT_FOUND:
            raise SlackRefusedError(method, "unknown_method")
        if not reply.ok:
            raise provider_error(reply.host, reply.status, reply.headers)
        answer = _parsed(reply.checked())
        if not answer["ok"]:
            reason = without_echoes(str(answer.get("error")), self._app.secrets())[:200]
            raise SlackRefusedError(method, reason, retry_after(reply.headers))
        return answer


class SlackEffect(EffectKind):
    """An effect that calls Slack through the `connection` that its request names."""

    announces_calls = True

    def destination(self, job: Job, request: Json) -> Destination | None:
        connection = super().destination(job, request)
        return connection and replace(connection, label="Slack")


def client_for(owner: Owner, connection: str, timeout: float = TIMEOUT_SECONDS) -> SlackClient:
    row, app = load_connection(owner, connection, SlackApp)
    return SlackClient(app, timeout, row.public_id)


def _parsed(reply: Reply) -> Json:
    try:
        answer = json.loads(reply.body)
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict) or "ok" not in answer:
        message = f"{reply.host} did not answer as Slack does. Check the connection's apiUrl."
        raise EffectError(FailureKind.PERMANENT, "slack_error", message)
    return answer
