"""How many Jobs a second lists of starts store, beside single starts.

    python -m benchmarks.bulk_starts [--lists N]

One client sends lists of 1,000 to the Procfile's processes on PostgreSQL and Redis, while the
workers run the Jobs. Each start has checked inputs, a default and an idempotency key.
"""

import argparse
import time
from collections.abc import Iterable
from typing import Any

from benchmarks.stack import new_stack
from tests.support.smtp import SmtpServer

TARGET_PER_SECOND = 2000
LIST_LENGTH = 1000
SINGLE_STARTS = 200
WORKFLOW = {
    "slug": "order",
    "inputs": [
        {"name": "amount", "type": "money", "required": True},
        {"name": "customer", "required": True},
        {"name": "currency", "type": "select", "options": ["EUR", "USD"], "default": "EUR"},
    ],
    "nodes": [{"id": "note", "type": "SET", "values": {"total": "{{ input.amount }}"}}],
}


def given(number: int) -> dict[str, object]:
    return {"input": {"amount": number, "customer": f"Customer {number}"}}


def measure(system: Any, lists: int) -> float:
    created = system.cli_json("workspace", "create", "default", "--budget", "1000000")
    key = created["liveKey"]
    system.request("PUT", "/api/v1/workflows/order", key=key, data=WORKFLOW)

    def send(what: str, bodies: Iterable[object], count: int) -> tuple[float, list[Any]]:
        began = time.perf_counter()
        path = "/api/v1/workflows/order/jobs"
        answers = [system.request("POST", path, key=key, data=body).json() for body in bodies]
        rate = count / (time.perf_counter() - began)
        print(f"{what}: {rate:,.0f} a second")
        return rate, answers

    send("Single starts, with no key", map(given, range(SINGLE_STARTS)), SINGLE_STARTS)
    total = lists * LIST_LENGTH
    starts = [given(number) | {"idempotencyKey": f"order-{number}"} for number in range(total)]
    bodies = [starts[first : first + LIST_LENGTH] for first in range(0, total, LIST_LENGTH)]
    rate, first = send("Lists", bodies, total)
    _, again = send("The same lists again", bodies, total)
    ids, repeated = ([job["id"] for jobs in answers for job in jobs] for answers in (first, again))
    assert ids == repeated
    assert len(set(ids)) == total
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=int, default=20)
    options = parser.parse_args()
    with SmtpServer() as smtp, new_stack(smtp.url) as system:
        system.start().wait_ready()
        rate = measure(system, options.lists)
    print(f"Target: {TARGET_PER_SECOND:,} a second in lists.")
    raise SystemExit(rate < TARGET_PER_SECOND)


if __name__ == "__main__":
    main()
