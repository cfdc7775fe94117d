"""Keeps one WebSocket to Slack open, and acknowledges each click once it is committed."""

import json
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from approvals.models import SlackSocket
from approvals.slack.client import SlackApp, SlackClient, SlackRefusedError
from approvals.slack.payloads import Click
from approvals.slack.socket_envelopes import click_in_envelope, store_click
from approvals.slack.socket_status import SocketState, digest
from workflows.definition.values import Json
from workflows.engine.effects import EffectError, FailureKind
from workflows.outbound.calls import tls_context
from workflows.outbound.failures import no_connection
from workflows.outbound.guard import AddressRefusedError, create_connection
from workflows.queue.error_handling import report_error

# At its lower levels the library logs whole messages, and the URL's ticket.
_library_logger = logging.getLogger(f"{__name__}.websockets")
_library_logger.setLevel(logging.CRITICAL)

# All in seconds.
_TIMEOUT = 10
_PING_INTERVAL = 10
_POLL = 0.25
# The least and the most between two attempts to connect.
_MIN_PAUSE, _MAX_PAUSE = 1.0, 30.0
# A replaced socket is read until Slack closes it, or it has been silent for this long.
_QUIET = 1.0
# A click waits this long for an earlier one on its question. Slack gives it 3 in all.
_WAIT_FOR_EARLIER = 1.0

_MAX_CLICKS_AT_ONCE = 16
_ROUTINE_REASONS = ("warning", "refresh_requested")
_DISCONNECTS = {
    "link_disabled": "Socket Mode is turned off in the Slack app's settings.",
    "too_many_websockets": "The Slack app already has as many sockets as Slack allows.",
}


@dataclass
class _Socket:
    """One WebSocket's progress, which its reader tells the listener."""

    greeted: bool = False
    # Slack has greeted it, or never will.
    settled: threading.Event = field(default_factory=threading.Event)
    # It has closed, or Slack has said that it will.
    ending: threading.Event = field(default_factory=threading.Event)
    closed: bool = False
    replaced: bool = False
    error: EffectError | None = None


class Listener:
    """Connects for one `SlackSocket` row until it is stopped. `spawn` runs work on a thread."""

    def __init__(
        self,
        place: SlackSocket,
        app: SlackApp,
        spawn: Callable[[Callable[[], None]], None],
        on_change: Callable[[], None],
    ) -> None:
        self._place, self._app, self._spawn, self._on_change = place, app, spawn, on_change
        # Its state and the cause, which the keeper stores.
        self.status: tuple[SocketState, str] = (SocketState.CONNECTING, "")
        self.app_digest = ""
        self.finished = threading.Event()
        self._stopping = threading.Event()
        self._room = threading.BoundedSemaphore(_MAX_CLICKS_AT_ONCE)
        # By wait, the latest click that is being stored.
        self._latest: dict[UUID, threading.Event] = {}
        self._lock = threading.Lock()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        failures = 0
        old: _Socket | None = None
        while not self._stopping.is_set():
            began, new = time.monotonic(), _Socket()
            self._spawn(partial(self._serve, new))
            new.settled.wait()
            if new.greeted:
                self._report(SocketState.CONNECTED)
                if old:
                    old.replaced = True
                old = new
                new.ending.wait()
            pause = _MIN_PAUSE - (time.monotonic() - began)
            if new.error:
                backoff = min(_MIN_PAUSE * 2 ** min(failures, 10), _MAX_PAUSE)
                pause = max(backoff * random.uniform(0.75, 1), new.error.retry_after)
                failures += 1
                self._report(*_describe(new.error))
            else:
                failures = 0
                if new.closed:
                    self._report(SocketState.CONNECTING)
            self._stopping.wait(max(pause, 0))
        while old and not old.closed:
            time.sleep(_POLL / 10)
        self.finished.set()

    def _report(self, state: SocketState, error: str = "") -> None:
        self.status = state, error
        self._on_change()

    def _serve(self, socket: _Socket) -> None:
        """Opens a WebSocket, and reads it to its end."""
        try:
            with self._opened() as websocket:
                self._read(socket, websocket)
        except EffectError as error:
            socket.error = error
        except Exception as error:
            socket.error = _failure(report_error("A Slack socket", error).message)
        finally:
            if not (socket.greeted or socket.error):
                socket.error = _failure("Slack did not greet the socket.")
            socket.closed = True
            socket.settled.set()
            socket.ending.set()

    @contextmanager
    def _opened(self) -> Iterator[ClientConnection]:
        url = str(SlackClient(self._app, _TIMEOUT).call("apps.connections.open").get("url"))
        try:
            target = parse_uri(url)
        except (ValueError, WebSocketException):
            raise _failure("Slack gave no WebSocket URL. Check the connection's apiUrl.") from None
        if self._app.api_url.startswith("https:") and not target.secure:
            raise _failure("Slack gave a WebSocket URL without TLS.")
        with ExitStack() as stack:
            try:
                stream = stack.enter_context(create_connection(target.host, target.port, _TIMEOUT))
                stream.settimeout(None)
                # Handed its socket, the library uses no proxy and follows no redirect.
                opening = connect(
                    url,
                    sock=stream,
                    ssl=tls_context() if target.secure else None,
                    compression=None,
                    user_agent_header="EzFlow",
                    open_timeout=_TIMEOUT,
                    ping_interval=_PING_INTERVAL,
                    ping_timeout=_TIMEOUT,
                    close_timeout=1,
                    logger=_library_logger,
                )
                websocket = stack.enter_context(opening)
            except AddressRefusedError as error:
                raise _failure(error.message) from None
            except OSError as error:
                raise no_connection(target.host, error) from None
            except (ValueError, WebSocketException):
                raise _failure(f"{target.host} did not accept a WebSocket.") from None
            yield websocket

    def _read(self, socket: _Socket, websocket: ClientConnection) -> None:
        opened_at = heard_at = time.monotonic()
        storing: list[threading.Event] = []
        while not self._stopping.is_set():
            try:
                message = _parse(websocket.recv(_POLL))
            except TimeoutError:
                message = {}
            except ConnectionClosed:
                return
            now = time.monotonic()
            if message.get("envelope_id"):
                heard_at = now
                storing = [done for done in storing if not done.is_set()]
                storing += self._take(message, websocket)
            elif message.get("type") == "hello":
                self._greet(socket, message)
            elif message.get("type") == "disconnect":
                if (reason := str(message.get("reason"))) not in _ROUTINE_REASONS:
                    socket.error = _failure(_DISCONNECTS.get(reason, "Slack closed the socket."))
                    break
                heard_at = now
                socket.ending.set()
            if socket.replaced and now - heard_at > _QUIET:
                break
            if not socket.greeted and now - opened_at > _TIMEOUT:
                break
        for done in storing:
            done.wait(_TIMEOUT)

    def _greet(self, socket: _Socket, hello: Json) -> None:
        with suppress(LookupError, TypeError):
            self.app_digest = digest(self._app.api_url, hello["connection_info"]["app_id"])
        socket.greeted = True
        socket.settled.set()

    def _take(self, envelope: Json, websocket: ClientConnection) -> list[threading.Event]:
        """Deals with an envelope. For a click, that goes on until the returned event is set."""
        acknowledge = partial(_acknowledge, websocket, envelope["envelope_id"])
        if not (click := click_in_envelope(envelope)):
            acknowledge()
            return []
        # On a thread of its own, so that a slow look-up delays no other question's clicks.
        self._room.acquire()
        done = threading.Event()
        with self._lock:
            earlier, self._latest[click.wait_id] = self._latest.get(click.wait_id), done
        self._spawn(partial(self._store, click, acknowledge, earlier, done))
        return [done]

    def _store(
        self,
        click: Click,
        acknowledge: Callable[[], None],
        earlier: threading.Event | None,
        done: threading.Event,
    ) -> None:
        try:
            if earlier:
                earlier.wait(_WAIT_FOR_EARLIER)
            if store_click(click, self._place.credentials, self.app_digest):
                acknowledge()
        finally:
            with self._lock:
                if self._latest.get(click.wait_id) is done:
                    del self._latest[click.wait_id]
            done.set()
            self._room.release()


def _parse(frame: str | bytes) -> Json:
    try:
        message = json.loads(frame)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def _acknowledge(websocket: ClientConnection, envelope_id: Json) -> None:
    # If Slack then sends the click again, it is known as a repeat.
    with suppress(ConnectionClosed):
        websocket.send(json.dumps({"envelope_id": envelope_id}))


def _failure(message: str) -> EffectError:
    return EffectError(FailureKind.TRANSIENT, "slack_error", message)


def _describe(error: EffectError) -> tuple[SocketState, str]:
    if not isinstance(error, SlackRefusedError) or error.reason == "unknown_method":
        return SocketState.DOWN, error.message
    if error.reason in _DISCONNECTS or error.failure_kind is not FailureKind.PERMANENT:
        return SocketState.DOWN, _DISCONNECTS.get(error.reason, error.message)
    advice = "It must be an app-level token (xapp-…) with the scope connections:write."
    return SocketState.REFUSED, f"Slack refused the appToken: {error.reason}. {advice}"
