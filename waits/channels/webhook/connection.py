"""The `webhook` connection: a vendor's signed request becomes events, or starts Jobs."""

import sys
from collections.abc import Sequence
from typing import Any, Literal, Self

from django.http import HttpRequest, HttpResponse
from pydantic import Field, ValidationInfo, field_validator, model_validator

from waits.channels.webhook.answers import Receipt, awaited_answer, slack_handshake
from waits.channels.webhook.entries import Entry, EntryRenderer
from waits.channels.webhook.presets import PRESETS
from waits.channels.webhook.schemes import NotAuthenticError, delivery_id
from waits.channels.webhook.signatures import Signature
from waits.channels.webhook.storing import emit_events, start_jobs
from waits.channels.webhook.templates import (
    ConditionTemplate,
    JsonTemplate,
    KeyTemplate,
    ListTemplate,
    paths_in,
    reads_item,
)
from workflows.api.body_parsing import json_if_any, parse_body
from workflows.api.waiting import MAX_WAIT_SECONDS, keeping_first_turn
from workflows.definition.values import Json, checked_json
from workflows.link_tokens import holds_token, scrub
from workflows.workspaces.connection_kinds import (
    ConnectionKind,
    Incoming,
    Secret,
    register_connection,
)

_PRIVATE_HEADERS = ("authorization", "proxy-authorization", "cookie")
# Many vendors give up after 10 seconds, and would then count the request as lost.
_DEFAULT_WAIT_SECONDS = 8
# What a connection may do, each as the settings that it needs and those that it may have.
_TARGETS = [
    ({"workflow"}, {"input", "session"}),
    ({"event"}, {"correlation_id", "payload", "communication_type"}),
    ({"event", "internal_correlation_id"}, {"payload", "communication_type"}),
    ({"session", "action"}, {"payload", "workflow", "node"}),
]
_TARGET_SETTINGS = {name for needed, optional in _TARGETS for name in needed | optional}


def _setting(description: str, **options: Any) -> Any:
    return Field(None, description=description, **options)


@register_connection("webhook")
class WebhookConnection(ConnectionKind):
    """Turns a vendor's signed request into an event (give event, and a correlation ID if a wait is
    to take it), a session's action (session and action) or a new Job (workflow and input). Each is
    a template over the request's body and headers, such as {{ body.id }}.
    """

    signature: Signature
    secret: Secret = Field(
        description="The vendor's signing secret or token. For twilio it is the auth token, and "
        "for basic it is user:password."
    )

    if_: ConditionTemplate | None = _setting(
        "A request that fails this is acknowledged and ignored, as with body.type != 'ping'.",
        alias="if",
    )
    each: ListTemplate | None = _setting(
        "For a request that holds several: their list, such as {{ body.events }}. "
        "The other templates then see each as item."
    )
    id: KeyTemplate | None = _setting(
        "The vendor's name for it, such as {{ body.id }}, by which a repeat is dropped. "
        "If blank, a request with the same signed content is a repeat."
    )
    event: KeyTemplate | None = _setting(
        "To send an event: the name that a wait or a trigger has, such as {{ body.type }}."
    )
    correlation_id: KeyTemplate | None = _setting(
        "What the event is about, as the wait has it, such as {{ body.order }}. "
        "Leave it blank only if the event is just for a trigger."
    )
    internal_correlation_id: KeyTemplate | None = _setting(
        "In place of a correlation ID: the id of the one wait that the event is for."
    )
    communication_type: KeyTemplate | None = _setting(
        "The event's channel, such as sms, for a wait that names one."
    )
    action: KeyTemplate | None = _setting(
        "To answer a session's timer or decision: the label of the edge to take."
    )
    session: KeyTemplate | None = _setting("The session that the action is for, or the new Job's.")
    workflow: KeyTemplate | None = _setting(
        "To start a Job: its workflow's slug. With an action, the workflow that the session is in."
    )
    node: KeyTemplate | None = _setting("The one timer or decision that the action is for.")
    payload: JsonTemplate = _setting(
        "The event's data, of up to 64 KB: a template, or JSON with templates in it. "
        "If blank, it is the whole body or item."
    )
    input: JsonTemplate = _setting(
        "The new Job's input, written as a payload is. If blank, it is the whole body or item."
    )

    wait: bool = Field(False, description="Answer with what the Job's RESPOND step sets.")
    wait_seconds: float = Field(
        _DEFAULT_WAIT_SECONDS,
        gt=0,
        le=MAX_WAIT_SECONDS,
        description="How long to wait for that. Keep it below the vendor's own timeout.",
    )
    receipt_status: Literal[200, 202] = Field(
        202, description="The status that acknowledges a request. Some vendors accept only 200."
    )

    webhook_methods = ("POST",)
    presets = PRESETS

    @field_validator("secret")
    @classmethod
    def _suits_the_scheme(cls, secret: Secret, info: ValidationInfo) -> Secret:
        if signature := info.data.get("signature"):
            signature.check_secret(secret.get_secret_value())
        return secret

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        given = {name for name in _TARGET_SETTINGS if getattr(self, name) is not None}
        if not any(needed <= given <= needed | optional for needed, optional in _TARGETS):
            raise ValueError(
                "Give one of: `event`, with `correlationId` or `internalCorrelationId` if a wait "
                "is to take it; `session` with `action`; or, to start a Job, `workflow` with "
                "`input`."
            )
        if self.wait and not self._starts_jobs:
            raise ValueError("`wait` is for a connection that starts a Job. Remove it.")
        if self.wait and self.each is not None:
            raise ValueError("A request can wait for only one Job. Remove `wait` or `each`.")
        if reads_item(self.each) or (self.each is None and reads_item(dict(self))):
            raise ValueError("`item` is one of a list. Name that in `each`: `{{ body.events }}`.")
        return self

    @property
    def _starts_jobs(self) -> bool:
        return self.workflow is not None and self.action is None

    def secrets(self) -> list[str]:
        secret = self.secret.get_secret_value()
        return [secret, secret.partition(":")[2]] if self.signature.scheme == "basic" else [secret]

    def www_authenticate(self) -> str:
        # Some senders give their password only once they are asked in this way.
        return 'Basic realm="EzFlow"' if self.signature.scheme == "basic" else self.challenge

    def is_authentic(self, incoming: Incoming) -> bool:
        try:
            self.signature.verify(incoming, self.secret.get_secret_value())
        except NotAuthenticError as error:
            incoming.note.refused(error.code, error.reason)
            return False
        return True

    def receive(self, incoming: Incoming) -> HttpResponse:
        request, note = incoming.request, incoming.note
        body = _body(request)
        if self.signature.scheme == "slack" and (answer := slack_handshake(incoming, body)):
            return answer
        request_id = delivery_id(request, self.signature.scheme)
        renderer = EntryRenderer(dict(self), self._starts_jobs, request_id)
        entries, ignored = renderer.entries(body, self._headers(request))
        receipt = Receipt(request, self.signature.scheme, self.receipt_status, ignored)
        if not entries:
            if ignored:
                note.ignored("condition_false", "Its `if` was false.")
            else:
                note.ignored("no_items", "Its `each` had no items.")
            return receipt.response(0, 0)
        if not self._starts_jobs:
            # Twilio's signature also fits other forms that are cut from the same characters.
            unique_ids = self.signature.scheme == "twilio" and self.id is None
            accepted = emit_events(incoming.connection, entries, unique_ids=unique_ids)
            self._note(incoming, entries, accepted, ignored, _describe_event(entries[0].keys))
            return receipt.response(accepted, len(entries) - accepted)
        with keeping_first_turn(self.wait_seconds if self.wait else 0):
            started = start_jobs(incoming.connection, entries)
        accepted, job = sum(is_new for _, is_new in started), started[0][0]
        self._note(incoming, entries, accepted, ignored, f"Job {job.id}" if job else "a start")
        if self.wait and job:
            return awaited_answer(receipt, job, bool(accepted), self.wait_seconds)
        return receipt.response(accepted, len(entries) - accepted)

    def _headers(self, request: HttpRequest) -> dict[str, str]:
        """Returns the headers, by their names in lower case and as the templates spell them."""
        paths = paths_in(dict(self))
        spelled = [str(path[1]) for path in paths if path[0] == "headers" and path[1:]]
        token = [self.signature.header] if self.signature.scheme == "token" else []
        private = {_header_key(name) for name in (*_PRIVATE_HEADERS, *token)}
        return {
            name: scrub(request.headers[name])
            for name in (*map(str.lower, request.headers), *spelled)
            if name in request.headers and _header_key(name) not in private
        }

    def _note(
        self, incoming: Incoming, entries: Sequence[Entry], accepted: int, ignored: int, first: str
    ) -> None:
        """Say for the log of requests what became of this one. `first` names its first entry."""
        if self.each is not None:
            counts = f"{accepted:,} new, {len(entries) - accepted:,} repeated"
            counts += f", {ignored:,} left out by `if`" if ignored else ""
            reason = f"Its items: {counts}. One of them is {first}."
        elif accepted:
            reason = f"It became {first}."
        else:
            same = "content or delivery id" if self.id is None else "`id`"
            reason = f"It repeats {first}: it has the same {same}."
        if accepted:
            incoming.note.taken(reason)
        else:
            incoming.note.ignored("repeat", reason)


def _body(request: HttpRequest) -> Json:
    # Some vendors send JSON as text/plain, or with no type.
    body = json_if_any(parse_body(request, request.body))
    # For its depth. Its size matters only as far as the templates keep it.
    text = checked_json(body, "The body", sys.maxsize)
    return scrub(body) if holds_token(text) else body


def _header_key(name: str) -> str:
    return name.lower().replace("_", "-")


def _describe_event(keys: dict[str, Any]) -> str:
    if keys["session"]:
        return f'the action "{keys["action"]}" for a session'
    address = keys["correlation_id"] or keys["internal_correlation_id"]
    return f'the event "{keys["event"]}" for ' + (f'"{address}"' if address else "its triggers")
