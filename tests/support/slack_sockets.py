"""A local Slack with Socket Mode: one-time URLs, greetings, refreshes and acknowledgements.

    envelope = slack.send_click("UANN", "approve")
    slack.wait_for_acknowledgement(envelope)

An envelope goes to one of the open sockets. Until it is acknowledged it is sent again, under a new
id, whenever its socket closes or `patience` runs out. Slack's own retries are fewer.
"""

import json
import secrets
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.http import reply
from tests.support.processes import wait_until
from tests.support.slack import Slack, refused

APP_TOKEN = "xapp-local-token"


@dataclass(eq=False)
class Envelope:
    type: str
    payload: object
    # The id under which it was sent, each time.
    ids: list = field(default_factory=list)
    socket: object = None
    sent_at: float = 0
    acknowledged: bool = False


class SocketSlack(Slack):
    def __init__(self, tls=None):
        super().__init__()
        del self.settings["signingSecret"]
        self.settings["appToken"] = APP_TOKEN
        # The app that each token belongs to.
        self.apps = {APP_TOKEN: "AEZFLOW"}
        self.max_sockets, self.patience = 10, 3
        # Those that are open, and the number that ever were.
        self.sockets, self.greetings = [], 0
        self.envelopes = []
        # Called with an envelope when it is acknowledged.
        self.on_acknowledged = lambda envelope: None
        self._tickets, self._leaving, self._turns = {}, set(), count()
        self._sending = threading.Lock()
        self._server = serve(self._talk, "127.0.0.1", 0, process_request=self._admit, ssl=tls)
        port = self._server.socket.getsockname()[1]
        self.socket_url = f"wss://localhost:{port}" if tls else f"ws://127.0.0.1:{port}"

    def __enter__(self):
        for target in (self._server.serve_forever, self._send_again):
            threading.Thread(target=target, daemon=True).start()
        return super().__enter__()

    def __exit__(self, *exception):
        super().__exit__(*exception)
        self.drop()
        self._server.shutdown()

    def serve(self, request):
        if not request.path.endswith("/apps.connections.open"):
            return super().serve(request)
        token = request.headers["Authorization"].removeprefix("Bearer ")
        if token not in self.apps:
            return refused("invalid_auth" if token.startswith("xapp") else "not_allowed_token_type")
        ticket = secrets.token_hex(8)
        self._tickets[ticket] = self.apps[token]
        return reply(200, {"ok": True, "url": f"{self.socket_url}/link/?ticket={ticket}"})

    def send(self, payload, type="interactive"):
        self.envelopes.append(envelope := Envelope(type, payload))
        self._deliver(envelope)
        return envelope

    def send_click(self, user, action, message=None, **options):
        return self.send(self.click_payload(user, action, message, **options))

    def wait_for_acknowledgement(self, *envelopes):
        wait_until(lambda: all(each.acknowledged for each in envelopes), "the acknowledgement", 60)

    def wait_for_sockets(self, number, greetings=0):
        def are_open():
            return len(self.sockets) == number and self.greetings >= greetings

        wait_until(are_open, f"{number} socket(s)", 60)

    def disconnect(self, reason):
        """Warns every socket. It is sent no more envelopes once there is another."""
        for each in list(self.sockets):
            self._leaving.add(each)
            each.send(json.dumps({"type": "disconnect", "reason": reason}))

    def drop(self):
        """Cuts every socket without a word."""
        for each in list(self.sockets):
            with suppress(OSError):
                each.socket.shutdown(socket.SHUT_RDWR)

    def _admit(self, websocket, request):
        websocket.app = self._tickets.pop(request.path.rpartition("=")[2], None)
        return None if websocket.app else websocket.respond(401, "A ticket works once.")

    def _talk(self, websocket):
        with suppress(ConnectionClosed):
            if len(self.sockets) >= self.max_sockets:
                websocket.send(json.dumps({"type": "disconnect", "reason": "too_many_websockets"}))
                return
            hello = {"type": "hello", "num_connections": len(self.sockets) + 1}
            websocket.send(json.dumps(hello | {"connection_info": {"app_id": websocket.app}}))
            self.sockets.append(websocket)
            self.greetings += 1
            try:
                for frame in websocket:
                    id = json.loads(frame)["envelope_id"]
                    [envelope] = [each for each in self.envelopes if id in each.ids]
                    self.on_acknowledged(envelope)
                    envelope.acknowledged = True
            finally:
                self.sockets.remove(websocket)

    def _deliver(self, envelope):
        with self._sending:
            sockets = list(self.sockets)
            is_awaited = envelope.socket in sockets
            if not sockets or (is_awaited and time.monotonic() < envelope.sent_at + self.patience):
                return
            staying = [each for each in sockets if each not in self._leaving] or sockets
            envelope.socket = staying[next(self._turns) % len(staying)]
            envelope.sent_at = time.monotonic()
            envelope.ids.append(secrets.token_hex(8))
            frame = {
                "envelope_id": envelope.ids[-1],
                "type": envelope.type,
                "payload": envelope.payload,
                "accepts_response_payload": False,
                "retry_attempt": len(envelope.ids) - 1,
            }
            with suppress(ConnectionClosed):
                envelope.socket.send(json.dumps(frame))

    def _send_again(self):
        while not self.stopping.wait(0.02):
            for envelope in list(self.envelopes):
                if not envelope.acknowledged:
                    self._deliver(envelope)
