"""Starting a worker's step server."""

import io
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connections

from workflows.definition.steps import registered
from workflows.engine.effects.steps.server import outlast_shutdown_signals, serve_worker
from workflows.queue.wakeups import celery_app


@dataclass
class _Fork:
    """A child process, with the methods that `Popen` has for one."""

    pid: int

    def poll(self) -> int | None:
        try:
            ended, status = os.waitpid(self.pid, os.WNOHANG)
        except ChildProcessError:  # Something else has waited for it.
            return 0
        return os.waitstatus_to_exitcode(status) if ended else None

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)


@dataclass(frozen=True)
class StepServer:
    process: "subprocess.Popen[bytes] | _Fork"
    requests: socket.socket


def start_server() -> StepServer:
    """Starts a fresh interpreter, which is safe at any time."""
    description = json.dumps(_describe_worker()).encode()
    ours, theirs = socket.socketpair()
    script = Path(__file__).with_name("server.py")
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-P", "-u", script, str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            # A kill of the worker's whole group must leave the server to kill the steps.
            process_group=0,
        )
    assert server.stdin
    with server.stdin:
        server.stdin.write(description)
    return StepServer(server, ours)


def fork_server() -> StepServer:
    """Forks this process, which must have no other thread."""
    from workflows.engine.effects.steps.connections import close_all  # Windows can't import it.

    worker = _describe_worker()
    close_all()
    sys.stdout.flush()
    ours, theirs = socket.socketpair()
    if pid := os.fork():
        theirs.close()
        return StepServer(_Fork(pid), ours)
    try:
        ours.close()
        _stand_apart()
        serve_worker(theirs, worker)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _stand_apart() -> None:
    """Gives a fork the process group, signals and streams that a fresh server has."""
    os.setpgid(0, 0)
    outlast_shutdown_signals()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    # A step process ends by being killed, which would lose what it had printed.
    sys.stdout = io.TextIOWrapper(
        io.FileIO(1, "w", closefd=False), sys.stdout.encoding, sys.stdout.errors, write_through=True
    )


def _describe_worker() -> dict[str, Any]:
    """Collects what the step server needs in order to load the project as this process has it."""
    ours = {name: getattr(settings, name) for name in dir(settings) if name.startswith("EZFLOW_")}
    return {
        "pid": os.getpid(),
        "path": [str(entry) for entry in sys.path],
        "argv": sys.argv,
        "celery_module": _celery_module(),
        # `ezflow serve` sets its base URL, and a test runner its databases, after start-up.
        "settings": {name: value for name, value in ours.items() if _is_plain(value)},
        "databases": {
            alias: {key: str(found[key]) for key in ("NAME", "HOST", "PORT") if found.get(key)}
            for alias, found in connections.settings.items()
        },
        "steps": {name: step.module for name, step in registered.items()},
        "log_level": logging.root.level if logging.root.handlers else None,
    }


def _is_plain(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return type(value) in (str, int, float, bool)


def _celery_module() -> str | None:
    """Finds the module that `celery -A` loaded, so that a step's tasks go to the same broker."""
    if app := celery_app():
        for name, module in list(sys.modules.items()):
            values = list(getattr(module, "__dict__", {}).values())
            is_projects = name != "__main__" and name.partition(".")[0] not in (
                "celery",
                "workflows",
            )
            if is_projects and any(value is app for value in values):
                return name
    return None
