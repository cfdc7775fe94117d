"""How `ezflow web` runs gunicorn. Its arguments and GUNICORN_CMD_ARGS override these."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gunicorn.glogging import Logger
from gunicorn.workers.gthread import ThreadWorker

from ezflow.server.wsgi import in_slots
from workflows.api.waiting import MAX_WAITING_CALLS
from workflows.job_watcher import stop_waiting


class RedactedLogger(Logger):  # type: ignore[misc]
    """Hands errors to Django's logging, and leaves requests to `ezflow.conf.logs.access_log`."""

    def setup(self, cfg: Any) -> None:
        self.error_log.propagate = True

    def access(self, *request: Any) -> None:
        pass


class Worker(ThreadWorker):  # type: ignore[misc]
    """Works on `threads` requests at a time, and starts further threads for calls that wait."""

    wsgi: Any

    def get_thread_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.cfg.threads + MAX_WAITING_CALLS)

    def load_wsgi(self) -> None:
        super().load_wsgi()
        self.wsgi = in_slots(self.wsgi, self.cfg.threads)

    def handle_exit(self, *signal: Any) -> None:
        super().handle_exit(*signal)
        stop_waiting()

    def handle_quit(self, *signal: Any) -> None:
        stop_waiting()
        super().handle_quit(*signal)


def when_ready(server: Any) -> None:
    # With --reuse-port only the workers have sockets, so gunicorn's own line names no address.
    if not server.LISTENERS:
        server.log.info("The workers listen at: %s", ",".join(server.cfg.bind))


logger_class = RedactedLogger
worker_class = "ezflow.server.gunicorn_config.Worker"
threads = 4
preload_app = True
control_socket_disable = True
