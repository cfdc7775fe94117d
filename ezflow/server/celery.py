"""The Celery app of a standalone installation. A host project brings its own."""

import logging
import os
from collections import Counter
from typing import Any

from celery import Celery, signals
from django.conf import settings
from django.db import close_old_connections
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import RedisError

from ezflow import TASK_ROUTES
from ezflow.conf.base_settings import TURNS_QUEUE
from ezflow.server.broker_recovery import publishing_client

logger = logging.getLogger(__name__)

MAX_QUEUED = 1000
_SENDS_PER_LENGTH_CHECK = 50

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ezflow.settings")


class BoundedQueueCelery(Celery):
    """Adds nothing to a queue that no worker is reading. The sweep finds that work again."""

    _sent: Counter[str] = Counter()

    def send_task(self, name: str, *args: Any, **options: Any) -> Any:
        if not (name.startswith("ezflow.") and settings.EZFLOW_REDIS_URL):
            return super().send_task(name, *args, **options)
        queue = TASK_ROUTES.get(name, {}).get("queue", TURNS_QUEUE)
        with self.producer_or_acquire(options.get("producer")) as producer:
            redis = publishing_client(producer.connection)
            if self._sent[queue] % _SENDS_PER_LENGTH_CHECK == 0 and _is_full(redis, queue):
                return None
            self._sent[queue] += 1
            return super().send_task(name, *args, **options | {"producer": producer})

    # Celery puts $CELERY_BROKER_URL before any setting, and that would be another project's.
    def connection_for_read(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_read(url or settings.CELERY_BROKER_URL, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_write(url or settings.CELERY_BROKER_URL, **options)


def _is_full(redis: Any, queue: str) -> bool:
    try:
        return bool(redis.llen(queue) >= MAX_QUEUED)
    except RedisError:
        return False  # The send that follows reports it.


def make_app(*, set_as_current: bool) -> Celery:
    new = BoundedQueueCelery("ezflow", set_as_current=set_as_current)
    new.backend_cls = "disabled"  # Whatever $CELERY_RESULT_BACKEND says.
    new.config_from_object("django.conf:settings", namespace="CELERY")
    new.autodiscover_tasks()
    return new


app = make_app(set_as_current=True)
app.set_default()


@signals.setup_logging.connect
def keep_djangos_logging(**_: Any) -> None:
    """Stop Celery from replacing the handler that redacts. Having any receiver does that."""


@signals.task_prerun.connect
def drop_dead_connections(task: Any, **_: Any) -> None:
    if not task.request.is_eager:
        close_old_connections()


@signals.worker_ready.connect
def sweep_at_boot(**_: Any) -> None:
    try:
        app.send_task("ezflow.sweep")
        # Beat first asks an hour after its own start, which frequent restarts would never reach.
        app.send_task("ezflow.prune")
        # Clicks are taken even while no worker runs the sweep.
        app.send_task("ezflow.slack_sockets")
    except OperationalError as error:
        logger.warning("The first sweep is left to beat: %s", error)
