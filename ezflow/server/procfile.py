"""The Procfile's processes. Each loads what it needs, then becomes gunicorn or Celery.

Further arguments go to that program.
"""

import gc
import io
import logging
import os
import socket
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import django
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.core.management import call_command, execute_from_command_line

from ezflow.conf import environment, variables
from ezflow.conf.base_settings import EFFECTS_QUEUE, ENGINE_CHECKS, TURNS_QUEUE
from ezflow.server.sockets import listen

logger = logging.getLogger(__name__)


def run(name: str, arguments: list[str]) -> None:
    environment.parse(os.environ, required=("DATABASE_URL", "REDIS_URL"))
    load(name)
    # What start-up built lives for ever. Searching it for garbage stalls a process for 0.1 s,
    # and makes its forks copy its pages.
    gc.freeze()
    PROCESSES[name](arguments)


def load(name: str) -> None:
    """Set Django up and check it, as far as this process needs. It keeps all that it imports."""
    # Celery would run every check, and so import every view.
    os.environ["CELERY_SKIP_CHECKS"] = "true"
    if name == "beat" and settings.SETTINGS_MODULE == "ezflow.settings":
        # It only sends tasks' names. Other settings may bring tasks or a scheduler of their own.
        settings.INSTALLED_APPS = []
        django.setup()
        return
    django.setup()
    tags = None if name in ("release", "web") else [ENGINE_CHECKS]
    call_command("check", tags=tags, stdout=io.StringIO())


def _release(arguments: list[str]) -> None:
    execute_from_command_line(["ezflow", "migrate", "--no-input", *arguments])


def _read_number(name: str, default: int) -> int:
    try:
        return variables.small_number(os.environ.get(name, "").strip() or str(default))
    except ValueError as error:
        raise environment.SettingsError(f"{name} {error}") from None


def _web(arguments: list[str]) -> None:
    port = _read_number("PORT", default=8000)
    # gunicorn reads this one as it is imported.
    os.environ["WEB_CONCURRENCY"] = str(_read_number("WEB_CONCURRENCY", default=2))
    from gunicorn.app.wsgiapp import WSGIApplication
    from gunicorn.config import Config

    options = Config()
    given = [*options.get_cmd_args_from_env(), *arguments]
    # Once it is handed a socket, gunicorn ignores the user's own --bind.
    if not options.parser().parse_args(given).bind:
        arguments = [*_bind_arguments(port, is_stock=not given), *arguments]
    config = "--config=python:ezflow.server.gunicorn_config"
    sys.argv = ["gunicorn", config, *arguments, "ezflow.server.wsgi"]
    WSGIApplication().run()


def _bind_arguments(port: int, *, is_stock: bool) -> list[str]:
    host = os.environ.get("EZFLOW_HOST", "").strip() or "0.0.0.0"
    listener = listen(host, port, advice="Check EZFLOW_HOST and PORT")
    # A socket for each worker spreads kept-alive connections. But it fails with --max-requests
    # or a Unix socket, and would open an IPv6 address to IPv4.
    if sys.platform != "linux" or not is_stock or ":" in host:
        return [f"--bind=fd://{listener.detach()}"]
    listener.close()
    return [f"--bind={host}:{port}", "--reuse-port"]


def _celery(program: str, arguments: list[str], **options: Any) -> None:
    """Run a Celery program. Its command line takes 10 MB, so is loaded only to read arguments."""
    from ezflow.server.celery import app

    if arguments:
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in options.items()
        ]
        app.start(["--quiet", program, *flags, *arguments])
    elif program == "beat":
        app.Beat(quiet=True).run()
    else:
        worker = app.Worker(quiet=True, **options)
        worker.start()
        sys.exit(worker.exitcode)


def _worker(name: str, queue: str, arguments: list[str]) -> None:
    # Celery's warning spans lines outside the log's format, and takes any unnamed group for root.
    warnings.simplefilter("ignore", SecurityWarning)
    if sys.platform != "win32" and os.geteuid() == 0:
        logger.warning("This worker runs as root, and so will its Python steps.")
    quiet = dict.fromkeys(("without_gossip", "without_mingle", "without_heartbeat"), True)
    _celery("worker", arguments, queues=queue, hostname=f"{name}@{socket.gethostname()}", **quiet)


def _effects(arguments: list[str]) -> None:
    from ezflow.server.celery import app
    from workflows.engine.effects import fork_step_server

    # A server forked now would escape arguments such as --uid, and run the steps as root.
    if not arguments:
        app.loader.import_default_modules()  # A `tasks.py` may register steps.
        fork_step_server()
    _worker("effects", EFFECTS_QUEUE, arguments)


PROCESSES: dict[str, Callable[[list[str]], None]] = {
    "release": _release,
    "web": _web,
    "worker": partial(_worker, "worker", TURNS_QUEUE),
    "effects": _effects,
    "beat": partial(_celery, "beat"),
}
