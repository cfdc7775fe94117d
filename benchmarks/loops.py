"""Whether a loop's time and storage grow in step with its items.

    python -m benchmarks.loops

It runs on the Procfile's processes, on PostgreSQL with fsync on. The waiting body is a DELAY that
is already due, so each item pauses the Job, is timed out, and resumes it.
"""

import time
from typing import Any

import psycopg

from benchmarks.stack import new_stack
from tests.support.processes import wait_until

NOTE = {"id": "note", "type": "SET", "values": {"sku": "{{ item.sku }}", "by": "{{ input.by }}"}}
NAP = {"id": "nap", "type": "DELAY", "duration": "PT0S"}
BODIES = {
    "plain": {"nodes": [NOTE]},
    "waiting": {"nodes": [NAP, NOTE], "edges": [{"from": "nap", "to": "note"}]},
}
SIZES = (1_000, 10_000)
STORAGE = """
SELECT sum(pg_total_relation_size(oid)), pg_current_wal_lsn() - '0/0'
FROM pg_class WHERE relkind = 'r' AND relname LIKE 'ezflow%'
"""


def storage(stack: Any) -> tuple[float, float]:
    """Bytes in tables and indexes, dead rows included, and bytes of log written so far."""
    with psycopg.connect(stack.database_url) as connection:
        [(tables, log)] = connection.execute(STORAGE)
    return float(tables), float(log)


def measure(stack: Any, key: str, slug: str, size: int) -> tuple[float, float, float]:
    order = {"input": {"by": "ops", "items": [{"sku": f"sku-{n:032}"} for n in range(size)]}}
    before = storage(stack)
    began = time.monotonic()
    stack.request("POST", f"/api/v1/workflows/{slug}/jobs", key=key, data=order)

    def finished() -> Any:
        [job] = stack.request("GET", "/api/v1/jobs?limit=1", key=key).json()["results"]
        return job["finishedAt"] and job

    job = wait_until(finished, "the loop", timeout=1800, interval=0.025)
    took = time.monotonic() - began
    if job["status"] != "COMPLETED":
        raise SystemExit(f"The loop did not complete: {job['error']}")
    after = storage(stack)
    return took, (after[0] - before[0]) / 1e6, (after[1] - before[1]) / 1e6


def main() -> None:
    with new_stack() as stack:
        stack.start().wait_ready()
        key = stack.cli_json("workspace", "create", "default")["liveKey"]
        print(f"{'body':8} {'items':>7} {'seconds':>8} {'MB kept':>8} {'MB of log':>10}")
        for slug, body in BODIES.items():
            loop = {"id": "each", "type": "FOR_EACH", "items": "{{ input.items }}", **body}
            definition = {"slug": slug, "nodes": [loop]}
            stack.request("PUT", f"/api/v1/workflows/{slug}", key=key, data=definition)
            measure(stack, key, slug, 100)  # Warms the processes up.
            small, large = (measure(stack, key, slug, size) for size in SIZES)
            ratios = [big / little for big, little in zip(large, small, strict=True)]
            for label, row in zip((*SIZES, "ratio"), (small, large, ratios), strict=True):
                print(f"{slug:8} {label:>7} {row[0]:8.2f} {row[1]:8.2f} {row[2]:10.2f}", flush=True)


if __name__ == "__main__":
    main()
