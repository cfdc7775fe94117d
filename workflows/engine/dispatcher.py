"""Running effects side by side in a worker, while claims and results go in batches."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any
from uuid import UUID

from celery.signals import worker_shutting_down
from django.db import connection, connections

from workflows.engine import effects
from workflows.engine.chores import Chore
from workflows.engine.effects import Attempt
from workflows.engine.faults import OUTAGES, logger
from workflows.engine.nudges import EFFECTS
from workflows.engine.shares import Shares
from workflows.models import Effect

THREADS = 64
_RENEW_EVERY = effects.LEASE.total_seconds() / 4
# While effects run, look for more this often: a nudge may have gone to another process.
_POLL = 0.25


class Dispatcher(Chore):
    """Its Celery task lasts while any effect runs, so a warm shutdown waits for them."""

    def __init__(self) -> None:
        super().__init__(EFFECTS, Effect.objects.all(), effects.run_effects)
        self._running: dict[tuple[UUID, UUID | None], Effect] = {}
        self._finished: queue.SimpleQueue[Attempt] = queue.SimpleQueue()
        self._unrecorded: list[Attempt] = []
        self._renewed_at = self._looked_past_at = 0.0
        self._closing = threading.Event()
        worker_shutting_down.connect(self._stop_claiming)

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(THREADS, thread_name_prefix="ezflow-effect")

    def shift(self) -> None:
        while True:
            self._asked.clear()
            try:
                self._record()
                self._claim()
                self._renew()
            except OUTAGES as error:
                if not self._running:
                    raise
                # Results are held, not dropped: a payment that was made must be known to be.
                logger.warning("Effects wait for the database (%s).", type(error).__name__)
                connection.close()
                time.sleep(1)
                continue
            if not self._running:
                return
            self._asked.wait(_POLL)

    def _record(self) -> None:
        while not self._finished.empty():
            self._unrecorded.append(self._finished.get())
        if self._unrecorded:
            effects.record(self._unrecorded)
            for attempt in self._unrecorded:
                del self._running[attempt.effect.id, attempt.effect.claim]
            self._unrecorded = []

    def _claim(self) -> None:
        shares = Shares(THREADS, self._running.values())
        # Looking past a group that has its share reads all its backlog, so not after each result.
        may_look_past = time.monotonic() - self._looked_past_at > _POLL
        # Only what can start at once: a claimed call that never began would count as cut off.
        while shares.free and not self._closing.is_set():
            for attempt in effects.claim(shares.free, shares):
                self._running[attempt.effect.id, attempt.effect.claim] = attempt.effect
                self._pool.submit(self._perform, attempt)
            if not (shares.passed_over and may_look_past):
                return
            self._looked_past_at = time.monotonic()

    def _renew(self) -> None:
        if self._running and time.monotonic() - self._renewed_at > _RENEW_EVERY:
            effects.renew(self._running.values())
            self._renewed_at = time.monotonic()

    def _perform(self, attempt: Attempt) -> None:
        try:
            effects.perform(attempt)
        except BaseException:
            attempt.error = effects.EffectError(effects.Trouble.CUT_OFF, "exited", "It exited.")
        self._finished.put(attempt)
        self._asked.set()
        # Idle threads would otherwise hold a connection each.
        connections.close_all()

    def _stop_claiming(self, **_: Any) -> None:
        self._closing.set()
