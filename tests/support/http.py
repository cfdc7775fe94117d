"""A real HTTP server on loopback that records requests, and answers as a test tells it to.

    http_server.script(reply(503), drop, reply(201, {"id": 7}))  # Then `default`, which is 200.
    http_server.default = lambda request: reply(200, {"echo": request.json})

An answer is a function of the request. It acts on `request.peer`, or returns another answer.
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.processes import wait_until


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # As it was sent, with its query.
    headers: Message
    body: bytes
    peer: BaseHTTPRequestHandler

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


def reply(status=200, body=b"", headers=None):
    """Bytes and text are sent as they are, the rest as JSON."""
    sent = {} if isinstance(body, bytes | str) else {"Content-Type": "application/json"}
    text = json.dumps(body) if sent else body
    content = text.encode() if isinstance(text, str) else text

    def answer(request):
        request.peer.send_response(status)
        for name, value in (sent | {"Content-Length": len(content)} | (headers or {})).items():
            request.peer.send_header(name, value)
        request.peer.end_headers()
        request.peer.wfile.write(content)

    return answer


def drop(request):
    """Closes the connection once the request has been read."""


def hang(request):
    request.peer.server.stopping.wait(120)


def endless(start=b"HTTP/1.1 200 OK\r\n\r\n", piece=b"x" * 65536, pause=0):
    def answer(request):
        request.peer.wfile.write(start)
        while not request.peer.server.stopping.wait(pause):
            request.peer.wfile.write(piece)

    return answer


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return  # Its sender was killed.
        request = Request(self.command, self.path, self.headers, body, self)
        self.server.requests.append(request)
        answer = self.server.next_answer()
        with suppress(OSError):
            while answer:
                answer = answer(request)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *arguments):
        pass


class HttpServer(ThreadingHTTPServer):
    """Runs for the length of a `with` block. `tls` is a server's `ssl.SSLContext`."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.requests = []
        self.default = reply(200, {})
        self.stopping = threading.Event()
        self._script = deque()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def script(self, *answers):
        self._script.extend(answers)

    def next_answer(self):
        try:
            return self._script.popleft()
        except IndexError:
            return self.default

    def wait_for(self, count=1):
        wait_until(lambda: len(self.requests) >= count, f"{count} request(s)")
        return self.requests


@pytest.fixture
def allow_loopback(settings):
    settings.EZFLOW_ALLOWED_NETWORKS = ["127.0.0.1/32"]


@pytest.fixture
def http_server(allow_loopback):
    with HttpServer() as server:
        yield server


@pytest.fixture
def localhost_certificate(tmp_path):
    from workflows.outbound.calls import tls_context  # It needs Django, and the servers do not.

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "localhost.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(private + certificate.public_bytes(pem))
    yield path
    tls_context.cache_clear()
