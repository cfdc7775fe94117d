"""Callers who wait with `?wait=`, beside approvers, on servers that allow 20 connections each.

It times an approver's page while the callers arrive and, against the target, while they wait.
Then it approves each ask, and times how much later its caller has the answer.
"""

import argparse
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg

from chaos.installation import set_up
from tests.support.installations import Embedded, Stack
from tests.support.processes import wait_until
from tests.support.servers import PostgresServer, RedisServer
from tests.support.smtp import SmtpServer

LIMIT = 20
PAGE_TARGET_MS = 100
WAKE_TARGET_MS = 250
_CONNECTIONS = """SELECT count(*) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""


def report(what, seconds):
    """Print the figures, and return the 95th percentile in milliseconds."""
    times = [each * 1000 for each in seconds]
    median = statistics.median(times)
    high = statistics.quantiles(times, n=20, method="inclusive")[-1]
    print(f"{what}: median {median:.0f} ms, 95% {high:.0f} ms, slowest {max(times):.0f} ms")
    return high


def measure(system, key, smtp, callers):
    """Print the figures, and return whether every target was met."""
    turned_away = []

    def ask(number):
        question = {"to": [f"p{number}@example.com"], "message": "Go on?"}
        return system.request("POST", "/api/v1/asks", key=key, data=question).json()["id"]

    def wait(id):
        while True:
            answer = system.request("GET", f"/api/v1/asks/{id}?wait=25", key=key)
            if (status := answer.json()["status"]) != "pending":
                return status, time.monotonic()
            if "Retry-After" in answer.headers:
                turned_away.append(id)
                time.sleep(1)

    def open_page():
        time.sleep(0.05)
        started = time.monotonic()
        assert system.request("GET", links[0], headers={"Accept": "text/html"}).status == 200
        return time.monotonic() - started

    def approve(link):
        time.sleep(0.03)
        assert system.request("POST", link).status == 200
        return time.monotonic()

    ids = [ask(number) for number in range(callers)]
    wait_until(lambda: len(smtp.messages) == callers, "the asks' mail", timeout=300)
    by_address = {mail.message["To"]: mail.link_urls[0] for mail in smtp.messages}
    links = [by_address[f"p{number}@example.com"] for number in range(callers)]
    report("A page, with nobody waiting", [open_page() for _ in range(40)])
    with ThreadPoolExecutor(callers) as threads:
        waits = [threads.submit(wait, id) for id in ids]
        report("A page, as all of them arrive at once", [open_page() for _ in range(20)])
        page = report(f"A page, with {callers} waiting", [open_page() for _ in range(100)])
        approved_at = [approve(link) for link in links]
        statuses, woken_at = zip(*(each.result() for each in waits), strict=True)
    wake = report("From approval to caller", map(float.__sub__, woken_at, approved_at))
    print(f"Calls that found no room to wait: {len(turned_away)}")
    is_whole = set(statuses) == {"approved"} and not turned_away
    return is_whole and page < PAGE_TARGET_MS and wake < WAKE_TARGET_MS


def on_stack(directory, smtp, callers):
    with (
        # Each server allows one more, for the connection that counts the others.
        PostgresServer(max_connections=LIMIT + 1) as postgres,
        RedisServer() as redis,
        Stack(directory, postgres, redis, smtp.url).start() as stack,
        psycopg.connect(stack.database_url, autocommit=True) as database,
        redis.client() as client,
    ):
        client.config_set("maxclients", LIMIT + 1)
        met = measure(stack, set_up(stack, {}, {}), smtp, callers)
        refused = postgres.process.log.count("too many clients")
        refused += client.info("stats")["rejected_connections"]
        held = database.execute(_CONNECTIONS).fetchone()[0], len(client.client_list()) - 1
        print(f"Connections: {held[0]} to PostgreSQL, {held[1]} to Redis, {refused} refused")
        return met and not refused


def on_embedded(directory, smtp, callers):
    with Embedded(directory, EMAIL_URL=smtp.url).start() as embedded:
        return measure(embedded, set_up(embedded, {}, {}), smtp, callers)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.waiting", description=__doc__)
    parser.add_argument("--callers", type=int, default=200)
    parser.add_argument("--embedded", action="store_true", help="measure `ezflow serve`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ezflow-benchmark-") as directory, SmtpServer() as smtp:
        met = (on_embedded if options.embedded else on_stack)(directory, smtp, options.callers)
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
