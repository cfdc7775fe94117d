"""The interface through which a benchmark loads an engine, and EzFlow behind it."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from tempfile import TemporaryDirectory
from typing import Any

import psycopg

from benchmarks import load, marks
from tests.support.installations import Stack
from tests.support.servers import RedisServer

ORDER = "{{ input.order }}"
PYTHON = {"type": "PYTHON", "step": "stamp", "args": {"order": ORDER}}
SET = {"type": "SET", "values": {"order": ORDER}}
WAIT = {"type": "WAIT_FOR_EVENT", "event": "paid", "correlationId": ORDER, "onTimeout": "fail"}
APPROVER = "ops@example.com"
APPROVAL = {
    "type": "WAIT_FOR_APPROVAL",
    "approvers": [APPROVER],
    "message": ORDER,
    "timeout": "P1D",
}
DELAY = {"type": "DELAY", "duration": "{{ input.time }}"}


def _chain(slug: str, *nodes: dict[str, Any]) -> dict[str, Any]:
    return {
        "slug": slug,
        "nodes": [{"id": f"n{n}", **node} for n, node in enumerate(nodes)],
        "edges": [{"from": f"n{n - 1}", "to": f"n{n}"} for n in range(1, len(nodes))],
    }


DEFINITIONS = [
    _chain("python", PYTHON, WAIT | {"timeout": "P30D"}, PYTHON),
    _chain("set", SET, WAIT | {"timeout": "P30D"}, SET),
    _chain("timer", DELAY, PYTHON),
    _chain("approval", APPROVAL, PYTHON)
    | {"edges": [{"from": "n0", "to": "n1", "label": "approved"}]},
    _chain("approval-set", APPROVAL, SET)
    | {"edges": [{"from": "n0", "to": "n1", "label": "approved"}]},
]


def order_input(order: str, due: float = 0) -> dict[str, Any]:
    """About 1 KB that doesn't compress."""
    at = datetime.fromtimestamp(due, UTC).isoformat()
    return {"order": order, "time": at, "unixTime": due, "notes": secrets.token_urlsafe(700)}


def order_event(order: str) -> dict[str, Any]:
    return {"event": "paid", "correlationId": order, "payload": {"ok": True}}


class Engine:
    start_path: str
    events_path: str
    # Each counts all that has got so far since the measuring began.
    parked_query: str
    finished_query: str

    def __init__(self, ports: Sequence[int], key: str, marks_directory: str) -> None:
        self.ports, self.key, self.marks = ports, key, marks.Marks(marks_directory)

    def starts(
        self, workflow: str, orders: Sequence[str], due: float = 0, batch: int = 1
    ) -> list[bytes]:
        starts = [{"input": order_input(order, due)} for order in orders]
        return self._posts(self.start_path.format(workflow), starts, batch)

    def events(self, orders: Sequence[str], batch: int = 1) -> list[bytes]:
        return self._posts(self.events_path, [order_event(order) for order in orders], batch)

    def _posts(self, path: str, bodies: list[Any], batch: int) -> list[bytes]:
        if batch > 1:
            bodies = [bodies[first : first + batch] for first in range(0, len(bodies), batch)]
        return load.encode([(path, body) for body in bodies], self.key)

    def count(self, query: str) -> int:
        raise NotImplementedError

    def seconds_until(self, query: str, more: int, requests: Sequence[bytes]) -> float:
        """Time from the first request until the engine shows `more` runs in that state."""
        goal, began = self.count(query) + more, time.monotonic()
        load.send(requests, self.ports)
        self.wait_for(query, goal)
        return time.monotonic() - began

    def wait_for(self, query: str, goal: int) -> None:
        # Counting costs the database's time, so it is rare while much is left.
        deadline = time.monotonic() + 300
        while (left := goal - self.count(query)) > 0:
            if time.monotonic() > deadline:
                raise SystemExit(f"{left} runs did not get there: {query}")
            time.sleep(min(0.01 + left / 10_000, 0.5))


class OnPostgres(Engine):
    def __init__(self, database_url: str, ports: Sequence[int], key: str, marks: str) -> None:
        super().__init__(ports, key, marks)
        self.database = psycopg.connect(database_url, autocommit=True)

    def count(self, query: str) -> int:
        [(number,)] = self.database.execute(query)
        return int(number)


class EzFlow(OnPostgres):
    start_path = "/api/v1/workflows/{}/jobs"
    events_path = "/api/v1/events"

    def __init__(self, stack: Any, key: str) -> None:
        super().__init__(stack.database_url, [stack.port], key, stack.env[marks.VARIABLE])
        self.stack = stack
        self.count_from_now()

    def count_from_now(self) -> None:
        """Note where the Jobs stand, so that polling reads none that were there before."""
        recent = f"WHERE workspace_id = 1 AND created_at > '{datetime.now(UTC)}'"
        self.parked_query = f"SELECT count(*) FROM ezflow_waits_commwaitpool {recent}"
        self.finished_query = (
            f"SELECT count(*) FROM ezflow_workflows_job {recent} AND status = 'COMPLETED'"
        )


@contextmanager
def ezflow_on(
    postgres: Any,
    route: Callable[[str], str] = str,
    email_url: str = "smtp://127.0.0.1:9",
    **settings: str,
) -> Iterator[EzFlow]:
    """Run the Procfile's processes with their shipped defaults. Only the budget is raised.

    `route` turns the database's URL into the one that they use.
    """
    with TemporaryDirectory() as directory, RedisServer() as redis:
        settings |= {"EZFLOW_STEP_MODULES": "benchmarks.steps", marks.VARIABLE: directory}
        with Stack(directory, postgres, redis, email_url, **settings) as stack:
            stack.release()
            options = ["--budget", 10**6, "--member", APPROVER]
            key = stack.cli_json("workspace", "create", "default", *options)["liveKey"]
            stack.env["DATABASE_URL"] = route(stack.database_url)
            stack.start().wait_ready()
            for definition in DEFINITIONS:
                path = f"/api/v1/workflows/{definition['slug']}"
                stack.request("PUT", path, key=key, data=definition)
            engine = EzFlow(stack, key)
            with engine.database:
                yield engine
