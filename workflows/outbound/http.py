"""The `http` connection, and the effect behind the HTTP node."""

import base64
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator
from urllib3 import HTTPHeaderDict

from workflows.definition.credentials import HIDDEN, is_credential_name
from workflows.definition.error_messages import quoted
from workflows.definition.outcomes import Failed, FailedWithDetails, with_details
from workflows.definition.strict_json import parse_json
from workflows.definition.templates.bodies import encode_body
from workflows.definition.values import Json, checked_json, to_json
from workflows.engine import JobTransaction
from workflows.engine.effects import (
    OUTCOME_UNKNOWN,
    Destination,
    EffectError,
    EffectKind,
    FailureKind,
    earlier_attempt_in_doubt,
    preparing,
    register_effect,
)
from workflows.errors import EzFlowError, InvalidError, TooLargeError
from workflows.files.file import File
from workflows.files.store import FileStore
from workflows.models import Effect, Job
from workflows.outbound import bodies
from workflows.outbound.calls import TIMEOUT_SECONDS, Reply, call
from workflows.outbound.echoes import escaped_forms, without_echoes
from workflows.outbound.failures import status_error
from workflows.outbound.urls import BaseUrl, checked_header_names, parse_http_url, url_under
from workflows.trigger_chain import DEPTH_HEADER
from workflows.workspaces.connection_kinds import ConnectionKind, Secret, register_connection
from workflows.workspaces.connections import load_connection

_MAX_QUOTED = 500
# In characters. A loop's results may hold thousands of errors.
_MAX_ERROR_TEXT, _MAX_ERROR_JSON = 2_000, 16_000
# A shorter one would be found in answers by chance.
_MIN_SECRET_LENGTH = 4

_Headers: TypeAlias = Annotated[dict[str, Secret], AfterValidator(checked_header_names)]


@register_connection("http")
class HttpConnection(ConnectionKind):
    """Calls an HTTP API. Use a secret header for a credential whose name doesn't look like one."""

    base_url: BaseUrl = Field(
        description="A node's url is added to this, and may not lead outside it."
    )
    headers: _Headers = Field(
        default_factory=dict,
        max_length=100,
        description="Sent with every call. They replace a node's headers of the same name.",
    )
    secret_headers: _Headers = Field(
        default_factory=dict,
        max_length=100,
        description="More headers, whose values are hidden wherever an answer repeats them.",
    )

    @model_validator(mode="after")
    def _gives_each_header_once(self) -> Self:
        plain = {name.lower() for name in self.headers}
        for name in self.secret_headers:
            if name.lower() in plain:
                raise ValueError(f"The header {name} is in both `headers` and `secretHeaders`.")
        return self

    def header_values(self) -> dict[str, str]:
        headers = self.headers | self.secret_headers
        return {name: value.get_secret_value() for name, value in headers.items()}

    def secrets(self) -> list[str]:
        return _secrets_in(
            self.header_values(),
            lambda name: name in self.secret_headers or is_credential_name(name),
        )


def _secrets_in(headers: Mapping[str, str], is_secret: Callable[[str], bool]) -> list[str]:
    return [
        part
        for name, value in headers.items()
        if is_secret(name)
        for part in _credential_parts(name, value)
        if len(part) >= _MIN_SECRET_LENGTH
    ]


def _credential_parts(name: str, value: str) -> Iterator[str]:
    yield value
    if name.lower() == "cookie":
        yield from re.findall(r"=([^;]{8,})", value)
        return
    scheme, _, credential = value.partition(" ")
    yield credential.strip()
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(credential).decode().partition(":")
            yield password or user


def send(
    effect: Effect, request: Json, secrets: Collection[str] = (), *, keeps_answer: bool = False
) -> tuple[Reply, list[str]]:
    """Make a node's request. Returns its accepted reply, and the secrets that this may echo."""
    url, headers = request["url"], HTTPHeaderDict({"Idempotency-Key": str(effect.id)})
    hidden, credentials = list(secrets), {}
    if depth := effect.job.trigger_depth:
        headers[DEPTH_HEADER] = str(depth)
    if name := request["connection"]:
        with preparing():
            connection = load_connection(effect.job, name, HttpConnection)[1]
        if (url := url_under(connection.base_url, url)) is None:
            message = f"The url is not under the baseUrl of connection {quoted(name)}."
            raise InvalidError("url_not_allowed", message)
        hidden += connection.secrets()
        credentials = connection.header_values()
    body = request["body"]
    if body is not None:
        plain = "text/plain; charset=utf-8"
        headers["Content-Type"] = "application/json" if request["isJson"] else plain
    headers.update(request["headers"])
    headers.update(credentials)
    if "bodyParts" in request:
        body = encode_body(request["bodyParts"], headers["Content-Type"])
    reply = call(
        request["method"],
        url,
        headers=headers,
        body=None if body is None else body.encode(),
        timeout=request["timeout"] or TIMEOUT_SECONDS,
        large_files=keeps_answer,
    )
    if _is_result(effect, request, reply):
        return reply, hidden
    # An output is data for later steps, so only an error hides the node's own credentials too.
    said = _error_body(reply, [*hidden, *_secrets_in(request["headers"], is_credential_name)])
    error = _failure(effect, request, reply, _quoted(said))
    if keeps_answer:
        error.details = {"status": reply.status, "body": _shortened(said)}
    raise error


def _is_result(effect: Effect, request: Json, reply: Reply) -> bool:
    if reply.ok or _is_see_other(request, reply):
        return True
    return reply.status in request.get("accept", ()) and not _is_in_progress(effect, request, reply)


def _is_see_other(request: Json, reply: Reply) -> bool:
    """Tell whether the answer is "See Other": the call has acted, and its result is elsewhere."""
    return reply.status == HTTPStatus.SEE_OTHER and not _only_reads(request)


def _is_in_progress(effect: Effect, request: Json, reply: Reply) -> bool:
    """Tell whether the partner may be saying that it still works on the same Idempotency-Key."""
    is_conflict = reply.status == HTTPStatus.CONFLICT and not _only_reads(request)
    return is_conflict and earlier_attempt_in_doubt(effect)


def _failure(effect: Effect, request: Json, reply: Reply, said: str) -> EffectError:
    only_reads = _only_reads(request)
    error = status_error(reply.host, reply.status, reply.headers, said, only_reads=only_reads)
    if _is_in_progress(effect, request, reply):
        message = f"{error.message} An earlier attempt may have acted, or may still be running."
        return EffectError(FailureKind.UNSENT, OUTCOME_UNKNOWN, message, error.retry_after)
    return error


def _only_reads(request: Json) -> bool:
    return request["method"] in ("GET", "HEAD")


def destination_of(job: Job, request: Json) -> Destination | None:
    """Name where a node's request goes: its connection, or else its host."""
    if name := request["connection"]:
        return Destination.connection(job, name)
    try:
        return Destination.host(job, str(parse_http_url(request["url"]).netloc))
    except ValueError:
        # The attempt will report it.
        return None


class HttpEffect(EffectKind):
    announces_calls = True

    def destination(self, job: Job, request: Json) -> Destination | None:
        return destination_of(job, request)

    def only_reads(self, effect: Effect) -> bool:
        return _only_reads(effect.request)

    def perform(self, effect: Effect) -> Json:
        request = effect.request
        reply, secrets = send(effect, request, keeps_answer=True)
        if reply.body_error and not _is_see_other(request, reply):
            reply.body_error.details = {"status": reply.status, "body": None}
            raise reply.body_error
        headers = {name.lower(): value for name, value in reply.headers.itermerged()}
        output = {
            "status": reply.status,
            "headers": without_echoes(headers, secrets),
            "body": "" if reply.body_error else _body(effect, request["url"], reply, secrets),
        }
        try:
            checked_json(output, "its output")
        except TooLargeError as error:
            message = (
                f"The call succeeded ({reply.host} answered {reply.status}), "
                f"but {error.message} It was not repeated."
            )
            raise EffectError(FailureKind.PERMANENT, "response_too_large", message) from None
        return output

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        if not isinstance(error, FailedWithDetails):
            # So that a condition can test the status whether or not an answer came.
            error = with_details(error, {"status": None, "body": None})
        super().failed(tx, effect, error)


def _body(effect: Effect, url: str, reply: Reply, secrets: Collection[str]) -> Json:
    """Read a whole body as data or text, or else store it as a file."""
    text = None if reply.file else bodies.as_text(reply.headers, reply.body)
    if text is not None:
        return without_echoes(_parsed(reply, text), secrets)
    content = reply.body
    if bodies.is_labelled_text(reply.headers) and not bodies.is_binary(reply.headers, content):
        # It is text in a charset that we can't tell, and may echo a credential like any other.
        for form in sorted({f for each in secrets for f in escaped_forms(each)}, key=len)[::-1]:
            content = content.replace(form.encode(), HIDDEN.encode())
    name = without_echoes(bodies.file_name(reply.headers, url), secrets)
    file = File(reply.file or content, name, reply.headers.get("Content-Type"))
    return FileStore(effect.workspace_id, effect.job.mode).save(
        file, actor="step", key=str(effect.id)
    )


def _parsed(reply: Reply, text: str) -> Json:
    """Parse a JSON body. One that can't be stored as data stays text."""
    if not bodies.is_json(reply.headers):
        return text
    try:
        value = parse_json(text)
        checked_json({"body": value}, "The body")
    except EzFlowError:
        return text
    return value


def _error_body(reply: Reply, secrets: Collection[str]) -> Json:
    """Read what a failure said, with no credential in it. It is null if the body is no text."""
    if bodies.is_binary(reply.headers, reply.body):
        return None
    text = bodies.as_text(reply.headers, reply.body) or reply.body.decode(errors="replace")
    # Parsed first, since JSON has many ways to spell a secret.
    return without_echoes(_parsed(reply, text), secrets)


def _shortened(body: Json) -> Json:
    if not isinstance(body, str) and len(to_json(body)) <= _MAX_ERROR_JSON:
        return body
    return _cut(body if isinstance(body, str) else to_json(body), _MAX_ERROR_TEXT)


def _quoted(body: Json) -> str:
    text = "" if body is None else body if isinstance(body, str) else to_json(body)
    words = " ".join(text.split())
    return words and f"It said: {_cut(words, _MAX_QUOTED)}"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


register_effect("http", HttpEffect())
