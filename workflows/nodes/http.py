from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from workflows.definition.fields import (
    ConnectionName,
    DurationField,
    Escape,
    Retry,
    Schema,
    Templated,
    TemplatedJson,
    Text,
    is_literal,
)
from workflows.definition.graph import Graph
from workflows.definition.node import Node, Remark, StepRun
from workflows.definition.outcomes import Call, RetryPolicy
from workflows.definition.registry import register_node
from workflows.definition.timing import Duration
from workflows.definition.values import Json, checked_json, is_plain_text
from workflows.errors import InvalidError
from workflows.outbound.urls import checked_header_names, parse_http_url

MAX_TIMEOUT_SECONDS = 600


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


Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_upper)
]
HeaderValue = Templated[Annotated[Text, Field(max_length=8192), AfterValidator(_header_value)]]
Headers = Annotated[
    dict[str, HeaderValue], Field(max_length=100), AfterValidator(checked_header_names)
]


class HttpRequest(Schema):
    """An HTTP call."""

    method: Templated[Method] | None = None
    """By default `POST` with a body, else `GET`."""
    url: Annotated[Templated[Annotated[Text, Field(max_length=16384)]], Escape("url")]
    """Added to the connection's `baseUrl`. Data in it is percent-encoded, unless the url is one `{{
    … }}`."""
    headers: Templated[Headers] | None = None
    """A value with a line break fails the step. EzFlow sets `Host` and `Content-Length`."""
    json_body: TemplatedJson = Field(None, alias="json")
    """A JSON body."""
    body: Templated[Text] | None = None
    """In place of `json`: text, sent as `text/plain` unless `headers` says otherwise."""
    connection: Templated[ConnectionName] | None = None
    """An `http` connection. Required in test mode."""
    timeout: Templated[Annotated[DurationField, AfterValidator(_timeout)]] | None = None
    """For the whole of one attempt, however slowly the answer comes. `PT30S` by default, and
    `PT10M` at most."""
    retry: Retry | None = None
    """By default 5 attempts. Giving it says that a POST or PATCH is safe to repeat."""

    def faults(self) -> Iterator[Remark]:
        if self._sends_json and self.body is not None:
            yield Remark("body", "Give `json` or `body`, not both.")
        if self.connection is None and is_literal(self.url):
            try:
                parse_http_url(self.url)
            except ValueError as error:
                yield Remark("url", str(error))

    def call(self, run: StepRun, kind: str) -> Call:
        """The call, for the effect registered under `kind`."""
        for fault in self.faults():
            raise InvalidError("invalid_value", f"{fault.field}: {fault.message}")
        if self.connection is not None:
            run.directory.require_connection(self.connection, "http")
        elif run.variables["job"]["mode"] == "test":
            raise InvalidError(
                "connection_required",
                "In test mode an HTTP call needs a `connection`, so that it can't reach the "
                "live service.",
            )
        body = checked_json(self.json_body, "json") if self._sends_json else self.body
        method = self.method or ("GET" if body is None else "POST")
        request: dict[str, Json] = {
            "method": method,
            "url": self.url,
            "headers": self.headers or {},
            "body": body,
            "isJson": self._sends_json,
            "connection": self.connection,
            "timeout": self.timeout and self.timeout.nominal.total_seconds(),
        }
        default = RetryPolicy(repeatable=method not in ("POST", "PATCH"))
        return Call(kind, request, self.retry.policy() if self.retry else default)

    @property
    def _sends_json(self) -> bool:
        return "json_body" in self.model_fields_set


@register_node("HTTP")
class Http(HttpRequest, Node):
    """Calls a URL. An answer outside 2xx fails the step."""

    outputs = ("status", "headers", "body")

    def check(self, graph: Graph) -> Iterator[Remark]:
        return self.faults()

    def run(self, run: StepRun) -> Call:
        return self.call(run, "http")
