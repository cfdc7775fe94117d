"""Puts PostgreSQL further away or out of reach, and counts the round trips to it."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from typing import Any, Self

_CHUNK_BYTES = 1 << 20


class Relay:
    """A TCP relay, in a process of its own, that holds each of the server's answers for `delay`."""

    def __init__(self, server_port: int, delay: float = 0) -> None:
        self._server_port, self._delay = server_port, delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        context = get_context("fork")
        self._round_trips = context.Value("q")
        self._holds_requests, self._holds_answers = context.RawValue("b"), context.RawValue("b")
        self._resets = context.RawValue("q")
        self._process = context.Process(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._process.start()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._process.kill()
        self._listener.close()

    @property
    def round_trips(self) -> int:
        return int(self._round_trips.value)

    def url(self, direct_url: str) -> str:
        return direct_url.replace(f":{self._server_port}/", f":{self.port}/")

    @contextmanager
    def cut(self, *, reset: bool) -> Iterator[None]:
        """Go silent. Afterwards all that was sent arrives, as when TCP outlasts a cut.

        With `reset`, requests still arrive but their answers never do, and afterwards the
        connections are broken. So a client can't tell whether its COMMIT was made.
        """
        self._holds_requests.value, self._holds_answers.value = not reset, True
        yield
        self._resets.value += reset
        self._holds_requests.value = self._holds_answers.value = False

    def _serve(self) -> None:
        while True:
            client, _ = self._listener.accept()
            try:
                server = socket.create_connection(("127.0.0.1", self._server_port))
            except OSError:
                client.close()
                continue
            for source, target in ((client, server), (server, client)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                arguments = (source, target, source is server)
                threading.Thread(target=self._copy, args=arguments, daemon=True).start()

    def _copy(self, source: socket.socket, target: socket.socket, is_answer: bool) -> None:
        buffer, resets = memoryview(bytearray(_CHUNK_BYTES)), self._resets.value
        with suppress(OSError):
            while size := source.recv_into(buffer):
                self._wait_while_cut(is_answer)
                if self._resets.value != resets:
                    source.shutdown(socket.SHUT_RDWR)
                    break
                # An answer ends with ReadyForQuery, and may come in several pieces.
                if is_answer and buffer[max(size - 6, 0) : size - 1] == b"Z\0\0\0\5":
                    self._round_trips.value += 1
                    time.sleep(self._delay)
                target.sendall(buffer[:size])
        # Nor does either end hear that the other has gone.
        self._wait_while_cut(is_answer)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()

    def _wait_while_cut(self, is_answer: bool) -> None:
        while (self._holds_answers if is_answer else self._holds_requests).value:
            time.sleep(0.05)
