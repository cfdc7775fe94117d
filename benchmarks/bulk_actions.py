"""Cancels all that match from the console, with every process killed halfway through.

The kill comes in the middle of a batch, after its Jobs have been changed and before it commits.
Other Jobs start and resume during the second half.
"""

import argparse
import re
import statistics
import sys
import time
from http.cookies import SimpleCookie
from typing import Any
from urllib.parse import urlencode
from uuid import uuid4

import psycopg

from benchmarks import load
from benchmarks.engines import EzFlow, ezflow_on
from benchmarks.million import fill
from benchmarks.upgrades import run_another_job
from tests.support.servers import PostgresServer

MAX_OTHERS_SECONDS = 1
_LOG_IN = """
from django.test import Client
from workflows.workspaces.members import add_member
from workflows.workspaces.models import Workspace
client = Client()
client.force_login(add_member(Workspace.objects.get(), "bulk@example.com", "operator").user)
print("; ".join(f"{name}={cookie.value}" for name, cookie in client.cookies.items()))
"""
_ITEMS = "ezflow_workflows_bulkitem"
_RUNNING = "SELECT count(*) FROM ezflow_workflows_bulkaction WHERE finished_at IS NULL"
_CANCELLED = "SELECT count(*) FROM ezflow_workflows_job WHERE status = 'CANCELLED'"
_CANCELS = "SELECT count(*) FROM ezflow_workflows_historyentry WHERE kind = 'job_cancelled'"
_BLOCKED = f"""SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
    AND wait_event_type = 'Lock' AND query LIKE 'UPDATE "{_ITEMS}"%'"""


class Operator:
    """A member's browser, without scripts."""

    def __init__(self, stack: Any) -> None:
        self.stack, self.cookies = stack, SimpleCookie()
        self.cookies.load(stack.cli("shell", "-v0", "-c", _LOG_IN).stdout)

    def request(self, address: str, form: dict[str, str] | None = None) -> Any:
        headers = {
            "Cookie": "; ".join(f"{name}={each.value}" for name, each in self.cookies.items()),
            "Content-Type": "application/x-www-form-urlencoded",
        }
        method, body = ("POST", urlencode(form)) if form else ("GET", None)
        answer = self.stack.request(method, address, body=body, headers=headers)
        assert answer.status == (302 if form else 200), (answer.status, answer.headers, answer.text)
        for cookie in answer.headers.get_all("Set-Cookie", []):
            self.cookies.load(cookie)
        return answer


def measure(engine: EzFlow, jobs: int) -> tuple[bool, float]:
    """Returns whether each Job was cancelled once, and the longest time that another Job took."""
    stack = engine.stack
    fill(engine, jobs)
    stack.start().wait_ready()
    stack.kill("worker")
    operator = Operator(stack)
    address = "/admin/ezflow/console/default/jobs/cancel/?workflow=set&all=on"
    asked = operator.request(address).text
    fields = dict(re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', asked))
    began = time.monotonic()
    report = operator.request(address, fields).headers["Location"]
    print(f"Confirming {jobs:,} Jobs: {time.monotonic() - began:.2f} s")
    load.send(engine.starts("set", [uuid4().hex]), engine.ports)  # A newer Job that matches.

    with psycopg.connect(stack.database_url) as holder:
        middle = f"SELECT id FROM {_ITEMS} ORDER BY id OFFSET {jobs // 2} LIMIT 1"
        holder.execute(f"SELECT 1 FROM {_ITEMS} WHERE id = ({middle}) FOR UPDATE")
        stack.start("worker")
        engine.wait_for(_BLOCKED, 1)
        stack.kill()
    before_kill = engine.count(_CANCELLED)

    stack.start().wait_ready()
    engine.count_from_now()
    run_another_job(engine)  # It starts the process for Python steps.
    began, at_first, others = time.monotonic(), engine.count(_CANCELLED), [run_another_job(engine)]
    while engine.count(_RUNNING):
        time.sleep(0.25)
        others.append(run_another_job(engine))
    rate = (jobs - at_first) / (time.monotonic() - began)
    summary = re.findall(r'<h2 role="status">(.*?)<', operator.request(report).text)
    counts = engine.count(_CANCELLED), engine.count(_CANCELS)
    print(f"Killed after {before_kill:,}; then {rate:,.0f} a second. The report says: {summary}")
    print(f"Cancelled Jobs: {counts[0]:,}. Cancellations in their histories: {counts[1]:,}.")
    median, slowest = statistics.median(others), max(others)
    print(f"Another Job: median {median * 1000:.0f} ms, slowest {slowest * 1000:.0f} ms")
    is_right = counts == (jobs, jobs) and summary == [f"Cancelled {jobs:,} Jobs."]
    return is_right and 0 < before_kill < jobs, slowest


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.bulk_actions", description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000, help="an even number, 300 or more")
    with PostgresServer(fsync=True) as postgres, ezflow_on(postgres) as engine:
        is_right, slowest = measure(engine, parser.parse_args().jobs)
    sys.exit(0 if is_right and slowest < MAX_OTHERS_SECONDS else "A target was missed.")


if __name__ == "__main__":
    main()
