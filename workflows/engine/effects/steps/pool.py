"""A worker's step processes. Each runs one step at a time, so killing it harms no other step."""

import logging
import os
import signal
import socket
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any

from workflows.definition.steps import registered
from workflows.engine.effects.call_start import before_call
from workflows.engine.effects.steps import launch
from workflows.engine.effects.steps.channel import Channel

_START_SECONDS = 120
_STOP_SECONDS = 10
# The pool grows only when no process has come free for this long, so quick steps share a few.
_SHARE_SECONDS = 0.01
_IDLE_SECONDS = 10.0


class NotStartedError(Exception):
    """No process took the call, so the step surely did not run."""


class ProcessDiedError(Exception):
    """The process ended during the call. The message says how."""


class StepProcess:
    def __init__(self, server: socket.socket) -> None:
        """Asks the step server for a new process, and waits until that is ready."""
        calls, their_calls = socket.socketpair()
        self._lifeline, their_lifeline = socket.socketpair()
        self._channel = Channel(calls)
        self.idle_since = 0.0
        try:
            with their_calls, their_lifeline:
                socket.send_fds(server, [b"+"], [their_calls.fileno(), their_lifeline.fileno()])
            self.pid: int = self._channel.receive(time.monotonic() + _START_SECONDS)["pid"]
        except OSError:
            self.close()
            raise

    def call(self, call: dict[str, Any], seconds: float) -> dict[str, Any]:
        """Returns the process's reply. If there is none in time, kills it and raises."""
        deadline = time.monotonic() + seconds
        try:
            self._channel.send(call, deadline)
        except OSError:
            raise NotStartedError from None
        try:
            while "log" in (reply := self._channel.receive(deadline)):
                logging.root.handle(logging.makeLogRecord(reply["log"]))
        except TimeoutError:
            self._stop()
            raise
        except (OSError, ValueError):
            raise ProcessDiedError(self._stop()) from None
        return reply

    def close(self) -> None:
        """Lets go of the process, which makes the step server kill it."""
        self._channel.close()
        self._lifeline.close()

    def _stop(self) -> str:
        """Kills the process, waits until it has ended, and says how it ended."""
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        with suppress(OSError, ValueError):
            self._lifeline.settimeout(_STOP_SECONDS)
            code = int(self._lifeline.recv(16))
            return f"exit status {code}" if code >= 0 else signal.Signals(-code).name
        with suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)
        return "cause unknown"


class StepPool:
    """Starts as many processes as there are calls, and reuses each until it falls idle."""

    def __init__(self) -> None:
        self._idle: list[StepProcess] = []
        self._busy = 0
        self._released = threading.Condition()
        self._starting = threading.Lock()
        self.server: launch.StepServer | None = None
        threading.Thread(target=self._end_idle_processes, name="ezflow-steps", daemon=True).start()

    def call(self, call: dict[str, Any], seconds: float) -> dict[str, Any]:
        """Has a process answer the call, within `seconds` of receiving it."""
        while True:
            process, is_new = self._take_idle(wait=0), False
            if not process:
                with self._starting:
                    process = self._take_idle(wait=_SHARE_SECONDS)
                    if not process:
                        process, is_new = self._start(), True
            try:
                return self._call_on(process, call, seconds)
            except NotStartedError:
                # One that was killed while idle is passed over.
                if is_new:
                    raise

    def _call_on(
        self, process: StepProcess, call: dict[str, Any], seconds: float
    ) -> dict[str, Any]:
        reusable = True
        with self._released:
            self._busy += 1
        try:
            # Its Job may have been cancelled while the process started.
            before_call()
            reusable = False
            reply = process.call(call, seconds)
            reusable = reply["reusable"]
            return reply
        finally:
            with self._released:
                self._busy -= 1
                if reusable:
                    process.idle_since = time.monotonic()
                    self._idle.append(process)
                    self._released.notify()
                else:
                    process.close()

    def _take_idle(self, wait: float) -> StepProcess | None:
        with self._released:
            if self._busy:
                self._released.wait_for(lambda: self._idle, wait)
            # The latest first, so that those which aren't needed stay idle and end.
            return self._idle.pop() if self._idle else None

    def _start(self) -> StepProcess:
        try:
            if self.server and self.server.process.poll() is not None:
                self.server.requests.close()
                self.server = None
            self.server = self.server or launch.start_server()
            return StepProcess(self.server.requests)
        except OSError as error:
            if self.server and isinstance(error, TimeoutError):
                self.server.process.kill()
            raise NotStartedError(type(error).__name__) from None

    def _end_idle_processes(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS / 2)
            with self._released:
                oldest_kept = time.monotonic() - _IDLE_SECONDS
                # One stays, so that the next step starts at once.
                while len(self._idle) > 1 and self._idle[0].idle_since < oldest_kept:
                    self._idle.pop(0).close()


_pool_lock = threading.Lock()


def step_pool() -> StepPool:
    """Returns this process's own pool. A prefork worker has one in each child."""
    with _pool_lock:
        return _pool_of(os.getpid())


def fork_step_server() -> None:
    """Starts the step server now, so that it shares this process's memory and needs no loading.

    Only for a worker that has set Django up, and has yet to start a thread.
    """
    if registered and hasattr(os, "fork"):
        server = launch.fork_server()
        step_pool().server = server


@cache
def _pool_of(_process_id: int) -> StepPool:
    return StepPool()
