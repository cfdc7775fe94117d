"""Kinds of owed work. Each is found in the database, and done in batches by its Celery task."""

import threading
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from celery import shared_task
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from workflows.engine.faults import OUTAGES, logger, report
from workflows.engine.nudges import nudge

BATCH = 100
# While work keeps coming, pausing between small batches makes them larger and so cheaper.
_LINGER = 0.025
# A drain hands its thread back this often, so that a worker can shut down.
_SHIFT = 2.0
# Work that is due and can't be had is locked by someone else: look again soon.
_LOOK_AGAIN = timedelta(milliseconds=50)
# Overrides a host's time limit for tasks, which would kill every effect that is running.
_NO_LIMIT = 365 * 24 * 3600
# SQLite has one writer and no queue: the others try every 0.1 s. A drain that never let go for
# that long would shut out starts and answers until they timed out.
_SQLITE_STRETCH = 0.4
_SQLITE_REST = 0.11

chores: dict[str, "Chore"] = {}


class Chore:
    """`rows` have a `due_at`; `work` does one batch of those that are due, and counts them."""

    def __init__(self, task: str, rows: QuerySet[Any], work: Callable[[], int]) -> None:
        self.task, self.work = task, work
        self._due_times = rows.filter(due_at__isnull=False).order_by("due_at")
        self._draining = threading.Lock()
        self._asked = threading.Event()

    def next_due(self) -> datetime | None:
        due_at: datetime | None = self._due_times.values_list("due_at", flat=True).first()
        return due_at

    def schedule(self, not_before: datetime | None = None) -> None:
        if due_at := self.next_due():
            nudge(self.task, max(due_at, not_before or due_at))

    def drain(self) -> None:
        """One thread a process drains. A call meanwhile only asks it for another pass."""
        self._asked.set()
        while self._asked.is_set() and self._draining.acquire(blocking=False):
            try:
                self.shift()
            except OUTAGES as error:
                logger.warning("%s waits for the database (%s).", self.task, type(error).__name__)
                connection.close()
                return
            except Exception as error:
                report(self.task, error)
                return
            finally:
                self._draining.release()

    def shift(self) -> None:
        rested_at = time.monotonic()
        ends = rested_at + _SHIFT
        while True:
            self._asked.clear()
            done = self.work()
            if time.monotonic() > ends:
                self._asked.clear()
                nudge(self.task)
                return
            if done <= 1 and not self._asked.is_set():
                break
            if connection.vendor == "sqlite" and time.monotonic() - rested_at > _SQLITE_STRETCH:
                time.sleep(_SQLITE_REST)
                rested_at = time.monotonic()
            elif 1 < done < BATCH:
                time.sleep(_LINGER)
        self.schedule(timezone.now() + _LOOK_AGAIN if done == 0 else None)


def register_chore(chore: Chore) -> None:
    if chores.setdefault(chore.task, chore) is not chore:
        raise ValueError(f"The chore {chore.task} is registered twice.")

    @shared_task(
        name=chore.task, ignore_result=True, time_limit=_NO_LIMIT, soft_time_limit=_NO_LIMIT
    )
    def drain() -> None:
        chore.drain()


def run_due_work() -> None:
    """Do, on this thread, all that is owed by now and all that it leads to. For tests."""
    while sum(chore.work() for chore in chores.values()):
        pass
