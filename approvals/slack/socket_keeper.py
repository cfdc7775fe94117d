"""Socket Mode in an effects process: leasing `SlackSocket` rows, and listening for each.

The sweep's one query sees a row that nobody holds, and wakes an effects process. So with no such
rows there is no thread, no query and no import of the WebSocket library.
"""

import logging
import threading
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from uuid import UUID

from celery.signals import worker_shutting_down
from django.db.models import QuerySet

from approvals.models import SlackSocket
from approvals.slack.client import SlackApp
from approvals.slack.socket_status import SLACK_SOCKETS, SocketState, why_no_sockets
from workflows.db import clock
from workflows.engine.effects import ThreadPool
from workflows.errors import EzFlowError
from workflows.ids import new_id
from workflows.queue.error_handling import log_errors
from workflows.queue.work_queue import WorkQueue, register_queue
from workflows.workspaces.connections import load_connection

if TYPE_CHECKING:
    from approvals.slack.socket_listener import Listener

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=10)
_RENEW_AFTER = timedelta(seconds=3)
_POLL_SECONDS = 1.0
_SECONDS_TO_STOP = 2.0


class SocketKeeper:
    """Holds at most one socket of each connection, on a thread that lasts while there are any."""

    def __init__(self) -> None:
        self._id = new_id()
        self._listeners: dict[UUID, Listener] = {}
        self._threads: ThreadPool | None = None
        self._lock = threading.Lock()
        self._wake, self._stopping, self._idle = (threading.Event() for _ in range(3))
        self._idle.set()

    def start(self) -> None:
        """Has the keeper look at the rows now. It returns at once."""
        with self._lock:
            self._wake.set()
            if self._idle.is_set() and not self._stopping.is_set():
                self._idle.clear()
                self._spawn(self._run)

    def stop(self, timeout: float = _SECONDS_TO_STOP, **_: Any) -> None:
        """Closes the sockets and gives up the leases, so that another process can take over."""
        self._stopping.set()
        self._wake.set()
        self._idle.wait(timeout)

    def _spawn(self, work: Any) -> None:
        # Its threads share a few database connections, however many sockets there are.
        self._threads = self._threads or ThreadPool()
        self._threads.run(work)

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            has_rows = True
            with log_errors(SLACK_SOCKETS):
                has_rows = self._keep()
            with self._lock:
                if not (has_rows or self._wake.is_set()):
                    self._idle.set()
                    return
            self._wake.wait(_POLL_SECONDS)
        for listener in self._listeners.values():
            listener.stop()
        with log_errors(SLACK_SOCKETS):
            self._held().update(holder=None, due_at=clock.now())
        for listener in self._listeners.values():
            listener.finished.wait()
        self._idle.set()

    def _held(self) -> QuerySet[SlackSocket]:
        return SlackSocket.objects.filter(holder=self._id)

    def _keep(self) -> bool:
        """Starts and stops listeners to match the rows, and says whether there are any rows."""
        places = list(SlackSocket.objects.order_by("id"))
        if places and why_no_sockets():
            places = []
        now = clock.now()
        mine = {place.id: place for place in places if place.holder == self._id}
        for id in self._listeners.keys() - mine.keys():
            self._listeners.pop(id).stop()
        if any(place.due_at < now + LEASE - _RENEW_AFTER for place in mine.values()):
            self._held().update(due_at=now + LEASE)
        served = {place.connection_id for place in mine.values()}
        for place in places:
            if place.due_at <= now and place.connection_id not in served and self._claim(place):
                served.add(place.connection_id)
                mine[place.id] = place
        for place in mine.values():
            self._tend(place)
        return bool(places)

    def _claim(self, place: SlackSocket) -> bool:
        now = clock.now()
        place.state, place.error = SocketState.CONNECTING, ""
        free = SlackSocket.objects.filter(id=place.id, due_at__lte=now)
        values = {"state": place.state, "error": place.error, "changed_at": now}
        return bool(free.update(holder=self._id, due_at=now + LEASE, **values))

    def _tend(self, place: SlackSocket) -> None:
        """Starts a row's listener if it has none, and stores the listener's status."""
        from approvals.slack.socket_listener import Listener

        if place.id not in self._listeners:
            try:
                app = load_connection(place.connection, place.connection.name, SlackApp)[1]
            except EzFlowError as error:
                self._store(place, SocketState.DOWN, error.message, place.app)
                return
            self._listeners[place.id] = Listener(place, app, self._spawn, self._wake.set)
            self._spawn(self._listeners[place.id].run)
        listener = self._listeners[place.id]
        self._store(place, *listener.status, listener.app_digest or place.app)

    def _store(self, place: SlackSocket, state: SocketState, error: str, app: str) -> None:
        error = error[:500]
        if (place.state, place.error, place.app) == (state, error, app):
            return
        changed_at = place.changed_at if place.state == state else clock.now()
        row = self._held().filter(id=place.id)
        row.update(state=state, error=error, app=app, changed_at=changed_at)
        if error and error != place.error:
            name, mode = place.connection.name, place.connection.mode
            logger.warning("The Slack connection %s (%s) has no socket. %s", name, mode, error)


class _FreePlaces(WorkQueue):
    """The rows that nobody holds. They are no backlog: a lone process always leaves a spare."""

    def next_due(self) -> datetime | None:
        return None

    def backlog(self, now: datetime) -> QuerySet[Any]:
        return self.pending.none()


_keeper = SocketKeeper()
worker_shutting_down.connect(_keeper.stop)
register_queue(_FreePlaces(SLACK_SOCKETS, SlackSocket.objects.all(), lambda: 0), _keeper.start)
