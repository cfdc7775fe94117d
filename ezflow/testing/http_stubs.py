"""Stubs that answer a workflow's HTTP calls in place of the network."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NoReturn
from urllib.parse import urlsplit

from urllib3 import HTTPHeaderDict

from ezflow.testing.answers import use_link
from workflows.definition.values import Json, to_json
from workflows.engine.effects import as_data
from workflows.outbound.calls import Reply
from workflows.outbound.guard import AddressRefusedError, may_reach, not_public


@dataclass(frozen=True, repr=False)
class Request:
    """An HTTP call that a workflow made."""

    method: str
    url: str
    headers: Mapping[str, str]
    text: str
    """The body."""

    def __repr__(self) -> str:
        return f"<{self.method} {self.url}>"

    @property
    def json(self) -> Json:
        """The body, parsed as JSON."""
        return json.loads(self.text)

    def call_back(self, payload: Json = None) -> None:
        """POST to the `resume.url` that this request carried."""
        __tracebackhide__ = True
        token = re.search(r"ezlink_\w+", " ".join([self.url, self.text, *self.headers.values()]))
        if token is None:
            raise AssertionError(f"{self} carries no callback link.")
        use_link(token[0], {} if payload is None else payload)


@dataclass(frozen=True)
class Answer:
    json: Json
    status: int = 200
    headers: Mapping[str, str] | None = None


class StubNetwork:
    """Answers HTTP calls from stubs and simulated services, and resolves no host."""

    def __init__(self, services: Mapping[str, Callable[[Request], Json]]) -> None:
        self.requests: list[Request] = []
        self.stubs: list[tuple[str, Answer]] = []
        self._services = services

    def resolve(self, host: str, port: int) -> NoReturn:
        raise AddressRefusedError("address_not_allowed", f"Under test, {host} is out of reach.")

    def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, *limits: float
    ) -> Reply:
        _refuse_private(str(urlsplit(url).hostname))
        request = Request(method, url, HTTPHeaderDict(headers), (body or b"").decode())
        host = urlsplit(url).netloc
        if service := self._services.get(host):
            answer = Answer(service(request))
        else:
            self.requests.append(request)
            stubbed = (answer for pattern, answer in self.stubs[::-1] if matches(request, pattern))
            answer = next(stubbed, Answer({}))
        if isinstance(answer.json, bytes):
            content, reply_headers = answer.json, HTTPHeaderDict()
        else:
            content = to_json(as_data(answer.json, "The stub's answer")).encode()
            reply_headers = HTTPHeaderDict({"Content-Type": "application/json"})
        reply_headers.update(answer.headers or {})
        return Reply(host, answer.status, reply_headers, content)


def _refuse_private(host: str) -> None:
    """Refuse a private address as production would, where that needs no DNS lookup."""
    with suppress(ValueError):
        if not any(map(may_reach, ["127.0.0.1", "::1"] if host == "localhost" else [host])):
            raise not_public(host)


def matches(request: Request, pattern: str) -> bool:
    """Match a request to `pattern`: an optional method, then a URL's end with `*` wildcards."""
    method, _, ending = pattern.rpartition(" ")
    ending = "*" + ending.replace("[", "[[]")
    found = fnmatchcase(request.url, ending) or fnmatchcase(request.url.partition("?")[0], ending)
    return found and method.upper() in ("", request.method)
