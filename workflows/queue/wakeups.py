"""Notifies Celery of work. A notification carries no data, and the sweep covers a lost one."""

import logging
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache

from celery import Celery, current_app
from django.conf import settings
from django.db import connection, transaction
from django.utils.module_loading import import_string

from workflows.db import clock

logger = logging.getLogger(__name__)

TURNS = "ezflow.turns"
EFFECTS = "ezflow.effects"
DISABLED = "ezflow.disabled"
CLEAN_UPS = "ezflow.clean_ups"
FOLLOW_UPS = "ezflow.follow_ups"
CANCELLATIONS = "ezflow.cancellations"
RESUMPTIONS = "ezflow.resumptions"
BULK_ACTIONS = "ezflow.bulk_actions"

# Work further off is left to a later sweep, so the broker holds nothing for a waiting Job.
HORIZON = timedelta(seconds=2.5)
# Notifications for one task within a gap, in seconds, become one message. It widens under load.
_MIN_GAP = 0.008
_MAX_GAP = 0.1
_WIDEN_GAP_AT = 3
# Due times are rounded up to this, so that one message serves those that fall together.
_TICKS_PER_SECOND = 500
# A machine whose clock is further from the database's than this doesn't trust its own ETAs.
_MAX_SKEW = timedelta(milliseconds=50)

_app_at_boot: Celery | None = None
_collector: ContextVar[tuple[Container[str], set[str]] | None] = ContextVar(
    "collector", default=None
)


def remember_celery_app() -> None:
    """Keeps the host's app, which `current_app` gives only on the thread that created it."""
    global _app_at_boot
    _app_at_boot = _current_app()


def celery_app() -> Celery | None:
    if settings.EZFLOW_CELERY_APP:
        named: Celery = import_string(settings.EZFLOW_CELERY_APP)
        return named
    return _app_at_boot or _current_app()


def _current_app() -> Celery | None:
    app = current_app._get_current_object()  # type: ignore[attr-defined]
    # With none, Celery makes one up, which would publish to a RabbitMQ on localhost.
    return None if app.main == "default" and not app.fixups else app


def notify(task: str, at: datetime | None = None) -> None:
    """Has `task` run once the transaction commits: at once, or `at` a time that is near."""
    if not settings.EZFLOW_NUDGE or (at and at > clock.now() + HORIZON):
        return
    if connection.connection is None and not connection.in_atomic_block:
        # There is no transaction, and `on_commit` would connect to a database that may be away.
        _send(task, at)
    else:
        transaction.on_commit(lambda: _send(task, at), robust=True)


@contextmanager
def collect_notifications(tasks: Container[str]) -> Iterator[set[str]]:
    """Collects this thread's notifications to run one of `tasks` now, instead of sending them."""
    collected: set[str] = set()
    reset = _collector.set((tasks, collected))
    try:
        yield collected
    finally:
        _collector.reset(reset)


def _send(task: str, at: datetime | None) -> None:
    collector = _collector.get()
    if collector and task in collector[0] and (at is None or at <= clock.now()):
        collector[1].add(task)
    else:
        _publisher(os.getpid()).request(task, at)


@dataclass
class _Throttle:
    """When the next message for one task may leave."""

    gap: float = _MIN_GAP
    quiet_until: float = 0
    requests: int = 0

    def sent(self, now: float) -> None:
        wider = self.requests >= _WIDEN_GAP_AT
        self.gap = min(self.gap * 2, _MAX_GAP) if wider else max(self.gap / 4, _MIN_GAP)
        self.quiet_until, self.requests = now + self.gap, 0


@dataclass
class _Timer:
    """A wake-up for later."""

    # By this machine's own clock, since Celery knows nothing of the database's.
    eta: datetime
    # On the monotonic clock.
    due: float
    # Whether the publisher itself sends a message at `due`, as an ETA can't be relied on.
    fires_here: bool


class _Publisher:
    """Publishes on a thread of its own, so that a slow or frozen broker holds up no caller.

    A worker times an ETA by its own clock. If that is ahead, the task finds nothing due and is
    scheduled again. If it is behind, the next sweep finds the work.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._requested: set[str] = set()
        # By task and tick of the database's clock. Each stays until due, so that it is set once.
        self._timers: dict[tuple[str, int], _Timer] = {}
        self._unsent: list[tuple[str, _Timer]] = []
        self._throttles: dict[str, _Throttle] = defaultdict(_Throttle)
        self._failing = False
        threading.Thread(target=self._run, name="ezflow-notify", daemon=True).start()

    def request(self, task: str, at: datetime | None) -> None:
        if at and at > (now := clock.now()):
            self._set_timer(task, math.ceil(at.timestamp() * _TICKS_PER_SECOND), now)
            return
        with self._changed:
            self._throttles[task].requests += 1
            if task not in self._requested:
                self._requested.add(task)
                self._changed.notify()

    def _set_timer(self, task: str, tick: int, now: datetime) -> None:
        delay, own_time = tick / _TICKS_PER_SECOND - now.timestamp(), datetime.now(UTC)
        is_skewed = abs(own_time - now) > _MAX_SKEW
        timer = _Timer(own_time + timedelta(seconds=delay), time.monotonic() + delay, is_skewed)
        with self._changed:
            if (task, tick) not in self._timers:
                self._timers[task, tick] = timer
                self._unsent.append((task, timer))
                self._changed.notify()

    def _run(self) -> None:
        while True:
            for task, timer in self._next():
                self._publish(task, timer)

    def _next(self) -> list[tuple[str, _Timer | None]]:
        """Waits until some messages may leave, and returns each one's task and timer."""
        with self._changed:
            while True:
                now = time.monotonic()
                ready = {t for t in self._requested if self._throttles[t].quiet_until <= now}
                for task in ready:
                    self._requested.remove(task)
                    self._throttles[task].sent(now)
                for task, tick in [key for key, timer in self._timers.items() if timer.due <= now]:
                    if self._timers.pop((task, tick)).fires_here:
                        ready.add(task)
                if ready or self._unsent:
                    unsent, self._unsent = self._unsent, []
                    return [*((task, None) for task in ready), *unsent]
                moments = [self._throttles[task].quiet_until for task in self._requested]
                moments += [timer.due for timer in self._timers.values()]
                self._changed.wait(min(moments) - now if moments else None)

    def _publish(self, task: str, timer: _Timer | None) -> None:
        try:
            app = celery_app()
            if app and timer and _has_quorum_queues(app):
                timer.fires_here = True
            elif app:
                eta = timer.eta if timer else None
                app.send_task(task, eta=eta, retry=False, ignore_result=True)
        except Exception as error:
            if not self._failing:
                logger.warning("The broker is away (%s); work waits for it.", type(error).__name__)
            self._failing = True
            with self._changed:
                self._requested.clear()
                self._unsent.clear()
        else:
            self._failing = False


def _has_quorum_queues(app: Celery) -> bool:
    """Says whether it uses RabbitMQ's quorum queues, which refuse an ETA under a second."""
    arguments = (queue.queue_arguments or {} for queue in app.amqp.queues.values())
    return any(each.get("x-queue-type") == "quorum" for each in arguments)


@cache
def _publisher(_process_id: int) -> _Publisher:
    """Returns this process's own publisher, since a thread doesn't survive a fork."""
    return _Publisher()
