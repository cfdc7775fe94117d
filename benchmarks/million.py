"""What a million waiting Jobs cost, against a thousand: python -m benchmarks.million"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable

import psutil

from benchmarks import load
from benchmarks.engines import EzFlow, ezflow_on
from benchmarks.measures import family, idle_resume, memory, rates
from tests.support.processes import wait_until
from tests.support.servers import PostgresServer

SEEDERS = 2
IDLE_SECONDS = 20
WAITING = "SELECT count(*) FROM ezflow_waits_commwaitpool WHERE due_at IS NOT NULL"
OLDEST = """
SELECT job_id, correlation_id FROM ezflow_waits_commwaitpool
WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1
"""
BYTES = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
# Rows read by table scans, and through indexes.
READ = "SELECT relname, seq_tup_read, coalesce(idx_tup_fetch, 0) FROM pg_stat_user_tables"


def fill(engine: EzFlow, waiting: int) -> float:
    """Parks Jobs until so many wait. Returns the bytes that each added, dead rows included."""
    engine.stack.kill()
    share, before = (waiting - engine.count(WAITING)) // SEEDERS, engine.count(BYTES)
    command = [sys.executable, "-m", "benchmarks.seed", str(share)]
    seeders = [subprocess.Popen(command, env=engine.stack.env) for _ in range(SEEDERS)]
    if any([seeder.wait() for seeder in seeders]):  # noqa: C419 (waits for all of them)
        raise SystemExit("Seeding failed.")
    if engine.count(WAITING) <= waiting - SEEDERS:
        raise SystemExit("Some of the Jobs are not waiting.")
    added = engine.count(BYTES) - before
    # What autovacuum and the checkpointer would get to, done before anything is timed.
    engine.database.execute("VACUUM ANALYZE")
    engine.database.execute("CHECKPOINT")
    return added / (share * SEEDERS)


def idle_cpu(*groups: list[psutil.Process]) -> list[float]:
    """Measure each group's idle CPU use, in percent of one core."""

    def used() -> list[float]:
        return [sum(sum(p.cpu_times()[:2]) for p in group if p.is_running()) for group in groups]

    before = used()
    time.sleep(IDLE_SECONDS)
    return [100 * (b - a) / IDLE_SECONDS for a, b in zip(before, used(), strict=True)]


def recovery(engine: EzFlow) -> float:
    """Seconds from kill -9, through a restart and an event, until the oldest Job has finished."""
    [(job_id, order)] = engine.database.execute(OLDEST)
    began = time.monotonic()
    engine.stack.kill()
    engine.stack.start(wait=False)

    def posted() -> bool:
        try:
            load.send(engine.events([order]), engine.ports)
        except ConnectionError:
            return False
        return True

    wait_until(posted, "the web process")
    engine.stack.wait_for_job(job_id, "COMPLETED", key=engine.key)
    return time.monotonic() - began


def rows_read(engine: EzFlow) -> dict[str, tuple[int, int]]:
    return {table: (scanned, fetched) for table, scanned, fetched in engine.database.execute(READ)}


def measure(engine: EzFlow) -> dict[str, float]:
    stack, before = engine.stack.start(), rows_read(engine)
    stack.wait_ready()
    engine.count_from_now()
    rates(engine, "set", 200)  # Warms the processes up.
    found = {"resumes/s": statistics.median(rates(engine, "set", 2000)[1] for _ in range(3))}
    found["idle resume, median ms"] = idle_resume(engine)
    time.sleep(5)
    ours = family(stack.processes.values())
    servers = family([stack.postgres.process, stack.redis.process])
    found["idle CPU, % of a core"], found["  and of both servers"] = idle_cpu(ours, servers)
    found["memory (PSS), MB"] = memory(engine)
    with stack.redis.client() as redis:
        # The budget's window lists the calls of the last minute, and is gone after it.
        keys = [key for key in redis.scan_iter() if b"budget" not in key]
        found["Redis, bytes in keys"] = sum(redis.memory_usage(key) or 0 for key in keys)
    found["kill -9 to resumed, s"] = recovery(engine)
    stack.kill()  # A connection reports its statistics as it closes.
    time.sleep(1)
    read = [(new - before[t][0], got - before[t][1]) for t, (new, got) in rows_read(engine).items()]
    found["most rows scanned in a table"] = max(scanned for scanned, _ in read)
    found["most rows fetched by index"] = max(fetched for _, fetched in read)
    return found


def report(sizes: Iterable[int], small: dict[str, float], large: dict[str, float]) -> None:
    print(f"\n{'Jobs waiting':30}" + "".join(f"{size:12,}" for size in sizes))
    for name in large:
        print(f"{name:30}{small[name]:12,.1f}{large[name]:12,.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    sizes, results = (1000, parser.parse_args().jobs), []
    with PostgresServer(fsync=True) as postgres, ezflow_on(postgres) as engine:
        for size in sizes:
            print(f"Parking {size:,} Jobs", flush=True)
            results.append({"bytes a waiting Job": fill(engine, size)} | measure(engine))
    report(sizes, *results)


if __name__ == "__main__":
    main()
