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

from ezflow.conf.base_settings import EFFECTS_QUEUE, TURNS_QUEUE
from ezflow.server import celery, wsgi
from workflows.api.waiting import MAX_WAITING_CALLS
from workflows.job_watcher import stop_waiting

logger = logging.getLogger(__name__)

GRACE_SECONDS = 3
REQUEST_SLOTS = 4
# waitress stores a body before any view sees it. This is above every view's own limit.
MAX_BODY_BYTES = 80 * 2**20


def run(listener: socket.socket, on_ready: Callable[[], None]) -> NoReturn:
    """Serve until SIGINT or SIGTERM, or until a part dies."""
    web = waitress.create_server(
        wsgi.in_slots(wsgi.application, REQUEST_SLOTS),
        sockets=[listener],
        threads=REQUEST_SLOTS + MAX_WAITING_CALLS,
        connection_limit=100 + MAX_WAITING_CALLS,
        max_request_body_size=MAX_BODY_BYTES,
        clear_untrusted_proxy_headers=False,  # Django weighs X-Forwarded-For and -Proto itself.
    )
    # An app consumes one set of queues, so the second pool needs an app of its own.
    workers = [
        _worker(celery.app, TURNS_QUEUE),
        _worker(celery.make_app(set_as_current=False), EFFECTS_QUEUE),
    ]
    beat = Service(celery.app, scheduler_cls=celery.app.conf.beat_scheduler)
    stop, hurry = threading.Event(), threading.Event()

    def on_signal(number: int, _: object) -> None:
        if number == signal.SIGINT or stop.is_set():
            hurry.set()
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    parts = [_spawn(part) for part in (web.run, beat.start, *(w.start for w in workers))]
    celery.sweep_at_boot()
    on_ready()
    while not stop.wait(0.5):
        if not all(part.is_alive() for part in parts):
            logger.critical("A part of the server has died, so the rest is stopping.")
            _exit(1)
    web.accepting = False
    stop_waiting()
    beat.stop()
    worker_shutting_down.send(sender="embedded", sig="SIGTERM", how="Warm", exitcode=0)
    _stop_gracefully(
        [web.task_dispatcher.shutdown, *(worker.pool.stop for worker in workers)], hurry
    )
    _exit(0)


def _worker(app: Celery, queue: str) -> Any:
    return app.WorkController(
        hostname=f"{queue}@embedded",
        queues=[queue],
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )


def _spawn(target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread


def _stop_gracefully(stoppers: list[Callable[[], object]], hurry: threading.Event) -> None:
    """Let running requests and calls end. After Ctrl-C or a second signal, they get a moment."""
    logging.disable()  # A stopped pool complains of each message that still reaches it.
    threads = [_spawn(stopper) for stopper in stoppers]
    while any(thread.is_alive() for thread in threads) and not hurry.is_set():
        time.sleep(0.05)
    deadline = time.monotonic() + GRACE_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


def _exit(status: int) -> NoReturn:
    # A normal exit would wait for every pool thread, however slow its partner.
    sys.stdout.flush()
    os._exit(status)
