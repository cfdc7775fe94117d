"""Racing increments of two keys, in both orders, on three real workers of which one is killed."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.stack import new_stack
from chaos.installation import set_up
from tests.support.smtp import SmtpServer

COUNT = {
    "nodes": [
        {"id": id, "type": "STORAGE", "op": "increment", "key": f"{{{{ input.{id} }}}}"}
        for id in ("first", "second")
    ],
    "edges": [{"from": "first", "to": "second"}],
    "output": {id: f"{{{{ steps.{id}.value }}}}" for id in ("first", "second")},
}
ORDERS = [{"first": "a", "second": "b"}, {"first": "b", "second": "a"}]
STARTS_PER_CALL = 25


def measure(stack, key, jobs):
    """Print the figures, and return whether each key gave every number once."""

    def start(first):
        numbers = range(first, min(first + STARTS_PER_CALL, jobs))
        starts = [{"input": ORDERS[number % 2]} for number in numbers]
        if first <= jobs // 2 < first + STARTS_PER_CALL:
            stack.kill("worker.3")
        answer = stack.request("POST", "/api/v1/workflows/count/jobs", key=key, data=starts)
        return [job["id"] for job in answer.json()]

    def start_waiting(number):
        path, start = "/api/v1/workflows/count/jobs?wait=30", {"input": ORDERS[number % 2]}
        return stack.request("POST", path, key=key, data=start, timeout=60).json()

    def result(id):
        return stack.request("GET", f"/api/v1/jobs/{id}?wait=30", key=key, timeout=60).json()

    with ThreadPoolExecutor(8) as threads:
        began = time.monotonic()
        ids = [id for batch in threads.map(start, range(0, jobs, STARTS_PER_CALL)) for id in batch]
        # These take their turns in the web processes, against the workers.
        ended = list(threads.map(start_waiting, range(jobs // 10)))
        result(ids[-1])
        seconds = time.monotonic() - began
        ended += threads.map(result, ids)
    numbers = {"a": [], "b": []}
    for job in ended:
        for step, value in (job["output"] or {}).items():
            numbers[job["input"][step]].append(value)
    is_exact = all(sorted(each) == list(range(1, len(ended) + 1)) for each in numbers.values())
    deadlocks = stack.postgres.process.log.count("deadlock detected")
    print(f"{len(ended):,} Jobs of two increments each: {seconds:.1f} s, {deadlocks} deadlocks")
    print(f"Each key gave 1 to {len(ended):,}: {'yes' if is_exact else 'NO'}")
    return is_exact and not deadlocks


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.counters", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000, help="a tenth more start with ?wait=")
    options = parser.parse_args()
    with SmtpServer() as smtp, new_stack(smtp.url, fsync=False) as stack:
        stack.start("web", "beat", "worker", "worker.2", "worker.3")
        met = measure(stack, set_up(stack, {}, {"count": COUNT}), options.jobs)
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
