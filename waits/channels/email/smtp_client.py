"""The SMTP client: it sends messages over connections that it keeps open for a while.

A server has no mail until it has the content. So a kept connection that fails before that is
replaced at once, at no risk of sending twice.
"""

import smtplib
import socket
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from io import BufferedReader
from ipaddress import ip_address
from typing import Literal, Self, TypeAlias
from urllib.parse import unquote, urlsplit

from waits.channels.email.compose import address_of, domain_of
from waits.channels.email.smtp_errors import Stage, classify, is_refusal_of_a_mail, may_be_stale
from waits.channels.email.smtp_pool import Pool, PoolTimeoutError, Slot
from workflows.engine.effects import EffectError, FailureKind, Pushback, before_call
from workflows.outbound.calls import tls_context
from workflows.outbound.deadline import Deadline
from workflows.outbound.guard import create_connection

Security: TypeAlias = Literal["none", "starttls", "tls"]

# In each process, for one login at one server.
MAX_CONNECTIONS = 8
# Short, so that no firewall has silently dropped a kept connection.
_IDLE_SECONDS = 5.0
_MAX_AGE_SECONDS = 300.0
_MAX_MAILS_PER_CONNECTION = 100
_SEND_THE_CONTENT = 354
_SILENCE_SECONDS = 30.0
_SESSION_SECONDS = 120.0
_MAX_REPLY_LINES = 1000
_SECURITY_BY_SCHEME: dict[str, Security] = {"smtp": "none", "smtp+tls": "starttls", "smtps": "tls"}
DEFAULT_PORTS = {"none": 25, "starttls": 587, "tls": 465}


class _StaleConnectionError(Exception):
    """A kept connection failed before the mail was sent on it."""


@dataclass(frozen=True)
class SmtpServer:
    host: str
    port: int
    security: Security
    username: str = ""
    password: str = field(default="", repr=False)
    # Whether its address must pass the outbound guard, as any that a workspace gives must.
    guarded: bool = True
    # Whose mail it carries. Two owners never share a connection, even with the same settings.
    owner: tuple[int, str] | None = None

    @classmethod
    def from_setting(cls, text: str) -> Self:
        """Reads EZFLOW_EMAIL_URL. The operator sets it, so it may name a private address."""
        url = urlsplit(text)
        security = _SECURITY_BY_SCHEME[url.scheme]
        login = unquote(url.username or ""), unquote(url.password or "")
        port = url.port or DEFAULT_PORTS[security]
        return cls(url.hostname or "", port, security, *login, guarded=False)

    def connect(self, timeout: float) -> socket.socket:
        if self.guarded:
            return create_connection(self.host, self.port, timeout)
        return socket.create_connection((self.host, self.port), timeout)


class _BoundedReplies(BufferedReader):
    """Limits the lines that a server may send, since smtplib would keep them all."""

    lines = 0

    def readline(self, size: int | None = -1, /) -> bytes:
        self.lines += 1
        if self.lines > _MAX_REPLY_LINES:
            raise OSError("its answers are too long")
        return super().readline(size)


class _Session(smtplib.SMTP):
    """One connection, which is opened for its first mail."""

    def __init__(self, server: SmtpServer, own_name: str) -> None:
        super().__init__(local_hostname=own_name, timeout=_SILENCE_SECONDS)
        # smtplib verifies the certificate against `_host`.
        self._server, self._host = server, server.host
        # The socket beneath any TLS, by which a deadline cuts the connection.
        self._plain: socket.socket | None = None
        self._opened_at, self._mails = time.monotonic(), 0
        self.stage = Stage.OPENING

    @property
    def is_reusable(self) -> bool:
        is_young = time.monotonic() - self._opened_at < _MAX_AGE_SECONDS
        return bool(self.sock) and is_young and self._mails < _MAX_MAILS_PER_CONNECTION

    def send_one(self, sender: str, to: str, message: bytes, deadline: Deadline) -> None:
        self._mails += 1
        if isinstance(self.file, _BoundedReplies):
            self.file.lines = 0
        self.stage = Stage.ENVELOPE if self._plain else Stage.OPENING
        self._plain = self._plain or self._server.connect(_SILENCE_SECONDS)
        with deadline.cutting(self._plain):
            if self.stage is Stage.OPENING:
                code, greeting = self.connect(self._server.host, self._server.port)
                if code != 220:
                    raise smtplib.SMTPConnectError(code, greeting)
                self.secure_and_log_in()
                self.stage = Stage.ENVELOPE
            before_call()
            self.sendmail(sender, [to], message)

    def hang_up(self) -> None:
        if self.sock:
            with suppress(OSError):
                self.sock.setblocking(False)
                self.sock.send(b"QUIT\r\n")
        self.close()
        if self._plain:
            self._plain.close()

    def getreply(self) -> tuple[int, bytes]:
        if self.file is None and self.sock:
            self.file = _BoundedReplies(self.sock.makefile("rb", buffering=0))
        code, text = super().getreply()
        if code == _SEND_THE_CONTENT:
            self.stage = Stage.CONTENT
        return code, text

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        assert self._plain
        if self._server.security != "tls":
            return self._plain.dup()
        return tls_context().wrap_socket(self._plain.dup(), server_hostname=host)

    def secure_and_log_in(self) -> None:
        """Encrypts wherever it can. A password leaves this machine only under verified TLS."""
        server = self._server
        self.ehlo_or_helo_if_needed()
        if server.security == "starttls":
            self.starttls(context=tls_context())
        elif server.security == "none":
            self._start_tls_if_offered()
        if server.username:
            self.login(server.username, server.password)

    def _start_tls_if_offered(self) -> None:
        assert self.sock
        offered = self.has_extn("starttls")
        if self._server.username and not _is_on_this_machine(self.sock):
            if not offered:
                raise smtplib.SMTPNotSupportedError(
                    "it offers no STARTTLS, and a password is never sent unencrypted. "
                    "Use its TLS port, or a relay that needs no password."
                )
            self.starttls(context=tls_context())
        elif offered:
            # A server whose TLS is not set up may offer it all the same, and then refuse.
            with suppress(smtplib.SMTPResponseException):
                self.starttls(context=_unverified_tls_context())


def _is_on_this_machine(connected: socket.socket) -> bool:
    return ip_address(connected.getpeername()[0]).is_loopback


@cache
def _unverified_tls_context() -> ssl.SSLContext:
    """Accepts any certificate, where the alternative is plain text. Many relays sign their own."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


_pool = Pool[_Session](MAX_CONNECTIONS, _IDLE_SECONDS)


def send_by_smtp(server: SmtpServer, sender: str, to: str, message: bytes) -> None:
    """Sends one message, on a kept connection if there is one. Raises `EffectError` if it fails."""
    own_name = domain_of(sender)
    try:
        with _pool.slot((server, own_name), _SILENCE_SECONDS) as slot:
            if slot.connection:
                with suppress(_StaleConnectionError):
                    return _send(slot, slot.connection, address_of(sender), to, message)
            return _send(slot, _Session(server, own_name), address_of(sender), to, message)
    except PoolTimeoutError:
        cause = "Every connection to the mail server is busy."
        raise EffectError(
            FailureKind.UNSENT, "smtp_busy", cause, pushback=Pushback.THROTTLED
        ) from None


def _send(slot: Slot[_Session], session: _Session, sender: str, to: str, message: bytes) -> None:
    """Sends on `session`, and leaves it in `slot` only if it is fit for another mail."""
    deadline, is_reused = Deadline(_SESSION_SECONDS), session is slot.connection
    slot.connection = None
    try:
        session.send_one(sender, to, message, deadline)
        slot.connection = session
    except OSError as error:
        cause = TimeoutError(f"it took over {deadline.seconds:g} s") if deadline.passed else error
        if is_reused and may_be_stale(cause, session.stage):
            raise _StaleConnectionError from None
        if is_refusal_of_a_mail(cause):
            slot.connection = session
        raise classify(cause, session.stage) from None
    except UnicodeError:
        problem = "The mail server's name is not valid, or its login or the sender is not ASCII."
        raise EffectError(FailureKind.PERMANENT, "smtp_unusable", problem) from None
    finally:
        if not (slot.connection and session.is_reusable):
            slot.connection = None
            session.hang_up()
