"""A total time limit for an exchange over a socket, such as an HTTP call or a mail."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Deadline:
    """A limit on a whole exchange. A socket's timeout is per read, so a slow drip outlasts it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._at = time.monotonic() + seconds

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._at

    @contextmanager
    def cutting(self, connected: socket.socket) -> Iterator[None]:
        def cut() -> None:
            with suppress(OSError):
                duplicate.shutdown(socket.SHUT_RDWR)

        # TLS takes over the original, and its descriptor may be reused once that is closed.
        with connected.dup() as duplicate:
            timer = threading.Timer(self._at - time.monotonic(), cut)
            timer.daemon = True
            timer.start()
            try:
                yield
            finally:
                timer.cancel()
                timer.join()
