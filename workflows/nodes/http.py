import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from workflows.definition.credentials import is_credential_name
from workflows.definition.fields import (
    ConnectionName,
    DurationField,
    Escape,
    Holds,
    Integer,
    ListOf,
    Retry,
    Schema,
    Templated,
    TemplatedJson,
    TemplatedObject,
    Text,
    is_literal,
    scalar_as_text,
)
from workflows.definition.graph import Graph
from workflows.definition.node import FieldDiagnostic, Node, StepRun
from workflows.definition.outcomes import ERROR, Call, RetryPolicy
from workflows.definition.registry import register_node
from workflows.definition.shapes import Shape, record
from workflows.definition.templates import Template
from workflows.definition.templates.bodies import FORM_TYPE, encode_body
from workflows.definition.templates.escaping import Traced
from workflows.definition.times import Duration
from workflows.definition.values import Json, checked_json, is_plain_text
from workflows.errors import InvalidError
from workflows.outbound.urls import checked_header_names, parse_http_url

MAX_TIMEOUT_SECONDS = 600

# `https://user:password@`, where the password is written out and is no template.
_PASSWORD_IN_URL = re.compile(r"\s*(?:[a-z][a-z0-9+.-]*:)?//[^/?#:]*:[^/?#{]+@", re.IGNORECASE)
_USE_A_CONNECTION = (
    "Anyone who can read the workflow could read it. Move it to the `headers` of an `http` "
    "connection, and name that in `connection`."
)


def _header_value(text: str) -> str:
    if not is_plain_text(text.strip()):
        raise ValueError("A header can't hold line breaks or other control characters.")
    return text.strip()


def _timeout(duration: Duration) -> Duration:
    if not 0 < duration.nominal.total_seconds() <= MAX_TIMEOUT_SECONDS:
        raise ValueError("A call's timeout is more than nothing and at most PT10M.")
    return duration


def _upper(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def _keeping_parts(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    """Validate a body, but keep the record of which parts are data. pydantic's copy has none."""
    text = check(value)
    return value if isinstance(value, Traced) else text


def _form_pairs(name: str, value: Json) -> Iterator[tuple[str, str]]:
    """Flatten a form's value: a list repeats its name, and an object's keys go in brackets."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _form_pairs(f"{name}[{key}]", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            is_nested = isinstance(item, dict | list)
            yield from _form_pairs(f"{name}[{index}]" if is_nested else name, item)
    else:
        yield name, "" if value is None else scalar_as_text(value)


def _is_written_out(value: object) -> bool:
    """Tell whether a field's text comes wholly from the definition."""
    return not value.references if isinstance(value, Template) else bool(value)


Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_upper)
]
HeaderValue = Templated[
    Annotated[Text, Field(max_length=8192), AfterValidator(_header_value), Holds("value")]
]
Headers = Annotated[
    dict[str, HeaderValue], Field(max_length=100), AfterValidator(checked_header_names)
]


class HttpRequest(Schema):
    """An HTTP call."""

    method: Templated[Method] | None = None
    """By default `POST` with a body, else `GET`."""
    url: Annotated[
        Templated[Annotated[Text, Field(max_length=16384), Holds("value")]], Escape("url")
    ]
    """Added to the connection's `baseUrl`. Data in it is percent-encoded, unless the url is one `{{
    … }}`."""
    headers: Templated[Headers] | None = None
    """A line break, or null or empty data, fails the step. Credentials belong in a connection.
    EzFlow sets `Host` and `Content-Length`."""
    json_body: TemplatedJson = Field(None, alias="json")
    """A JSON body."""
    form: TemplatedObject | None = None
    """In place of `json`: names and values, sent as `application/x-www-form-urlencoded`."""
    body: (
        Annotated[
            Templated[Annotated[Text, WrapValidator(_keeping_parts), Holds("data")]], Escape("body")
        ]
        | None
    ) = None
    """In place of `json`: text, sent as `text/plain` unless `headers` says otherwise. Data in it is
    encoded if the content type is a form, JSON or XML."""
    connection: Templated[ConnectionName] | None = None
    """An `http` connection. Required in test mode."""
    timeout: Templated[Annotated[DurationField, AfterValidator(_timeout)]] | None = None
    """For the whole of one attempt, however slowly the answer comes. `PT30S` by default, and
    `PT10M` at most."""
    retry: Retry | None = None
    """By default 5 attempts, and a call that surely did not act is tried for 24 hours. Giving it
    says that a POST or PATCH is safe to repeat."""

    def errors(self) -> Iterator[FieldDiagnostic]:
        """Yield the errors for saving. A stored version that holds a credential still runs."""
        yield from self._unsendable()
        yield from self._written_credentials()

    def _written_credentials(self) -> Iterator[FieldDiagnostic]:
        headers = self.headers if isinstance(self.headers, dict) else {}
        for name, value in headers.items():
            if is_credential_name(name) and _is_written_out(value):
                yield FieldDiagnostic(
                    "headers", f"The header {name} holds a credential. {_USE_A_CONNECTION}"
                )
        url: object = self.url
        if _PASSWORD_IN_URL.match(url.source if isinstance(url, Template) else self.url):
            yield FieldDiagnostic("url", f"The URL holds a password. {_USE_A_CONNECTION}")

    def _unsendable(self) -> Iterator[FieldDiagnostic]:
        if self._sends_json and self.body is not None:
            yield FieldDiagnostic("body", "Give `json` or `body`, not both.")
        if self.form is None and "form" in self.model_fields_set:
            yield FieldDiagnostic("form", "Expected a mapping of names to values, not null.")
        if self.form is not None and (self._sends_json or self.body is not None):
            yield FieldDiagnostic("form", "Give only one of `form`, `json` and `body`.")
        if self.connection is None and is_literal(self.url):
            try:
                parse_http_url(self.url)
            except ValueError as error:
                yield FieldDiagnostic("url", str(error))

    def call(self, run: StepRun, kind: str) -> Call:
        """Build the `Call` for the effect registered under `kind`."""
        for error in self._unsendable():
            raise InvalidError("invalid_value", f"{error.field}: {error.message}")
        if self.connection is not None:
            run.directory.require_connection(self.connection, "http")
        elif run.variables["job"]["mode"] == "test":
            raise InvalidError(
                "connection_required",
                "In test mode an HTTP call needs a `connection`, so that it can't reach the "
                "live service.",
            )
        headers = dict(self.headers or {})
        content_type = next((v for k, v in headers.items() if k.lower() == "content-type"), "")
        body = self._body(content_type)
        if self.form is not None and not content_type:
            headers["Content-Type"] = FORM_TYPE
        method = self.method or ("GET" if body is None else "POST")
        request: dict[str, Json] = {
            "method": method,
            "url": self.url,
            "headers": headers,
            "body": body,
            "isJson": self._sends_json,
            "connection": self.connection,
            "timeout": self.timeout and self.timeout.nominal.total_seconds(),
        }
        if isinstance(self.body, Traced) and self.connection and not content_type:
            # The connection may give the content type, and is only opened when the call is made.
            request["bodyParts"] = [[str(text), origin] for text, origin in self.body.parts]
        default = RetryPolicy(repeatable=method not in ("POST", "PATCH"))
        return Call(kind, request, self.retry.policy() if self.retry else default)

    def _body(self, content_type: str) -> str | None:
        if self._sends_json:
            return checked_json(self.json_body, "json")
        if self.form is not None:
            checked_json(self.form, "form")
            return urlencode([pair for entry in self.form.items() for pair in _form_pairs(*entry)])
        if isinstance(self.body, Traced):
            return encode_body(self.body.parts, content_type)
        return self.body

    @property
    def _sends_json(self) -> bool:
        return "json_body" in self.model_fields_set


@register_node("HTTP")
class Http(HttpRequest, Node):
    """Calls a URL. An answer outside 2xx fails the step, unless it is in `accept`."""

    accept: ListOf[Annotated[Integer, Field(ge=200, le=599)]] = []
    """More statuses that are results, such as `[404]`. They are not retried. Test `status` before
    acting on one."""

    outputs = ("status", "headers", "body")
    connection_kinds = ("http",)

    def check(self, graph: Graph) -> Iterator[FieldDiagnostic]:
        return self.errors()

    def run(self, run: StepRun) -> Call:
        call = self.call(run, "http")
        if self.accept:
            call.request["accept"] = self.accept
        return call

    def output_shapes(self) -> Mapping[str, Shape]:
        return {ERROR: record("code", "message", "nodeId", "status", "body")}

    @property
    def refusals_accepted(self) -> list[int]:
        """The statuses in `accept` that say no. To a DELETE, "not there" is what was asked for."""
        is_done = (404, 410) if self.method == "DELETE" else ()
        return [status for status in self.accept if status >= 400 and status not in is_done]
