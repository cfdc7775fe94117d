"""The `webhook` connection: a vendor's signed request becomes an event, or starts a Job."""

import hashlib
import sys
from collections.abc import Iterator
from typing import Annotated, Any, Self

from django.http import HttpRequest, HttpResponse
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from waits.channels.webhook.answers import awaited_answer, receipt
from waits.channels.webhook.signatures import Signature
from waits.events.inbox import NewEvent, receive
from waits.events.new_event import TEXT_FIELDS
from workflows.api.body_parsing import json_if_any, parse_body
from workflows.api.waiting import MAX_WAIT_SECONDS, keeping_first_turn
from workflows.definition.error_messages import quoted
from workflows.definition.fields import Text
from workflows.definition.keys import key_text
from workflows.definition.rendering import render_late
from workflows.definition.templates import Content, Template, TemplateError, compile_template
from workflows.definition.values import Json, checked_json
from workflows.engine import start_job
from workflows.errors import MismatchError
from workflows.link_tokens import scrub
from workflows.models import Job
from workflows.models.keys import checked_key
from workflows.workspaces.budget import Spender
from workflows.workspaces.connection_kinds import (
    ConnectionKind,
    Incoming,
    Secret,
    register_connection,
)
from workflows.workspaces.models import Connection

_PRIVATE_HEADERS = ("authorization", "proxy-authorization", "cookie")
# Many vendors give up after 10 seconds, and would then count the request as lost.
_DEFAULT_WAIT_SECONDS = 8


def _compiled(value: Json, content: Content = "data") -> Any:
    if isinstance(value, dict):
        return {key: _compiled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_compiled(item) for item in value]
    if not isinstance(value, str):
        return value
    try:
        template = compile_template(value, content=content)
    except TemplateError as error:
        raise ValueError(error.message) from None
    for name, *_ in template.references:
        if name not in ("body", "headers"):
            raise ValueError(f'There is no variable {quoted(name)}. Use "body" or "headers".')
    return template


def _templates_in(value: Any) -> Iterator[Template]:
    if isinstance(value, Template):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _templates_in(item)


KeyTemplate = Annotated[
    Text, BeforeValidator(key_text), AfterValidator(lambda text: _compiled(text, "key"))
]
JsonTemplate = Annotated[Any, AfterValidator(_compiled)]


@register_connection("webhook")
class WebhookConnection(ConnectionKind):
    """Turns a vendor's signed request into an event (give event and a correlation ID), a session's
    action (session and action) or a new Job (workflow and input). Each is a template over the
    request's body and headers, such as {{ body.id }}.
    """

    signature: Signature
    secret: Secret

    id: KeyTemplate | None = None
    event: KeyTemplate | None = None
    correlation_id: KeyTemplate | None = None
    internal_correlation_id: KeyTemplate | None = None
    communication_type: KeyTemplate | None = None
    action: KeyTemplate | None = None
    session: KeyTemplate | None = None
    workflow: KeyTemplate | None = None
    node: KeyTemplate | None = None
    payload: JsonTemplate = None
    input: JsonTemplate = None

    wait: bool = Field(False, description="Answer with what the Job's RESPOND step sets.")
    wait_seconds: float = Field(
        _DEFAULT_WAIT_SECONDS,
        gt=0,
        le=MAX_WAIT_SECONDS,
        description="How long to wait for that. Keep it below the vendor's own timeout.",
    )

    webhook_methods = ("POST",)

    @field_validator("secret")
    @classmethod
    def _suits_the_scheme(cls, secret: Secret, info: ValidationInfo) -> Secret:
        if signature := info.data.get("signature"):
            signature.check_secret(secret.get_secret_value())
        return secret

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        given = {name for name, value in self if value is not None}
        shapes = [
            ({"workflow"}, {"input", "session"}),
            ({"event", "correlation_id"}, {"payload", "communication_type"}),
            ({"event", "internal_correlation_id"}, {"payload", "communication_type"}),
            ({"session", "action"}, {"payload", "workflow", "node"}),
        ]
        given -= {"signature", "secret", "id", "wait", "wait_seconds"}
        if not any(needed <= given <= needed | optional for needed, optional in shapes):
            raise ValueError(
                "Give one of: `event` with `correlationId` or `internalCorrelationId`; `session` "
                "with `action`; or, to start a Job, `workflow` with `input`."
            )
        if self.wait and not self._starts_jobs:
            raise ValueError("`wait` is for a connection that starts a Job. Remove it.")
        return self

    @property
    def _starts_jobs(self) -> bool:
        return self.workflow is not None and self.action is None

    def is_authentic(self, incoming: Incoming) -> bool:
        return self.signature.verifies(incoming.request, self.secret.get_secret_value())

    def receive(self, incoming: Incoming) -> HttpResponse:
        connection, request = incoming.connection, incoming.request
        variables = {"body": _body(request), "headers": self._headers(request)}
        keys = {name: self._key(name, variables) for name in TEXT_FIELDS}
        keys["id"] = keys["id"] or self.signature.delivery_id(request)
        name = "input" if self._starts_jobs else "payload"
        data = variables["body"] if getattr(self, name) is None else self._render(name, variables)
        if not self._starts_jobs:
            return receipt(_emit(connection, keys, data))
        try:
            with keeping_first_turn(self.wait_seconds if self.wait else 0):
                job, is_new = _start(connection, keys, data)
        except MismatchError:
            # A vendor's repeat may differ from the first, in a counter or a time. But it may also
            # ask something else, so it doesn't get the first one's response.
            return receipt(is_new=False)
        if self.wait:
            return awaited_answer(request, job, is_new, self.wait_seconds)
        return receipt(is_new)

    def _headers(self, request: HttpRequest) -> dict[str, str]:
        """Returns the headers, by their names in lower case and as the templates spell them."""
        paths = (path for each in _templates_in(dict(self)) for path in each.references)
        spelled = [str(path[1]) for path in paths if path[0] == "headers" and path[1:]]
        return {
            name: scrub(request.headers[name])
            for name in (*map(str.lower, request.headers), *spelled)
            if name in request.headers and name.lower().replace("_", "-") not in _PRIVATE_HEADERS
        }

    def _key(self, name: str, variables: dict[str, Json]) -> str | None:
        if getattr(self, name) is None:
            return None
        value = self._render(name, variables)
        return checked_key(value, f"The connection's `{to_camel(name)}`")

    def _render(self, name: str, variables: dict[str, Json]) -> Json:
        try:
            return render_late(getattr(self, name), variables)
        except TemplateError as error:
            raise TemplateError(f"The connection's `{to_camel(name)}`: {error.message}") from None


def _body(request: HttpRequest) -> Json:
    # Some vendors send JSON as text/plain, or with no type.
    body = json_if_any(parse_body(request, request.body))
    # For its depth. Its size matters only as far as the templates keep it.
    checked_json(body, "The body", sys.maxsize)
    return scrub(body)


def _emit(connection: Connection, keys: dict[str, Any], payload: Json) -> bool:
    source, event = _source(connection), NewEvent(**keys, payload=payload)
    received = receive(
        connection.workspace,
        connection.mode,
        [event],
        source=source,
        actor=source,
        spender=Spender.WEBHOOK,
    )
    return received.accepted > 0


def _start(connection: Connection, keys: dict[str, Any], input: Json) -> tuple[Job, bool]:
    """Returns the request's Job, and whether it is new."""
    source = _source(connection)
    return start_job(
        connection.workspace,
        connection.mode,
        keys["workflow"],
        input=input,
        session=keys["session"],
        idempotency_key=hashlib.sha256(f"{source} {keys['id']}".encode()).hexdigest(),
        spender=Spender.WEBHOOK,
        actor=source,
    )


def _source(connection: Connection) -> str:
    return f"connection {connection.name}"
