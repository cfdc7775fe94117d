"""The step server, which has Django loaded and forks a worker's step processes.

It runs no step itself, so it is always free to kill one, and it kills them all when its worker
has gone. A running worker has threads and open connections, and is unsafe to fork. So the server
is either forked before the worker runs, or started as a script that loads Django anew.

To ask for a process, the worker sends two sockets. The new process takes calls on the first. The
second is its lifeline: when the worker shuts it the process is killed, and when the process ends
its exit code is written there.
"""

import gc
import json
import os
import selectors
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

# A process that the worker forked may keep the worker's sockets open after it has died.
_CHECK_WORKER_EVERY = 0.5


class Server:
    def __init__(self, requests: socket.socket, serve: Callable[[int, int], None]) -> None:
        self._requests, self._serve = requests, serve
        self._lifelines: dict[int, socket.socket] = {}
        self._signals, self._signal_writer = socket.socketpair()
        self._signal_writer.setblocking(False)
        self._selector = selectors.PollSelector()
        self._selector.register(requests, selectors.EVENT_READ)
        self._selector.register(self._signals, selectors.EVENT_READ)

    def run(self, worker_pid: int) -> None:
        """Forks, kills and reaps step processes until the worker has gone."""
        signal.signal(signal.SIGCHLD, _do_nothing)
        signal.set_wakeup_fd(self._signal_writer.fileno())
        try:
            while os.getppid() == worker_pid:
                for key, _ in self._selector.select(_CHECK_WORKER_EVERY):
                    if key.fileobj is self._signals:
                        self._signals.recv(4096)
                    elif key.fileobj is not self._requests:
                        self._selector.unregister(key.fileobj)
                        _kill(key.data)
                    elif sockets := socket.recv_fds(self._requests, 1, 2)[1]:
                        self._fork(sockets[0], socket.socket(fileno=sockets[1]))
                    else:
                        return
                self._reap()
        finally:
            for pid in self._lifelines:
                _kill(pid)

    def _fork(self, calls: int, lifeline: socket.socket) -> None:
        server_pid = os.getpid()
        try:
            pid = os.fork()
        except OSError:
            lifeline.close()  # Out of memory or processes. The worker sees both sockets close.
        else:
            if pid == 0:
                lifeline.close()
                self._become_step_process(calls, server_pid)
            self._lifelines[pid] = lifeline
            self._selector.register(lifeline, selectors.EVENT_READ, pid)
        os.close(calls)

    def _become_step_process(self, calls: int, server_pid: int) -> NoReturn:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            ours = self._requests, self._signals, self._signal_writer, *self._lifelines.values()
            for each in ours:
                each.close()
            self._serve(calls, server_pid)
        except BaseException as error:
            # Not its message, which may quote run data.
            traceback.print_tb(error.__traceback__)
            print(f"{type(error).__name__} ended a step process.", file=sys.stderr)
        finally:
            os._exit(1)

    def _reap(self) -> None:
        for pid in list(self._lifelines):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                _kill(pid)
                with self._lifelines.pop(pid) as lifeline:
                    with suppress(KeyError):
                        self._selector.unregister(lifeline)
                    with suppress(OSError):
                        lifeline.send(b"%d" % os.waitstatus_to_exitcode(status))


def _kill(pid: int) -> None:
    """Kills a step process's group, which includes the programs that its steps started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _do_nothing(*_: object) -> None:
    """Handles a signal. Unlike SIG_IGN, a handler is not passed on to the programs a step runs."""


def _load_project(worker: dict[str, Any]) -> None:
    """Sets Django up as the worker has it, including what the worker changed after starting."""
    sys.path[:], sys.argv[:] = worker["path"], worker["argv"]
    if worker["celery_module"]:
        import_module(worker["celery_module"])
    import django
    from django.conf import settings

    for name, value in worker["settings"].items():
        setattr(settings, name, value)
    for alias, address in worker["databases"].items():
        settings.DATABASES[alias].update(address)
    django.setup()


def outlast_shutdown_signals() -> None:
    """Some platforms signal every process at a shutdown. The worker decides when steps end."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _do_nothing)
        signal.siginterrupt(number, False)


def main() -> NoReturn:
    outlast_shutdown_signals()
    gc.disable()
    requests = socket.socket(fileno=int(sys.argv[1]))
    requests.set_inheritable(False)
    worker = json.load(sys.stdin)
    _load_project(worker)
    serve_worker(requests, worker)


def serve_worker(requests: socket.socket, worker: dict[str, Any]) -> NoReturn:
    from workflows.engine.effects.steps import process

    serve = process.prepare(worker)
    # Searching these objects for garbage would make each step process copy their pages.
    gc.freeze()
    gc.enable()
    try:
        Server(requests, serve).run(worker["pid"])
    finally:
        os._exit(0)  # A thread that a module started must not keep the server alive.


if __name__ == "__main__":
    main()
