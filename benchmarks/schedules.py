"""Whether 10,000 schedules cost idle CPU, and how soon all start when they are due together.

    python -m benchmarks.schedules [--schedules N] [--per-workflow N]

It runs the Procfile's processes, with two beats, on PostgreSQL and Redis.
"""

import argparse
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

import psycopg

from benchmarks.million import family, idle_cpu
from benchmarks.stack import new_stack
from tests.support.installations import Stack
from tests.support.processes import wait_until

# In percent of one core, beyond what is used with no schedule.
MAX_EXTRA_IDLE_CPU = 1.0
MAX_SECONDS_TO_START = 60

_MAKE_DUE = """
    UPDATE ezflow_workflows_workflowtrigger
    SET next_at = now() + interval '3 s', due_at = now() + interval '3 s'
"""
_PROGRESS = """
    SELECT count(*), count(DISTINCT (workflow_id, started_by)), count(finished_at),
        extract(epoch FROM min(created_at - scheduled_at)),
        extract(epoch FROM max(created_at - scheduled_at)),
        extract(epoch FROM max(finished_at - scheduled_at))
    FROM ezflow_workflows_job
"""


def idle(system: Any) -> float:
    time.sleep(3)
    processes = [*system.processes.values(), system.postgres.process, system.redis.process]
    return idle_cpu(family(processes))[0]


def save_schedules(system: Any, key: str, count: int, per_workflow: int) -> None:
    in_half_a_year = (datetime.now(UTC).month + 5) % 12 + 1
    for first in range(0, count, per_workflow):
        numbers = range(first, min(first + per_workflow, count))
        document = {
            "slug": f"w{first}",
            "triggers": [{"id": f"t{n}", "cron": f"0 0 1 {in_half_a_year} *"} for n in numbers],
            "nodes": [{"id": "note", "type": "SET", "values": {"at": "{{ job.scheduledAt }}"}}],
        }
        answer = system.request("PUT", f"/api/v1/workflows/w{first}", key=key, data=document)
        assert answer.status == 201, answer


def measure(system: Any, database: Any, count: int, per_workflow: int) -> bool:
    key = system.cli_json("workspace", "create", "default")["liveKey"]
    without = idle(system)
    save_schedules(system, key, count, per_workflow)
    database.execute("VACUUM ANALYZE")
    beside = idle(system)
    print(f"Idle CPU: {without:.1f}% of a core with no schedule, {beside:.1f}% with {count:,}")

    def progress() -> Any:
        return database.execute(_PROGRESS).fetchone()

    database.execute(_MAKE_DUE)
    wait_until(lambda: progress()[2] >= count, "the Jobs", timeout=300, interval=0.5)
    jobs, distinct, _, first, last, finished = progress()
    print(f"{distinct:,} schedules that were due together started {jobs:,} Jobs.")
    print(f"First start {first:.2f} s late, last {last:.1f} s; all finished after {finished:.1f} s")
    is_prompt = last <= MAX_SECONDS_TO_START
    return bool(jobs == distinct == count and is_prompt and beside - without <= MAX_EXTRA_IDLE_CPU)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=10_000)
    parser.add_argument("--per-workflow", type=int, default=10, choices=range(1, 21), metavar="N")
    options = parser.parse_args()
    with ExitStack() as stack:
        system = stack.enter_context(new_stack())
        system.start(*Stack.LONG_RUNNING, "beat.2").wait_ready()
        database = stack.enter_context(psycopg.connect(system.database_url, autocommit=True))
        is_met = measure(system, database, options.schedules, options.per_workflow)
    print(f"Targets: {MAX_EXTRA_IDLE_CPU}% more when idle; all start in {MAX_SECONDS_TO_START} s.")
    raise SystemExit(not is_met)


if __name__ == "__main__":
    main()
