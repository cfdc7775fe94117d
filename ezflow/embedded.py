"""Web server, Celery workers and beat in one process."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

import waitress
from celery import Celery
from celery.beat import Service
from celery.signals import worker_shutting_down

from ezflow import celery, wsgi
from ezflow.base_settings import EFFECTS_QUEUE, TURNS_QUEUE

logger = logging.getLogger(__name__)

GRACE_SECONDS = 3
# waitress stores a body before any view sees it. This is above every view's own limit.
MAX_BODY_BYTES = 32 * 2**20


def run(listener: socket.socket, on_ready: Callable[[], None]) -> NoReturn:
    """Serve until SIGINT or SIGTERM, or until a part dies."""
    web = waitress.create_server(
        wsgi.application, sockets=[listener], threads=4, max_request_body_size=MAX_BODY_BYTES
    )
    # An app consumes one set of queues, so the second pool needs an app of its own.
    workers = [
        _worker(celery.app, TURNS_QUEUE),
        _worker(celery.make_app(set_as_current=False), EFFECTS_QUEUE),
    ]
    beat = Service(celery.app, scheduler_cls=celery.app.conf.beat_scheduler)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    parts = [_thread(part) for part in (web.run, beat.start, *(w.start for w in workers))]
    celery.sweep_at_boot()
    on_ready()
    while not stop.wait(0.5):
        if not all(part.is_alive() for part in parts):
            logger.critical("A part of the server has died, so the rest is stopping.")
            _exit(1)
    web.accepting = False
    beat.stop()
    worker_shutting_down.send(sender="embedded", sig="SIGTERM", how="Warm", exitcode=0)
    _finish([web.task_dispatcher.shutdown, *(worker.pool.stop for worker in workers)])
    _exit(0)


def _worker(app: Celery, queue: str) -> Any:
    return app.WorkController(
        hostname=f"{queue}@embedded",
        queues=[queue],
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )


def _thread(target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread


def _finish(stoppers: list[Callable[[], object]]) -> None:
    """Give running requests and tasks a moment. What is cut off is taken up at the next start."""
    logging.disable()  # A stopped pool complains of each message that still reaches it.
    deadline = time.monotonic() + GRACE_SECONDS
    for thread in [_thread(stopper) for stopper in stoppers]:
        thread.join(max(0, deadline - time.monotonic()))


def _exit(status: int) -> NoReturn:
    # A normal exit would wait for every pool thread, however slow its partner.
    sys.stdout.flush()
    os._exit(status)
