"""One HTTP call: guarded, under a total deadline, never redirected, with its failures classified.

Each call has a connection of its own. On a kept one that the other side had just closed, nobody
could tell whether the request had been sent.
"""

import http.client
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus

import certifi
from urllib3 import HTTPHeaderDict, HTTPResponse
from urllib3.exceptions import HTTPError
from urllib3.util import Url

from workflows.definition.files import MAX_FILE_BYTES
from workflows.definition.values import MAX_VALUE_BYTES, is_plain_text
from workflows.engine.effects import (
    EffectError,
    FailureKind,
    before_call,
)
from workflows.errors import TooLargeError
from workflows.files.file import File
from workflows.outbound.bodies import is_binary
from workflows.outbound.deadline import Deadline
from workflows.outbound.failures import no_connection, status_error
from workflows.outbound.guard import AddressRefusedError, create_connection
from workflows.outbound.urls import DEFAULT_PORTS, parse_http_url, port_of

TIMEOUT_SECONDS = 30

_DEFAULT_HEADERS = {"User-Agent": "EzFlow", "Accept-Encoding": "gzip", "Connection": "close"}
_BROKEN = (OSError, ValueError, http.client.HTTPException, HTTPError)
_CHUNK_BYTES = 64 * 1024
_MAX_INTERIM_ANSWERS = 100
# Asked for by a header that was copied from a browser. urllib3 reads them only with more libraries.
_UNREADABLE_ENCODINGS = {"br", "zstd", "compress", "dcb", "dcz"} - {*HTTPResponse.CONTENT_DECODERS}


@dataclass(frozen=True, repr=False)
class Reply:
    host: str
    status: int
    headers: HTTPHeaderDict
    body: bytes
    # Why `body` is not the whole of it.
    body_error: EffectError | None = None
    # All of a binary body that is too long for `body`, which then has its start.
    file: File | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def checked(self) -> "Reply":
        """Return this reply if it is a whole 2xx answer, and otherwise raise `EffectError`."""
        if not self.ok:
            raise status_error(self.host, self.status, self.headers)
        if self.body_error:
            raise self.body_error
        return self


def call(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    timeout: float = TIMEOUT_SECONDS,
    max_bytes: int = MAX_VALUE_BYTES,
    large_files: bool = False,
) -> Reply:
    """Make an HTTP request. Raises `EffectError` if no answer came: see also `Reply.checked`.

    With `large_files`, a binary body may pass `max_bytes`, and is then in `Reply.file`.
    """
    _check_request(url, headers or {})
    before_call()
    return transport(method, url, headers or {}, body, timeout, max_bytes, large_files)


def send_over_network(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None,
    timeout: float,
    max_bytes: int,
    large_files: bool = False,
) -> Reply:
    target, deadline = parse_http_url(url), Deadline(timeout)
    merged = HTTPHeaderDict(_DEFAULT_HEADERS)
    merged.update(headers)
    if _codings(merged["Accept-Encoding"]) & _UNREADABLE_ENCODINGS:
        merged["Accept-Encoding"] = _DEFAULT_HEADERS["Accept-Encoding"]
    encoded = {name: value.encode() for name, value in merged.items()}
    with _connected(target, deadline) as connection:
        try:
            connection.request(method, target.request_uri, body, encoded)
            response = connection.getresponse()
        except _BROKEN:
            response = None
        # Headers that the deadline cut short look complete.
        if response is None or response.status < HTTPStatus.OK or deadline.passed:
            raise _no_answer(target, deadline)
        with response:
            return _read(method, target, response, max_bytes, large_files, deadline)


# Carries every request that `call` has checked. The test kit puts its own here.
transport = send_over_network


def _check_request(url: str, headers: Mapping[str, str]) -> None:
    try:
        parse_http_url(url)
    except ValueError as error:
        raise EffectError(FailureKind.PERMANENT, "invalid_request", str(error)) from None
    for name, value in headers.items():
        if not is_plain_text(value):
            message = f"The {name} header can't hold line breaks or other control characters."
            raise EffectError(FailureKind.PERMANENT, "invalid_request", message)


class _FinalResponse(http.client.HTTPResponse):
    """Passes over interim answers such as 103 Early Hints. http.client does that only for 100."""

    def begin(self) -> None:
        for _ in range(_MAX_INTERIM_ANSWERS):
            super().begin()
            if not HTTPStatus.SWITCHING_PROTOCOLS < self.status < HTTPStatus.OK:
                return
            # `begin` reads an answer's head only while it has none.
            self.headers = None  # type: ignore[assignment]


@contextmanager
def _connected(target: Url, deadline: Deadline) -> Iterator[http.client.HTTPConnection]:
    host, port = str(target.host).strip("[]"), port_of(target)
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(create_connection(host, port, deadline.seconds))
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stack.enter_context(deadline.cutting(stream))
            if target.scheme == "https":
                stream = tls_context().wrap_socket(stream, server_hostname=host.rstrip("."))
        except AddressRefusedError as error:
            raise EffectError(FailureKind.PERMANENT, error.code, error.message) from None
        except OSError as error:
            raise no_connection(target.netloc or host, error) from None
        connection = stack.enter_context(closing(http.client.HTTPConnection(host, port)))
        # Handed its socket, it must never open an unguarded one.
        connection.sock, connection.auto_open = stream, False
        connection.response_class = _FinalResponse
        connection.default_port = DEFAULT_PORTS[str(target.scheme)]
        yield connection


@cache
def tls_context() -> ssl.SSLContext:
    """Build a context that trusts the system's authorities, and certifi's in case it has none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _no_answer(target: Url, deadline: Deadline) -> EffectError:
    if deadline.passed:
        message = f"{target.netloc} did not answer within {deadline.seconds:g} s."
        return EffectError(FailureKind.CUT_OFF, "http_timeout", message)
    message = f"{target.netloc} ended the connection without an HTTP answer."
    return EffectError(FailureKind.CUT_OFF, "connection_lost", message)


def _read(
    method: str,
    target: Url,
    response: http.client.HTTPResponse,
    max_bytes: int,
    large_files: bool,
    deadline: Deadline,
) -> Reply:
    headers = HTTPHeaderDict(response.getheaders())
    body, file, limit, broke_off = bytearray(), None, max_bytes, False
    try:
        reader = HTTPResponse(
            response, headers, response.status, preload_content=False, request_method=method
        )
        while len(body) <= max_bytes and (chunk := reader.read(_CHUNK_BYTES)):
            body += chunk
        if len(body) > max_bytes and large_files and is_binary(headers, bytes(body)):
            limit = MAX_FILE_BYTES
            file = File(_Rewound(bytes(body), reader), "response")
    except TooLargeError:
        pass
    except _BROKEN:
        broke_off = True
    succeeded = f"The call succeeded ({target.netloc} answered {response.status}), but the answer"
    unreadable = _codings(headers.get("Content-Encoding", "")) & _UNREADABLE_ENCODINGS
    body_error = None
    if len(body) > max_bytes and not (file or broke_off):
        message = f"{succeeded} is over the limit of {limit:,} bytes. It was not repeated."
        body_error = EffectError(FailureKind.PERMANENT, "response_too_large", message)
    elif deadline.passed or broke_off:
        cause = f"did not end within {deadline.seconds:g} s" if deadline.passed else "broke off"
        # Any other method is known to have acted.
        failure_kind = FailureKind.TRANSIENT if method == "GET" else FailureKind.PERMANENT
        body_error = EffectError(failure_kind, "response_incomplete", f"{succeeded} {cause}.")
    elif body and unreadable:
        message = f"{succeeded} is compressed with {min(unreadable)}, which was not asked for."
        body_error = EffectError(FailureKind.PERMANENT, "response_incomplete", message)
    start = bytes(body[:max_bytes])
    return Reply(str(target.netloc), response.status, headers, start, body_error, file)


def _codings(header: str) -> set[str]:
    return {each.partition(";")[0].strip() for each in header.lower().split(",")}


@dataclass
class _Rewound:
    """Reads a body from its beginning, of which `start` has been read already."""

    start: bytes
    rest: HTTPResponse

    def read(self, size: int, /) -> bytes:
        start, self.start = self.start, b""
        return start or self.rest.read(size)
