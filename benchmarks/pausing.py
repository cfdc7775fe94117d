"""Whether 100,000 paused Jobs cost idle CPU or slow another workflow, and all go on afterwards.

    python -m benchmarks.pausing [--jobs N]

It runs the Procfile's processes on PostgreSQL and Redis. Half of the Jobs are paused at a call that
is due, and half before their first turn. While they drain, the workflow is paused again and again.
"""

import argparse
import statistics
import time
from contextlib import ExitStack
from typing import Any

import psycopg

from benchmarks.schedules import idle
from benchmarks.stack import new_stack
from tests.support.http import HttpServer
from tests.support.processes import wait_until

# In percent of one core, beyond what is used with no Job.
MAX_EXTRA_IDLE_CPU = 1.0
MAX_SLOWDOWN = 1.5
PAUSES_UNDER_LOAD = 5
LIST_LENGTH = 1000
_TIMEOUT = 1800

_DUE = "SELECT count(*) FROM ezflow_workflows_job WHERE due_at <= now()"
_UNFINISHED = "SELECT count(*) FROM ezflow_workflows_job WHERE finished_at IS NULL"
_STEPS = "SELECT count(*) FROM ezflow_workflows_step"


class Trial:
    def __init__(self, system: Any, database: Any, partner: Any) -> None:
        self.system, self.database, self.partner = system, database, partner
        created = system.cli_json("workspace", "create", "default", "--budget", "1000000")
        self.key = created["liveKey"]
        for slug in ("paused", "other"):
            call = {"id": "pay", "type": "HTTP", "method": "POST", "url": f"{partner.url}/{slug}"}
            self.call("PUT", slug, {"slug": slug, "nodes": [call]})

    def call(self, method: str, path: str, data: object = None) -> Any:
        answer = self.system.request(method, f"/api/v1/workflows/{path}", key=self.key, data=data)
        assert answer.status < 300, answer
        return answer.json()

    def count(self, query: str) -> int:
        return int(self.database.execute(query).fetchone()[0])

    def start(self, jobs: int) -> None:
        for first in range(0, jobs, LIST_LENGTH):
            self.call("POST", "paused/jobs", [{}] * min(LIST_LENGTH, jobs - first))
        wait_until(lambda: not self.count(_DUE), "the turns", _TIMEOUT, interval=0.5)

    def milliseconds_per_other_job(self) -> float:
        def one() -> float:
            began = time.perf_counter()
            assert self.call("POST", "other/jobs?wait=30", {})["status"] == "COMPLETED"
            return 1000 * (time.perf_counter() - began)

        return statistics.median(one() for _ in range(40))

    def steps_begun_after_a_pause(self) -> int:
        self.call("POST", "paused/resume")
        time.sleep(0.3)
        self.call("POST", "paused/pause")
        before = self.count(_STEPS)
        time.sleep(1)
        return self.count(_STEPS) - before

    def keys_of_calls(self) -> list[str]:
        calls = (each for each in self.partner.requests if each.path == "/paused")
        return [each.headers["Idempotency-Key"] for each in calls]


def measure(trial: Trial, jobs: int) -> bool:
    system = trial.system
    time_before, cpu_before = trial.milliseconds_per_other_job(), idle(system)
    system.processes["effects"].stop()
    trial.start(jobs // 2)
    trial.call("POST", "paused/pause")
    system.start("effects")
    trial.start(jobs - jobs // 2)
    trial.database.execute("VACUUM ANALYZE")
    time_beside, cpu_beside = trial.milliseconds_per_other_job(), idle(system)
    is_quiet = not trial.keys_of_calls() and system.request("GET", "/readyz").status == 200
    print(f"Idle CPU: {cpu_before:.1f}% of a core, and {cpu_beside:.1f}% with {jobs:,} paused Jobs")
    print(f"Another workflow's Job: {time_before:.0f} ms, and {time_beside:.0f} ms beside them")

    leaked = sum(trial.steps_begun_after_a_pause() for _ in range(PAUSES_UNDER_LOAD))
    print(f"Steps that began after one of {PAUSES_UNDER_LOAD} pauses under load: {leaked}")
    began = time.perf_counter()
    trial.call("POST", "paused/resume")
    wait_until(lambda: not trial.count(_UNFINISHED), "the Jobs", _TIMEOUT, interval=0.5)
    keys, seconds = trial.keys_of_calls(), time.perf_counter() - began
    print(f"All finished {seconds:.1f} s after the last resume, with {len(keys):,} calls")
    return (
        is_quiet
        and not leaked
        and len(keys) == len(set(keys)) == jobs
        and cpu_beside - cpu_before <= MAX_EXTRA_IDLE_CPU
        and time_beside <= MAX_SLOWDOWN * time_before
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    options = parser.parse_args()
    with ExitStack() as stack:
        partner = stack.enter_context(HttpServer())
        system = stack.enter_context(new_stack(EZFLOW_ALLOWED_NETWORKS="127.0.0.1/32"))
        system.start().wait_ready()
        database = stack.enter_context(psycopg.connect(system.database_url, autocommit=True))
        is_met = measure(Trial(system, database, partner), options.jobs)
    print(f"Targets: {MAX_EXTRA_IDLE_CPU}% more when idle, {MAX_SLOWDOWN} times as slow, no leak.")
    raise SystemExit(not is_met)


if __name__ == "__main__":
    main()
