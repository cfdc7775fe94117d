"""The threads that effects run on."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable

from django.db import close_old_connections, connections

from workflows.engine.effects.shared_connections import SharedConnections

_IDLE_SECONDS = 1.0
_DATABASE_CONNECTIONS = 3
# Work that is often quick gets a further thread only when none has taken any for this long.
_SHARE_SECONDS = 0.002

_Inbox = queue.SimpleQueue[Callable[[], None]]


class ThreadPool:
    """Starts as many threads as there is work for, and reuses each until it falls idle.

    Unlike a ThreadPoolExecutor's, one that hangs takes no place from others and delays no exit.
    """

    def __init__(self) -> None:
        self._idle: list[_Inbox] = []
        self._lock = threading.Condition()
        self._quick: deque[Callable[[], None]] = deque()
        self._quick_taken_at, self._has_standby = 0.0, False
        self._connections = SharedConnections(_DATABASE_CONNECTIONS)
        self._threads = 0

    def run(self, work: Callable[[], None], *, often_quick: bool = False) -> None:
        """Runs `work` on a thread. Waking one costs more than quick work does, so that shares."""
        if often_quick or not self._give_to_a_thread(work):
            self._quick.append(work)
            self.keep_a_standby()

    def _give_to_a_thread(self, work: Callable[[], None]) -> bool:
        """Returns False if none is idle and the system refuses another."""
        with self._lock:
            # The latest first, so that those which aren't needed end.
            inbox = self._idle.pop() if self._idle else None
            self._threads += inbox is None
        if inbox is None:
            inbox = _Inbox()
            name = "ezflow-effect"
            try:
                threading.Thread(target=self._serve, args=[inbox], name=name, daemon=True).start()
            except RuntimeError:
                with self._lock:
                    self._threads -= 1
                return False
        inbox.put(work)
        return True

    def wait_until_idle(self, seconds: float) -> None:
        with self._lock:
            self._lock.wait_for(lambda: len(self._idle) == self._threads, seconds)

    def keep_a_standby(self) -> None:
        """Has a thread see to the shared work. Call it now and then, in case none could start."""
        with self._lock:
            if self._has_standby or not self._quick:
                return
            self._has_standby = True
        if not self._give_to_a_thread(self._stand_by):
            self._has_standby = False

    def _stand_by(self) -> None:
        """Waits until the quick work is held up, and then works through it."""
        while (
            self._quick and (left := self._quick_taken_at + _SHARE_SECONDS - time.monotonic()) > 0
        ):
            time.sleep(left)
        self._has_standby = False
        while work := self._take_quick():
            self.keep_a_standby()
            work()
            close_old_connections()

    def _take_quick(self) -> Callable[[], None] | None:
        with self._lock:
            if not self._quick:
                self._quick_taken_at = 0.0
                return None
            self._quick_taken_at = time.monotonic()
            return self._quick.popleft()

    def _serve(self, inbox: _Inbox) -> None:
        try:
            self._connections.use_on_this_thread()
            while work := self._next(inbox):
                work()
                close_old_connections()
                with self._lock:
                    self._idle.append(inbox)
                    if len(self._idle) == self._threads:
                        self._lock.notify_all()
        finally:
            connections.close_all()
            with self._lock:
                self._threads -= 1
                if not self._threads:
                    self._connections.close()

    def _next(self, inbox: _Inbox) -> Callable[[], None] | None:
        try:
            return inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            with self._lock:
                if inbox in self._idle:
                    self._idle.remove(inbox)
                    return None
            return inbox.get()
