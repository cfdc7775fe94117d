"""Callers of the installation, who try again until they are told something, and write it down."""

import heapq
import http.client
import threading
import time
from itertools import count

_TIMEOUT = 10
_PAUSE = 0.2


class Clients:
    """Threads that each do the next thing which is due. They stop at the end of a `with` block."""

    def __init__(self, stack, threads):
        self._stack = stack
        self._agenda, self._order, self.unfinished = [], count(), 0
        self._changed, self._stopping = threading.Condition(), threading.Event()
        self._threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(threads)]
        self._error = None

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        with self._changed:
            self._stopping.set()
            self._changed.notify_all()

    @property
    def idle(self):
        if self._error:
            raise RuntimeError("A client of the chaos run failed.") from self._error
        return not self.unfinished

    @property
    def lateness(self):
        """For how many seconds the next thing has waited for a thread."""
        with self._changed:
            return time.time() - self._agenda[0][0] if self._agenda else 0

    def at(self, moment, action):
        with self._changed:
            heapq.heappush(self._agenda, (moment, next(self._order), action))
            self.unfinished += 1
            self._changed.notify()

    def insist(self, tries, method, url, **options):
        """Adds to `tries` each try that may have arrived. Its status is None if none came back."""
        while not self._stopping.is_set():
            sent = time.time()
            try:
                reply = self._stack.request(method, url, timeout=_TIMEOUT, **options)
            except ConnectionRefusedError:
                pass
            except (OSError, http.client.HTTPException):
                tries.append({"sent": sent, "told": time.time(), "status": None})
            else:
                tries.append({"sent": sent, "told": time.time(), "status": reply.status})
                if reply.status < 500:
                    return reply
            self._stopping.wait(_PAUSE)
        return None

    def _serve(self):
        while action := self._next():
            try:
                action()
            except Exception as error:
                self._error = error
            with self._changed:
                self.unfinished -= 1

    def _next(self):
        with self._changed:
            while not self._stopping.is_set():
                wait = self._agenda[0][0] - time.time() if self._agenda else None
                if wait is not None and wait <= 0:
                    # What is due at the same moment must race it.
                    self._changed.notify()
                    return heapq.heappop(self._agenda)[2]
                self._changed.wait(wait)
        return None
