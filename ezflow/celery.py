"""The Celery app of a standalone installation. A host project brings its own."""

import logging
import os
from functools import partial
from typing import Any

from celery import Celery, signals
from celery.beat import Scheduler
from celery.worker.consumer import Consumer
from django.db import close_old_connections
from kombu import Connection
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ezflow.settings")


class PromptConsumer(Consumer):
    """Tries a lost broker every 2 s. Celery backs off to 30 s, and every timer would wait."""

    def ensure_connected(self, conn: Connection) -> Connection:
        conn.ensure_connection = partial(conn.ensure_connection, interval_step=0)  # type: ignore[method-assign]
        return super().ensure_connected(conn)


class PromptScheduler(Scheduler):
    """Keeps no file, and with no broker at boot tries at each tick instead of backing off."""

    def _ensure_connected(self) -> Any:
        return self.connection


def make_app(*, set_as_current: bool) -> Celery:
    new = Celery("ezflow", set_as_current=set_as_current)
    new.config_from_object("django.conf:settings", namespace="CELERY")
    new.autodiscover_tasks()
    return new


app = make_app(set_as_current=True)
app.set_default()


@signals.setup_logging.connect
def keep_djangos_logging(**_: Any) -> None:
    """Having any receiver stops Celery from replacing the handler that redacts."""


@signals.task_prerun.connect
def drop_dead_connections(task: Any, **_: Any) -> None:
    if not task.request.is_eager:
        close_old_connections()


@signals.worker_ready.connect
def sweep_at_boot(**_: Any) -> None:
    try:
        app.send_task("ezflow.sweep")
    except OperationalError as error:
        logger.warning("The first sweep is left to beat: %s", error)
