"""Running effects side by side in a worker, while claims and results go in batches."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any
from uuid import UUID

from celery.signals import worker_shutting_down
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import QuerySet

from workflows.db import clock
from workflows.db.errors import describe_error
from workflows.db.sql import OUTAGES, Database, reconnecting
from workflows.definition.notifications import NOTIFICATION
from workflows.definition.steps import PYTHON
from workflows.engine.effects.attempts import perform, renew
from workflows.engine.effects.claims import LEASE, Attempt, claim_batch
from workflows.engine.effects.kinds import EffectError, FailureKind
from workflows.engine.effects.lanes import list_lanes
from workflows.engine.effects.results import Advance, record, run_effects
from workflows.engine.effects.shared_connections import unbound_connection
from workflows.engine.effects.thread_pool import ThreadPool
from workflows.engine.effects.thread_quotas import ThreadQuotas
from workflows.models import Effect
from workflows.models.monitoring import EffectsHeartbeat
from workflows.models.pauses import last_resumed
from workflows.queue.error_handling import log_errors, logger
from workflows.queue.wakeups import EFFECTS, collect_notifications, notify
from workflows.queue.work_queue import WorkQueue

# Slots are claimed this far ahead, so that a paced destination needs no claim for each call.
_AHEAD = timedelta(seconds=0.2)
_MAX_CLAIMS_IN_A_ROW = 8
_RENEW_EVERY = LEASE.total_seconds() / 4
# While effects run, poll for more this often: a notification may have gone to another process.
_POLL = 0.25
_LINGER = 0.04


class Dispatcher(WorkQueue):
    """Runs effects on threads. Its Celery task lasts while they do, so a warm shutdown waits."""

    def __init__(self, advance: Advance | None = None) -> None:
        super().__init__(EFFECTS, Effect.objects.all(), partial(run_effects, advance))
        self._advance = advance
        self._running: dict[tuple[UUID, UUID | None], Attempt] = {}
        self._finished: queue.SimpleQueue[Attempt] = queue.SimpleQueue()
        self._unrecorded: dict[tuple[UUID, UUID | None], Attempt] = {}
        self._threads = ThreadPool()
        self._renewed_at = 0.0
        self._next_slot: datetime | None = None
        self._draining = threading.Lock()
        self._requested, self._closing = threading.Event(), threading.Event()
        self._heartbeat = EffectsHeartbeat()
        worker_shutting_down.connect(self._stop_claiming)

    def next_due(self) -> datetime | None:
        """Says when the next effect may run, which for a paced one is not before its slot."""
        return min((lane.ready_at for lane in list_lanes()), default=None)

    def backlog(self, now: datetime) -> QuerySet[Any]:
        return super().backlog(now).filter(lane__in=[lane.name for lane in list_lanes()])

    def waiting_since(self) -> datetime | None:
        earliest = None
        # A subscriber that hangs has a queue however many workers there are.
        lanes = [it for it in list_lanes() if not (it.name and it.owner[2] == NOTIFICATION)]
        for lane in sorted(lanes, key=lambda lane: lane.ready_at):
            if earliest and earliest <= lane.ready_at:
                break
            since = max(lane.ready_at, last_resumed(lane.owner[1] if lane.name else None))
            earliest = min(since, earliest or since)
        return earliest

    def schedule(self, not_before: datetime | None = None) -> None:
        super().schedule(not_before)
        if EffectsHeartbeat.is_due():
            notify(self.task)

    def sweep(self, first_due_at: datetime | None) -> None:
        """Looks at the lanes instead, since the earliest effect may have to wait for its slot."""
        self.schedule()

    def drain(self) -> None:
        """Dispatches on this thread or, if another is at it, asks that one to poll again."""
        self._requested.set()
        while self._requested.is_set() and self._draining.acquire(blocking=False):
            try:
                with self._own_connection(), log_errors(self.task):
                    reconnecting(self.run_until_idle)
            finally:
                self._draining.release()

    @contextmanager
    def _own_connection(self) -> Iterator[None]:
        """Uses the same connection on whichever of Celery's threads, so that they open none."""
        threads_own = connections[DEFAULT_DB_ALIAS]
        # One that is open already, as in a worker that runs other tasks too, costs nothing more.
        if threads_own.vendor == "postgresql" and threads_own.connection is None:
            connections[DEFAULT_DB_ALIAS] = self._database
        try:
            yield
        finally:
            connections[DEFAULT_DB_ALIAS] = threads_own

    @cached_property
    def _database(self) -> Database:
        return unbound_connection()

    def close(self) -> None:
        """Closes the dispatcher's own connection."""
        self._database.close()

    def run_until_idle(self) -> None:
        """Claims, starts and records effects until none is running."""
        while True:
            self._requested.clear()
            try:
                # The effects that these results lead to are claimed next, with no message.
                with collect_notifications([self.task]):
                    self._record()
                self._threads.keep_a_standby()
                claimed = self._claim()
                self._renew()
                self._heartbeat.record()
            except OUTAGES as error:
                if not self._running:
                    raise
                # Results are held, not dropped: a payment that was made must be known to be.
                logger.warning("Effects wait for the database (%s).", describe_error(error))
                connection.close()
                time.sleep(1)
                continue
            claim_at = self._next_slot and self._next_slot - _AHEAD / 2
            if not self._running:
                if claim_at and not self._closing.is_set():
                    notify(self.task, claim_at)
                return
            # Quick calls that began together are recorded together, and more gather meanwhile.
            if claimed >= settings.EZFLOW_EFFECT_THREADS // 2:
                self._threads.wait_until_idle(_LINGER)
            elif claimed > 1:
                time.sleep(_LINGER)
            until_slot = (claim_at - clock.now()).total_seconds() if claim_at else _POLL
            self._requested.wait(min(until_slot, _POLL))

    def _record(self) -> None:
        while not self._finished.empty():
            attempt = self._finished.get()
            self._unrecorded[attempt.effect.id, attempt.effect.claim] = attempt
        if self._unrecorded:
            to_retry = record(list(self._unrecorded.values()), self._advance)
            held = {(attempt.effect.id, attempt.effect.claim): attempt for attempt in to_retry}
            for key in self._unrecorded.keys() - held.keys():
                del self._running[key]
            self._unrecorded = held

    def _claim(self) -> int:
        if not (before := len(self._running)):
            self._renewed_at = time.monotonic()
        threads = settings.EZFLOW_EFFECT_THREADS
        # Only what can start at once: a claimed call that never began would count as cut off.
        for _ in range(_MAX_CLAIMS_IN_A_ROW):
            if self._closing.is_set():
                break
            quotas = ThreadQuotas(threads, [each.effect for each in self._running.values()])
            batch = claim_batch(2 * threads, quotas, ahead=_AHEAD)
            self._next_slot = batch.next_slot
            for attempt in batch.attempts:
                self._running[attempt.effect.id, attempt.effect.claim] = attempt
                is_step = attempt.effect.kind == PYTHON
                self._threads.run(partial(self._perform, attempt), often_quick=is_step)
            if not batch.more:
                break
        else:
            self._requested.set()
        return len(self._running) - before

    def _renew(self) -> None:
        if self._running and time.monotonic() - self._renewed_at > _RENEW_EVERY:
            renew([attempt.effect for attempt in self._running.values()])
            self._renewed_at = time.monotonic()

    def _perform(self, attempt: Attempt) -> None:
        try:
            perform(attempt, in_worker=True)
        except BaseException:
            attempt.error = EffectError(FailureKind.CUT_OFF, "exited", "It exited.")
        self._finished.put(attempt)
        self._requested.set()

    def _stop_claiming(self, **_: Any) -> None:
        self._closing.set()
        self._next_slot = None
